"""Where each argument of a tool call came from."""

import re
from collections.abc import Sequence
from dataclasses import replace

from halluguard.evidence.tools import only_reads
from halluguard.structured import kinds
from halluguard.structured.amounts import Amounts, in_currency, is_amount
from halluguard.structured.feedback import HOLDS_INVENTED, NOT_AGREED, NOT_DERIVED, NOT_GIVEN, WRONG_RECORD
from halluguard.structured.fields import Field, Record, words_of
from halluguard.structured.records import Cell, Records, cell_of
from halluguard.structured.ruling import FOREIGN, FREE, OPEN, Ruling
from halluguard.structured.schedule import RANGE_END, Schedule
from halluguard.structured.sources import WORD, Place, Sources, shape
from halluguard.structured.talk import NUMBERED, against_the_talk, mentions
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
_DIGITS = re.compile(r"\d+(?:\.\d+)*")
_PERSON = re.compile(r"(?:Dr|Mr|Mrs|Ms|Prof)\.? ")
_COMPASS = re.compile(r"[NSEW]|North|South|East|West")
_TERM = re.compile(
    r"[a-z]{1,4}\d{1,3}|(?!.*\d{3})(?=.*[a-z])[a-z\d]+(?:[.-][a-z\d]+)+|[A-Z]{1,3}\d\d?(?:/\d\d?)?"
)
_MAKES = re.compile(r"\b(?:create|new|make|add|rename)\b")
_MOVES = re.compile(r"\b(?:add|move|copy|assign|attach|link)\b")  # a thing into another record
_TITLE = re.compile(r"title|subject|summary|label|description|reason|note|slug")  # the model words these
_COUNT = re.compile(r"\b(?:quantity|qty|count|units|shares|number of|num)\b")
_STREET = re.compile(r"\d+ [A-Z][a-z]+ [A-Z]")
_MOSTLY = 0.45  # of the words in a thing's name, by how rare they are
_MOST_ANCHORS = 12
_UNGIVEN = Ruling("flagged", NOT_DERIVED)
_CONVERSIONS = (24, 30, 52, 60, 100, 360, 365, 1000, 1024, 3600)  # that a formula may bring in


class Arguments:
    """The rules for one call."""

    def __init__(self, tool: str, fields: Sequence[Field], sources: Sources) -> None:
        self._tool, self._fields, self._sources = words_of(tool).replace(".", " "), fields, sources
        self._kinds = {field: kinds.kind_of(field) for field in fields}
        self._acts, self._records = not only_reads(tool), Records(sources.all)
        self._cells = set(map(cell_of, fields))
        self._amounts = Amounts(self._kinds, sources, self._records)
        self._schedule = Schedule(fields, sources, acts=self._acts)
        self._open = OPEN if self._acts else FREE  # a look-up is not worth a review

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
        if kind in ("moment", "number") or (kind == "phrase" and _is_measure(field.wording)):
            ruling = self._moment(field) if kind == "moment" else self._number(field)
            return FOREIGN if ruling in (OPEN, _UNGIVEN) and self._sources.are_foreign else ruling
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
            return in_currency(code, self._sources.user_values)
        return self._open if code.isupper() and len(code) <= 4 else FREE

    def _identifier(self, field: Field) -> Ruling:
        if not (places := self._sources.find_identifier(field.wording)):
            if self._is_chosen(field):
                return FREE
            if self._is_term(field):
                return self._open
            is_private = kinds.IDENTIFYING.search(field.key) and not field.key.endswith("code")
            return Ruling("flagged", NOT_GIVEN, final=bool(is_private))  # a reviewer may know a standard code
        if self._is_misplaced(field, places):
            return Ruling("flagged", WRONG_RECORD)
        verb = self._tool.partition(" ")[0]
        ruling = self._acts and against_the_talk(field, self._fields, verb, self._sources, self._records)
        return ruling or self._found(places)

    def _is_chosen(self, field: Field) -> bool:
        """Whether it is a setting, or the name of what the call makes, and the user named no other."""
        is_made = _MAKES.search(self._tool) and field.key == f"{self._tool.rpartition(' ')[2]} name"
        is_own = is_made or kinds.OPTION.search(field.key) or not self._names_existing(field)
        is_overridden = shape(field.wording) in map(shape, WORD.findall(self._sources.user_words))
        return bool(kinds.JUDGEMENT.search(field.key) or (is_own and not is_overridden))

    def _is_term(self, field: Field) -> bool:
        """Whether it may be a word of the trade, such as "h264", or words with numbers that the user gave."""
        text = field.wording
        numbers, said = (set(_DIGITS.findall(each)) for each in (text, self._sources.user_words))
        if kinds.IDENTIFYING.search(field.key) or re.search("@|://", text):
            return False
        if len(re.findall("[a-z]{3,}", text)) > 1 and numbers and numbers <= said:
            return True  # an image's tag, a branch
        is_record = kinds.NAMING.search(field.key) or _THING.search(field.key)
        return bool(_TERM.fullmatch(text)) and not (is_record or self._sources.has_another(text))

    def _moment(self, field: Field) -> Ruling:
        parts = {q.kind: q for q in find_quantities(field.wording)[:2]}
        has_time = "time" not in parts or self._schedule.has_time(field, parts["time"])
        if has_time is False:
            return _UNGIVEN
        day = self._day(field, parts["date"]) if "date" in parts else Ruling("supported")
        return self._open if has_time is None and day.outcome == "supported" else day

    def _day(self, field: Field, stated: Quantity) -> Ruling:
        schedule, on_record = self._schedule, self._on_record(field)
        if (is_given := schedule.has_day(field, stated, on_record)) is not False:
            return Ruling("supported") if is_given else self._open
        day = as_date(stated, schedule.today.year)
        places = schedule.places(field.wording[stated.start : stated.end])
        # Today's date is in every prompt. It is no source if the user, or the item, has another day.
        is_stamp = re.search(r"issue|created|pa(?:id|yment)", field.key)
        if (
            day == schedule.today
            and not is_stamp
            and (on_record or schedule.meant.days | schedule.meant.edges)
        ):
            places = [place for place in places if place.source.role != "given"]
        if not places:
            return Ruling("supported", doubt=True) if day in schedule.offered.named else _UNGIVEN
        beside = [cell_of(other) for other in field.siblings if self._kinds[other] in ("code", "identifier")]
        strays = all(p.source.role == "tool" for p in places) and self._records.strays(cell_of(field), beside)
        is_misplaced = strays or self._is_misplaced(field, places)
        return Ruling("flagged", WRONG_RECORD) if is_misplaced else self._found(places)

    def _on_record(self, field: Field) -> frozenset[str]:
        """The values that what is looked up, or an item of a list, has under this key already."""
        is_item = field.record.listed or not self._acts
        named = (e for anchor in self._anchors(field) if is_item for e in self._records.named_by(anchor))
        return frozenset(cell.value for entry in named for cell in entry.scope() if cell.key == field.key)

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
            if follows:
                return Ruling("supported", doubt=self._acts)
            # An amount that the user never saw may be another line of the right record.
            is_seen = abs(claim.value) in self._amounts.told or any(p.source.role == "user" for p in places)
            return replace(self._found(places), doubt=self._acts and is_amount(field) and not is_seen)
        if misplaced or self._needs_source(field, claim):
            return Ruling("flagged", WRONG_RECORD) if misplaced else _UNGIVEN
        return self._open  # a count of things that were named, a search radius

    def _needs_source(self, field: Field, claim: Quantity) -> bool:
        """Money and measures always do in an action. Another number does if the conversation settles it."""
        has_rival = self._amounts.has_rival(field, claim)
        if not self._acts:  # but what is "cheap" is the model's to say
            return kinds.is_money(field.key) and (has_rival or not RANGE_END.search(field.key))
        is_count = _COUNT.search(field.key) or self._sources.has_key(field.key)
        is_kept = abs(claim.value) > kinds.LARGEST_COUNT and is_count
        is_measured = is_amount(field) and not kinds.OPTION.search(field.key)
        return is_measured or has_rival or (is_kept and not (claim.unit or self._sources.leaves_choice))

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
        if is_phrase and self._has_twin(field):
            return Ruling("flagged", NOT_GIVEN)
        if is_phrase and (lines := self._sources.find_phrase(text) or self._address(text)):
            return self._found(self._sources.places(lines))
        if is_phrase and self._is_invented_name(field):
            return Ruling("flagged", NOT_GIVEN)
        if self._holds_invented(field):
            return self._open if kinds.OPTION.search(field.key) else Ruling("flagged", HOLDS_INVENTED)
        is_name_like = text.istitle() or is_naming or _THING.search(field.key)
        return self._open if is_phrase and is_name_like else FREE

    def _has_twin(self, field: Field) -> bool:
        """Whether the sources have a name that differs in one part: "Walter Finch", "prod-eu"."""
        if _TITLE.search(field.key) or kinds.OPTION.search(field.key) or not self._names_existing(field):
            return False
        twins = {
            r"[A-Z][a-z]+( [A-Z][a-z]+)": r"[a-z,:] \W?[A-Z][a-z]+{}\b",
            r"([a-z]+-)[a-z-]+": r"\b{}[a-z]",
        }
        found = (
            twin.format(m[1]) for form, twin in twins.items() if (m := re.fullmatch(form, field.wording))
        )
        return any(re.search(twin, source.text) for twin in found for source in self._sources.all)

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
        is_named = is_naming and not name.islower() and self._names_existing(field)  # but not "me", "sales"
        return bool(is_rare or is_named or (is_thing and self._acts))

    def _names_existing(self, field: Field) -> bool:
        """A bare "name" or "code" in a call that makes something may be the new thing's."""
        return field.key not in ("name", "code") or not _MAKES.search(self._tool)

    def _is_unknown_name(self, word: str) -> bool:
        return is_name(word) and word.isalpha() and not word.isupper() and not self._sources.find_phrase(word)

    def _address(self, text: str) -> list[int]:
        """The lines with each part of an address, whose state and country the model may have filled in."""
        parts = re.sub(r"\b[A-Z]{2,3}\b", "", text).split(",") if NUMBERED.search(text) else [text]
        parts = [part.strip() for n, part in enumerate(parts) if n < 3 or NUMBERED.search(part)]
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
            elif value.kind == "measure" and _THING.search(field.key):
                return self._acts  # the dose in a drug's name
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
        anchors, value = self._anchors(field), cell_of(field)
        if not anchors or (self._kinds[field] == "identifier" and _MOVES.search(self._tool)):
            return False
        said = [place.source.text for place in places if place.source.role == "user"]
        if self._kinds[field] == "identifier":  # the user may have given it for another purpose
            marks, last = [anchor.value for anchor in anchors], self._sources.exchanges[-1].reply
            said = [text for text in said if not field.is_item and (text in last or mentions(text, marks))]
        if said:
            return False
        in_records = {entry.source for entry, _ in self._records.holding(value.value)}
        if any(place.source.role == "given" and place.source not in in_records for place in places):
            return False
        return self._records.misplaced(value, anchors, self._cells)


def _is_measure(text: str) -> bool:
    """Whether it is a number with its unit, and no more: "40 mg", "10 minutes"."""
    return any(
        q.kind in ("duration", "measure") and q.end - q.start == len(text) for q in find_quantities(text)
    )
