"""Verify a value as the result of a calculation.

Among enough numbers, some formula gives anything. So formulas are tried from the simplest up, over small
pools of operands, and one counts only while the values next to the claimed one cannot be reached as well.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from halluguard.values.compare import Span, leeway, round_place
from halluguard.values.quantity import Quantity

MOMENTS = ("year", "date", "time")
TOTAL = "(total)"  # the key of an operand that is itself a sum of cells

_NEIGHBOURS = np.array([step for step in range(-10, 11) if step])
_LIKELY, _NEGLIGIBLE = 0.3, 0.06  # shares of the neighbours that are reached too
_DEEP_POOL = 6  # the most operands over which three operations are tried

# What a term measures: the claim's own kind, anything (a bare cell), something else, or nothing sensible.
_LIKE, _ANY, _FACTOR, _NONE = range(4)
_SUM = np.array([[_LIKE, _LIKE, _NONE], [_LIKE, _ANY, _NONE], [_NONE, _NONE, _FACTOR]])
_PRODUCT = np.array([[_NONE, _LIKE, _LIKE], [_LIKE, _ANY, _ANY], [_LIKE, _ANY, _FACTOR]])
_PRICE_QUOTIENT = np.array([[_FACTOR, _LIKE, _LIKE], [_FACTOR, _ANY, _ANY], [_NONE, _FACTOR, _FACTOR]])
_QUOTIENT = np.array([[_FACTOR, _LIKE, _LIKE], [_FACTOR, _ANY, _ANY], [_FACTOR, _ANY, _ANY]])
_SHARE = np.array([[_NONE, _NONE, _NONE], [_NONE, _NONE, _NONE], [_NONE, _NONE, _LIKE]])


class Operand(NamedTuple):
    quantity: Quantity
    written: str
    sources: tuple[Span, ...] = ()  # none for a value that only the question or the answer gives
    said_in: tuple[str, ...] = ()  # the earlier sentences of the answer that it rests on
    constant: bool = False  # such as the 12 months of a year, or a count that only the sentence gives
    stated: bool = False  # the question or the answer brings it up, so a formula with it is likelier
    direction: int = 0  # of a length of time that counts only on (1) or only back (-1)


class Derivation(NamedTuple):
    formula: str
    operands: tuple[Operand, ...]
    tentative: bool = False  # some values next to the result have a formula too


Pool = Sequence[Operand]


class Results(NamedTuple):
    """Amounts that formulas give, and a way to look up the formula of one."""

    amounts: np.ndarray
    derivation: Callable[[int], Derivation]
    allowed: float = _LIKELY  # the share of a result's neighbours that formulas so far may reach

    @classmethod
    def listing(cls, found: Sequence[tuple[float, Derivation]]) -> "Results":
        return cls(np.array([amount for amount, _ in found], dtype=float), lambda n: found[n][1])


def first_unlikely(attempts: Iterable[Results], low: float, high: float, step: float) -> Derivation | None:
    """The first formula whose result lies from `low` to `high`, unless too many near values have one too."""
    shifts = np.array([0.0, *(step * _NEIGHBOURS)])
    shifts = shifts[(shifts == 0) | (low + shifts > 0)]
    reached = np.zeros(len(shifts), dtype=bool)
    for amounts, derivation, allowed in attempts:
        near = np.flatnonzero((amounts >= low + shifts.min()) & (amounts <= high + shifts.max()))
        hits = (amounts[near] >= low + shifts[:, None]) & (amounts[near] <= high + shifts[:, None])
        reached |= hits.any(axis=1)
        if (chance := reached[1:].mean()) > allowed:
            return None
        exact_first = sorted(near[hits[0]], key=lambda n: round(abs(amounts[n] - (low + high) / 2), 9))
        for found in map(derivation, exact_first[:20]):
            if not all(operand.constant for operand in found.operands):
                return found._replace(tentative=bool(chance > _NEGLIGIBLE))
    return None


def derive(
    claim: Quantity, results: Pool, pools: Sequence[Pool], *, strict: bool = False
) -> Derivation | None:
    """How `claim` follows from one of the pools, or equals one of `results`, such as a column's total."""
    size, step = abs(claim.value), round_place(claim)
    step = max(claim.place, min(step, 10 ** np.floor(np.log10(size or 1) - 0.5)))
    low, high = sorted(map(abs, leeway(claim)))
    searches = [_Search(claim, pool) for pool in pools if len(pool) > 1]
    # A total already stands for many operations, so it takes part in only one more.
    close = [search for search in searches if not search.total_bits]

    def attempts() -> Iterator[Results]:
        ready = [(amount, o) for o in results for amount, kind, _ in _readings(claim, o) if kind != _FACTOR]
        yield Results.listing([(abs(amount), Derivation(o.written, (o,))) for amount, o in ready])
        for stated in (True, False):
            yield from (s.results(s.once, _NEGLIGIBLE if strict else _LIKELY, stated) for s in searches)
        if not strict:
            yield from (search.totals() for search in close)
            for stated in (True, False):
                yield from (s.results(s.twice, _LIKELY / 2, stated) for s in close)
            yield from (s.results(s.thrice, _NEGLIGIBLE, True) for s in close if len(s.pool) <= _DEEP_POOL)

    found = first_unlikely(attempts(), size - 1e-6, size + 1e-6, step)
    if found or strict or not (claim.hedge or size >= 20 or claim.place < 1 or claim.kind == "percent"):
        return found
    slack = claim.place / 2 + 1e-9
    low, high = min(max(low, 0.9 * size), size - slack), max(min(high, 1.1 * size), size + slack)
    found = first_unlikely(attempts(), low, high, max(claim.place, high - low))
    # Round operands give round results, so the values just beside a round one understate the chance.
    return found._replace(tentative=True) if found and step > max(claim.place, high - low) else found


def _readings(claim: Quantity, operand: Operand) -> Iterator[tuple[float, int, str]]:
    """The numbers that an operand may stand for in this claim, each with what it measures and its text."""
    quantity, written = operand.quantity, operand.written
    if quantity.kind in (*MOMENTS, "ordinal", "version") or not quantity.value:
        return
    if quantity.kind == "percent" != claim.kind:
        share = quantity.value / 100
        yield from ((share, _FACTOR, written), (1 + share, _FACTOR, f"(100% + {written})"))
        if share < 1:
            yield 1 - share, _FACTOR, f"(100% - {written})"
    elif claim.unit and quantity.unit and quantity.dimension == claim.dimension:
        yield (quantity.amount - claim.unit.offset) / claim.unit.factor, _LIKE, written
    elif quantity.unit or operand.constant or claim.kind == "percent":
        yield quantity.value, _FACTOR, written
    else:
        counts = claim.kind == "money" and (quantity.worded or quantity.noun)
        yield quantity.value, _FACTOR if counts else _ANY, written


class _Terms(NamedTuple):
    amounts: np.ndarray
    kinds: np.ndarray
    used: np.ndarray  # one bit for each operand in the term
    text: Callable[[int], str]


class _Search:
    """Every formula over one pool, by its number of operations. No operand is used twice."""

    def __init__(self, claim: Quantity, pool: Pool) -> None:
        self.pool, self._percent = pool, claim.kind == "percent"
        self._quotient = _SHARE if self._percent else _PRICE_QUOTIENT if claim.kind == "money" else _QUOTIENT
        self.total_bits = sum((operand.quantity.key == TOTAL) << n for n, operand in enumerate(pool))
        readings = ((n, reading) for n, operand in enumerate(pool) for reading in _readings(claim, operand))
        self._found = [(n, *reading) for n, reading in readings if reading[0]]  # nothing is divided by zero
        self._operands = _Terms(
            np.array([amount for _, amount, _, _ in self._found], dtype=float),
            np.array([kind for _, _, kind, _ in self._found], dtype=int),
            np.array([1 << n for n, *_ in self._found], dtype=np.int64),
            lambda n: self._found[n][3],
        )

    @cached_property
    def once(self) -> _Terms:
        return self._combined(self._operands, self._operands)

    @cached_property
    def twice(self) -> _Terms:
        return self._combined(self.once, self._operands)

    @cached_property
    def thrice(self) -> _Terms:
        return self._combined(self.once, self.once)

    def results(self, terms: _Terms, allowed: float, stated: bool) -> Results:
        """The terms that could be the claim: those with a stated operand, or those without."""
        bits = sum(operand.stated << bit for bit, operand in enumerate(self.pool))
        fitting = np.flatnonzero((terms.kinds <= _ANY) & ((terms.used & bits != 0) == stated))

        def derivation(n: int) -> Derivation:
            used = terms.used[fitting[n]]
            operands = tuple(operand for bit, operand in enumerate(self.pool) if used >> bit & 1)
            return Derivation(terms.text(fitting[n]), operands)

        return Results(terms.amounts[fitting], derivation, allowed)

    def totals(self) -> Results:
        """The sum of each run of like operands, and the mean of them all."""
        terms = [(self.pool[n], amount) for n, amount, kind, _ in self._found if kind <= _ANY]
        found = []
        for first in range(len(terms)):
            for last in range(first + 2, len(terms) + 1):
                operands, amounts = zip(*terms[first:last], strict=True)
                formula = " + ".join(operand.written for operand in operands)
                found.append((sum(amounts), Derivation(formula, operands)))
                if len(operands) == len(terms):
                    found.append((sum(amounts) / len(terms), Derivation(f"the mean of {formula}", operands)))
        return Results.listing(found)

    def _combined(self, one: _Terms, other: _Terms) -> _Terms:
        rows, columns = np.nonzero((one.used[:, None] & other.used) == 0)
        a, b, left, right = one.amounts[rows], other.amounts[columns], one.kinds[rows], other.kinds[columns]
        scale = 100 if self._percent else 1
        operations = [
            ("{0} + {1}", a + b, _SUM[left, right]),
            ("{0} - {1}", a - b, _SUM[left, right]),
            ("{0} / {1}", scale * a / b, self._quotient[left, right]),
        ]
        if one is not other:
            operations.append(("{1} - {0}", b - a, _SUM[left, right]))
            operations.append(("{1} / {0}", scale * b / a, self._quotient[right, left]))
        if self._percent:
            # A cell does not rise to its column's total, nor a count to an amount of money.
            totals = [(terms.used[at] & self.total_bits) > 0 for terms, at in ((one, rows), (other, columns))]
            change = np.where(
                (totals[0] == totals[1]) & (abs(np.log10(abs(a / b))) < 1), _SHARE[left, right], _NONE
            )
            operations.append(("the rise from {1} to {0}", 100 * (a / b - 1), change))
            operations.append(("the fall from {1} to {0}", 100 * (1 - a / b), change))
        else:
            operations.append(("{0} × {1}", a * b, _PRODUCT[left, right]))
        amounts, kinds = (np.concatenate([operation[part] for operation in operations]) for part in (1, 2))
        kept = np.flatnonzero((kinds != _NONE) & (amounts > 1e-9))

        def text(n: int) -> str:
            operation, pair = divmod(kept[n], len(rows))
            sides = ((one, rows[pair]), (other, columns[pair]))
            texts = (t.text(at) if t is self._operands else f"({t.text(at)})" for t, at in sides)
            return operations[operation][0].format(*texts)

        used = np.tile(one.used[rows] | other.used[columns], len(operations))
        return _Terms(amounts[kept], kinds[kept], used[kept], text)
