"""Split-conformal thresholds, with the answer as the unit.

Sentences of one answer err together, so they cannot be treated as so many independent draws. Each answer
gives one loss from 0 to 1: the share of its good sentences lost, or of its bad ones missed. If `n` answers
and the next one are exchangeable, the boldest threshold with `(sum of losses + 1) / (n + 1) <= budget` has
an expected loss within the budget on that next answer. This is conformal risk control.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

STEPS = 1_000_000  # thresholds are multiples of one in this many, so they print in full
_ROUNDING = 1e-9

Errors = Callable[[float], np.ndarray]
"""For a threshold, how many of each answer's sentences go the wrong way."""


def answers_needed(budget: float) -> int:
    """With fewer, the bound is over the budget even if no sentence goes wrong."""
    return math.ceil(1 / budget - 1 - _ROUNDING)


def bound(errors: np.ndarray, sizes: np.ndarray) -> float:
    """The bound on the next answer's expected loss.

    Where long answers fare worse, the share of all sentences is above the mean of the answers' shares. It
    is what `eval` reports, so it is held to the budget too. Taking the larger only tightens the bound.
    """
    loss = max((errors / sizes).mean(), errors.sum() / sizes.sum())
    return float(len(sizes) * loss + 1) / (len(sizes) + 1)


def find_threshold(errors: Errors, sizes: np.ndarray, budget: float, *, lowest: bool) -> float | None:
    """The lowest threshold within a budget of losses, or the highest within one of misses, if any is."""
    steps = range(1, STEPS + 1) if lowest else range(STEPS, 0, -1)
    found = bisect_left(
        steps, True, key=lambda step: bound(errors(step / STEPS), sizes) <= budget + _ROUNDING
    )
    return steps[found] / STEPS if found < STEPS else None
