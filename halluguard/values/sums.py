"""What some prices can come to, in cents. A bill may need more steps than `arithmetic` takes."""

from collections.abc import Iterable, Iterator, Sequence, Set

_MOST_TERMS = 10
_MOST_RESULTS = 20_000


def is_reached(amount: float, results: Iterable[set[int]], chance: float) -> bool:
    """Whether an amount is a result, and at most that share of the amounts near it are too."""
    wanted = abs(_cents(amount))
    step = 100 if wanted % 100 == 0 else 1
    for found in (found for found in results if wanted in found):
        near = sum(result % step == 0 and abs(result - wanted) <= wanted / 4 for result in found)
        if (near - 1) / max(wanted / 2 / step, 1) <= chance:
            return True
    return False


def sums_of(
    groups: Iterable[Sequence[float]], counts: Set[float], rates: Set[float], fees: Iterable[float]
) -> Iterator[set[int]]:
    """What each group of amounts can come to, from the simplest calculations to the longest."""
    extras, factors = set(map(_cents, fees)), counts | rates
    for group in groups:
        terms = [_cents(term) for term in group[-_MOST_TERMS:]]
        yield (whole := {*terms, sum(map(_cents, group))})
        yield _times(whole, factors)
        yield _times(_times(whole, counts), rates)
        yield (totals := _sums(terms, (0, 1)))
        yield _apart(whole, extras)
        yield (multiples := _times(totals, {1, *factors}))
        yield _apart(multiples, _times(extras, {1, *counts}))
        yield _times(_sums(terms[-8:], (-1, 0, 1)), {1, *counts})


def _sums(terms: Iterable[int], signs: Sequence[int]) -> set[int]:
    totals = {0}
    for term in terms:
        totals = {total + sign * term for total in totals for sign in signs}
    return set(map(abs, totals))


def _times(amounts: set[int], factors: Set[float]) -> set[int]:
    if len(amounts) * len(factors) > _MOST_RESULTS:
        return set()
    return {round(amount * factor + 1e-6) for amount in amounts for factor in factors}


def _apart(amounts: set[int], others: set[int]) -> set[int]:
    if len(amounts) * len(others) > _MOST_RESULTS:
        return set()
    return {abs(one + sign * other) for one in amounts for other in others - {one} for sign in (1, -1)}


def _cents(amount: float) -> int:
    return round(amount * 100)
