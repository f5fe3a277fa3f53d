"""Where each argument of a tool call came from."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property

from halluguard.detectors.exact.actions import only_reads
from halluguard.structured import kinds
from halluguard.structured.feedback import HOLDS_INVENTED, NOT_AGREED, NOT_DERIVED, NOT_GIVEN, WRONG_RECORD
from halluguard.structured.fields import Field, Record, words_of
from halluguard.structured.moments import days_meant, today_in
from halluguard.structured.records import Cell, Entry, Records, cell_of, same_value
from halluguard.structured.ruling import FREE, Ruling
from halluguard.structured.sources import Place, Sources
from halluguard.structured.sums import Operands, Sums
from halluguard.text.words import is_name, stems
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities

_SEARCHES = re.compile(r"\b(?:search|query|retrieve|retriever|browse|wikipedia|google)\b")
_SENDS = re.compile(r"\b(?:send|reply|respond|post|publish|notify|e?mail|sms|message|tweet|comment|draft)\b")
_WRITES_FILE = re.compile(r"\b(?:(?<= )file|code|python|shell|bash|terminal|sql|think|todos?|memory)\b")
_FILE = re.compile(r"\b(?:path|file|file ?name|dir|directory|folder|branch)$")
_PLACE = re.compile(r"\b(?:city|location|place|origin|destination|country|region|state)$")
_THING = re.compile(
    r"\b(?:restaurant|hotel|venue|store|merchant|doctor|drug|medication|product|item|service|project|repo"
    r"|repository|channel|host|cluster|database|plan)s?$"
)
_NUMBERED = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]++")
_MOST_ANCHORS = 12
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_USUAL_MINUTES = (15, 30, 45, 60, 90, 120)  # from a start that was given to an end that was not
_PART_OF_DAY = re.compile(r"\b(?:morning|afternoon|evening|tonight|lunch|end of (?:the )?day|eod)\b", re.I)


class Arguments:
    """The rules for one call."""

    def __init__(self, tool: str, fields: Sequence[Field], sources: Sources) -> None:
        self._tool, self._fields, self._sources = words_of(tool).replace(".", " "), fields, sources
        self._kinds = {field: kinds.kind_of(field) for field in fields}
        self._acts = not only_reads(tool)

    def rule(self, field: Field) -> Ruling:
        kind = self._kinds[field]
        if kinds.BOUND.search(field.key) and not self._acts:
            return FREE
        if kind == "number" and re.search(r"\w ids?$", field.key):
            kind = "identifier"
        if kind in ("empty", "free", "choice") or _FILE.search(field.key):
            return FREE
        if kind == "identifier":
            return self._identifier(field)
        if kind == "moment":
            return self._moment(field)
        if kind == "number":
            return self._number(field)
        if kind == "code":
            places = self._sources.find_identifier(field.wording)
            return self._found(places) if places else Ruling("no_claim", doubt=self._is_short_code(field))
        return self._text(field)

    def _found(self, places: Sequence[Place]) -> Ruling:
        return Ruling("supported", evidence=self._sources.excerpts(places[::-1]))

    def _is_short_code(self, field: Field) -> bool:
        """Only a reviewer knows an airport's or a country's code. It is asked before an action."""
        return self._acts and field.wording.isupper() and len(field.wording) <= 4

    def _identifier(self, field: Field) -> Ruling:
        if not (places := self._sources.find_identifier(field.wording)):
            if kinds.JUDGEMENT.search(field.key):
                return FREE
            return Ruling("flagged", NOT_GIVEN, final=kinds.IDENTIFYING.search(field.key) is not None)
        if self._is_misplaced(field, places):
            return Ruling("flagged", WRONG_RECORD)
        return Ruling("flagged", NOT_AGREED) if self._is_not_agreed(field) else self._found(places)

    def _moment(self, field: Field) -> Ruling:
        places: list[Place] = []
        for quantity in find_quantities(field.wording)[:2]:
            if quantity.kind == "time" and not self._is_time_given(field, quantity):
                return Ruling("flagged", NOT_DERIVED)
            day = as_date(quantity, self._today.year)
            if quantity.kind != "date" or day in self._days_meant:
                continue
            written = field.wording[quantity.start : quantity.end]
            if not (places := self._places_of(written)):
                return Ruling("flagged", NOT_DERIVED)
            if self._is_misplaced(field, places):
                return Ruling("flagged", WRONG_RECORD)
        return self._found(places)

    def _number(self, field: Field) -> Ruling:
        amount = float(field.wording)
        is_money = kinds.is_money(field.key)
        is_measure = any(quantity.kind == "measure" for quantity in find_quantities(field.statement))
        if amount == 0 or kinds.JUDGEMENT.search(field.key) or (amount == 1 and not (is_money or is_measure)):
            return FREE
        places = self._places_of(field.wording, field.statement)
        misplaced = self._is_misplaced(field, places)
        if places and not misplaced:
            return self._found(places)
        if not is_measure and self._follows(field, amount):
            return Ruling("supported", doubt=self._acts)
        if not (is_money or misplaced) and (not self._acts or not (is_measure or self._was_set(field))):
            return Ruling("no_claim", doubt=self._acts)  # a count of things that were named, a search radius
        return Ruling("flagged", WRONG_RECORD if misplaced else NOT_DERIVED)

    def _was_set(self, field: Field) -> bool:
        """Whether a number was not left to the model: another was asked for, or a source has this key."""
        is_count = abs(float(field.wording)) <= kinds.LARGEST_COUNT
        asked = self._unused
        if is_count:
            return any(
                q.kind == "number" and q.noun != "name" and 1 < q.value <= kinds.LARGEST_COUNT for q in asked
            )
        lines = self._sources.places(self._sources.find_phrase(field.key))
        return bool(asked) or any(line.source.role == "tool" for line in lines)

    @cached_property
    def _unused(self) -> list[Quantity]:
        """The user's numbers that no argument has."""
        used = {quantity.value for field in self._fields for quantity in find_quantities(field.wording)}
        given = find_quantities(self._user_words)
        return [q for q in given if q.kind not in ("date", "time", "year", "ordinal") and q.value not in used]

    def _text(self, field: Field) -> Ruling:
        text, is_phrase = field.wording, self._kinds[field] == "phrase"
        is_naming = is_phrase and kinds.NAMING.search(field.key)
        if is_phrase and not self._acts and _PLACE.search(field.key):
            return FREE  # to look up "SF" or "the capital of Peru" under its name harms nobody
        if not is_naming and (_SEARCHES.search(self._tool) or _WRITES_FILE.search(self._tool)):
            return FREE
        if is_phrase and (places := self._sources.find_identifier(text)):
            return self._found(places)
        is_message = kinds.MESSAGE.search(field.key) and not (is_phrase and field.key == "subject")
        if self._acts and not is_naming and (is_message or (_SENDS.search(self._tool) and not is_phrase)):
            return Ruling("prose")
        if is_phrase and (lines := self._sources.find_phrase(text) or self._abbreviated(text)):
            return self._found(self._sources.places(lines))
        if is_naming and not text.islower() and self._names_existing(field):
            return Ruling("flagged", NOT_GIVEN)
        if is_phrase and self._acts and _THING.search(field.key):
            known = self._sources.find_phrase(re.split(r"[,(]", text)[0])
            return Ruling("supported", doubt=True) if known else Ruling("flagged", NOT_GIVEN)
        if is_phrase and any(map(self._is_unknown_name, text.split())):
            return Ruling("flagged", NOT_GIVEN)
        if self._holds_invented(field):
            return Ruling("flagged", HOLDS_INVENTED)
        return Ruling("no_claim", doubt=self._acts and is_phrase and text.istitle())

    def _names_existing(self, field: Field) -> bool:
        """A bare "name" in a call that makes something may be the new thing's."""
        return field.key != "name" or not re.search(r"\b(?:create|new|make|add|rename)\b", self._tool)

    def _is_unknown_name(self, word: str) -> bool:
        return is_name(word) and word.isalpha() and not word.isupper() and not self._sources.find_phrase(word)

    def _abbreviated(self, text: str) -> list[int]:
        """The lines with an address whose last word is cut short, or spelled out: "12 Elm St"."""
        rest, _, last = text.rpartition(" ")
        lines = self._sources.find_phrase(rest) if rest[:1].isdigit() or last.isdigit() else []
        short = re.compile(rf"{re.escape(rest.split()[-1])} {re.escape(last[0])}" if lines else "", re.I)
        return [n for n in lines if last.isalpha() and short.search(self._sources.lines[n].text)]

    def _holds_invented(self, field: Field) -> bool:
        """Whether a note or a formula has an identifier or an amount that comes from nowhere."""
        for finding in self._sources.findings(field.wording):
            value = finding.value
            if finding.status not in ("absent", "conflict"):
                continue
            if not isinstance(value, Quantity):
                if finding.decisive and not self._sources.find_identifier(finding.text):
                    return True
            elif value.kind in ("money", "number") and abs(value.value) > kinds.LARGEST_COUNT:
                known = self._sources.find_identifier(field.wording[slice(*value.numeral)])
                is_formula = not stems(re.sub(r"\d", "", field.wording))
                is_told = not self._acts and abs(value.value) in self._told
                if (is_formula or value.unit) and not (known or is_told or self._follows(field, value.value)):
                    return True
        return False

    def _places_of(self, written: str, statement: str = "") -> list[Place]:
        """Where a date or a number stands, as it is written or in another form."""
        if _ISO_DAY.fullmatch(written):
            found = ((source, source.text.find(written)) for source in self._sources.all)
            places = [Place(s, at, at + len(written)) for s, at in found if at >= 0 and not s.echoes(written)]
            if places:
                return places
        findings = self._sources.findings(statement or written)[-1:]
        lines = [span[0] for finding in findings if finding.status == "same" for span in finding.sources]
        return [place for place in self._sources.places(lines) if not place.source.echoes(written)]

    def _is_time_given(self, field: Field, time: Quantity) -> bool:
        given = self._minutes_given
        starts = [
            quantity.readings[0][0] or 0
            for other in field.siblings
            if self._kinds[other] == "moment" and other.start < field.start
            for quantity in find_quantities(other.wording)[:2]
            if quantity.kind == "time"
        ]
        lengths = [*_USUAL_MINUTES, *(q.amount / 60 for q in self._user_values if q.kind == "duration")]
        given |= {start + length for start in starts for length in lengths}
        period = 60 if re.search(r"(?:Z|[-+]\d\d:?\d\d)$", field.wording) else 1440  # in another time zone
        readings = {(minute or 0) % period for (minute,) in time.readings}
        return not readings.isdisjoint(minute % period for minute in given) or bool(
            _PART_OF_DAY.search(self._user_words)
        )

    @cached_property
    def _minutes_given(self) -> frozenset[float]:
        """The times of day in the sources, the day's two ends, and the user's bare hours: "at 3"."""
        minutes = {
            minute or 0 for q in self._sources.quantities if q.kind == "time" for (minute,) in q.readings
        }
        hours = [q.value for q in self._user_values if q.kind == "number" and not q.noun and q.value <= 24]
        shifts = [q.amount / 60 for q in self._user_values if q.kind == "duration" and q.amount < 43200]
        moved = (minute + sign * shift for minute in minutes for shift in shifts[-2:] for sign in (1, -1))
        return frozenset({0, 1439, *minutes, *moved, *(60 * h + half for h in hours for half in (0, 720))})

    @cached_property
    def _user_words(self) -> str:
        return "\n".join(source.text for source in self._sources.all if source.role == "user")

    @cached_property
    def _user_values(self) -> list[Quantity]:
        return find_quantities(self._user_words, vague=True)

    @cached_property
    def _today(self) -> date:
        return today_in(source.text for source in self._sources.all)

    @cached_property
    def _days_meant(self) -> set[date]:
        """The user may count from a date in the results: "the day after my flight"."""
        known = set()
        for source in self._sources.all:
            for written in set(_ISO_DAY.findall(source.text)) - set(_ISO_DAY.findall(str(source.arguments))):
                with suppress(ValueError):
                    known.add(date.fromisoformat(written))
        return days_meant(self._user_words, self._today, known)

    @cached_property
    def _records(self) -> Records:
        return Records(self._sources.all)

    @cached_property
    def _identifiers(self) -> list[Field]:
        return [field for field, kind in self._kinds.items() if kind == "identifier"]

    def _anchors(self, field: Field) -> list[Cell]:
        """The nearest other identifiers, which say what a value is about."""
        record: Record | None = field.record
        while record:
            beside = [f for f in record.fields[:100] if self._kinds[f] == "identifier" and f.key != field.key]
            if beside:
                return [cell_of(other) for other in beside[:_MOST_ANCHORS]]
            record = record.parent
        return []

    def _is_misplaced(self, field: Field, places: Sequence[Place]) -> bool:
        anchors = self._anchors(field)
        if not anchors or any(place.source.role == "user" for place in places):
            return False
        value = cell_of(field)
        in_records = {entry.source for entry, _ in self._records.holding(value.value)}
        if any(place.source.role == "given" and place.source not in in_records for place in places):
            return False
        return self._records.misplaced(value, anchors, self._cells)

    @cached_property
    def _cells(self) -> set[Cell]:
        return set(map(cell_of, self._fields))

    def _is_not_agreed(self, field: Field) -> bool:
        """Whether the talk before an action named another identifier of this kind, and never this one."""
        turns = self._sources.evidence.turns
        talk = [turn.text.lower() for turn in turns if turn.role in ("user", "assistant")]
        # Of a list, the talk may well name only some items.
        listed = (cell_of(other).value for other in self._identifiers if other.key == field.key)
        if not self._acts or any(value in text for value in listed for text in talk):
            return False
        acts = (turn for turn in turns if turn.role == "call" and not only_reads(turn.tool))
        used = f"{[call.arguments for call in acts]} {[cell.value for cell in self._cells]}".lower()
        value = cell_of(field).value
        named = {same_value(word) for word in _NUMBERED.findall(" ".join(talk[-2:]))}
        is_item = field.path.count("/") > 1  # its rival must then come from the same result

        def kinds_of(identifier: str) -> set[tuple[str, object]]:
            return {(key, is_item and entry.source) for entry, key in self._records.holding(identifier)}

        others = (other for other in named if len(other) == len(value) > 4 and other not in used)
        return any(kinds_of(other) & kinds_of(value) for other in others)

    def _follows(self, field: Field, amount: float) -> bool:
        """An amount may also be one share of a total: a payment that is split between two cards."""
        scale = 100 if re.search(r"\b(?:cents|pence)$", field.key) else 1
        whole = self._totals.get(field.key, amount)
        totals = filter(math.isfinite, {amount, amount / scale, whole})
        if any(self._sums.include(total, told=abs(amount) in self._told) for total in totals):
            return True
        return whole != amount and bool(self._places_of(f"{whole:.15g}"))

    @cached_property
    def _totals(self) -> dict[str, float]:
        """By key, the sum of the call's numbers."""
        totals: dict[str, float] = defaultdict(float)
        for field in (field for field, kind in self._kinds.items() if kind == "number"):
            totals[field.key] += float(field.wording)
        return totals

    @cached_property
    def _told(self) -> set[float]:
        """The amounts that the user has been told."""
        said = (turn.text for turn in self._sources.evidence.turns if turn.role == "assistant")
        return {abs(quantity.value) for text in said for quantity in find_quantities(text)}

    @cached_property
    def _sums(self) -> Sums:
        groups: dict[str, list[float]] = {}
        for anchor in dict.fromkeys(map(cell_of, self._identifiers[:100])):
            for entry in self._records.named_by(anchor)[-1:]:
                groups.setdefault(anchor.key, []).extend(self._amounts(entry))
        results = [source for source in self._sources.all if source.role == "tool"][-3:]
        latest = [list(self._amounts(self._records.of(source))) for source in results]
        stated = [
            quantity
            for source in self._sources.all
            if not self._records.of(source).children
            for quantity in find_quantities(source.text)
        ]
        extras = [quantity.value for quantity in stated if quantity.kind == "money"][-20:]
        counts = [q.value for q in self._user_values if q.kind in ("number", "duration") and q.value <= 100]
        counts += [float(f.wording) for f, kind in self._kinds.items() if kind == "number"]
        labels = [record.label for record in {field.record for field in self._fields} if record.listed]
        operands = Operands(
            [*groups.values(), *(latest if not any(groups.values()) else []), extras],
            [count for count in {*counts, *map(labels.count, labels)} if 0 < count <= 100],
            [q.value / 100 for q in stated if q.kind == "percent"][-6:]
            + [0.5] * ("half" in self._user_words),
            extras,
        )
        return Sums(operands)

    def _amounts(self, entry: Entry) -> Iterator[float]:
        """The prices in a record. Of prices by class or size, only the one that the call chose."""
        chosen = {words_of(cell.value) for cell in self._cells}
        for part in entry.within():
            cells = [cell for cell in part.cells if kinds.is_money(cell.key) or kinds.is_money(part.label)]
            for cell in [c for c in cells if chosen & {c.key, f"{c.key}s"}] or cells:
                with suppress(ValueError):
                    if math.isfinite(amount := float(cell.value.replace(",", ""))):
                        yield amount
