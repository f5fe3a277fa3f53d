"""The plots and the slider of an evaluation. Every figure is worked out here: the script only shows them."""

from collections.abc import Sequence
from dataclasses import dataclass

from halluguard.evaluation.outcomes import Outcomes, Pair
from halluguard.evaluation.sweep import Share, Step, Tradeoff, reliability, sweep

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Plots:
    unit: str  # "sentences", or "answers" where the labels do not say which sentences are bad
    steps: list[Step]
    start: int  # the step that the slider starts at
    bands: list[tuple[float, Share]]

    @classmethod
    def of(cls, pairs: Sequence[Pair], threshold: float | None) -> "Plots":
        sentences, answers = Outcomes.of_sentences(pairs), Outcomes.of_answers(pairs)
        by_sentence = sentences.bad.any() or (len(sentences.bad) and not answers.bad.any())
        steps = sweep(pairs, threshold)
        return cls(
            "sentences" if by_sentence else "answers",
            steps,
            [step.threshold for step in steps].index(0.5 if threshold is None else threshold),
            reliability(sentences if by_sentence else answers),
        )

    @property
    def tradeoffs(self) -> list[Tradeoff]:
        return [getattr(step, self.unit) for step in self.steps]

    @property
    def curves(self) -> dict[str, list[Point | None]]:
        """For each plot, a point for each step. It is None where the figure is undefined."""
        return {
            "cost": [_point(found.lost, found.caught) for found in self.tradeoffs],
            "precision": [_point(found.caught, found.precision) for found in self.tradeoffs],
        }

    @property
    def readings(self) -> list[dict[str, str]]:
        """For each step, the text of each of the slider's outputs."""
        return [_reading(step) for step in self.steps]


def _point(x: Share, y: Share) -> Point | None:
    return None if x.value is None or y.value is None else (round(100 * x.value, 2), round(100 * y.value, 2))


def _reading(step: Step) -> dict[str, str]:
    reading = {"threshold": f"{step.threshold:g}"}
    for unit, found in (("sentences", step.sentences), ("answers", step.answers)):
        for name, share in (("caught", found.caught), ("lost", found.lost)):
            reading[f"{unit}-{name}"] = "none" if share.value is None else f"{share.value:.1%}"
            reading[f"{unit}-{name}-count"] = f"{share.count:,} of {share.total:,}"
    return reading
