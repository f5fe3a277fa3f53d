"""Verify a value as the result of simple arithmetic.

Among enough numbers some pair sums to anything. So operands must agree in unit, and either stand in the
answer or the question, or sit close together in one passage while the wording announces a calculation.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations, permutations, product
from typing import NamedTuple

from halluguard.detectors.values import Span, leeway
from halluguard.text.quantity import Quantity
from halluguard.text.units import DAY, YEAR

SUM_CUE = re.compile(
    r"\b(?:total\w*|together|altogether|combined?|sum|in all|overall|both|plus|adds?|adding|including|"
    r"comes? to|brings?|bringing|all in|with)\b|[=+]",
    re.I,
)
DIFFERENCE_CUE = re.compile(
    r"\b(?:differen\w+|(?:more|less|fewer)(?! than \W?\d)|left|remain\w*|sav(?:e|es|ed|ing|ings)|extra|minus|"
    r"cheaper|longer|shorter|higher|lower|older|younger|earlier|later|faster|slower|heavier|lighter|apart|gap|"
    r"(?:in|de)creas\w+|rose|fell|grew|growth|drop\w*|up|down|after|before|lasts?|lasted|takes?|aged?|still|"
    r"discount\w*|off|owe|how long)\b|=",
    re.I,
)


class Operand(NamedTuple):
    quantity: Quantity
    written: str
    sources: tuple[Span, ...]


class Derivation(NamedTuple):
    formula: str
    operands: tuple[Operand, ...]


def _is_count(quantity: Quantity) -> bool:
    return quantity.kind in ("number", "duration", "measure") and quantity.value > 1


def _addable(claim: Quantity, operand: Quantity) -> bool:
    if operand.kind == "number" and not operand.noun and not operand.worded:
        return claim.kind in ("number", "money", "duration", "measure")  # a record's field may name no unit
    return (
        operand.kind == claim.kind
        and operand.dimension == claim.dimension
        and not (claim.per and operand.per and claim.per != operand.per)
    )


def _amount(claim: Quantity, operand: Quantity) -> float:
    """In base units; a number without a unit is taken to have the claim's."""
    return operand.amount if operand.unit or not claim.unit else operand.value * claim.unit.factor


def _moment(quantity: Quantity) -> float | None:
    """A year, date or time in seconds, for differences."""
    if quantity.kind == "year":
        return quantity.value * YEAR
    if quantity.kind == "time":
        return (quantity.readings[0][0] or 0) * 60.0
    if quantity.kind == "date":
        year, month, day = quantity.readings[0]
        return (date(year or 2001, month or 1, 1).toordinal() + day) * DAY if day else None
    return None


def _hits(claim: Quantity, amount: float) -> bool:
    if claim.kind in ("year", "date", "time"):
        moment = _moment(claim)
        return moment is not None and abs(moment - amount) < 1
    value = amount / claim.unit.factor if claim.unit else amount
    low, high = leeway(claim) if claim.hedge in ("about", "nearly") else (claim.value, claim.value)
    slack = claim.place / 2 if claim.place < claim.scale or claim.kind == "percent" else 1e-6
    return low - slack <= value <= high + slack


def _sums(claim: Quantity, pool: Sequence[Operand]) -> Iterator[tuple[float, Derivation]]:
    terms = [operand for operand in pool if _addable(claim, operand.quantity) and operand.quantity.value]
    groups = [*combinations(terms, 2), *(combinations(terms, 3) if len(terms) <= 5 else ())]
    groups += [tuple(terms[i:j]) for i in range(len(terms)) for j in range(i + 3, len(terms) + 1)]
    for group in groups:
        yield (
            sum(_amount(claim, term.quantity) for term in group),
            Derivation(" + ".join(["{}"] * len(group)), group),
        )


def _differences(claim: Quantity, pool: Sequence[Operand]) -> Iterator[tuple[float, Derivation]]:
    for pair in permutations(pool, 2):
        a, b = pair[0].quantity, pair[1].quantity
        if claim.kind in ("year", "date", "time"):
            if a.kind == claim.kind and b.kind == "duration" and (moment := _moment(a)) is not None:
                yield moment + b.amount, Derivation("{} + {}", pair)
                yield moment - b.amount, Derivation("{} - {}", pair)
        elif _addable(claim, a) and _addable(claim, b):
            if b.value:
                yield _amount(claim, a) - _amount(claim, b), Derivation("{} - {}", pair)
        elif claim.kind == "duration" and a.kind == b.kind and (end := _moment(a)) and (start := _moment(b)):
            yield end - start, Derivation("{} - {}", pair)
        elif claim.kind == "percent" and a.kind == b.kind and a.dimension == b.dimension and b.amount:
            if a.kind != "year":
                yield (
                    100 * abs(a.amount - b.amount) / b.amount,
                    Derivation("the change from {1} to {0}", pair),
                )
                yield 100 * a.amount / b.amount, Derivation("{} / {}", pair)


def _products(
    claim: Quantity, pool: Sequence[Operand], factors: Sequence[Operand]
) -> Iterator[tuple[float, Derivation]]:
    terms = [operand for operand in pool if _addable(claim, operand.quantity) or operand.quantity.per]
    terms = [term for term in terms if term.quantity.dimension in ("", claim.dimension)]
    for term in terms:
        if claim.per and term.quantity.per and claim.per != term.quantity.per:
            times = claim.per.factor / term.quantity.per.factor
            for count in {times, int(times), round(times)} - {0}:
                yield (
                    _amount(claim, term.quantity) * count,
                    Derivation(f"{{}}, per {claim.per.name}", (term,)),
                )
    for pair in product(terms, factors):
        rate, factor = pair[0].quantity, pair[1].quantity
        amount = _amount(claim, rate)
        if rate is factor:
            continue
        if factor.kind == "percent" and claim.kind != "percent":
            yield amount * factor.value / 100, Derivation("{1} of {0}", pair)
            yield amount * (1 - factor.value / 100), Derivation("{} less {}", pair)
            yield amount * (1 + factor.value / 100), Derivation("{} plus {}", pair)
        elif rate.per and factor.kind == "duration":
            yield amount * factor.amount / rate.per.factor, Derivation("{} × {}", pair)
        elif (
            _is_count(factor) and (not factor.unit or factor.dimension != claim.dimension) and rate.value != 1
        ):
            yield amount * factor.value, Derivation("{} × {}", pair)
            if rate.unit:
                yield amount / factor.value, Derivation("{} / {}", pair)


def derive(
    claim: Quantity, wording: str, stated: Sequence[Operand], neighbours: Sequence[Sequence[Operand]]
) -> Derivation | None:
    """How `claim` follows from other values, if it does.

    `wording` is the sentence and the question, `stated` the verified values and counts in them and in the
    sentences just before, and each of `neighbours` a short run of values from one passage.
    """
    if claim.kind in ("ordinal", "version") or claim.dimension == "temperature":
        return None
    adds, subtracts = SUM_CUE.search(wording), DIFFERENCE_CUE.search(wording)
    for pool in (stated, *neighbours):
        results: list[Iterator[tuple[float, Derivation]]] = []
        if claim.kind not in ("year", "date", "time"):
            percents = [o for o in pool if o.quantity.kind == "percent"] if adds or subtracts else []
            results.append(_products(claim, pool, [*stated, *percents]))
            if adds:
                results.append(_sums(claim, pool))
        if subtracts:
            results.append(_differences(claim, pool))
        for amount, derivation in (result for found in results for result in found):
            if _hits(claim, amount) and any(operand.sources for operand in derivation.operands):
                return derivation
    return None
