"""`halluguard check FOLDER`."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from halluguard.cli.terminal import complain, exit_with, progress, say
from halluguard.errors import InputError

if TYPE_CHECKING:
    from halluguard.guard import Guard

_MAX_NAMED = 20  # of failed rows, and of ignored files

Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="FOLDER", help="Where a folder's audit is kept. By default, ./NAME-audit."),
]
Address = Annotated[
    str | None,
    typer.Option("--address", metavar="HOST:PORT", help="A Ray cluster to join, or auto. By default, none."),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", min=1, help="For a folder. By default, one a core or GPU."),
]


def is_folder(files: Sequence[Path], *options: object) -> bool:
    """Whether this is an audit. `options` are the values of those that only an audit takes."""
    if not any(file.is_dir() for file in files):
        if any(option is not None for option in options):
            raise InputError("--out, --address and --workers are for a folder. Name one, or leave them out.")
        return False
    if len(files) > 1:
        raise InputError("A folder is checked by itself. Name one folder, or only files.")
    return True


def check_folder(
    folder: Path,
    make_guard: "Callable[[], Guard]",
    *,
    out: Path | None,
    address: str | None,
    workers: int | None,
    as_json: bool,
    columns: Mapping[str, str] | None = None,
) -> NoReturn:
    from halluguard.cluster import audit

    out = out or Path(f"{folder.resolve().name}-audit")
    with progress("Checking") as advance, redirect_stdout(sys.stderr):  # Ray prints news of dead workers
        found = audit(
            folder, out, make_guard, address=address, workers=workers, columns=columns, on_progress=advance
        )
    named = 0
    with found.reports.open(encoding="utf-8") as lines:
        for line in lines:
            if as_json:
                print(line, end="")
            if named < min(found.failed, _MAX_NAMED) and (report := json.loads(line))["error"]:
                complain(f"{report['where']}: {report['error']}")
                named += 1
    say(
        f"{found.ok} ok, {found.withheld} with text withheld, {found.failed} failed",
        f"Rows checked in this run: {found.checked}. Every row's report is in {found.reports}.",
        f"Rows with an earlier row's id: {found.duplicates}. See `duplicate_of` in their reports."
        * bool(found.duplicates),
        f"Rows since changed or removed: {found.earlier}. Their reports are in earlier.jsonl."
        * bool(found.earlier),
        f"Files that are not logs: {len(found.ignored)} ({', '.join(found.ignored[:_MAX_NAMED])})."
        * bool(found.ignored),
        stderr=as_json,
    )
    exit_with(failed=found.failed, withheld=found.withheld)
