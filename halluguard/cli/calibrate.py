"""`halluguard calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from halluguard.cli.options import (
    AsJson,
    ColumnNames,
    DetectorOptions,
    Files,
    NoContext,
    ReviewerOptions,
    column_mapping,
    with_option_groups,
)
from halluguard.cli.terminal import print_json, say
from halluguard.errors import InputError
from halluguard.files import check_target

DEFAULT_LOSS = 0.02


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise typer.BadParameter("Write a share as 2% or 0.02.") from None


@with_option_groups
def calibrate(
    files: Files,
    lose: Annotated[
        float | None,
        typer.Option(
            parser=_share,
            metavar="SHARE",
            help="Lose at most this share of good sentences. The default budget is 2%.",
        ),
    ] = None,
    catch: Annotated[
        float | None,
        typer.Option(parser=_share, metavar="SHARE", help="Catch at least this share of bad sentences."),
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", dir_okay=False, help="The file to write.")
    ] = Path("calibration.json"),
    column: ColumnNames = None,
    *,
    detector: DetectorOptions,
    reviewer: ReviewerOptions,
    no_context: NoContext = False,
    as_json: AsJson = False,
) -> None:
    """Find the threshold that meets a budget on your own answers.

    --lose needs only answers known to be good. --catch needs good and bad ones, labelled.
    The threshold is the detector's own. --reviewer also measures the guard with that reviewer.
    Exit status: 0 written, 2 refused or failed.
    """
    from halluguard import evaluation
    from halluguard.cli.running import check_all, read_labelled
    from halluguard.cli.tables import print_figures, print_reviews
    from halluguard.evaluation.replay import with_drops
    from halluguard.guard import Guard

    budget = evaluation.Budget(DEFAULT_LOSS if lose is None and catch is None else lose, catch)
    check_target(out, files)
    rows, problems = read_labelled(files, column_mapping(column), no_context=no_context)
    _require_none(problems)
    prepared = budget.prepare(rows)
    guard, model = Guard(detector=detector.load(), threshold=1, on_flag="report"), reviewer.load()
    checked, reports = check_all(guard, prepared, problems)
    _require_none(problems)
    fit = evaluation.calibrate(checked, reports, budget)
    fit.calibration.save(out)
    reviewed = None
    if not isinstance(model, bool):
        guard = guard.replace(calibration=fit.calibration, threshold=None, reviewer=model)
        checked, reports = check_all(guard, checked, problems)
        reviewed = evaluation.evaluate(checked, map(with_drops, checked, reports))
    if as_json:
        print_json(fit.calibration.to_dict() | ({"with_reviewer": reviewed.to_dict()} if reviewed else {}))
        return
    print_figures("On these rows", fit.figures)
    if reviewed and reviewed.overall:
        print_figures("With the reviewer", reviewed.overall)
        print_reviews(reviewed)
    say(
        f"Threshold {fit.calibration.threshold} will {fit.promise}, on average, of answers like these.",
        "The rows have no labels, so every answer was taken as good." * (rows[0].label is None),
        "There are too few bad answers to tell whether the detector beats chance." * (not fit.beats_chance),
        "Risk is mapped to a probability."
        if fit.calibration.maps_risk
        else "Risk is left as the detector gives it.",
        f"Wrote {out}. Use it with --calibration, or Guard(calibration={str(out)!r}).",
    )


def _require_none(problems: list[str]) -> None:
    """The bound is for a fair sample, and the rows that failed may be the hard ones."""
    if problems:
        raise InputError("Nothing was written. Mend or remove the rows named above.")
