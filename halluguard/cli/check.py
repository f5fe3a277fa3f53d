"""`halluguard check`."""

from collections import Counter
from pathlib import Path

import typer

from halluguard.cli.options import (
    AsJson,
    CalibrationFile,
    Checker,
    DetectorName,
    Files,
    Model,
    Proxy,
    Threshold,
)
from halluguard.cli.terminal import COULD_NOT_RUN, WITHHELD, complain, console, plain, print_json, track
from halluguard.errors import InputError

_STYLES = {"ok": "bold green", "withheld": "bold red", "failed": "bold yellow"}


def check(
    files: Files,
    detector: DetectorName = "support",
    checker: Checker = None,
    proxy: Proxy = None,
    model: Model = None,
    threshold: Threshold = None,
    calibration: CalibrationFile = None,
    as_json: AsJson = False,
) -> None:
    """Check answers against their sources.

    Each row has `response`, and optionally `context`, `prompt` and `id`.
    Exit status: 0 all shown, 1 something withheld, 2 a row or the run failed.
    """
    from halluguard.cli.running import BATCH, check_rows, load_detector
    from halluguard.cli.verdicts import draw_verdicts
    from halluguard.guard import Guard
    from halluguard.rows import read_rows

    chosen = load_detector(detector, checker, proxy, model)
    guard = Guard(detector=chosen, threshold=threshold, calibration=calibration)
    batch = 1 if Path("-") in files else BATCH  # a pipe may wait for each reply before it sends more
    counts: Counter[str] = Counter()
    for row, report in track(check_rows(guard, read_rows(files, labels=False), batch), "Checking"):
        outcome = "failed" if report.error else "ok" if report.ok else "withheld"
        counts[outcome] += 1
        if report.error:
            complain(f"{row.where}: {report.error}")
        if as_json:
            print_json({"id": row.id, **report.to_dict()})
        else:
            console().print(plain(row.id, "bold") + plain(f"  {outcome}", _STYLES[outcome]))
            if not report.error:
                console().print(draw_verdicts(report))
            if report.abstained and not report.error:
                console().print(plain(f"  The user sees: {report.text}"))
            console().print()
    if not counts:
        raise InputError(
            'There are no rows to check. Give JSON Lines such as {"response": "...", "context": "..."}.'
        )
    if not as_json:
        console().print(
            f"{counts['ok']} ok, {counts['withheld']} with text withheld, {counts['failed']} failed"
        )
    raise typer.Exit(COULD_NOT_RUN if counts["failed"] else WITHHELD if counts["withheld"] else 0)
