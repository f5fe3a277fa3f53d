"""What each threshold would have caught and cost, and how well risks match labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from halluguard.evaluation.outcomes import Outcomes, Pair
from halluguard.evaluation.replay import Replay

# Steps of 0.01, and finer ones at the ends, where the risks of a confident detector gather.
THRESHOLDS = (0.001, 0.002, 0.005, *(step / 100 for step in range(1, 100)), 0.995, 0.998, 0.999, 1.0)
BANDS = 10


@dataclass(frozen=True, slots=True)
class Share:
    """So many items out of so many."""

    count: int
    total: int

    @classmethod
    def of(cls, hits: np.ndarray) -> "Share":
        return cls(int(hits.sum()), len(hits))

    @property
    def value(self) -> float | None:
        return self.count / self.total if self.total else None


@dataclass(frozen=True, slots=True)
class Tradeoff:
    """What one threshold does to sentences, or to answers."""

    caught: Share  # of the bad; this is also the recall
    lost: Share  # of the good, with knock-on drops
    precision: Share  # of the flagged, those that are bad

    @classmethod
    def of(cls, outcomes: Outcomes, counted: np.ndarray) -> "Tradeoff":
        """`counted` says, for each answer, whether to count it."""
        among = counted[outcomes.answers]
        bad, flagged, lost = outcomes.bad[among], outcomes.flagged[among], outcomes.lost[among]
        return cls(Share.of(flagged[bad]), Share.of(lost[~bad]), Share.of(bad[flagged]))


@dataclass(frozen=True, slots=True)
class Step:
    threshold: float
    sentences: Tradeoff
    answers: Tradeoff


def sweep(pairs: Sequence[Pair], current: float | None) -> list[Step]:
    """Replay labelled answers at each threshold. At the `current` one, their own reports are counted."""
    thresholds = sorted({*THRESHOLDS, *([] if current is None else [current])})
    versions: list[Pair] = []  # an answer has only a few outcomes, and each is lined up with its labels once
    chosen = np.empty((len(thresholds), len(pairs)), dtype=int)
    for column, (row, report) in enumerate(pairs):
        replay, latest = Replay(row, report), None
        for line, threshold in enumerate(thresholds):
            version = report if threshold == current else replay.at(threshold)
            if version is not latest:
                versions.append((row, latest := version))
            chosen[line, column] = len(versions) - 1
    sentences, answers = Outcomes.of_sentences(versions), Outcomes.of_answers(versions)
    masks = (np.isin(np.arange(len(versions)), line) for line in chosen)
    return [
        Step(threshold, Tradeoff.of(sentences, mask), Tradeoff.of(answers, mask))
        for threshold, mask in zip(thresholds, masks, strict=True)
    ]


def reliability(outcomes: Outcomes) -> list[tuple[float, Share]]:
    """For each tenth of the scale that has items, their mean risk and the share of them that is bad."""
    bands = np.minimum((outcomes.risk * BANDS).astype(int), BANDS - 1)
    return [
        (float(outcomes.risk[bands == band].mean()), Share.of(outcomes.bad[bands == band]))
        for band in np.unique(bands)
    ]
