"""Whether a number in a call was given, can be worked out, and is the one that the user agreed to."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, cached_property

from halluguard.structured import kinds
from halluguard.structured.fields import Field, words_of
from halluguard.structured.records import Entry, Records, cell_of
from halluguard.structured.sources import Place, Sources
from halluguard.values.amounts import before
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import unit_named

_MOST_TERMS = 10
_MOST_RESULTS = 20_000
_FEW_FEES = 2
# A calculation proves nothing where nearly any amount could be reached. These are the shares of the amounts
# near the wanted one that may be. An amount that the user was told beforehand was checked as a sentence too.
_CHANCE, _CHANCE_IF_TOLD = 0.04, 0.6
_ORDERED = re.compile(
    r"^$|\b(?i:move|send|pay|transfer|withdraw|deposit|charge)(?: [A-Z]\w+| me| him| her)? $"
)
_ASSENT = re.compile(r"\b(?:yes|yeah|yep|ok|okay|sure|confirm|go ahead|proceed|please do)\b", re.I)
_NEW_SETTING = re.compile(r"\b(?:to|at) $")


class Amounts:
    """The numbers of one call. Sums are worked out in cents."""

    def __init__(self, kind_of: Mapping[Field, kinds.Kind], sources: Sources, records: Records) -> None:
        self._kinds, self._sources, self._records = kind_of, sources, records
        self._numbers = [field for field, kind in kind_of.items() if kind == "number"]
        self._results = cache(self._worked_out)

    def places(self, field: Field) -> list[Place]:
        found = self._sources.find_value(field.quantity) if field.quantity else []
        return [p for p, fact in found if _bears_out(field, p, fact) and not p.source.echoes(field.wording)]

    def follows(self, field: Field, amount: float) -> bool:
        """An amount may also be one share of a total: a payment that is split between two cards."""
        whole = self._totals.get(field.key, amount)
        for total in filter(math.isfinite, {amount, whole}):
            is_told = abs(total) in self.told
            if _reached(total, self._results(is_told), _CHANCE_IF_TOLD if is_told else _CHANCE):
                return True
        stated = find_quantities(f"${whole:.2f}") if whole != amount else []
        places = (place for total in stated for place, _ in self._sources.find_value(total))
        return any(whole in self.told or p.source.failed or p.source.role == "user" for p in places)

    def is_adjusted(self, field: Field) -> bool:
        """Whether it is a result's value, changed as the user said: "two more", "25 mg per kg"."""
        words, amount = self._sources.user_words, float(field.wording)
        steps = {q.value for q in self._sources.user_values if not before(_NEW_SETTING, words, q.start)}
        if re.search(r"(?:/|per )kg\b", words):
            weights = self._by_key["weight"] | self._by_key["kg"]
            return any(math.isclose(amount, step * weight) for step in steps for weight in weights)
        return any(abs(amount - old) in steps for old in self._by_key[field.key])

    def is_not_agreed(self, field: Field) -> bool:
        """Whether the user ordered or accepted another amount, and this one never came up."""
        if not (field.quantity and _is_amount(field)):
            return False
        own = {abs(field.quantity.value), self._totals[field.key]}
        dimension = field.quantity.dimension if field.quantity.kind == "measure" else ""
        agreed = [q.value for q in self._agreed if (q.dimension if q.kind != "money" else "") == dimension]
        if own & self.told or set(agreed) <= self._used or self._sources.asks_for_more:
            return False
        if any(place.source.role == "user" or place.source.failed for place in self.places(field)):
            return False  # an error may well name the amount that is due
        results = list(_results([agreed], self._counts, self._rates, ()))
        return not any(_reached(total, results, _CHANCE) for total in filter(math.isfinite, own))

    @cached_property
    def told(self) -> set[float]:
        """The amounts that the user has been told."""
        said = (turn.text for turn in self._sources.evidence.turns if turn.role == "assistant")
        return {abs(q.value) for text in said for q in find_quantities(text)}

    @cached_property
    def _agreed(self) -> list[Quantity]:
        """Those that the user's last message orders, or else the real ones in the offer that it accepts."""
        offer, reply = self._sources.last_exchange
        ordered = [q for q in find_quantities(reply) if not q.noun and before(_ORDERED, reply, q.start, 40)]
        offered = [q for q in find_quantities(offer) if q.unit and _ASSENT.search(reply)]
        return ordered or [
            quantity
            for quantity in offered
            if self._sources.find_value(quantity) or _reached(quantity.value, self._results(True), 1)
        ]

    @cached_property
    def _by_key(self) -> dict[str, set[float]]:
        """The numbers in the sources by their key, and a weight in a sentence under "kg"."""
        found = defaultdict(set)
        for quantity in (quantity for line in self._sources.values.quantities for quantity in line):
            found["kg" if quantity.unit == unit_named("kg") else words_of(quantity.key)].add(quantity.value)
        return found

    @cached_property
    def _used(self) -> set[float]:
        """The numbers in this call, and in the earlier ones that worked."""
        done = " ".join(str(source.arguments) for source in self._sources.all if not source.failed)
        own = (field.quantity for field in self._numbers)
        return {quantity.value for quantity in (*own, *find_quantities(done)) if quantity}

    @cached_property
    def _totals(self) -> dict[str, float]:
        """By key, the sum of the call's numbers."""
        totals: dict[str, float] = defaultdict(float)
        for field in self._numbers:
            totals[field.key] += field.quantity.value if field.quantity else 0
        return {key: round(total, 6) for key, total in totals.items()}

    @cached_property
    def _counts(self) -> set[float]:
        """What a price may be multiplied by: nights, a quantity, or the length of a list of people."""
        given = (q.value for q in self._sources.user_values if q.kind in ("number", "duration"))
        passed = (float(field.wording) for field in self._numbers if not _is_amount(field))
        priced = {field.record for field, kind in self._kinds.items() if kind == "identifier"}
        lists = Counter(r.label for r in {field.record for field in self._kinds} - priced if r.listed)
        return {count for count in (*given, *passed, *lists.values()) if 0 < count <= 100}

    @cached_property
    def _rates(self) -> set[float]:
        words = self._sources.user_words.lower()
        parts = range(2, 9) if re.search(r"\b(?:split|divide)\b", words) else [2] * ("half" in words)
        percents = [q.value / 100 for q in self._sources.quantities if q.kind == "percent"][-6:]
        return {factor for p in percents for factor in (p, 1 - p, 1 + p)} | {1 / part for part in parts}

    def _worked_out(self, is_told: bool) -> list[set[int]]:
        """What the records that the call names can come to, or else the latest results."""
        groups: dict[str, list[float]] = defaultdict(list)
        anchors = [cell_of(field) for field, kind in self._kinds.items() if kind == "identifier"]
        for anchor in dict.fromkeys(anchors[:100]):
            for entry in self._records.named_by(anchor)[-1:]:
                groups[anchor.key] += self._prices(entry)
        results = [source for source in self._sources.all if source.role == "tool"][-3:]
        latest = [] if any(groups.values()) else [list(self._prices(self._records.of(s))) for s in results]
        texts = (s.text for s in self._sources.all if s.role != "user" and not self._records.of(s).children)
        fees = [q.value for text in texts for q in find_quantities(text) if q.kind == "money"][-20:]
        if not is_told and len(set(fees)) > _FEW_FEES:
            fees, latest = [], [*latest, fees]  # one of a policy's many fees would explain any slip
        extras = [*fees, *(q.value for q in self._sources.user_values if q.kind == "money")][-20:]
        return list(_results([*groups.values(), *latest, extras], self._counts, self._rates, extras))

    def _prices(self, entry: Entry) -> Iterator[float]:
        """The prices in a record. Of prices by class or size, only the one that the call chose."""
        chosen = {words_of(field.wording) for field in list(self._kinds)[:100]}
        for part in entry.within():
            cells = [cell for cell in part.cells if kinds.is_money(cell.key) or kinds.is_money(part.label)]
            for cell in [c for c in cells if chosen & {c.key, f"{c.key}s"}] or cells:
                with suppress(ValueError):
                    if math.isfinite(amount := float(cell.value.replace(",", ""))):
                        yield amount / 100 if cell.key.endswith("cent") else amount


def _is_amount(field: Field) -> bool:
    return kinds.is_money(field.key) or (field.quantity is not None and field.quantity.kind == "measure")


def _bears_out(field: Field, place: Place, fact: Quantity) -> bool:
    """An amount is not given by "3 bars", nor a measure by a bare number under another key."""
    if fact.unit or not _is_amount(field):
        return True
    if fact.noun or place.source.role == "user":
        return not fact.noun
    if field.quantity and field.quantity.kind == "measure":
        return not set(field.key.split()).isdisjoint(words_of(fact.key).split())
    return place.source.role == "tool" or bool(fact.key)


def _reached(amount: float, results: Iterable[set[int]], chance: float) -> bool:
    wanted = abs(_cents(amount))
    step = 100 if wanted % 100 == 0 else 1
    for found in (found for found in results if wanted in found):
        near = sum(result % step == 0 and abs(result - wanted) <= wanted / 4 for result in found)
        if (near - 1) / max(wanted / 2 / step, 1) <= chance:
            return True
    return False


def _results(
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
