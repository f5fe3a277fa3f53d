"""When two quantities say the same, and an index that finds such pairs."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import isclose
from typing import NamedTuple

from halluguard.values.amounts import MONEY_KEY, TIME_KEY, before
from halluguard.values.quantity import Quantity, Reading
from halluguard.values.references import Reference, find_references
from halluguard.values.scan import find_quantities
from halluguard.values.units import interchangeable, is_currency, named_currency, unit_named

Span = tuple[int, int, int]
"""(passage, start, end)"""

MOST_SOURCES = (
    20  # repeats of one value that are kept, so that a look-up costs the same in any length of text
)
_BEFORE_HOUR = re.compile(
    r"\b(?:at|until|till|from|open|hours|[a-z]{3,6}day|fri|sat|sun):? (?:\d\d?(?:-| to ))?$", re.I
)
_DOTTED = re.compile(r"[1-9]\d{0,2}\.\d{3}")


class Fact(NamedTuple):
    passage: int
    quantity: Quantity

    @property
    def span(self) -> Span:
        return self.passage, self.quantity.start, self.quantity.end


def round_place(quantity: Quantity) -> float:
    """The worth of the last digit that is not a padding zero: 100 for "1,500"."""
    place = quantity.place
    while place >= 1 and quantity.value and quantity.value % (place * 10) == 0:
        place *= 10
    return place


def leeway(claim: Quantity) -> tuple[float, float]:
    """The lowest and highest value, in the claim's own unit, that its wording allows."""
    value, size = claim.value, abs(claim.value)
    if claim.kind == "year":
        return value, value + claim.place - 1
    if not claim.hedge:  # "1.5 million" is rounded by its nature, "2 million" may be meant exactly
        slack = claim.place / 2 if 1 < claim.scale > claim.place or size >= 10 * claim.scale > 1e4 else 0
        return value - slack, value + slack
    place = round_place(claim)
    slack = max(0.03 * size, min(place / 2, 0.15 * size))
    reach = max(slack, min(place, size / 2))
    below, above = {"about": (slack, slack), "nearly": (slack, 0), "over": (0, reach), "under": (reach, 0)}[
        claim.hedge
    ]
    return value - below, value + above


def in_unit_of(claim: Quantity, fact: Quantity) -> float | None:
    """The fact's value in the claim's unit, or None where the two cannot be about the same thing."""
    if claim.unit and fact.unit:
        if interchangeable(claim.unit, fact.unit):
            return fact.value
        if claim.dimension == fact.dimension and "degree" not in (claim.unit.name, fact.unit.name):
            return (fact.amount - claim.unit.offset) / claim.unit.factor
        return None
    plain, other = (fact, claim) if claim.unit else (claim, fact)
    if other.unit and plain.kind == "ordinal" and not plain.noun:  # a 40th anniversary is 40 years
        return fact.value if other.unit.name == "year" and plain.value > 9 else None
    if other.unit and plain.noun:
        return None
    if claim.unit and is_currency(claim.unit) and fact.place < 1:  # 1800 cents, and a record's 18.00
        return fact.value / claim.unit.factor
    return fact.value


def _equal(claim: Quantity, fact: Quantity) -> bool:
    if {claim.kind, fact.kind} == {"percent", "number"}:  # "a third" and 33%, 0.25 and 25%
        part, percent = (claim, fact) if fact.kind == "percent" else (fact, claim)
        slack = 3.5 if claim.hedge else 0.7 if part.worded else min(percent.place / 2, 0.5) + 1e-9
        if 0 < part.value < 1 and abs(part.value * 100 - percent.value) <= slack:
            return True
    value = in_unit_of(claim, fact)
    if value is None:
        return False
    if isclose(abs(value), abs(claim.value), rel_tol=1e-12) and (
        value * claim.value >= 0 or not _is_signed(claim)
    ):
        return True
    if claim.place < 1 and fact.place < claim.place and abs(value - claim.value) <= claim.place / 2:
        return True  # 4.27, rounded to 4.3
    if claim.unit and fact.unit and value != fact.value:
        ratio = max(claim.unit.factor, fact.unit.factor) / min(claim.unit.factor, fact.unit.factor)
        inexact = claim.dimension == "data" or not isclose(
            ratio, round(ratio)
        )  # miles and km, months and days
        slack = max(0.025 * abs(value), min(claim.place / 2, 0.05 * abs(value)))
        if claim.dimension == "temperature":
            inexact, slack = True, max(slack, claim.place)
        if inexact and abs(value - claim.value) <= slack:
            return True
    if claim.unit and claim.hedge == fact.hedge in ("over", "under") and claim.scale == 1:
        return False  # two thresholds: orders "over $100" are not those "over $150"
    unlike = bool(claim.unit) != bool(fact.unit) or (claim.kind == "year") != (fact.kind == "year")
    if unlike and abs(claim.value) < 1e4:  # only a large number is unlikely to be close by chance
        return False
    if not claim.unit and claim.kind != "year" and abs(claim.value) < 100 and claim.noun != fact.noun:
        return False
    low, high = leeway(claim)
    return low <= value <= high


def _is_signed(claim: Quantity) -> bool:
    """Whether the sign is part of the value. Elsewhere it is said in words: "fell by 5%" is -5%."""
    return claim.dimension == "temperature" or claim.kind == "money"


def _covers(claim: Reading, fact: Reading) -> bool:
    return all(mine in (None, theirs) for mine, theirs in zip(claim, (*fact, 0, 0, 0, 0, 0), strict=False))


def says_the_same(claim: Quantity, fact: Quantity) -> bool:
    """Whether `fact` has the value that `claim` states, or one that the claim rounds or bounds."""
    if claim.kind == "version" and not fact.readings:
        decimals = str(fact.value).partition(".")[2].ljust(len(f"{fact.place:g}"[2:]), "0")
        return not fact.unit and _covers(
            claim.readings[0], (int(fact.value), int(decimals) if decimals.isdigit() else 0)
        )
    if claim.readings:
        return claim.kind == fact.kind and any(_covers(a, b) for a in claim.readings for b in fact.readings)
    if fact.kind in ("date", "time") or (claim.per and fact.per and claim.per != fact.per):
        return False
    return _equal(claim, fact)


def _inner_values(text: str, quantity: Quantity) -> Iterator[Quantity]:
    """What a quantity also states: the year and day of a date, the parts of a compound."""
    yield from quantity.parts
    if (quantity.kind == "money" or quantity.noun) and _DOTTED.fullmatch(text, *quantity.numeral):
        yield replace(quantity, value=round(quantity.value * 1000), place=1.0)  # "€31.900"
    if quantity.kind == "date":
        for year, _, day in quantity.readings:
            if year:
                yield Quantity(quantity.start, quantity.end, "year", year)
            if day:
                yield Quantity(quantity.start, quantity.end, "ordinal", day, noun="date")


def _apply_currency_field(text: str, quantities: list[Quantity]) -> None:
    """Give a record's prices the currency that it names in a field of its own."""
    if unit := unit_named(named_currency(text)):
        for quantity in quantities:
            if not quantity.unit and MONEY_KEY.search(quantity.key):
                quantity.unit, quantity.kind = unit, "money"


class Values:
    """The quantities and references of some texts, ready to be looked up by value."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.quantities: list[list[Quantity]] = []
        self.references: list[list[Reference]] = []
        self._by_part: dict[tuple[str, int | None], list[Fact]] = defaultdict(list)
        rows: dict[str | None, list[tuple[float, Fact]]] = defaultdict(list)  # under None, values as written
        self._matches: dict[Hashable, list[Fact]] = {}
        repeats: Counter[Hashable] = Counter()
        for passage, text in enumerate(texts):
            references = find_references(text)
            quantities = find_quantities(text, vague=True, references=references)
            _apply_currency_field(text, quantities)
            self.references.append(references)
            self.quantities.append(quantities)
            stated = [
                inner for quantity in quantities for inner in (quantity, *_inner_values(text, quantity))
            ]
            for quantity in stated + _numbers_in(text, references):
                repeats[meaning := _meaning(quantity)] += 1
                if repeats[meaning] > MOST_SOURCES:
                    continue
                fact = Fact(passage, quantity)
                for key in _part_keys(quantity):
                    self._by_part[key].append(fact)
                if quantity.kind not in ("date", "time"):
                    rows[None].append((abs(quantity.value), fact))
                    if quantity.unit:
                        rows[quantity.dimension].append((quantity.amount, fact))
        self._sorted = {key: sorted(found, key=lambda row: row[0]) for key, found in rows.items()}

    @cached_property
    def has_timestamps(self) -> bool:
        """Whether a record holds Unix time, which may stand for any date that a sentence gives."""
        facts = self.between(None, 1e9, 3e9) + self.between(None, 1e12, 3e12)
        return any(TIME_KEY.search(fact.quantity.key) for fact in facts)

    def has_bare_hour(self, hour: float) -> bool:
        """Whether a number with no unit could be that hour of the clock: "open 9-5", "doors at 7"."""
        return any(
            q.kind == "number" and not q.noun and before(_BEFORE_HOUR, self.texts[passage], q.start, 24)
            for passage, q in self.between(None, hour, hour)
        )

    def quote(self, fact: Fact) -> str:
        """A fact as written, with the unit and period that a record's key or a range's other end gave it."""
        quantity = fact.quantity
        words = [self.texts[fact.passage][quantity.start : quantity.end]]
        if (quantity.start, quantity.end) == quantity.numeral:
            if unit := quantity.unit:
                words.append(unit.name + "s" * (quantity.kind == "duration" and quantity.value != 1))
            if quantity.per:
                words.append(f"per {quantity.per.name}")
        return " ".join(words)

    def between(self, dimension: str | None, low: float, high: float) -> list[Fact]:
        """Facts by their amount in a dimension's base unit, or, for None, by their size as written."""
        rows = self._sorted.get(dimension, [])
        first = bisect_left(rows, low - 1e-9 * abs(low), key=lambda row: row[0])
        last = bisect_right(rows, high + 1e-9 * abs(high), key=lambda row: row[0])
        return [fact for _, fact in rows[first:last]]

    def clashes(self, claim: Quantity) -> list[Fact]:
        """Where the evidence has the claim's number with another unit, period, scale, sign or currency."""
        if claim.readings or claim.kind in ("year", "ordinal"):
            return []
        size = abs(claim.value) / claim.scale
        return [
            fact
            for scale in (1, 1e3, 1e6, 1e9, 1e12)
            for fact in self.between(None, size * scale, size * scale)
            if fact.quantity.scale == scale or claim.scale > 1
            if fact.quantity.kind == claim.kind
            and (claim.kind != "measure" or are_comparable(claim, fact.quantity))
            if claim.unit or claim.per or (claim.scale > 1 and claim.noun == fact.quantity.noun != "")
        ]

    def matching(self, claim: Quantity) -> list[Fact]:
        """The facts that say the same as `claim`, those most like it first."""
        if (meaning := _meaning(claim)) not in self._matches:
            self._matches[meaning] = self._search(claim)
        return self._matches[meaning]

    def _search(self, claim: Quantity) -> list[Fact]:
        candidates = [fact for key in _part_keys(claim) for fact in self._by_part.get(key, ())]
        if claim.kind == "version":
            candidates += self.between(None, claim.value, claim.value)
        elif not claim.readings:
            low, high = leeway(claim)
            rounding = claim.place / 2 if claim.place < 1 else 0
            sizes = abs(low) - rounding, abs(high) + rounding, abs(claim.value)
            candidates += self.between(None, *[claim.amount] * 2) if claim.kind == "money" else []
            candidates += self.between(None, min(sizes), max(sizes))
            if claim.unit:
                low, high = (replace(claim, value=value).amount for value in (low, high))
                slack = 0.06 * abs(high) + 2 * (claim.dimension == "temperature")
                candidates += self.between(claim.dimension, low - slack, high + slack)
            if claim.kind == "percent":
                candidates += self.between(None, claim.value / 100 - 0.04, claim.value / 100 + 0.04)
            elif 0 < claim.value < 1:
                candidates += self.between("percent", claim.value * 100 - 4, claim.value * 100 + 4)
        found = {fact.span: fact for fact in candidates if says_the_same(claim, fact.quantity)}
        return sorted(found.values(), key=lambda fact: distance(claim, fact.quantity))


def are_comparable(claim: Quantity, fact: Quantity) -> bool:
    """Whether `fact` could be the value that `claim` gets wrong."""
    if fact.kind == "number" and fact.worded and not fact.noun:
        return False
    if claim.kind == fact.kind:
        return (
            claim.kind != "measure"
            or claim.dimension == fact.dimension
            or {claim.dimension, fact.dimension} == {"mass", "volume"}
        )
    bare = fact.kind == "number" and not fact.noun and claim.kind not in ("date", "time", "year")
    return bare or {claim.kind, fact.kind} == {"date", "year"}


def distance(claim: Quantity, fact: Quantity) -> tuple[bool, ...]:
    """Sorts facts by how much they look like the claim."""
    return (
        claim.dimension != fact.dimension,
        claim.kind != fact.kind,
        claim.noun != fact.noun,
        claim.per != fact.per,
        claim.unit != fact.unit,
    )


def _meaning(q: Quantity) -> Hashable:
    """All that a comparison reads, and not where the quantity stands."""
    return q.kind, q.value, q.unit, q.per, q.noun, q.hedge, q.scale, q.place, q.readings, bool(q.key)


def _part_keys(quantity: Quantity) -> set[tuple[str, int | None]]:
    """A date is filed under its month, a time under its minute, a version under its major number."""
    return {(quantity.kind, reading[quantity.kind == "date"]) for reading in quantity.readings}


def _numbers_in(text: str, references: list[Reference]) -> list[Quantity]:
    """The digits of identifiers, so that "ORD-4471" supports "order 4471"."""
    return [
        Quantity(*digits.span(), "number", float(digits[0]), noun="" if len(digits[0]) > 2 else "identifier")
        for reference in references
        if reference.kind in ("identifier", "phone")
        for digits in re.compile(r"\d{1,30}(?:\.\d{1,9})?").finditer(text, reference.start, reference.end)
    ]
