"""`halluguard eval`."""

from dataclasses import replace

from halluguard.cli.options import (
    AsJson,
    CalibrationFile,
    ColumnNames,
    DetectorOptions,
    Files,
    Html,
    NoContext,
    ReviewerOptions,
    Threshold,
    column_mapping,
    with_option_groups,
)
from halluguard.cli.terminal import exit_with, print_json, say
from halluguard.files import check_target


@with_option_groups
def evaluate(
    files: Files,
    column: ColumnNames = None,
    *,
    detector: DetectorOptions,
    reviewer: ReviewerOptions,
    no_context: NoContext = False,
    threshold: Threshold = None,
    calibration: CalibrationFile = None,
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Measure the guard on labelled answers.

    Rows are those of `check`, with `label`, `spans`, or `must_flag` and `must_keep`.
    Exit status: 0 measured, 2 a row was left out or the run failed.
    """
    from halluguard import evaluation
    from halluguard.cli.running import check_all, has_default_threshold, read_labelled
    from halluguard.cli.tables import print_evaluation
    from halluguard.cli.wikibio import measure_wikibio, print_wikibio
    from halluguard.evaluation.figures import require_labels
    from halluguard.evaluation.replay import with_drops
    from halluguard.guard import Guard

    if html:
        check_target(html, [*files, *filter(None, [calibration])])
    rows, problems = read_labelled(files, column_mapping(column), require_labels, no_context=no_context)
    chosen = detector.load()
    decides = threshold is not None or calibration is not None or has_default_threshold(chosen, rows)
    # Under "report" a detector gives whole scores, where it might else stop once the verdict is certain.
    guard = Guard(
        detector=chosen,
        reviewer=reviewer.load(),
        threshold=threshold if decides else 1,
        calibration=calibration,
        on_flag="report",
    )
    rows, reports = check_all(guard, rows, problems)
    reports = [
        with_drops(row, report) if decides else replace(report, threshold=None)
        for row, report in zip(rows, reports, strict=True)
    ]
    found = evaluation.evaluate(rows, reports)
    paper = measure_wikibio(chosen, rows)
    if as_json:
        print_json({**found.to_dict(), "wikibio": paper and paper.to_dict(), "errors": problems})
    else:
        print_evaluation(found)
        if paper:
            print_wikibio(paper)
        if problems:
            say(f"Rows left out of these figures: {len(problems):,}", style="yellow")
    if html:
        from halluguard.pages import write_eval_page

        write_eval_page(html, rows, reports, found, problems=problems)
        say(f"Wrote {html}.", stderr=True)
    exit_with(failed=problems)
