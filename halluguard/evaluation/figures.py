"""How a guard did on labelled answers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from halluguard.errors import InputError
from halluguard.evaluation import metrics
from halluguard.evaluation.cases import CaseFigures, measure_cases
from halluguard.evaluation.outcomes import Outcomes, Pair, pair_up
from halluguard.evaluation.resampling import Bootstrap, Estimate
from halluguard.evaluation.reviews import Reviews
from halluguard.report import Report
from halluguard.rows import Row

T = TypeVar("T")

# What people call each of the `Figures`, in the order that they are shown.
MEASURES = {
    "sentence_auroc": "Sentence AUROC",
    "brier_skill": "Brier skill",
    "bad_caught": "Bad sentences caught",
    "good_lost": "Good sentences lost",
    "good_flagged": "  without knock-on drops",
    "response_auroc": "Response AUROC",
    "response_f1": "Response F1",
    "balanced_accuracy": "Balanced accuracy",
    "correct_untouched": "Correct answers untouched",
}


@dataclass(frozen=True, slots=True)
class Figures:
    """The figures of a set of answers. One that lacks the labels or the threshold it needs is None."""

    answers: int
    bad_answers: int
    sentences: int  # those with a label
    bad_sentences: int
    unchecked_sentences: int
    sources: int
    resampled_by: str  # "source", or "answer" where there are too few sources
    sentence_auroc: Estimate | None
    brier_skill: Estimate | None
    bad_caught: Estimate | None
    good_lost: Estimate | None  # with knock-on drops
    good_flagged: Estimate | None  # without them
    response_auroc: Estimate | None
    response_f1: Estimate | None
    balanced_accuracy: Estimate | None
    correct_untouched: Estimate | None


@dataclass(frozen=True, slots=True)
class Evaluation:
    """`overall` and `tasks` cover the rows with labels; `cases` and `kinds` cover the user cases."""

    detector: str
    threshold: float | None
    overall: Figures | None
    tasks: dict[str, Figures]
    cases: CaseFigures | None
    kinds: dict[str, CaseFigures]
    reviews: Reviews | None
    notes: dict[str, int]  # of the reports, such as a review that failed, with how many answers have each

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def require_labels(row: Row) -> None:
    """Refuse a row that `evaluate` could not measure."""
    if row.label is None and not _is_case(row):
        raise InputError(
            f"{row.where}: The row has no labels. Give `label` (1 for a hallucination, 0 for none), `spans`, "
            "or `must_flag` and `must_keep`."
        )


def evaluate(rows: Iterable[Row], reports: Iterable[Report]) -> Evaluation:
    """Measure reports against their rows' labels. Knock-on drops show only under `on_flag="drop"`."""
    pairs = pair_up(rows, reports)
    for row, _ in pairs:
        require_labels(row)
    labelled = [pair for pair in pairs if pair[0].label is not None]
    cases = [pair for pair in pairs if _is_case(pair[0]) and pair[1].threshold is not None]
    mixed = len({row.dataset for row, _ in labelled}) > 1

    def task(row: Row) -> str:
        return "/".join(filter(None, (row.dataset, row.task))) if mixed else row.task

    return Evaluation(
        detector=pairs[0][1].detector,
        threshold=pairs[0][1].threshold,
        overall=measure(labelled) if labelled else None,
        tasks=_each(labelled, task, measure),
        cases=measure_cases(cases) if cases else None,
        kinds=_each(cases, lambda row: row.kind, measure_cases),
        reviews=Reviews.of([report for _, report in pairs]),
        notes=dict(Counter(note for _, report in pairs for note in report.notes).most_common()),
    )


def measure(pairs: Sequence[Pair]) -> Figures:
    """Measure one set of labelled answers."""
    draw = Bootstrap([row.group for row, _ in pairs])
    s, a = Outcomes.of_sentences(pairs), Outcomes.of_answers(pairs)
    decided = all(report.threshold is not None for _, report in pairs)

    def if_decided(found: Estimate | None) -> Estimate | None:
        return found if decided else None

    return Figures(
        answers=len(a.bad),
        bad_answers=int(a.bad.sum()),
        sentences=len(s.bad),
        bad_sentences=int(s.bad.sum()),
        unchecked_sentences=sum(v.status == "unchecked" for _, report in pairs for v in report.sentences),
        sources=draw.sources,
        resampled_by="source" if draw.by_source else "answer",
        sentence_auroc=draw.estimate(metrics.auroc(s.bad, s.risk), s.answers),
        brier_skill=draw.estimate(metrics.brier_skill(s.bad, s.risk), s.answers),
        bad_caught=if_decided(draw.share(s.flagged[s.bad], s.answers[s.bad])),
        good_lost=if_decided(draw.share(s.lost[~s.bad], s.answers[~s.bad])),
        good_flagged=if_decided(draw.share(s.flagged[~s.bad], s.answers[~s.bad])),
        response_auroc=draw.estimate(metrics.auroc(a.bad, a.risk), a.answers),
        response_f1=if_decided(draw.estimate(metrics.f1(a.bad, a.flagged), a.answers)),
        balanced_accuracy=if_decided(draw.estimate(metrics.balanced_accuracy(a.bad, a.flagged), a.answers)),
        correct_untouched=if_decided(draw.share(~a.lost[~a.bad], a.answers[~a.bad])),
    )


def _is_case(row: Row) -> bool:
    return bool(row.must_flag or row.must_keep)


def _each(pairs: list[Pair], name: Callable[[Row], str], how: Callable[[list[Pair]], T]) -> dict[str, T]:
    parts = defaultdict(list)
    for pair in pairs:
        parts[name(pair[0])].append(pair)
    return {key or "(none)": how(parts[key]) for key in sorted(parts)} if any(parts) else {}
