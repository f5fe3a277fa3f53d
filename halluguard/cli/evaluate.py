"""`halluguard eval`."""

import typer

from halluguard.cli.options import AsJson, CalibrationFile, Checker, DetectorName, Files, Threshold
from halluguard.cli.terminal import COULD_NOT_RUN, console, plain, print_json


def evaluate(
    files: Files,
    detector: DetectorName = "support",
    checker: Checker = None,
    threshold: Threshold = None,
    calibration: CalibrationFile = None,
    as_json: AsJson = False,
) -> None:
    """Measure the guard on labelled answers.

    Rows are those of `check`, with `label`, `spans`, or `must_flag` and `must_keep`.
    Exit status: 0 measured, 2 a row was left out or the run failed.
    """
    from halluguard import evaluation
    from halluguard.cli.running import check_all, load_detector, read_labelled
    from halluguard.cli.tables import print_cases, print_figures
    from halluguard.evaluation.figures import require_labels
    from halluguard.guard import Guard

    rows, problems = read_labelled(files, require_labels)
    guard = Guard(detector=load_detector(detector, checker), threshold=threshold, calibration=calibration)
    found = evaluation.evaluate(*check_all(guard, rows, problems))
    if as_json:
        print_json({**found.to_dict(), "errors": problems})
    else:
        console().print(plain(f"Detector {found.detector}, threshold {found.threshold}\n"))
        if found.overall:
            for name, figures in found.tasks.items() if len(found.tasks) > 1 else ():
                print_figures(name, figures)
            print_figures("all", found.overall)
            if not found.overall.sentences:
                console().print("Only whole answers are labelled. Give `spans` to measure sentences.")
            if unchecked := found.overall.unchecked_sentences:
                console().print(
                    f"Unchecked sentences, counted as flagged with risk 1: {unchecked:,}", style="yellow"
                )
        if found.cases:
            print_cases(found.cases, found.kinds)
        if problems:
            console().print(f"Rows left out of these figures: {len(problems):,}", style="yellow")
    raise typer.Exit(COULD_NOT_RUN if problems else 0)
