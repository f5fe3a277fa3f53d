"""Fitting a calibration to a user's answers and budget."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from halluguard.calibration import Calibration, log_odds
from halluguard.errors import InputError
from halluguard.evaluation import conformal, metrics
from halluguard.evaluation.figures import Figures, measure
from halluguard.evaluation.outcomes import Outcomes, Pair, is_lost, pair_up, sentence_labels
from halluguard.evaluation.platt import fit_platt
from halluguard.evaluation.replay import Replay
from halluguard.evaluation.resampling import Bootstrap
from halluguard.evaluation.reviews import unreviewed
from halluguard.report import Report
from halluguard.rows import Row

MIN_OF_EACH_CLASS = 10  # answers; fewer can neither show that a detector beats chance nor fit a map


@dataclass(frozen=True, slots=True)
class Budget:
    """Lose at most a share of good sentences, or catch at least a share of bad ones."""

    lose: float | None = None
    catch: float | None = None

    def __post_init__(self) -> None:
        given = [share for share in (self.lose, self.catch) if share is not None]
        if len(given) != 1:
            raise InputError("Give one budget: a share to lose at most, or a share to catch at least.")
        if not 0 < given[0] < 1:
            raise InputError("A budget is a share above 0% and below 100%, such as 0.02 or 0.8.")

    @property
    def errors(self) -> float:
        """The share that may go the wrong way."""
        return 1 - self.catch if self.catch else self.lose or 0.0

    def prepare(self, rows: Sequence[Row]) -> list[Row]:
        """Refuse rows that cannot meet the budget, which needs no detector. No labels at all means good."""
        if self.lose and all(row.label is None for row in rows):
            rows = [replace(row, label=0) for row in rows]
        if unlabelled := next((row for row in rows if row.label is None), None):
            raise InputError(
                f"{unlabelled.where}: The row has no `label` or `spans`. Label every row, or use a budget of "
                "losses on a file of good answers with no labels at all."
            )
        bad = sum(row.label == 1 for row in rows)
        self.require(sum(row.label == 0 or row.spans is not None for row in rows) if self.lose else bad)
        if self.catch and min(bad, len(rows) - bad) < MIN_OF_EACH_CLASS:
            raise InputError(
                f"Too few rows: {bad} bad answers and {len(rows) - bad} good ones cannot show that the "
                f"detector beats chance. Give at least {MIN_OF_EACH_CLASS} of each."
            )
        return list(rows)

    def require(self, answers: int) -> None:
        """Refuse too few answers of the class that the budget is about."""
        if answers < (needed := conformal.answers_needed(self.errors)):
            raise InputError(
                f"Too few rows: this budget needs at least {needed} {'good' if self.lose else 'bad'} "
                f"answers, and there are {answers}. Add answers, or loosen the budget."
            )


@dataclass(frozen=True, slots=True)
class Fit:
    """A calibration, and how it does on the rows that it was fitted to."""

    calibration: Calibration
    promise: str  # the budget in words
    figures: Figures
    beats_chance: bool  # False where there were too few of a class to tell


def calibrate(rows: Iterable[Row], reports: Iterable[Report], budget: Budget) -> Fit:
    """Find the threshold for a budget. The reports come from a guard that has no calibration.

    The threshold decides whenever there is no review, so it is fitted to the detector's own risks. The map
    keeps their order, so fitting it to the same rows does not weaken the bound.
    """
    pairs = pair_up(budget.prepare(list(rows)), map(unreviewed, reports))
    for row, report in pairs:
        if report.error:
            raise InputError(f"{row.where}: The row was not checked. {report.error}")
    calibration = Calibration(pairs[0][1].detector, threshold=1.0)
    if tested := _test_against_chance(pairs):
        calibration = _with_map(calibration, pairs)
    replays = [Replay(row, _mapped(report, calibration)) for row, report in pairs]
    unit = "sentences" if budget.lose or any(row.spans for row, _ in pairs) else "answers"
    threshold = _threshold(replays, budget, unit)
    promise = (
        f"lose at most {budget.lose * 100:g}% of good {unit}"
        if budget.lose
        else f"catch at least {(1 - budget.errors) * 100:g}% of bad {unit}"
    )
    if threshold is None:
        cause = "are unchecked or have the highest risk" if budget.lose else "have no risk at all"
        raise InputError(
            f"No threshold can {promise}: too many of them {cause}. Loosen the budget, or check the rows' "
            "evidence and labels."
        )
    figures = measure([(replay.row, replay.at(threshold)) for replay in replays])
    fitted = {"budget": promise, "figures": asdict(figures)}
    return Fit(replace(calibration, threshold=threshold, fitted=fitted), promise, figures, tested)


def _test_against_chance(pairs: list[Pair]) -> bool:
    """Refuse a detector whose interval of AUROC reaches 50. False if the labels cannot tell."""
    outcomes = Outcomes.of_sentences(pairs)
    if not _has_both_classes(outcomes.bad, outcomes.answers):
        outcomes = Outcomes.of_answers(pairs)
    if not _has_both_classes(outcomes.bad, outcomes.answers):
        return False
    bootstrap = Bootstrap([row.group for row, _ in pairs])
    area = bootstrap.estimate(metrics.auroc(outcomes.bad, outcomes.risk), outcomes.answers)
    if area and area.low <= 0.5:
        raise InputError(
            f"The detector is no better than chance on these labels: its AUROC is {area.value * 100:.0f} "
            f"({area.low * 100:.0f} to {area.high * 100:.0f}), and chance is 50. Check that 1 marks a "
            "hallucination, add rows, or use another detector."
        )
    return True


def _has_both_classes(bad: np.ndarray, answers: np.ndarray) -> bool:
    return min(len(np.unique(answers[bad])), len(np.unique(answers[~bad]))) >= MIN_OF_EACH_CLASS


def _with_map(calibration: Calibration, pairs: list[Pair]) -> Calibration:
    """Fit Platt's map to labelled sentences. Its two numbers need far fewer labels than a free curve."""
    labelled = sentence_labels(pairs)
    if not any(bad for _, _, bad in labelled):  # the label of a one-sentence answer is that sentence's
        labelled = [
            (i, r.sentences[0], bool(row.label)) for i, (row, r) in enumerate(pairs) if len(r.sentences) == 1
        ]
    scored = [(i, log_odds(s.risk), bad) for i, s, bad in labelled if s.risk is not None]
    answers, odds, bad = np.array(scored, dtype=float).reshape(-1, 3).T
    if not _has_both_classes(bad == 1, answers):
        return calibration
    slope, intercept = fit_platt(odds, bad)
    return replace(calibration, slope=slope, intercept=intercept)


def _mapped(report: Report, calibration: Calibration) -> Report:
    verdicts = (v if v.risk is None else replace(v, risk=calibration.apply(v.risk)) for v in report.sentences)
    return replace(report, sentences=tuple(verdicts))


def _threshold(replays: list[Replay], budget: Budget, unit: str) -> float | None:
    chosen = [(replay, picked) for replay in replays if (picked := _picked(replay, budget, unit))]
    budget.require(len(chosen))

    def errors_in(report: Report, picked: list[int]) -> int:
        if unit == "answers":
            return report.ok
        return sum(is_lost(report.sentences[i]) if budget.lose else report.sentences[i].ok for i in picked)

    return conformal.find_threshold(
        lambda threshold: np.array([errors_in(replay.at(threshold), picked) for replay, picked in chosen]),
        np.array([len(picked) for _, picked in chosen]),
        budget.errors,
        lowest=bool(budget.lose),
    )


def _picked(replay: Replay, budget: Budget, unit: str) -> list[int]:
    """The sentences that the budget is about: the good or the bad. A whole bad answer counts as one."""
    row = replay.row
    if unit == "answers":
        return [0] * (row.label or 0)
    labels = (row.is_bad(s.start, s.end) if row.label else False for s in replay.report.sentences)
    return [index for index, bad in enumerate(labels) if bad is bool(budget.catch)]
