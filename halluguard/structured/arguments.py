"""Where each argument of a tool call came from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from halluguard.evidence.tools import only_reads
from halluguard.structured import kinds
from halluguard.structured.amounts import Amounts, is_amount
from halluguard.structured.feedback import HOLDS_INVENTED, NOT_AGREED, NOT_DERIVED, NOT_GIVEN, WRONG_RECORD
from halluguard.structured.fields import Field, Record, words_of
from halluguard.structured.records import Cell, Records, cell_of
from halluguard.structured.ruling import FREE, UNSURE, Ruling
from halluguard.structured.schedule import RANGE_END, Schedule
from halluguard.structured.sources import WORD, Place, Sources, shape
from halluguard.text.language import is_foreign
from halluguard.text.words import is_name, stems
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities

_SEARCHES = re.compile(r"\b(?:search|query|retrieve|retriever|browse|wikipedia|google)\b")
_SENDS = re.compile(r"\b(?:send|reply|respond|post|publish|notify|e?mail|sms|message|tweet|comment|draft)\b")
_WRITES_FILE = re.compile(r"\b(?:(?<= )file|code|python|shell|bash|terminal|sql|think|todos?|memory)\b")
_FILE = re.compile(r"\b(?:path|file|file ?name|dir|directory|folder|branch)$")
_PLACE = re.compile(r"\b(?:city|location|place|origin|destination|country|region|state)$")
_THING = re.compile(
    r"\b(?:restaurant|hotel|venue|store|merchant|drug|medication|product|item|service|project|repo"
    r"|repository|channel|host|cluster|database|plan)s?$"
)
_NUMBERED = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]++")
_DIGITS = re.compile(r"\d+(?:\.\d+)*")
_PERSON = re.compile(r"(?:Dr|Mr|Mrs|Ms|Prof)\.? ")
_COMPASS = re.compile(r"[NSEW]|North|South|East|West")
_TERM = re.compile(
    r"[a-z]{1,4}\d{1,3}|(?!.*\d{3})(?=.*[a-z])[a-z\d]+(?:[.-][a-z\d]+)+|[A-Z]{1,3}\d\d?(?:/\d\d?)?"
)
_MAKES = re.compile(r"\b(?:create|new|make|add|rename)\b")
_STREET = re.compile(r"\d+ [A-Z][a-z]+ [A-Z]")
_MOSTLY = 0.45  # of the words in a thing's name, by how rare they are
_SHORTEST_MARK = 4  # characters; a shorter value may stand in a message by chance
_MOST_ANCHORS = 12
_CONVERSIONS = (24, 30, 52, 60, 100, 360, 365, 1000, 1024, 3600)  # that a formula may bring in


class Arguments:
    """The rules for one call."""

    def __init__(self, tool: str, fields: Sequence[Field], sources: Sources) -> None:
        self._tool, self._fields, self._sources = words_of(tool).replace(".", " "), fields, sources
        self._kinds = {field: kinds.kind_of(field) for field in fields}
        self._acts, self._records = not only_reads(tool), Records(sources.all)
        self._amounts = Amounts(self._kinds, sources, self._records)
        self._schedule = Schedule(fields, sources, acts=self._acts)
        self._unread = UNSURE if self._acts else Ruling("unread")  # a look-up is not worth a review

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
        if kind == "number" or (kind == "phrase" and _is_duration(field.wording)):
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
            if code.upper() in signs:
                return Ruling("supported")
        return self._unread if code.isupper() and len(code) <= 4 else FREE

    def _identifier(self, field: Field) -> Ruling:
        if not (places := self._sources.find_identifier(field.wording)):
            if self._is_chosen(field):
                return FREE
            if self._is_term(field) or self._is_composed(field):
                return self._unread
            is_private = kinds.IDENTIFYING.search(field.key) and not field.key.endswith("code")
            return Ruling("flagged", NOT_GIVEN, final=bool(is_private))  # a reviewer may know a standard code
        if self._is_misplaced(field, places):
            return Ruling("flagged", WRONG_RECORD)
        return (self._acts and self._against_the_talk(field)) or self._found(places)

    def _is_chosen(self, field: Field) -> bool:
        """Whether it is a setting, or the name of what the call makes, and the user named no other."""
        is_made = _MAKES.search(self._tool) and field.key == f"{self._tool.rpartition(' ')[2]} name"
        is_own = is_made or kinds.OPTION.search(field.key) or not self._names_existing(field)
        is_overridden = shape(field.wording) in map(shape, WORD.findall(self._sources.user_words))
        return bool(kinds.JUDGEMENT.search(field.key) or (is_own and not is_overridden))

    def _is_term(self, field: Field) -> bool:
        """Whether it may be a word of the trade, such as "h264" or "tier-2", and one of no series at hand."""
        is_record = any(keys.search(field.key) for keys in (kinds.IDENTIFYING, kinds.NAMING, _THING))
        return bool(_TERM.fullmatch(field.wording)) and not (
            is_record or self._sources.has_another(field.wording)
        )

    def _is_composed(self, field: Field) -> bool:
        """Whether it is made of words and of numbers that the user gave, as an image's tag or a branch is."""
        said = set(_DIGITS.findall(self._sources.user_words))
        numbers, parts = _DIGITS.findall(field.wording), re.findall(r"[a-z]{3,}", field.wording)
        is_record = kinds.IDENTIFYING.search(field.key) or re.search("@|://", field.wording)
        return not is_record and len(parts) > 1 and bool(numbers) and set(numbers) <= said

    def _moment(self, field: Field) -> Ruling:
        parts = {q.kind: q for q in find_quantities(field.wording)[:2]}
        has_time = "time" not in parts or self._schedule.has_time(field, parts["time"])
        if has_time is False:
            return UNSURE if is_foreign(self._sources.user_words) else Ruling("flagged", NOT_DERIVED)
        day = self._day(field, parts["date"]) if "date" in parts else Ruling("supported")
        return self._unread if has_time is None and day.outcome == "supported" else day

    def _day(self, field: Field, stated: Quantity) -> Ruling:
        schedule = self._schedule
        if (is_given := schedule.has_day(field, stated)) is not False:
            return Ruling("supported") if is_given else self._unread
        day = as_date(stated, schedule.today.year)
        places = schedule.places(field.wording[stated.start : stated.end])
        # Today's date is in every prompt. It is no source if the user, or the item, has another day.
        is_stamp = re.search(r"issue|created|pa(?:id|yment)", field.key)
        if day == schedule.today and not is_stamp and (schedule.meant.days or self._is_on_record(field)):
            places = [place for place in places if place.source.role != "given"]
        if not places and day in schedule.offered.days:
            return Ruling("supported", doubt=True)
        if not places:
            is_open = schedule.is_unread and not self._is_on_record(field)
            return UNSURE if is_open else Ruling("flagged", NOT_DERIVED)
        beside = [cell_of(other) for other in field.siblings if self._kinds[other] in ("code", "identifier")]
        strays = all(p.source.role == "tool" for p in places) and self._records.strays(cell_of(field), beside)
        is_misplaced = strays or self._is_misplaced(field, places)
        return Ruling("flagged", WRONG_RECORD) if is_misplaced else self._found(places)

    def _is_on_record(self, field: Field) -> bool:
        """Whether what is looked up, or an item of a list, has a value under this key already."""
        is_item = field.record.listed or not self._acts
        named = (e for anchor in self._anchors(field) if is_item for e in self._records.named_by(anchor))
        return any(cell.key == field.key for entry in named for cell in entry.scope())

    def _number(self, field: Field) -> Ruling:
        claim = field.quantity
        if not (claim and claim.value) or kinds.JUDGEMENT.search(field.key):
            return FREE
        if claim.value == 1 and not is_amount(field):
            return FREE
        places = self._amounts.places(field)
        misplaced = self._is_misplaced(field, places)
        follows = (misplaced or not places) and self._amounts.follows(field, claim)
        if (places and not misplaced) or follows:
            if self._acts and self._amounts.is_not_agreed(field):
                return Ruling("flagged", NOT_AGREED)
            if follows:  # nearly any small count can be reached
                is_count = not claim.unit and not is_amount(field) and abs(claim.value) <= kinds.LARGEST_COUNT
                return self._unread if is_count else Ruling("supported", doubt=self._acts)
            # An amount that the user never saw may be another line of the right record.
            is_seen = abs(claim.value) in self._amounts.told or any(p.source.role == "user" for p in places)
            return replace(self._found(places), doubt=self._acts and is_amount(field) and not is_seen)
        if misplaced or self._needs_source(field, claim):
            return Ruling("flagged", WRONG_RECORD if misplaced else NOT_DERIVED)
        return self._unread  # a count of things that were named, a search radius

    def _needs_source(self, field: Field, claim: Quantity) -> bool:
        """Money and measures always do in an action. Another number does if the conversation settles it."""
        has_rival = self._amounts.has_rival(field, claim)
        if not self._acts:  # but what is "cheap" is the model's to say
            return kinds.is_money(field.key) and (has_rival or not RANGE_END.search(field.key))
        is_kept = abs(claim.value) > kinds.LARGEST_COUNT and self._sources.has_key(field.key)
        return is_amount(field) or has_rival or (is_kept and not (claim.unit or self._sources.leaves_choice))

    def _text(self, field: Field) -> Ruling:
        text, is_phrase = field.wording, self._kinds[field] == "phrase"
        is_naming = is_phrase and kinds.NAMING.search(field.key)
        if is_phrase and not self._acts and _PLACE.search(field.key):
            return FREE  # to look up "SF" or "the capital of Peru" under its name harms nobody
        if not is_naming and (_SEARCHES.search(self._tool) or _WRITES_FILE.search(self._tool)):
            return FREE
        if is_phrase and (places := self._sources.find_identifier(text)):
            is_misplaced = is_amount(field) and self._is_misplaced(field, places)  # another drug's "10 mg"
            return Ruling("flagged", WRONG_RECORD) if is_misplaced else self._found(places)
        is_message = kinds.MESSAGE.search(field.key) and not (is_phrase and field.key == "subject")
        if self._acts and not is_naming and (is_message or (_SENDS.search(self._tool) and not is_phrase)):
            return Ruling("prose")
        if is_phrase and (lines := self._sources.find_phrase(text) or self._address(text)):
            return self._found(self._sources.places(lines))
        if is_phrase and self._is_invented_name(field):
            return Ruling("flagged", NOT_GIVEN)
        if self._holds_invented(field):
            return self._unread if kinds.OPTION.search(field.key) else Ruling("flagged", HOLDS_INVENTED)
        is_name_like = text.istitle() or is_naming or _THING.search(field.key)
        return self._unread if is_phrase and is_name_like else FREE

    def _is_invented_name(self, field: Field) -> bool:
        """A name that the sources lack may yet spell out "NYC", or complete "the Hilton"."""
        name, said, words = field.wording, self._sources.user_words, field.wording.split()
        owner = field.key.removesuffix("name").strip() or field.record.label  # "hotel name", or an item's
        is_thing, is_naming = _THING.search(owner), kinds.NAMING.search(field.key) or _PERSON.match(name)
        initials = re.escape("".join(word[0] for word in words))
        is_short_for = (
            _PLACE.search(field.key) and len(words) > 1 and re.search(rf"\b{initials}[A-Z]?\b", said)
        )
        weights = stems(re.split(r"[,(]", name)[0]) if len(words) > 1 else {}
        known = sum(weight for stem, weight in weights.items() if stem in self._sources.lines_with)
        if is_short_for or (is_thing and known > _MOSTLY * sum(weights.values())):
            return False
        is_headline = len(re.findall(r"\b[A-Z][a-z]", name)) > 2  # where a capital marks no name
        is_sentence_case = len(words) > 1 and not (is_naming or name.istitle())
        is_rare = not is_headline and any(map(self._is_unknown_name, words[is_sentence_case:]))
        is_plain_word = name.islower() and not ("-" in name and field.key.endswith("name"))  # "me", "sales"
        is_named = is_naming and not is_plain_word and self._names_existing(field)
        return bool(is_rare or is_named or (is_thing and self._acts))

    def _names_existing(self, field: Field) -> bool:
        """A bare "name" or "code" in a call that makes something may be the new thing's."""
        return field.key not in ("name", "code") or not _MAKES.search(self._tool)

    def _is_unknown_name(self, word: str) -> bool:
        return is_name(word) and word.isalpha() and not word.isupper() and not self._sources.find_phrase(word)

    def _address(self, text: str) -> list[int]:
        """The lines with each part of an address, whose state and country the model may have filled in."""
        parts = re.sub(r"\b[A-Z]{2,3}\b", "", text).split(",") if text[:1].isdigit() else [text]
        parts = [part.strip() for n, part in enumerate(parts) if n < 3 or _NUMBERED.search(part)]
        found = [self._sources.find_phrase(part) or self._abbreviated(part) for part in parts if part]
        return found[0] if found and all(found) else []

    def _abbreviated(self, text: str) -> list[int]:
        """The lines with an address whose words are cut short, or spelled out: "12 W Elm St"."""
        *words, last = re.findall(r"\w+", text) or [""]
        if not (words and words[0][0].isdigit() and last.isalpha()):
            return []
        forms = (rf"{word[0]}(?:[a-z]+h|[a-z]+st)?" if _COMPASS.fullmatch(word) else word for word in words)
        pattern = re.compile(r"\b" + r"\W+".join([*forms, last[0]]), re.I)
        lines = self._sources.find_phrase(words[0])
        return [number for number in lines if pattern.search(self._sources.lines[number].text)]

    def _holds_invented(self, field: Field) -> bool:
        """Whether a note or a formula has an identifier or an amount that comes from nowhere."""
        for finding in self._sources.findings(field.wording):
            value = finding.value
            if finding.status not in ("absent", "conflict"):
                continue
            if not isinstance(value, Quantity):
                if finding.decisive and not self._sources.find_identifier(finding.text):
                    return True
            elif value.kind == "measure" and (
                len(finding.text) == len(field.wording) or _THING.search(field.key)
            ):
                return self._acts  # a dose or a weight, written with its unit
            elif value.kind in ("money", "number") and abs(value.value) > kinds.LARGEST_COUNT:
                known = self._sources.find_identifier(field.wording[slice(*value.numeral)])
                is_formula = not stems(re.sub(r"\d", "", field.wording))
                is_factor = field.wording[: value.start].rstrip().endswith(("*", "/"))
                if known or not (is_formula or value.unit) or (is_factor and value.value in _CONVERSIONS):
                    continue
                is_told = not self._acts and abs(value.value) in self._amounts.told
                if not (is_told or self._amounts.follows(field, value)):
                    return True
        return False

    def _anchors(self, field: Field) -> list[Cell]:
        """The nearest other identifiers, which say what a value is about."""
        record: Record | None = field.record
        while record:
            others = (other for other in record.fields[:100] if other.key != field.key)
            beside = [f for f in others if self._kinds[f] == "identifier" or _STREET.match(f.wording)]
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

    def _against_the_talk(self, field: Field) -> Ruling | None:
        """The ruling if the last exchange is about another record of this kind, which nothing has acted on.

        Only a number in it is certain to point at that record. A name may be there for another reason.
        """
        exchanges, value = self._sources.exchanges, cell_of(field).value
        last = " ".join(exchanges[-1])
        if self._sources.asks_for_more or len(value) < _SHORTEST_MARK or _mentions(last, [value]):
            return None
        is_item = field.path.count("/") > 1  # its rival must then come from the same result
        numbered = [word for word in _NUMBERED.findall(last.lower()) if len(word) > 4 and not is_item]
        marks = self._records.marks(value, numbered[-100:])
        used = f"{self._sources.deeds} {self._cells}".lower()
        others = [name for name in marks if name not in used]
        own, rivals = marks.get(value, set()), [mark for name in others for mark in marks[name]]
        # Of a list, the talk may well name only some items.
        listed = [cell_of(other).value for other in self._fields if other.key == field.key]
        if _mentions(last, others) and not _mentions(" ".join(map(" ".join, exchanges)), listed):
            return Ruling("flagged", NOT_AGREED)
        if not _mentions(last, rivals) or _mentions(last, own):
            said = stems(exchanges[-1].reply).keys()  # "Sam" points to the payee Sam Okafor
            fit = {name: len(said & stems(" ".join(marks.get(name, ()))).keys()) for name in (value, *others)}
            return UNSURE if max(fit.values()) > fit[value] and not exchanges[-1].accepted else None
        agreed = " ".join(f"{e.accepted if exchanges[-1].accepted else e.offer} {e.reply}" for e in exchanges)
        is_named = len(listed) > 1 or _mentions(agreed, filter(_NUMBERED.search, own))
        is_pointed = exchanges[-1].accepted or "ending" in last  # "the card ending in 6437"
        if is_pointed and _mentions(last, filter(_NUMBERED.search, rivals)) and not is_named:
            return Ruling("flagged", NOT_AGREED)
        return UNSURE


def _is_duration(text: str) -> bool:
    return any(q.kind == "duration" and q.end - q.start == len(text) for q in find_quantities(text))


def _mentions(text: str, marks: Iterable[str]) -> bool:
    text = text.lower()
    present = (mark for mark in marks if len(mark) >= _SHORTEST_MARK and mark in text)
    return any(re.search(rf"(?<!\w){re.escape(mark)}(?!\w)", text) for mark in present)
