"""Running a guard over the rows of a file. Commands import this when they run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from halluguard import detectors
from halluguard.cli.terminal import complain, track
from halluguard.detectors.base import Detector
from halluguard.errors import HalluguardError, InputError
from halluguard.guard import Guard
from halluguard.report import Report
from halluguard.rows import Row, RowError, read_rows

BATCH = 16  # answers; enough to fill the model's batches, and few enough to print results as they come
MAX_COMPLAINTS = 20
MAX_REPEATS = 3  # of one failure; then it is the detector that is broken, and not a row


def load_detector(
    name: str, checker: Path | None = None, proxy: str | None = None, model: str | None = None
) -> Detector:
    """The detector that the options name. An option of another detector is refused, not ignored."""
    for option, value, owner in (
        ("checker", checker, "support"),
        ("proxy", proxy, "focus"),
        ("model", model, "halluse"),
    ):
        if value is not None and name != owner:
            raise InputError(f"--{option} is for the {owner} detector. Add --detector {owner}.")
    if checker is not None:
        return detectors.Support(checker=checker)
    if proxy is not None:
        return detectors.Focus(proxy=proxy)
    if model is not None:
        return detectors.HalluSE(model=model)
    return detectors.by_name(name)


def has_default_threshold(detector: Detector, rows: Iterable[Row]) -> bool:
    """Whether a default has been measured for the setting of every row."""
    try:
        return all(detector.threshold_for(row.evidence) is not None for row in rows)
    except InputError:
        return False


def check_rows(
    guard: Guard, rows: Iterable[Row | RowError], batch: int = BATCH
) -> Iterator[tuple[Row | RowError, Report]]:
    """Each row with its report, in order. A malformed row gets a report that holds its error."""
    rows = iter(rows)
    while some := list(islice(rows, batch)):
        good = [{"response": r.response, "context": r.evidence} for r in some if isinstance(r, Row)]
        reports = iter(guard.check_many(good))
        for row in some:
            if isinstance(row, Row):
                report = next(reports)  # its error names a place in the batch, which means nothing in a file
                yield row, replace(report, error=report.error and re.sub(r"^rows\[\d+\]: ", "", report.error))
            else:
                yield row, Report("", (), guard.detector.identity, guard.threshold, error=row.problem)


def read_labelled(
    files: Sequence[Path], require: Callable[[Row], None] = lambda _: None, *, no_context: bool = False
) -> tuple[list[Row], list[str]]:
    """The usable rows, and what is wrong with each of the others, which is also printed."""
    rows, problems = [], []
    for row in read_rows(files):
        try:
            if isinstance(row, RowError):
                raise row
            require(row)
            rows.append(replace(row, context=()) if no_context else row)
        except InputError as error:
            problems.append(str(error))
    for problem in problems[:MAX_COMPLAINTS]:
        complain(problem)
    if len(problems) > MAX_COMPLAINTS:
        complain(f"{len(problems) - MAX_COMPLAINTS} more rows cannot be used.")
    if not rows:
        raise InputError("There are no usable rows. Give JSON Lines with `response`, `context` and labels.")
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
