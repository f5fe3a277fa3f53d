"""`halluguard check`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from halluguard.cli.audit import Address, Out, Workers, check_folder, is_folder
from halluguard.cli.options import (
    AsJson,
    ColumnNames,
    ContextFiles,
    GuardOptions,
    Html,
    column_mapping,
    with_option_groups,
)
from halluguard.cli.terminal import complain, exit_with, print_json, say, track
from halluguard.errors import InputError
from halluguard.files import check_target, find_documents
from halluguard.report import Report

if TYPE_CHECKING:
    from halluguard.rows import Row, RowError


@with_option_groups
def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE",
            help="Rows as JSON Lines, JSON, CSV, Excel or Parquet, or a folder of them. With --context, "
            "a .txt or .md file is one answer. - is standard input.",
            exists=True,
            allow_dash=True,
        ),
    ] = None,
    answer: Annotated[str | None, typer.Option(metavar="TEXT", help="One answer, in place of FILE.")] = None,
    context: ContextFiles = None,
    prompt: Annotated[
        str, typer.Option(metavar="TEXT", help="The question, for answers that have none.")
    ] = "",
    column: ColumnNames = None,
    *,
    guard: GuardOptions,
    as_json: AsJson = False,
    html: Html = None,
    out: Out = None,
    address: Address = None,
    workers: Workers = None,
) -> None:
    """Check answers against their sources.

    Each row has `response`, `context` and `prompt`, or a chat's `messages`.
    Exit status: 0 all shown, 1 something withheld, 2 a row or the run failed.
    """
    from halluguard.cli.answers import read_answers
    from halluguard.rows.checking import BATCH, check_rows

    files, columns = files or [], column_mapping(column)
    if bool(files) == (answer is not None):
        hint = " Put FILE before --context, which takes every file after it." * bool(context and not files)
        raise InputError(f"Give either a FILE of answers, or one answer with --answer TEXT.{hint}")
    if answer is not None and not answer.strip():
        raise InputError("--answer is empty. Give the text to check.")
    if is_folder(files, out, address, workers):
        if html or context or prompt:
            raise InputError("--html, --context and --prompt are not for a folder. Name its files instead.")
        check_folder(
            files[0], guard.load, out=out, address=address, workers=workers, as_json=as_json, columns=columns
        )
    documents = find_documents(context or ())
    if html:
        check_target(html, [*files, *documents, *filter(None, [guard.calibration])])
    rows = read_answers(files, answer, documents, prompt, columns)
    batch = 1 if Path("-") in files else BATCH  # a pipe may wait for each reply before it sends more
    results = track(check_rows(guard.load(), rows, batch), "Checking")
    counts = _print_all(results, documents, as_json, html)
    if not counts:
        raise InputError(
            'There are no rows to check. Give JSON Lines such as {"response": "...", "context": "..."}.'
        )
    if not as_json:
        say(f"{counts['ok']} ok, {counts['withheld']} with text withheld, {counts['failed']} failed")
    exit_with(failed=counts["failed"], withheld=counts["withheld"])


def _print_all(
    results: "Iterable[tuple[Row | RowError, Report]]",
    documents: Sequence[Path],
    as_json: bool,
    html: Path | None,
) -> Counter[str]:
    """Print each result as it comes. However the run ends, the page has the rows that were done."""
    from halluguard.cli.verdicts import print_report
    from halluguard.rows import Row

    counts: Counter[str] = Counter()
    items = []
    try:
        for row, report in results:
            outcome = "failed" if report.error else "ok" if report.ok else "withheld"
            counts[outcome] += 1
            if html:
                given = (row.prompt, row.context) if isinstance(row, Row) else ("", ())
                items.append((row.id, *given, report))
            if report.error:
                complain(f"{row.where}: {report.error}")
            if as_json:
                print_json({"id": row.id, **report.to_dict()})
            else:
                print_report(row.id, report, outcome, documents)
    except KeyboardInterrupt:
        complain(f"Interrupted. The results of the first {counts.total():,} rows are kept.")
        raise
    finally:
        if html and items:
            from halluguard.pages import write_check_page

            write_check_page(html, items)
            say(f"Wrote {html}.", stderr=True)
    return counts
