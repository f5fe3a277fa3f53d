"""Reading and checking labelled rows, for eval and calibrate. Commands import this when they run."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from halluguard.cli.terminal import complain, track
from halluguard.detectors.base import Detector
from halluguard.errors import HalluguardError, InputError
from halluguard.guard import Guard
from halluguard.report import Report
from halluguard.rows import Row, RowError, read_rows
from halluguard.rows.checking import check_rows

MAX_COMPLAINTS = 20
MAX_REPEATS = 3  # of one failure; then it is the detector that is broken, and not a row


def has_default_threshold(detector: Detector, rows: Iterable[Row]) -> bool:
    """Whether a default has been measured for the setting of every row."""
    try:
        return all(detector.threshold_for(row.evidence) is not None for row in rows)
    except InputError:
        return False


def read_labelled(
    files: Sequence[Path],
    columns: Mapping[str, str],
    require: Callable[[Row], None] = lambda _: None,
    *,
    no_context: bool = False,
) -> tuple[list[Row], list[str]]:
    """The usable rows, and what is wrong with each of the others, which is also printed."""
    rows, problems = [], []
    for row in read_rows(files, columns=columns):
        try:
            if isinstance(row, RowError):
                raise row
            require(row)
            rows.append(replace(row, context=(), turns=()) if no_context else row)
        except InputError as error:
            problems.append(str(error))
    for problem in problems[:MAX_COMPLAINTS]:
        complain(problem)
    if len(problems) > MAX_COMPLAINTS:
        complain(f"{len(problems) - MAX_COMPLAINTS} more rows cannot be used.")
    if not rows:
        raise InputError("There are no usable rows. Give rows with `response`, `context` and labels.")
    return rows, problems


def check_all(guard: Guard, rows: Sequence[Row], problems: list[str]) -> tuple[list[Row], list[Report]]:
    """The rows that could be checked, and their reports. A failure is no verdict, so it joins `problems`."""
    checked, reports, failures = [], [], Counter[str]()
    for row, (_, report) in zip(rows, track(check_rows(guard, rows), "Checking", len(rows)), strict=True):
        if report.error is None:
            checked.append(row)
            reports.append(report)
            continue
        failures[report.error] += 1
        if failures[report.error] > MAX_REPEATS or failures.total() == len(rows):
            raise HalluguardError(report.error)
        problems.append(f"{row.where}: {report.error}")
        complain(problems[-1])
    return checked, reports
