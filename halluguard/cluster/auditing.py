"""Auditing a folder of logs.

This process alone reads the logs and writes the output, so the workers need no shared disk. Reading a row
takes a thousandth of the time that checking it does.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path

from halluguard.cluster.connection import connect, make_here
from halluguard.cluster.ledger import Ledger, Summary, is_output, open_ledger
from halluguard.cluster.workers import check_on_workers
from halluguard.detectors.remote.wire import encode, portable
from halluguard.errors import InputError
from halluguard.guard import Guard
from halluguard.models.generators.settings import require_count
from halluguard.report import Report
from halluguard.rows import SUFFIXES, Row, RowError, Source, read_rows

# Rows go to Ray a round at a time, which keeps memory flat. Each round starts its workers afresh.
ROUND_ROWS = 100_000
ROUND_CHARACTERS = 2**28

_KILLED = "Each worker that was given this row died, perhaps for lack of memory. Run the audit again."


def audit(
    folder: Source,
    out: Source,
    make_guard: Callable[[], Guard] = Guard,
    *,
    address: str | None = None,
    workers: int | None = None,
    columns: Mapping[str, str] | None = None,
    on_progress: Callable[[int], object] = lambda rows: None,
) -> Summary:
    """Check every row of the logs under `folder`, and write `reports.jsonl` in the folder `out`.

    Each worker calls `make_guard` once. A rerun checks only the rows that are new or changed, that failed or
    that a crash cut short; with none of those, Ray is not started. `on_progress` is told each time that
    some more rows have been checked and saved.
    """
    if workers is not None:
        require_count("workers", workers)
    folder, out, guard = Path(folder), Path(out), make_here(make_guard, "make_guard", Guard)
    logs, ignored = _find_logs(folder)
    settings, identity, checked = guard.settings, guard.detector.identity, 0

    def failure(error: str) -> dict[str, object]:
        return Report("", (), identity, guard.threshold, error=error).to_dict()

    with open_ledger(out, {"halluguard": version("halluguard"), **settings}) as ledger, ExitStack() as stack:
        for rows in _rounds(_read(folder, logs, columns), ledger, failure):
            if not checked:
                stack.enter_context(connect(address))
            checked += len(rows)
            with closing(check_on_workers(rows, make_guard, settings, workers)) as results:
                for reports in results:
                    for digest, report in reports.items():
                        ledger.add(digest, report)
                        del rows[digest]
                    ledger.save()
                    on_progress(len(reports))
            for digest in rows:
                ledger.add(digest, failure(_KILLED))
        return ledger.finish(checked, ignored)


def _find_logs(folder: Path) -> tuple[list[str], list[str]]:
    """The logs under a folder and its other files, by their paths within it."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Name a folder of logs.")

    logs, ignored, visited = list[str](), list[str](), set[str]()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited or is_output(Path(parent)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            # Any of its endings counts: log rotation makes names such as app.jsonl.1.gz.
            is_log = any(suffix.lower() in SUFFIXES for suffix in path.suffixes)
            (logs if is_log else ignored).append(path.relative_to(folder).as_posix())
    if not logs:
        raise InputError(f"{folder} holds no logs. Name a folder with files ending in {', '.join(SUFFIXES)}.")
    return sorted(logs), sorted(ignored)


def _read(
    folder: Path, logs: Iterable[str], columns: Mapping[str, str] | None
) -> Iterator[tuple[str | int, str, Row | RowError]]:
    """Each row with its id and its place. Places are within the folder, so that it can be moved."""
    for name in logs:
        path = (folder / name).absolute()
        try:
            for row in read_rows(path, labels=False, columns=columns):
                place = name + row.where.removeprefix(str(path))
                yield place if row.id == row.where else row.id, place, row
        except InputError as error:  # a file that cannot be read loses no other
            yield name, name, RowError(name, str(error))


def _rounds(
    rows: Iterable[tuple[str | int, str, Row | RowError]],
    ledger: Ledger,
    failure: Callable[[str], Mapping[str, object]],
) -> Iterator[dict[str, str]]:
    """List every row in the ledger, and yield those that need checking, encoded, by their digests."""
    pending: dict[str, str] = {}
    size = 0
    for id, place, row in rows:
        if isinstance(row, RowError):
            content = encode(row.problem)
        else:
            evidence = portable(row.evidence)
            fields = {"response": row.response, "context": evidence.passages, "prompt": row.prompt}
            chat = {name: getattr(row, name) for name in ("turns", "skipped", "calls_tool", "calls", "tools")}
            content = encode(fields | {name: value for name, value in chat.items() if value})
        digest = hashlib.blake2b(content.encode(), digest_size=16).hexdigest()
        ledger.note(id, place, digest)
        if isinstance(row, RowError):
            ledger.add(digest, failure(row.problem))
        elif digest not in pending and not ledger.is_done(digest):
            pending[digest] = content
            size += len(content)
        if len(pending) >= ROUND_ROWS or size >= ROUND_CHARACTERS:
            yield pending
            pending, size = {}, 0
    if pending:
        yield pending
