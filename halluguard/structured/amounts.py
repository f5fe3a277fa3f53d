"""Whether a number in a call was given, can be worked out, and is the one that the user agreed to."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from halluguard.structured import kinds
from halluguard.structured.fields import Field, words_of
from halluguard.structured.records import Entry, Records, cell_of
from halluguard.structured.ruling import OPEN, Ruling
from halluguard.structured.sources import Place, Sources
from halluguard.text.words import stems
from halluguard.values.amounts import before
from halluguard.values.arithmetic import Operand, derive
from halluguard.values.compare import in_unit_of
from halluguard.values.operands import may_yield
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.sums import is_reached, sums_of
from halluguard.values.units import UNITS, is_currency

_FEW_FEES = 2
# A calculation proves nothing where nearly any amount could be reached. These are the shares of the amounts
# near the wanted one that may be. An amount that the user was told beforehand was checked as a sentence too.
_CHANCE, _CHANCE_IF_TOLD = 0.04, 0.6
_ORDERED = re.compile(
    r"^$|\b(?i:move|send|pay|transfer|withdraw|deposit|charge)(?: [A-Z]\w+| me| him| her)? $"
)
_TOTAL = re.compile(r"\b(?:total|amount)\b(?![^\n]*\b(?:per|each)\b)", re.I)
_AND_ME = re.compile(r"\b(?:(?:me|myself)(?: and| plus|, my)|(?:and|plus) (?:me|myself))\b", re.I)
_FACTORS: dict[str, list[float]] = {
    "month": [12],
    "week": [7],
    "days": [30, 31],
    "(?<!a )half|doubl|midpoint|each way|and back|round.trip": [2],
    "and a half": [1.5],
}
_OTHER_SIGNS = {"USD": r"\w\wD|MXN|CLP|COP|ARS|BRL", "JPY": "CNY"}
_MOST_OPERANDS = 4  # of a formula, from the user and again from the other sources


class Amounts:
    """The numbers of one call."""

    def __init__(self, kind_of: Mapping[Field, kinds.Kind], sources: Sources, records: Records) -> None:
        self._kinds, self._sources, self._records = kind_of, sources, records
        self._numbers = [field for field, kind in kind_of.items() if kind == "number"]
        self._results = cache(self._worked_out)

    def places(self, field: Field) -> list[Place]:
        found = self._sources.find_value(field.quantity) if field.quantity else []
        return [p for p, fact in found if _bears_out(field, p, fact) and not p.source.echoes(field.wording)]

    def follows(self, field: Field, claim: Quantity) -> bool:
        if not (claim.value and math.isfinite(claim.value)):
            return False
        is_sum = claim.kind != "measure" and abs(claim.value) >= 0.01 and self._adds_up(field, claim.value)
        return is_sum or self._is_converted(claim) or self._is_calculated(field, claim)

    def has_rival(self, field: Field, claim: Quantity) -> bool:
        """Whether the user gave another number that could be meant for this argument."""
        is_party = _AND_ME.search(self._sources.user_words)  # "me and two friends" are not two
        if abs(claim.value) <= kinds.LARGEST_COUNT and (abs(claim.value) in self.told or is_party):
            return False
        given = find_quantities(self._sources.user_words)
        exact = (q for q in given if q.hedge != "about" and not (q.worded and q.value == 1))
        return any(_could_replace(claim, q) for q in exact if self._passed.isdisjoint((q.value, q.amount)))

    def _is_converted(self, claim: Quantity) -> bool:
        """Whether the user gave it in another unit: the last one of "12 by 8 inches", or none in the key."""
        given = self._sources.user_values
        units = {q.unit for q in given if q.kind == "measure" and q.dimension == claim.dimension}
        sizes = (in_unit_of(claim, replace(q, unit=unit)) for q in given if not q.unit for unit in units)
        seconds = [q.amount for q in given if q.kind == "duration" and not claim.unit]
        unsaid = [length * factor for length in seconds for factor in (1, 1 / 60, 1000)]
        unsaid += [100 * q.value for q in given if q.worded and q.value < 1]  # "a quarter", as a percentage
        return any(size and abs(size - claim.value) <= claim.place / 2 for size in (*sizes, *unsaid))

    def _is_calculated(self, field: Field, claim: Quantity) -> bool:
        """Whether a short formula gives it, over the user's numbers and those that bear most on the key."""
        words, names = self._sources.user_words.lower(), (f for f, k in self._kinds.items() if k == "phrase")
        labels = {q.value for name in names for q in find_quantities(name.wording)}  # the 7 of "Van 7"
        given = [q for q in self._sources.user_values if q.unit or q.value not in labels]
        beside = _operands(claim, self._beside(field), stated=True)
        if claim.kind == "measure" and not kinds.SUMMED.search(
            field.key
        ):  # twice a day is not twice the dose
            given, beside = [q for q in given if not (q.kind == "duration" or q.per or q.worded)], []
        stated = _operands(claim, given, stated=True)
        factors = [n for cue, found in _FACTORS.items() if re.search(rf"\b(?:{cue})", words) for n in found]
        stated += [Operand(Quantity(0, 0, "number", n), "", constant=True, stated=True) for n in factors]
        wanted = stems(f"{field.key} {words}").keys()
        near = _operands(claim, sorted(self._facts, key=lambda fact: len(wanted & stems(fact.key).keys())))
        pools = [own + facts for facts in ([], near[-1:], near) for own in (stated, beside)]
        found = derive(_plain(claim), [], [*pools, beside + stated] if beside else pools[::2])
        if not found or not any(o.stated or o.quantity.kind == "percent" for o in found.operands):
            return False  # sums of a record's own numbers are left to `_adds_up`, which knows prices
        left = {q.value for q in given} - self._passed - {o.quantity.value for o in found.operands}
        if any(0.5 < size / claim.value < 2 for size in left):
            return False  # the user gave one like it, which the formula does not explain
        is_product = math.isclose(claim.value, math.prod(o.quantity.value for o in found.operands))
        if is_product and all(o.stated for o in found.operands):
            return True  # seats, by a price, by twelve months
        return not found.tentative or (len(found.operands) == 2 and not kinds.is_money(field.key))

    def _beside(self, field: Field) -> Iterator[Quantity]:
        """The call's earlier numbers, which are checked by themselves, and the lengths of its lists."""
        yield from (Quantity(0, 0, "number", length) for length in self._lengths if length > 1)
        earlier = (f for f in field.siblings if f.start < field.start and self._kinds[f] == "number")
        for q in filter(None, (other.quantity for other in earlier)):  # a rate is by the hour
            yield Quantity(0, 0, "number", q.value / 60) if q.unit == UNITS["minute"] else q

    def _adds_up(self, field: Field, amount: float) -> bool:
        """An amount may also be one share of a total: a payment that is split between two cards."""
        whole = self._totals.get(field.key, amount)
        for total in filter(math.isfinite, {amount, whole}):
            is_told = abs(total) in self.told
            if is_reached(total, self._results(is_told), _CHANCE_IF_TOLD if is_told else _CHANCE):
                return True
        stated = find_quantities(f"${whole:.2f}") if whole != amount else []
        places = (place for total in stated for place, _ in self._sources.find_value(total))
        return any(whole in self.told or p.source.failed or p.source.role == "user" for p in places)

    def is_not_agreed(self, field: Field) -> bool:
        """Whether the user ordered or accepted another amount, and this one never came up."""
        if not (field.quantity and is_amount(field)):
            return False
        own = {abs(field.quantity.value), self._totals.get(field.key, field.quantity.value)}
        dimension = field.quantity.dimension if field.quantity.kind == "measure" else ""
        agreed = [q.value for q in self._agreed if (q.dimension if q.kind != "money" else "") == dimension]
        offer = self._sources.exchanges[-1].accepted
        is_final = _TOTAL.search(offer)  # so that earlier figures no longer hold, and nothing is added
        told = {abs(q.value) for q in find_quantities(offer)} if is_final else self.told
        done = {q.value for q in find_quantities(self._sources.deeds)}
        if own & told or set(agreed) <= done | self._passed or self._sources.asks_for_more:
            return False
        if any(place.source.role == "user" or place.source.failed for place in self.places(field)):
            return False  # an error may well name the amount that is due
        counts, extras = (set[float](), set[float]()) if is_final else (self._counts, told)
        results = list(sums_of([list(set(agreed))], counts, self._rates, extras))
        return not any(is_reached(total, results, _CHANCE) for total in filter(math.isfinite, own))

    @cached_property
    def told(self) -> set[float]:
        """The amounts that the user has been told."""
        said = (turn.text for turn in self._sources.evidence.turns if turn.role == "assistant")
        return {abs(q.value) for text in said for q in find_quantities(text)}

    @cached_property
    def _agreed(self) -> list[Quantity]:
        """Those that the user's last message orders, or else the real ones in the offer that it accepts."""
        offer, reply = (last := self._sources.exchanges[-1]).accepted, last.reply
        ordered = [q for q in find_quantities(reply) if not q.noun and before(_ORDERED, reply, q.start, 40)]
        offered = [q for q in find_quantities(offer) if q.unit]
        if offer and not offered:  # the user may repeat an earlier offer
            offered = [q for q in find_quantities(reply) if q.kind == "money" and q.value in self.told]
        return ordered or [
            quantity
            for quantity in offered
            if self._sources.find_value(quantity) or is_reached(quantity.value, self._results(True), 1)
        ]

    @cached_property
    def _passed(self) -> set[float]:
        """The numbers in this call, as written and in their base units."""
        own = [q for field in self._kinds for q in (*find_quantities(field.wording), field.quantity) if q]
        return {size for quantity in own for size in (quantity.value, quantity.amount)}

    @cached_property
    def _named(self) -> list[tuple[Field, Entry]]:
        """The records that the call names, each with the argument that names it."""
        anchors = {field: cell_of(field) for field, kind in self._kinds.items() if kind == "identifier"}
        named = self._records.named_by
        found = {f: named(cell) or named(cell._replace(key="id")) for f, cell in list(anchors.items())[:100]}
        return [(field, entries[-1]) for field, entries in found.items() if entries]

    @cached_property
    def _facts(self) -> list[Quantity]:
        """The numbers in those records, or else in any source but the user."""
        cells = [cell for _, entry in self._named for part in entry.within() for cell in part.cells]
        lines = (line.text for line in self._sources.lines if line.place.source.role != "user")
        texts = [f"{key}: {value}" for key, value in cells if not re.search("[a-z]", value)] or lines
        return [quantity for text in texts for quantity in find_quantities(text)]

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
        passed = (float(field.wording) for field in self._numbers if not is_amount(field))
        return {count for count in (*given, *passed, *self._lengths) if 0 < count <= 100}

    @cached_property
    def _lengths(self) -> list[int]:
        """Of the lists of people, and of other things that have no price of their own."""
        priced = {field.record for field, kind in self._kinds.items() if kind == "identifier"}
        lists = Counter(r.label for r in {field.record for field in self._kinds} - priced if r.listed)
        lists.update(field.key for field, kind in self._kinds.items() if field.is_item and kind == "phrase")
        return list(lists.values())

    @cached_property
    def _rates(self) -> set[float]:
        words = self._sources.user_words.lower()
        parts = range(2, 9) if re.search(r"\b(?:split|divide)\b", words) else [2] * ("half" in words)
        percents = [q.value / 100 for q in self._sources.quantities if q.kind == "percent"][-6:]
        return {factor for p in percents for factor in (p, 1 - p, 1 + p)} | {1 / part for part in parts}

    def _worked_out(self, is_told: bool) -> list[set[int]]:
        """What the records that the call names can come to, or else the latest results."""
        groups: dict[str, list[float]] = defaultdict(list)
        for field, entry in self._named:
            groups[field.key] += (prices := list(self._prices(entry)))
            counts = [f for f in field.siblings if self._kinds[f] == "number" and not is_amount(f)]
            if counts and field.record.listed:  # the lines of an order
                groups[""] += filter(math.isfinite, (price * float(counts[0].wording) for price in prices))
        results = [source for source in self._sources.all if source.role == "tool"][-3:]
        latest = [] if any(groups.values()) else [list(self._prices(self._records.of(s))) for s in results]
        texts = (s.text for s in self._sources.all if s.role != "user" and not self._records.of(s).children)
        fees = [q.value for text in texts for q in find_quantities(text) if q.kind == "money"][-20:]
        if not is_told and len(set(fees)) > _FEW_FEES:
            fees, latest = [], [*latest, fees]  # one of a policy's many fees would explain any slip
        extras = [*fees, *(q.value for q in self._sources.user_values if q.kind == "money")][-20:]
        return list(sums_of([*groups.values(), *latest, extras], self._counts, self._rates, extras))

    def _prices(self, entry: Entry) -> Iterator[float]:
        """The prices in a record. Of prices by class or size, only the one that the call chose."""
        chosen = {words_of(field.wording) for field in list(self._kinds)[:100]}
        for part in entry.within():
            cells = [cell for cell in part.cells if kinds.is_money(cell.key) or kinds.is_money(part.label)]
            for cell in [c for c in cells if chosen & {c.key, f"{c.key}s"}] or cells:
                with suppress(ValueError):
                    if math.isfinite(amount := float(cell.value.replace(",", ""))):
                        yield amount / 100 if cell.key.endswith("cent") else amount


def is_amount(field: Field) -> bool:
    return kinds.is_money(field.key) or (field.quantity is not None and field.quantity.kind == "measure")


def in_currency(code: str, quantities: Iterable[Quantity]) -> Ruling:
    """Whether some amounts are in this currency. A sign may stand for another code, as "$" does for AUD."""
    code, found = code.upper(), {quantity.dimension for quantity in quantities if is_currency(quantity.unit)}
    if any(re.fullmatch(f"{sign}|{_OTHER_SIGNS.get(sign, sign)}", code) for sign in found):
        return Ruling("supported", doubt=found != {code})
    return Ruling("flagged", f"{code}: the source says {', '.join(sorted(found))}") if found else OPEN


def _plain(quantity: Quantity) -> Quantity:
    """A rent of 1550 is no year."""
    return replace(quantity, kind="number") if quantity.kind == "year" else quantity


def _operands(claim: Quantity, quantities: Iterable[Quantity], *, stated: bool = False) -> list[Operand]:
    """The last few, each once. Only money and the user's own units are converted."""
    found = {}
    for q in (q for q in map(_plain, quantities) if not q.readings and may_yield(_plain(claim), q)):
        is_like = claim.unit and q.dimension == claim.dimension and (q.kind == "money" or not q.key)
        bare = Quantity(0, 0, "number", q.amount if q.kind == "money" else q.value)
        found[q.value, q.unit] = Operand(q if is_like or q.kind == "percent" else bare, "", stated=stated)
    return list(found.values())[-_MOST_OPERANDS:]


def _could_replace(claim: Quantity, other: Quantity) -> bool:
    """Only a count can stand for a count. Any other number may have a unit that its key does not give."""
    is_count = claim.value in range(kinds.LARGEST_COUNT + 1) and claim.kind != "duration"
    if other.kind == "number" and other.noun != "name":
        return 1 < other.value <= kinds.LARGEST_COUNT if is_count else claim.kind != "duration"
    if claim.unit or not other.unit:
        return claim.unit is not None and other.dimension == claim.dimension
    return not is_count and (other.kind != "percent" or claim.value <= 100)


def _bears_out(field: Field, place: Place, fact: Quantity) -> bool:
    """An amount is not given by "3 bars", nor a measure by a bare number under another key."""
    if fact.unit or not is_amount(field):
        return True
    if fact.noun or place.source.role == "user":
        return not fact.noun
    if field.quantity and field.quantity.kind == "measure":
        return not set(field.key.split()).isdisjoint(words_of(fact.key).split())
    return place.source.role == "tool" or bool(fact.key)
