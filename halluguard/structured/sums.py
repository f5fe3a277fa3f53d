"""Whether an amount in a call can be worked out from the records that the call is about."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_MOST_TERMS = 10
_MOST_RESULTS = 20_000
# A calculation proves nothing where nearly any amount could be reached. These are the shares of the amounts
# near the wanted one that may be. An amount that the user was told beforehand was checked as a sentence too.
_CHANCE, _CHANCE_IF_TOLD = 0.04, 0.6


@dataclass(frozen=True, slots=True)
class Operands:
    groups: Sequence[Sequence[float]]  # each holds amounts that could be added up, such as an order's prices
    counts: Sequence[float]  # what they could be multiplied by
    rates: Sequence[float]  # percentages, as shares
    extras: Sequence[float]  # fees, credits and balances that could be added or taken off


class Sums:
    """What some operands can come to."""

    def __init__(self, operands: Operands) -> None:
        self._results = list(_results(operands))

    def include(self, amount: float, *, told: bool) -> bool:
        wanted = abs(_cents(amount))
        step = 100 if wanted % 100 == 0 else 1
        for results in (results for results in self._results if wanted in results):
            near = sum(result % step == 0 and abs(result - wanted) <= wanted / 4 for result in results)
            if (near - 1) / max(wanted / 2 / step, 1) <= (_CHANCE_IF_TOLD if told else _CHANCE):
                return True
        return False


def _results(operands: Operands) -> Iterator[set[int]]:
    """Sets of results in cents, from the simplest calculations to the longest."""
    extras = {_cents(extra) for extra in operands.extras}
    rates = {factor for rate in operands.rates for factor in (rate, 1 - rate, 1 + rate)}
    factors = {*operands.counts, *rates}
    for group in operands.groups:
        terms = [_cents(term) for term in group[-_MOST_TERMS:]]
        whole = {*terms, sum(map(_cents, group))}
        yield whole
        yield _times(whole, factors)
        yield _times(_times(whole, set(operands.counts)), rates)
        yield (totals := _sums(terms, (0, 1)))
        yield _apart(whole, whole | extras)
        yield (multiples := _times(totals, {1, *factors}))
        yield _apart(multiples, _times(extras, {1, *operands.counts}))
        yield _times(_sums(terms[-8:], (-1, 0, 1)), {1, *operands.counts})


def _sums(terms: Iterable[int], signs: Sequence[int]) -> set[int]:
    totals = {0}
    for term in terms:
        totals = {total + sign * term for total in totals for sign in signs}
    return set(map(abs, totals))


def _times(amounts: set[int], factors: set[float]) -> set[int]:
    if len(amounts) * len(factors) > _MOST_RESULTS:
        return set()
    return {round(amount * factor + 1e-6) for amount in amounts for factor in factors}


def _apart(amounts: set[int], others: set[int]) -> set[int]:
    if len(amounts) * len(others) > _MOST_RESULTS:
        return set()
    return {abs(amount + sign * other) for amount in amounts for other in others for sign in (1, -1)}


def _cents(amount: float) -> int:
    return round(amount * 100)
