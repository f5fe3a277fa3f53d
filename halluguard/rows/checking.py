"""Running a guard over the rows of a file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from halluguard.errors import InputError
from halluguard.guard import Guard
from halluguard.hooks import Hook
from halluguard.hooks.values import Values
from halluguard.report import Report
from halluguard.rows import Row, RowError

BATCH = 16  # answers; enough to fill the model's batches, and few enough to print results as they come


def check_rows(
    guard: Guard, rows: Iterable[Row | RowError], batch: int = BATCH
) -> Iterator[tuple[Row | RowError, Report]]:
    """Each row with its report, in order. A malformed row gets a report that holds its error."""
    rows = iter(rows)
    while some := list(islice(rows, batch)):
        good = [
            {"response": row.response, "context": row.evidence, "tool_call": row.calls_tool}
            for row in some
            if isinstance(row, Row)
        ]
        reports = iter(guard.check_many(good))
        for row in some:
            if isinstance(row, Row):
                report = next(reports)  # its error names a place in the batch, which means nothing in a file
                report = replace(report, error=report.error and re.sub(r"^rows\[\d+\]: ", "", report.error))
                yield row, _with_calls(guard, row, report) if row.calls else report
            else:
                yield row, Report("", (), guard.detector.name, guard.threshold, error=row.problem)


def _with_calls(guard: Guard, row: Row, report: Report) -> Report:
    """The report on the whole turn, as a hook would have made it."""
    values = Values(Hook(guard, stops_calls=True), {"context": row.evidence})
    try:
        values.check_calls(row.calls, {"tools": row.tools})
    except InputError as error:
        return replace(report, error=str(error))
    return values.added_to(report)
