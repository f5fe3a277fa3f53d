"""Figures with 95% intervals, from a bootstrap that draws whole sources."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

DRAWS = 1000
MIN_SOURCES = 5  # drawing from fewer says little, so answers are drawn instead

Metric = Callable[[np.ndarray], float]
"""A figure as a function of how many times each item is counted. NaN where it is undefined."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Bootstrap:
    """Resamples answers by source, since the answers to one source, and their sentences, err together."""

    def __init__(self, groups: Sequence[str]) -> None:
        names, units = np.unique(np.array(groups, dtype=object), return_inverse=True)
        self.sources = len(names)
        self.by_source = self.sources >= MIN_SOURCES
        self._units = units if self.by_source else np.arange(len(groups))

    def estimate(self, metric: Metric, answers: np.ndarray) -> Estimate | None:
        """Measure items that belong to the given `answers`. None if the figure is undefined."""
        if not len(answers) or math.isnan(value := metric(np.ones(len(answers)))):
            return None
        present, units = np.unique(self._units[answers], return_inverse=True)
        random, count = np.random.default_rng(0), len(present)
        draws = [
            metric(np.bincount(random.integers(count, size=count), minlength=count)[units])
            for _ in range(DRAWS)
        ]
        low, high = np.nanpercentile(draws, [2.5, 97.5])
        return Estimate(float(value), float(min(low, value)), float(max(high, value)))

    def share(self, hits: np.ndarray, answers: np.ndarray) -> Estimate | None:
        """The share of items that are hits.

        The interval is never narrower than Wilson's, as a bootstrap finds no doubt in four out of four.
        """
        if (found := self.estimate(lambda weights: ratio(weights @ hits, weights.sum()), answers)) is None:
            return None
        p, pull = found.value, 1.96**2 / len(hits)
        centre, reach = p + pull / 2, math.sqrt(pull * p * (1 - p) + pull**2 / 4)
        low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
        return Estimate(p, max(0.0, min(found.low, low)), min(1.0, max(found.high, high)))


def ratio(top: float, bottom: float) -> float:
    """A quotient that is NaN where there is nothing to divide by."""
    return float(top / bottom) if bottom else math.nan
