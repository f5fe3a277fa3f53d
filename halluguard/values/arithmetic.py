"""Verify a value as the result of simple arithmetic.

Among enough numbers some pair sums to anything. So the pools of operands are small, their units must fit,
and the wording must announce the kind of calculation.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from itertools import chain, combinations, permutations, product
from typing import NamedTuple

from halluguard.values.compare import Span, leeway
from halluguard.values.quantity import Quantity
from halluguard.values.units import DAY, YEAR

MOMENTS = ("year", "date", "time")

_SUM = re.compile(
    r"\b(?:(?:sub)?total\w*|together|altogether|combined?|sum|in all|all in|both|plus|add(?:s|ed|ing)?|"
    r"(?:comes?|came|amounts?|brings? \w+|bringing \w+) to|works out)\b|=|[\d ]\+[ \d$€£]",
    re.I,
)
_PRICE_SUM = re.compile(
    r"\b(?:with|including|overall|would (?:be|cost|pay)|(?:will|you['’](?:ll|d)) pay)\b", re.I
)
_DIFFERENCE = re.compile(
    r"\b(?:differen\w+|(?:more|less|fewer)(?! than \W?\d)|left|leav(?:es|ing)|remain\w*|sav(?:e|es|ed|"
    r"ings?)|extra|"
    r"minus|cheaper|longer|shorter|higher|lower|older|younger|taller|larger|smaller|bigger|faster|"
    r"slower|heavier|"
    r"improv\w+|to spare|wins? by|"
    r"lighter|apart|gap|(?:in|de)creas\w+|r[io]se|fell|grew|growth|drop\w*|reduc\w+|discount\w*|owe|another|"
    r"(?:up|down) (?:by|from)|short of|(?:over|under|above|below) (?:the|your)|after (?:the|your|a))\b|"
    r"=|% off\b"
    r"|\b(?:up|down) \W?\d",
    re.I,
)
_ELAPSED = re.compile(
    r"\b(?:earlier|later|after|before|last(?:s|ed|ing)?|takes?|took|aged?|old|long|until|by|ends?|"
    r"expires?|due|"
    r"deadline|for \d+|stay|duration)\b",
    re.I,
)


class Operand(NamedTuple):
    quantity: Quantity
    written: str
    sources: tuple[Span, ...]  # none for a value that only the question or the sentence gives


class Derivation(NamedTuple):
    amount: float  # in the base unit
    formula: str  # with {} for each operand
    operands: tuple[Operand, ...]


Pool = Sequence[Operand]


def _terms(claim: Quantity, pool: Pool) -> list[Operand]:
    """The operands that could be parts of the claim. A record's field may leave its unit unsaid."""
    return [
        operand
        for operand in pool
        for q in operand[:1]
        if q.value and not (claim.per and q.per and claim.per != q.per)
        if (q.kind, q.dimension) == (claim.kind, claim.dimension)
        or (q.key and q.kind == "number" and not q.noun)
    ]


def _amount(claim: Quantity, operand: Operand) -> float:
    """In base units; a number without a unit is taken to have the claim's."""
    quantity = operand.quantity
    return quantity.amount if quantity.unit or not claim.unit else quantity.value * claim.unit.factor


def _moment(quantity: Quantity) -> float | None:
    """A year, a whole date or a time, in seconds."""
    if quantity.kind == "year":
        return quantity.value * YEAR
    if quantity.kind == "time":
        return (quantity.readings[0][0] or 0) * 60.0
    if quantity.kind == "date":
        year, month, day = quantity.readings[0]
        return (date(year or 2001, month or 1, 1).toordinal() + day) * DAY if day else None
    return None


def _sums(claim: Quantity, pool: Pool) -> Iterator[Derivation]:
    """Things counted may add up to a measure: "5 sick days and 3 holidays" are 8 days."""
    alike = _terms(claim, pool)
    counts = alike and claim.unit and claim.kind in ("duration", "measure")
    terms = [o for o in pool if o in alike or (counts and o.sources and o.quantity.kind == "number")]
    groups = [*combinations(terms, 2), *(combinations(terms, 3) if len(terms) <= 5 else ())]
    groups += [tuple(terms[i:j]) for i in range(len(terms)) for j in range(i + 3, len(terms) + 1)]
    for group in groups:
        yield Derivation(sum(_amount(claim, term) for term in group), " + ".join(["{}"] * len(group)), group)


def _differences(claim: Quantity, pool: Pool) -> Iterator[Derivation]:
    for a, b in permutations(_terms(claim, pool), 2):
        yield Derivation(_amount(claim, a) - _amount(claim, b), "{} - {}", (a, b))


def _shares(pool: Pool, *, changes: bool) -> Iterator[Derivation]:
    for a, b in permutations(pool, 2):
        new, old = a.quantity, b.quantity
        if (
            new.kind == old.kind not in (*MOMENTS, "percent")
            and new.dimension == old.dimension
            and old.amount
        ):
            yield Derivation(100 * new.amount / old.amount, "{} / {}", (a, b))
            if changes:
                yield Derivation(100 * abs(new.amount / old.amount - 1), "the change from {} to {}", (b, a))


def _elapsed(claim: Quantity, pool: Pool) -> Iterator[Derivation]:
    """The time between two moments, or the moment some time before or after another."""
    for a, b in permutations(pool, 2):
        first, second = a.quantity, b.quantity
        if first.kind == claim.kind == "date" and not claim.readings[0][0]:
            first = Quantity(0, 0, "date", readings=((None, *first.readings[0][1:]),))
        if (moment := _moment(first)) is None:
            continue
        if first.kind == claim.kind and second.kind == "duration" and second.value:
            yield Derivation(moment + second.amount, "{} + {}", (a, b))
            yield Derivation(moment - second.amount, "{} - {}", (a, b))
        elif (
            claim.kind == "duration" and first.kind == second.kind and (start := _moment(second)) is not None
        ):
            yield Derivation(moment - start, "{} - {}", (a, b))


def _products(claim: Quantity, pool: Pool, factors: Pool) -> Iterator[Derivation]:
    rates = [o for o in pool if o.quantity.per and o.quantity.dimension == claim.dimension]
    for term in rates:
        if claim.per and term.quantity.per and claim.per != term.quantity.per:
            times = claim.per.factor / term.quantity.per.factor
            for count in {times, int(times), round(times)} - {0} if times > 1 else {times}:
                yield Derivation(_amount(claim, term) * count, f"{{}}, per {claim.per.name}", (term,))
    for pair in product([*_terms(claim, pool), *rates], factors):
        rate, factor, amount = pair[0].quantity, pair[1].quantity, _amount(claim, pair[0])
        if rate is factor or rate.value == 1:
            continue
        if factor.kind == "percent" and claim.kind != "percent":
            yield Derivation(amount * factor.value / 100, "{} × {}", pair)
            yield Derivation(amount * (1 - factor.value / 100), "{} - {}", pair)
            yield Derivation(amount * (1 + factor.value / 100), "{} + {}", pair)
        elif rate.per and factor.kind == "duration":
            yield Derivation(amount * factor.amount / rate.per.factor, "{} × {}", pair)
        elif _is_count(claim, factor):
            yield Derivation(amount * factor.value, "{} × {}", pair)
            if claim.kind == "money" and not factor.key:
                yield Derivation(amount / factor.value, "{} / {}", pair)


def _is_count(claim: Quantity, factor: Quantity) -> bool:
    """Whether `factor` can say how many: tickets, or for a price also nights or kilograms."""
    if factor.kind == "number":
        return factor.value > 1 and bool(factor.noun or factor.key or factor.worded or claim.unit)
    return factor.value > 1 and factor.kind in ("duration", "measure") and claim.kind == "money"


def _is_plain_factor(claim: Quantity, operand: Operand) -> bool:
    """Whether a product with `operand` is likely though no word announces it: a price for so many."""
    return claim.kind == "money" or operand.quantity.kind == "duration" or not operand.sources


def _bills(claim: Quantity, pool: Pool, factors: Pool) -> Iterator[Derivation]:
    """So many at one price, plus a fee or so many at another."""
    lines = [
        line
        for line in _products(claim, pool, factors)
        if line.formula == "{} × {}" and line.operands[1].quantity.kind != "percent"
    ]
    lines = list({line.amount: line for line in lines}.values())[:12]
    fees = [Derivation(_amount(claim, term), "{}", (term,)) for term in _terms(claim, pool)]
    for a, b in chain(product(lines, fees), combinations(lines, 2)):
        if not any(mine.quantity is theirs.quantity for mine in a.operands for theirs in b.operands):
            yield Derivation(a.amount + b.amount, f"{a.formula} + {b.formula}", a.operands + b.operands)


def _window(claim: Quantity) -> tuple[float, float] | None:
    """The amounts that the claim can stand for. Decimals and percentages are taken to be rounded."""
    if claim.kind in MOMENTS:
        return None if (moment := _moment(claim)) is None else (moment - 1, moment + 1)
    low, high = leeway(claim) if claim.hedge in ("about", "nearly") else (claim.value, claim.value)
    slack = claim.place / 2 if claim.place < 1 or claim.kind == "percent" else 1e-6
    factor = claim.unit.factor if claim.unit else 1
    return (low - slack) * factor, (high + slack) * factor


def derive(
    claim: Quantity, wording: str, stated: Pool, pools: Callable[[], list[list[Operand]]]
) -> Derivation | None:
    """How `claim` follows from other values, if it does.

    `wording` is the sentence and the question, `stated` the verified values and the counts in them and in
    the sentences just before, and `pools` gives small sets of the evidence's values.
    """
    window = _window(claim)
    if window is None or claim.kind in ("ordinal", "version") or claim.noun == "name":
        return None
    priced = claim.kind == "money"
    adds = bool(_SUM.search(wording) or (priced and _PRICE_SUM.search(wording)))
    subtracts = bool(_DIFFERENCE.search(wording))
    timed = (
        claim.kind in ("duration", *MOMENTS) and not claim.per and bool(subtracts or _ELAPSED.search(wording))
    )
    multiplies = adds or ((claim.kind != "number" or claim.value > 12) and claim.dimension != "temperature")

    def attempts(pool: Pool) -> Iterator[Derivation]:
        if timed:
            yield from _elapsed(claim, pool)
        if claim.kind in MOMENTS:
            return
        if adds:
            yield from _sums(claim, pool)
        if subtracts:
            yield from _differences(claim, pool)
        if claim.kind == "percent" and (pool is stated or subtracts):
            yield from _shares(pool, changes=subtracts)
        listed = [o for o in pool if o.quantity.kind == "percent" or (o.quantity.key and not o.quantity.unit)]
        factors = (
            [*stated, *listed] if adds or subtracts else [o for o in stated if _is_plain_factor(claim, o)]
        )
        if multiplies:
            yield from _products(claim, pool, factors)
        if adds and priced:
            yield from _bills(claim, pool, factors)

    def everything() -> Iterator[Derivation]:
        yield from attempts(stated)
        if adds or subtracts or timed or (multiplies and (stated or claim.per)):
            for pool in pools():
                known = {operand.quantity.amount for operand in pool}
                yield from attempts([*pool, *[o for o in stated if o.quantity.amount not in known][-2:]])

    hits = (found for found in everything() if window[0] <= found.amount <= window[1])
    return next((found for found in hits if any(operand.sources for operand in found.operands)), None)
