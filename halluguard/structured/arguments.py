"""Where each argument of a tool call came from."""

import re
from collections.abc import Sequence
from functools import cached_property

from halluguard.evidence.tools import only_reads
from halluguard.structured import kinds
from halluguard.structured.amounts import Amounts
from halluguard.structured.feedback import HOLDS_INVENTED, NOT_AGREED, NOT_DERIVED, NOT_GIVEN, WRONG_RECORD
from halluguard.structured.fields import Field, Record, words_of
from halluguard.structured.records import Cell, Records, cell_of, same_value
from halluguard.structured.ruling import FREE, Ruling
from halluguard.structured.schedule import RANGE_END, Schedule
from halluguard.structured.sources import WORD, Place, Sources, shape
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
_CONVERSIONS = (24, 30, 52, 60, 100, 360, 365, 1000, 1024, 3600)  # that a formula may bring in


class Arguments:
    """The rules for one call."""

    def __init__(self, tool: str, fields: Sequence[Field], sources: Sources) -> None:
        self._tool, self._fields, self._sources = words_of(tool).replace(".", " "), fields, sources
        self._kinds = {field: kinds.kind_of(field) for field in fields}
        self._acts, self._records = not only_reads(tool), Records(sources.all)
        self._amounts = Amounts(self._kinds, sources, self._records)
        self._schedule = Schedule(sources, acts=self._acts)

    def rule(self, field: Field) -> Ruling:
        kind = self._kinds[field]
        if kinds.BOUND.search(field.key) and not self._acts:
            return FREE
        if kind == "number" and re.search(r"\w (?:ids?|number)$", field.key):
            kind = "identifier"
        if kind == "empty" and kinds.IDENTIFYING.search(field.key) and len(field.wording) > len("none"):
            return Ruling("flagged", NOT_GIVEN, final=True)  # "<order_id>" stands for a value that is needed
        if kind in ("empty", "free", "choice") or _FILE.search(field.key):
            return FREE
        if kind == "identifier":
            return self._identifier(field)
        if kind == "moment":
            return self._moment(field)
        if kind == "number":
            return self._number(field)
        if kind == "code":
            return self._code(field)
        return self._text(field)

    def _found(self, places: Sequence[Place]) -> Ruling:
        return Ruling("supported", evidence=self._sources.excerpts(places[::-1]))

    def _code(self, field: Field) -> Ruling:
        """Only a reviewer knows an airport's or a country's code. It is asked before an action."""
        if places := self._sources.find_identifier(code := field.wording):
            return self._found(places)
        if self._acts and field.key == "currency":
            signs = [q.dimension for q in self._sources.user_values if q.kind == "money"]
            if signs and not any(kinds.is_sign_of(sign, code.upper()) for sign in signs):
                return Ruling("flagged", NOT_GIVEN)
        return Ruling("no_claim", doubt=self._acts and code.isupper() and len(code) <= 4)

    def _identifier(self, field: Field) -> Ruling:
        if not (places := self._sources.find_identifier(field.wording)):
            is_new = field.key == "name" and not self._names_existing(field)
            is_chosen = (is_new or kinds.OPTION.search(field.key)) and not self._is_overridden(field)
            if is_chosen or kinds.JUDGEMENT.search(field.key):
                return FREE
            return Ruling("flagged", NOT_GIVEN, final=kinds.IDENTIFYING.search(field.key) is not None)
        if self._is_misplaced(field, places):
            return Ruling("flagged", WRONG_RECORD)
        return Ruling("flagged", NOT_AGREED) if self._is_not_agreed(field) else self._found(places)

    def _is_overridden(self, field: Field) -> bool:
        """Whether the user named another of its series."""
        return shape(field.wording) in map(shape, WORD.findall(self._sources.user_words))

    def _moment(self, field: Field) -> Ruling:
        schedule, parts = self._schedule, {q.kind: q for q in find_quantities(field.wording)[:2]}
        if "time" in parts and not schedule.has_time(field, parts["time"]):
            return Ruling("flagged", NOT_DERIVED)
        if not (stated := parts.get("date")) or schedule.has_day(field, stated):
            return Ruling("supported")
        day = as_date(stated, schedule.today.year)
        places = schedule.places(field.wording[stated.start : stated.end])
        if day == schedule.today and self._is_about_another_day(field):
            places = [place for place in places if place.source.role != "given"]
        if not places:
            is_offered = day in schedule.offered.days
            return Ruling("supported", doubt=True) if is_offered else Ruling("flagged", NOT_DERIVED)
        return Ruling("flagged", WRONG_RECORD) if self._is_misplaced(field, places) else self._found(places)

    def _is_about_another_day(self, field: Field) -> bool:
        """Today's date is in every prompt. It is no source if the user, or the item, has another day."""
        if re.search(r"issue|created|pa(?:id|yment)", field.key):
            return False
        is_item = field.record.listed or not self._acts
        named = (e for anchor in self._anchors(field) if is_item for e in self._records.named_by(anchor))
        keys = (cell.key for entry in named for cell in entry.scope())
        return bool(self._schedule.meant.days) or field.key in keys

    def _number(self, field: Field) -> Ruling:
        amount, quantity = float(field.wording), field.quantity
        is_money, is_measure = kinds.is_money(field.key), quantity is not None and quantity.kind == "measure"
        if amount == 0 or kinds.JUDGEMENT.search(field.key) or (amount == 1 and not (is_money or is_measure)):
            return FREE
        places = self._amounts.places(field)
        misplaced = self._is_misplaced(field, places)
        follows = (misplaced or not places) and self._follows(field, amount)
        if (places and not misplaced) or follows:
            if self._acts and self._amounts.is_not_agreed(field):
                return Ruling("flagged", NOT_AGREED)
            return Ruling("supported", doubt=self._acts) if follows else self._found(places)
        if not self._acts and RANGE_END.search(field.key) and not self._unused:
            return FREE  # the model's own idea of "cheap"
        if not (is_money or misplaced) and (not self._acts or not (is_measure or self._was_set(field))):
            return Ruling("no_claim", doubt=self._acts)  # a count of things that were named, a search radius
        return Ruling("flagged", WRONG_RECORD if misplaced else NOT_DERIVED)

    def _follows(self, field: Field, amount: float) -> bool:
        quantity = field.quantity
        if not kinds.is_money(field.key) and self._amounts.is_adjusted(field):
            return True
        if quantity and (quantity.unit or kinds.is_money(field.key)):  # but twice a dose is no dose
            return quantity.kind != "measure" and self._amounts.follows(field, quantity.value)
        # A length of time may be wanted in seconds, minutes or milliseconds, though its key does not say so.
        seconds = (q.amount for q in self._sources.user_values if q.kind == "duration")
        return any(amount in (s, s / 60, s * 1000) for s in seconds) or self._amounts.follows(field, amount)

    def _was_set(self, field: Field) -> bool:
        """Whether a number was not left to the model: another was asked for, or a source has this key."""
        size, asked = abs(float(field.wording)), self._unused
        counts = [q for q in asked if q.kind == "number" and q.noun != "name" and q.value > 1]
        if field.quantity and field.quantity.kind == "duration":
            return any(q.kind == "duration" for q in asked) or (size <= kinds.LARGEST_COUNT and bool(counts))
        if size <= kinds.LARGEST_COUNT:
            return size not in self._amounts.told and any(q.value <= kinds.LARGEST_COUNT for q in counts)
        lines = self._sources.places(self._sources.find_phrase(field.key))
        return bool(asked) or any(line.source.role == "tool" for line in lines)

    @cached_property
    def _unused(self) -> list[Quantity]:
        """The user's numbers that no argument has."""
        used = {quantity.value for field in self._fields for quantity in find_quantities(field.wording)}
        given = find_quantities(self._sources.user_words)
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
        if is_phrase and (lines := self._sources.find_phrase(text) or self._address(text)):
            return self._found(self._sources.places(lines))
        if is_naming and not text.islower() and self._names_existing(field):
            return Ruling("flagged", NOT_GIVEN)
        if is_phrase and self._acts and _THING.search(field.key):
            known = self._sources.find_phrase(re.split(r"[,(]", text)[0])
            return Ruling("supported", doubt=True) if known else Ruling("flagged", NOT_GIVEN)
        is_headline = len(re.findall(r"\b[A-Z][a-z]", text)) > 2  # where a capital marks no name
        if is_phrase and not is_headline and any(map(self._is_unknown_name, text.split())):
            return Ruling("flagged", NOT_GIVEN)
        if self._holds_invented(field):
            return Ruling("flagged", HOLDS_INVENTED)
        return Ruling("no_claim", doubt=self._acts and is_phrase and text.istitle())

    def _names_existing(self, field: Field) -> bool:
        """A bare "name" in a call that makes something may be the new thing's."""
        return field.key != "name" or not re.search(r"\b(?:create|new|make|add|rename)\b", self._tool)

    def _is_unknown_name(self, word: str) -> bool:
        return is_name(word) and word.isalpha() and not word.isupper() and not self._sources.find_phrase(word)

    def _address(self, text: str) -> list[int]:
        """The lines with each part of an address, whose state and country the model may have filled in."""
        parts = re.sub(r"\b[A-Z]{2,3}\b", "", text).split(",") if text[:1].isdigit() else [text]
        parts = [part.strip() for n, part in enumerate(parts) if n < 3 or _NUMBERED.search(part)]
        found = [self._sources.find_phrase(part) or self._abbreviated(part) for part in parts if part]
        return found[0] if found and all(found) else []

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
            elif value.kind == "measure" and value.end - value.start == len(field.wording):
                return self._acts  # a dose or a weight, written with its unit
            elif value.kind in ("money", "number") and abs(value.value) > kinds.LARGEST_COUNT:
                known = self._sources.find_identifier(field.wording[slice(*value.numeral)])
                is_formula = not stems(re.sub(r"\d", "", field.wording))
                is_factor = field.wording[: value.start].rstrip().endswith(("*", "/"))
                if known or not (is_formula or value.unit) or (is_factor and value.value in _CONVERSIONS):
                    continue
                is_told = not self._acts and abs(value.value) in self._amounts.told
                if not (is_told or self._amounts.follows(field, value.value)):
                    return True
        return False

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
        listed = (cell_of(other).value for other in self._fields if other.key == field.key and other.wording)
        if not self._acts or self._sources.asks_for_more or any(v in text for v in listed for text in talk):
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
