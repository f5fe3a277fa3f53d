"""Which fields of structured output state facts, and where the sources give them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from heapq import nlargest

from halluguard.structured import kinds
from halluguard.structured.fields import Field, Record, Value
from halluguard.structured.moments import days_meant, today_in
from halluguard.structured.ruling import FREE, Ruling
from halluguard.structured.sources import Sources
from halluguard.text.words import is_name, stems
from halluguard.values.arithmetic import Operand, derive
from halluguard.values.dates import MONTHS
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import is_currency, unit_named

_COPIED = ("identifier", "moment", "number", "phrase")
_LARGEST_COUNT = 12  # a smaller number may be a count of things, or stand for "a", "no" or "II"
_MOST_RIVALS = 4
_MOST_LINES = 20  # of those that hold one value
_NEGATION = re.compile(r"\b(?:no|not|never|none|without|denie[sd]|negative|non)\b|n['’]t\b", re.I)
_NAME = re.compile(r"\b[A-Z][^\W\d_]++(?:[ -][A-Z][^\W\d_]++(?!:))*+(?!:)")  # and no label
_WORD = re.compile(r"\w+(?:[-/]\w+)*")
_SUMMED = re.compile(
    r"\b(?:total|sum|daily|net|gross|average|mean|change|difference|area|volume|remaining)\b"
)
_MOST_SIBLINGS = 100
_REASONED = ("number", "percent", "duration", "time")  # values that the model may well arrive at by itself


class Extraction:
    """The rules for one value. An object that copies nothing from its sources is taken for a decision."""

    def __init__(self, fields: Sequence[Field], sources: Sources) -> None:
        self._fields, self._sources = fields, sources
        self._kinds = {field: kinds.kind_of(field) for field in fields}
        self._located: dict[Field, list[int]] = {}
        self._subjects: dict[Record, Field | None] = {}

    def rule(self, field: Field) -> Ruling:
        kind = self._kinds[field]
        if kind in ("empty", "free") or self._is_judgement(field):
            return FREE
        if kinds.CITATION.search(field.key) and re.fullmatch(r"\[?\d{1,3}\]?", field.wording):
            return self._citation(field)
        if kind == "prose" or (kind == "phrase" and self._is_said(field)):
            return self._prose(field)
        if not self._extracts and not self._states_fact(field):
            return FREE
        if kind in ("choice", "code"):
            return self._choice(field)
        return self._found(field) if self._lines(field) else self._missing(field)

    def _is_said(self, field: Field) -> bool:
        """Whether a few words are a sentence without its full stop."""
        if kinds.MESSAGE.search(field.key) or kinds.ANSWER.search(field.key):
            return True
        is_clause = len(field.wording.split()) > 2 and self._answers and not kinds.CITATION.search(field.key)
        return is_clause and not self._lines(field)

    def _is_judgement(self, field: Field) -> bool:
        """A score or a label is the model's own, unless a source gives one: "pain 7/10", "Priority: P2"."""
        return kinds.JUDGEMENT.search(field.key) is not None and not self._is_given(field)

    def _is_given(self, field: Field) -> bool:
        """Whether a source has a word of the key with a value after it."""
        value = r"\W{1,3}(?:(?:of|is|was) )?\W?\d" if self._kinds[field] == "number" else r"\W? ?[:=]"
        words = "|".join(re.escape(word) for word in field.key.split() if stems(word))
        pattern = re.compile(rf"\b(?:{words}){value}", re.I)
        return bool(words) and any(pattern.search(text) for text in self._documents)

    @cached_property
    def _documents(self) -> list[str]:
        """The passages, without a system prompt, which lists the labels to choose from."""
        evidence = self._sources.evidence
        system = {turn.passage for turn in evidence.turns if turn.role == "system"}
        return [passage.text for number, passage in enumerate(evidence.passages) if number not in system]

    @cached_property
    def _document_stems(self) -> set[str]:
        return {stem for text in self._documents for stem in stems(text)}

    @cached_property
    def _extracts(self) -> bool:
        """Whether two fields, or most of them, are names or values that were taken from the sources."""
        copied = (
            field
            for field, kind in self._kinds.items()
            if kind in _COPIED and not (kinds.JUDGEMENT.search(field.key) or kinds.CITATION.search(field.key))
            if self._states_fact(field) and self._lines(field)
        )
        return next(copied, None) is not None and (next(copied, None) is not None or len(self._fields) < 3)

    def _states_fact(self, field: Field) -> bool:
        """Whether a field could be no decision, even in an object of decisions."""
        kind, text = self._kinds[field], field.wording
        if kind in ("choice", "code"):
            words = stems(field.key)
            return len(words) > 1 and words.keys() <= self._document_stems
        if kind == "phrase":
            is_named = kinds.NAMING.search(field.key) and not text.islower() and not field.key.endswith("to")
            has_name = any(is_name(word.title()) and word.isalpha() for word in text.split())
            return bool(is_named or (has_name and self._documents) or find_quantities(text))
        if kind == "number":
            return kinds.is_money(field.key) or self._is_given(field) or self._is_measured(field)
        if kind == "moment" or kinds.IDENTIFYING.search(field.key) or self._lines(field):
            return True
        # "sev1" and "gpt-4o" may be labels. An address or a long number is none.
        return "model" not in field.key and any(finding.decisive for finding in self._sources.findings(text))

    def _is_measured(self, field: Field) -> bool:
        """Whether a number is of a kind that the sources have, or has no decision beside it."""
        if not self._documents:
            return False
        unit = unit_named(field.key.rpartition(" ")[2])
        quantities = (q for text in self._documents for q in find_quantities(text))
        return not self._decides or any(
            (unit and unit.dimension == q.dimension != "time") or q.noun in field.key.split()
            for q in quantities
        )

    def _citation(self, field: Field) -> Ruling:
        number = field.wording.strip("[]")
        if int(number) <= len(self._sources.evidence.passages) or self._sources.find_identifier(number):
            return FREE
        return Ruling("flagged", f"{number}: there is no such source")

    def _prose(self, field: Field) -> Ruling:
        """The grounds for a decision are the model's own too. Only the values in them must be real."""
        explains = self._decides and not self._answers and kinds.EXPLANATION.search(field.key)
        if not (explains or kinds.REASONING.search(field.key)):
            return Ruling("prose")
        findings = self._sources.findings(field.wording) if self._documents else []
        faults = [
            finding.reason for finding in findings if finding.decisive and finding.kind not in _REASONED
        ]
        return Ruling("flagged", "; ".join(faults)) if faults else FREE

    @cached_property
    def _decides(self) -> bool:
        return any(
            kind in ("choice", "code") or kinds.JUDGEMENT.search(f.key) for f, kind in self._kinds.items()
        )

    @cached_property
    def _answers(self) -> bool:
        """Whether the object holds an answer, so that the words beside it are said to the user too."""
        return any(kinds.ANSWER.search(field.key) for field in self._fields)

    def _choice(self, field: Field) -> Ruling:
        """A choice is wrong only where the sources support another."""
        if is_currency(unit_named(field.wording)) and "currenc" in field.key:
            return self._currency(field)
        if isinstance(field.value, bool):
            return self._presumed(field, self._nearest(field), [not field.value])
        lines, others = self._lines(field), [each for each in field.schema.choices if each != field.value]
        if lines and not others:
            return self._found(field)
        if lines and field.record.listed and not (set(home := self._home(field)).isdisjoint(lines) and home):
            return self._presumed(field, lines, [])  # the other options may be those of other records
        named = [option for option in others if self._names(option)]
        if not lines and (stated := next((each for each in named if self._is_stated(field, each)), None)):
            return Ruling("flagged", f"{field.wording}: the source says {stated}")
        if not others:  # a country's code need not be in the sources, unless they use such codes
            rivals = self._rivals(field, self._home(field) or self._nearest(field))
            return self._presumed(field, [], rivals) if rivals else Ruling("no_claim", doubt=True)
        rivals = named if lines or named else others
        return self._presumed(field, lines, rivals, unattested=field.schema.allows_null and not lines)

    def _is_stated(self, field: Field, option: str) -> bool:
        """Whether the sources put an option right after the key: "Freight prepaid"."""
        words = (re.escape(word) for word in (field.key, option.replace("_", " ")))
        pattern = re.compile(r"\b{}:? {}\b".format(*words), re.I)
        return not field.record.listed and any(map(pattern.search, self._documents))

    def _names(self, option: object) -> bool:
        return isinstance(option, str) and bool(self._sources.find_phrase(option.replace("_", " ")))

    def _currency(self, field: Field) -> Ruling:
        """A dollar sign may stand for any dollar."""
        units = {q.unit for text in self._documents for q in find_quantities(text) if is_currency(q.unit)}
        signs = {unit.dimension for unit in units if unit}
        code = field.wording.upper()
        if not signs or code in signs or ("USD" in signs and code.endswith("D")) or code in ("CNY", "MXN"):
            return Ruling("supported" if signs else "no_claim", doubt=signs != {code})
        return Ruling("flagged", f"{code}: the source says {', '.join(sorted(signs))}")

    def _missing(self, field: Field) -> Ruling:
        """A value that the sources do not spell out may still follow from them."""
        kind, findings = self._kinds[field], self._sources.findings(field.statement)
        own = [finding for finding in findings if finding.end > field.statement.rfind(": ")]
        # Twice a dose is no dose, so a measure is worked out only where its key says so.
        may_follow = _SUMMED.search(field.key) or not any(finding.kind == "measure" for finding in own)
        accepted = ("same", "derived") if may_follow else ("same",)
        if kind != "phrase" and own and all(finding.status in accepted for finding in own):
            return self._presumed(field, [span[0] for span in own[0].sources], [])
        if may_follow and self._follows(field):
            return Ruling("supported", doubt=True)
        conflicts = [finding.reason for finding in own if finding.status == "conflict"]
        is_count = kind == "number" and float(field.wording) in range(_LARGEST_COUNT + 1)
        if kind == "phrase":
            names = [word for word in field.wording.split() if is_name(word.title()) and not word.islower()]
            is_open = all(map(self._names, names)) and not any(finding.decisive for finding in own)
        else:
            is_open = not conflicts and (is_count or (kind == "moment" and not any(f.decisive for f in own)))
        if not is_open:
            return Ruling("flagged", "; ".join(conflicts) or f"{field.wording}: not in the sources")
        if is_count and self._labels and not stems(field.key).keys() & self._document_stems:
            return Ruling("no_claim", doubt=True)  # one more score among the labels
        return Ruling("ask", doubt=True, subject=self._subject_statement(field))

    @cached_property
    def _labels(self) -> bool:
        return sum(self._is_judgement(field) for field in self._fields) > 1

    def _follows(self, field: Field) -> bool:
        """Whether it is a day that the sources give in other words, or is worked out from its neighbours."""
        if not (quantities := find_quantities(field.statement)):
            return False
        if self._kinds[field] == "moment":
            return len(quantities) == 1 and as_date(quantities[0]) in self._days_meant
        beside = [f.statement for f in field.record.fields if self._kinds[f] == "number" and self._lines(f)]
        row = [self._sources.lines[line].text for line in self._home(field)[:1]]
        pools = [
            [Operand(q, "") for text in texts[:_MOST_LINES] for q in find_quantities(text)]
            for texts in (beside, row)
        ]
        return self._kinds[field] == "number" and derive(quantities[-1], [], pools, strict=True) is not None

    @cached_property
    def _days_meant(self) -> set[date]:
        """A document's "tomorrow" counts from its own date."""
        texts = [*self._documents, self._sources.evidence.prompt]
        return days_meant("\n".join(texts), today_in(texts), ())

    def _found(self, field: Field) -> Ruling:
        """A value that the sources hold may still be another record's, or another attribute's."""
        lines, home, nearest = self._lines(field), self._home(field), self._nearest(field)
        is_item = self._subject(field.record) is field or field.start == field.value_start
        rivals = [] if is_item else self._rivals(field, home or nearest or lines)
        if home and rivals and self._is_copied(field, home):
            return Ruling("flagged", f"{field.wording}: for this record the source says {rivals[0]}")
        agreeing = [line for line in lines if line in home] or [line for line in lines if line in nearest]
        shown = agreeing or lines
        negated = self._kinds[field] == "phrase" and all(
            _NEGATION.search(self._sources.lines[line].text) for line in shown
        )
        is_astray = not agreeing and (bool(rivals and (home or nearest)) or self._is_shared(field))
        return self._presumed(field, shown, rivals, unattested=negated or is_astray)

    def _presumed(
        self, field: Field, lines: Sequence[int], rivals: Sequence[Value], *, unattested: bool = False
    ) -> Ruling:
        if not rivals and not unattested:
            return Ruling("supported", evidence=self._excerpts(lines), doubt=True)
        return Ruling(
            "presumed",
            evidence=self._excerpts(lines),
            doubt=True,
            subject=self._subject_statement(field),
            rivals=tuple(replace(field, value=rival).statement for rival in rivals[:_MOST_RIVALS]),
            unattested=unattested,
        )

    def _home(self, field: Field) -> list[int]:
        """The lines about its record, if that is an item of a list."""
        subject = self._subject(field.record)
        return self._lines(subject) if subject and subject is not field else []

    def _is_shared(self, field: Field) -> bool:
        """Whether a number or a date fills more fields of its record than the sources have lines for."""
        return self._kinds[field] in ("number", "moment") and self._uses_in_record(field) > len(
            self._lines(field)
        )

    def _is_copied(self, field: Field, home: Sequence[int]) -> bool:
        """Whether another record has this value too, and it stands only in the lines of other records."""
        lines = set(self._lines(field))
        is_elsewhere = lines.isdisjoint(home) and lines <= self._homes[field.record.label]
        return is_elsewhere and self._uses[field.key, field.value] > 1

    @cached_property
    def _homes(self) -> dict[str, set[int]]:
        """By the name of a list, the lines that its records are about."""
        homes = defaultdict(set)
        for record in dict.fromkeys(field.record for field in self._fields):
            if subject := self._subject(record):
                homes[record.label].update(self._lines(subject))
        return homes

    def _subject(self, record: Record) -> Field | None:
        """For an item of a list, the field that says best which item it is: the one in the fewest lines."""
        if record not in self._subjects:
            names = [
                f for f in record.fields if self._kinds[f] in ("phrase", "identifier") and self._lines(f)
            ]
            self._subjects[record] = min(names * record.listed, key=self._spread, default=None)
        return self._subjects[record]

    def _spread(self, field: Field) -> tuple[int, int]:
        return self._uses[field.key, field.value], len(self._lines(field))

    @cached_property
    def _uses(self) -> dict[tuple[str, Value], int]:
        uses: dict[tuple[str, Value], int] = defaultdict(int)
        for field in self._fields:
            uses[field.key, field.value] += 1
        return uses

    def _subject_statement(self, field: Field) -> str:
        subject = self._subject(field.record)
        return subject.statement if subject and subject is not field else ""

    def _rivals(self, field: Field, lines: Sequence[int]) -> list[str]:
        """The other values of its kind in some lines, but for those that a sibling of another kind has."""
        texts = [self._sources.lines[line].text for line in lines[:_MOST_RIVALS]]
        found = dict.fromkeys(rival for text in texts for rival in self._alike(field, text))
        alone = self._uses_in_record(field) == 1 and set(self._lines(field)) & set(lines)
        taken = [
            _gist(other.statement) for other in (field.record.fields[:_MOST_SIBLINGS] if alone else [field])
        ]
        own = _gist(field.wording)  # a rival that holds it is the same name with a title
        return [r for r in found if not own <= _gist(r) and not any(_gist(r) <= gist for gist in taken)]

    def _uses_in_record(self, field: Field) -> int:
        return sum(other.value == field.value for other in field.record.fields[:_MOST_SIBLINGS])

    def _alike(self, field: Field, text: str) -> Iterator[str]:
        kind = self._kinds[field]
        if kind in ("identifier", "code"):
            yield from (
                word for word in _WORD.findall(text) if kinds.shape_of(word) == kinds.shape_of(field.wording)
            )
        elif kind == "phrase" and _NAME.fullmatch(field.wording):
            is_several = " " in field.wording
            yield from (
                name
                for name in _NAME.findall(text)
                if (" " in name) == is_several and name.lower() not in MONTHS
            )
        elif kind != "phrase" and (own := find_quantities(field.statement)[-1:]):
            for other in (other for other in find_quantities(text) if _could_replace(own[0], other)):
                if kind == "moment":
                    yield text[other.start : other.end]
                elif (value := _in_unit_of(own[0], other)) != abs(own[0].value):
                    yield f"{value:.15g}"

    def _nearest(self, field: Field) -> list[int]:
        """The lines that have the most of the key's words."""
        weights: dict[int, float] = defaultdict(float)
        for stem, weight in stems(field.key).items():
            for line in self._sources.lines_with.get(stem, ()):
                weights[line] += weight * (self._sources.lines[line].place.source.passage is not None)
        best = max(weights.values(), default=0)
        return [
            line for line in nlargest(_MOST_LINES, weights, weights.__getitem__) if weights[line] == best > 0
        ]

    def _lines(self, field: Field) -> list[int]:
        """The lines that hold a field's value."""
        if field not in self._located:
            self._located[field] = list(dict.fromkeys(self._locate(field)))[:_MOST_LINES]
        return self._located[field]

    def _locate(self, field: Field) -> list[int]:
        kind, sources = self._kinds[field], self._sources
        if kind in ("number", "moment"):
            text = field.statement
            findings = [f for f in sources.findings(text) if f.end > text.rfind(": ")]
            if findings and all(finding.status == "same" for finding in findings):
                return [span[0] for span in findings[0].sources]
            if any(finding.status == "conflict" for finding in findings):
                return []
        if kind in ("phrase", "choice") and (lines := sources.find_phrase(field.wording.replace("_", " "))):
            return lines
        return sources.lines_at(sources.find_identifier(field.wording))

    def _excerpts(self, lines: Sequence[int]) -> tuple:
        return self._sources.excerpts(self._sources.places(lines))


def _could_replace(own: Quantity, other: Quantity) -> bool:
    if own.kind in ("date", "time") or other.kind in ("date", "time"):
        return own.kind == other.kind
    if (own.kind == "year") != (other.kind == "year") or (other.worded and not other.unit):
        return False
    return not own.unit or not other.unit or own.dimension == other.dimension


def _in_unit_of(own: Quantity, other: Quantity) -> float:
    return round(abs(other.amount / own.unit.factor if own.unit and other.unit else other.value), 6)


def _gist(text: str) -> set[object]:
    """The words and values of a text, however they are written."""
    quantities = find_quantities(text)
    values = {q.readings[0][-2:] if q.readings else q.value for q in quantities}
    for quantity in reversed(quantities):
        text = text[: quantity.start] + text[quantity.end :]
    return {*values, *stems(text)}
