"""Which fields of structured output state facts, and where the sources give them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from heapq import nlargest

from halluguard.structured import kinds
from halluguard.structured.fields import Field, Record, Value
from halluguard.structured.ruling import FREE, Ruling
from halluguard.structured.sources import Sources
from halluguard.text.words import is_name, stems
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import is_currency, unit_named

_COPIED = ("identifier", "moment", "number", "phrase")
_LARGEST_COUNT = 12  # a smaller number may be a count of things, or stand for "a", "no" or "II"
_MOST_RIVALS = 4
_MOST_LINES = 20  # of those that hold one value
_NEGATION = re.compile(r"\b(?:no|not|never|none|without|denie[sd]|negative|non)\b|n['’]t\b", re.I)
_NAME = re.compile(r"\b[A-Z][^\W\d_]+(?:[ -][A-Z][^\W\d_]+)*")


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
        if kind == "prose" or (kinds.MESSAGE.search(field.key) and kind == "phrase"):
            return self._prose(field)
        if not self._extracts and not self._states_fact(field):
            return FREE
        if kind in ("choice", "code"):
            return self._choice(field)
        return self._found(field) if self._lines(field) else self._missing(field)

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
        return kind == "moment" or bool(kinds.IDENTIFYING.search(field.key) or self._lines(field))

    def _is_measured(self, field: Field) -> bool:
        """Whether a number is of a kind that the sources have, or has no decision beside it."""
        if not self._documents:
            return False
        decides = any(
            kind in ("choice", "code") or kinds.JUDGEMENT.search(other.key)
            for other, kind in self._kinds.items()
        )
        unit = unit_named(field.key.rpartition(" ")[2])
        quantities = (q for text in self._documents for q in find_quantities(text))
        return not decides or any(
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
        decides = any(
            kind == "choice" or kinds.JUDGEMENT.search(other.key) for other, kind in self._kinds.items()
        )
        if not (kinds.REASONING.search(field.key) or (decides and kinds.EXPLANATION.search(field.key))):
            return Ruling("prose")
        findings = self._sources.findings(field.wording) if self._documents else []
        faults = [
            f.reason for f in findings if f.decisive and f.kind not in ("number", "percent", "duration")
        ]
        return Ruling("flagged", "; ".join(faults)) if faults else FREE

    def _choice(self, field: Field) -> Ruling:
        """A choice is wrong only where the sources support another."""
        options = [not field.value] if isinstance(field.value, bool) else field.schema.choices
        others = [option for option in options if option != field.value]
        named = [option for option in others if self._names(option)]
        if is_currency(unit_named(field.wording)) and "currenc" in field.key:
            return self._currency(field)
        lines = self._nearest(field) if isinstance(field.value, bool) else self._lines(field)
        if others and not named and lines and not isinstance(field.value, bool):
            return Ruling("supported", evidence=self._excerpts(lines), doubt=True)
        if not others:
            return Ruling("supported" if lines else "no_claim", evidence=self._excerpts(lines), doubt=True)
        rivals = [*named, *(option for option in others if option not in named)][:_MOST_RIVALS]
        return self._presumed(field, lines, rivals, unattested=field.schema.allows_null and not lines)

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
        kind, findings = self._kinds[field], self._sources.findings(field.statement)
        if kind in ("number", "moment") and findings and findings[-1].status == "derived":
            lines = [span[0] for span in findings[-1].sources]
            return Ruling("supported", evidence=self._excerpts(lines), doubt=True)
        is_count = kind == "number" and float(field.wording) in range(_LARGEST_COUNT + 1)
        if kind == "phrase" or (is_count and not any(f.status == "conflict" for f in findings)):
            words = field.wording.split()
            names = [w for w in words if w.isalpha() and is_name(w.title()) and not w.islower()]
            if not any(f.decisive for f in findings if kind == "phrase") and all(map(self._names, names)):
                return Ruling("ask", doubt=True, subject=self._subject_statement(field))
        conflicts = [finding.reason for finding in findings if finding.status == "conflict"]
        return Ruling("flagged", "; ".join(conflicts) or f"{field.wording}: not in the sources")

    def _found(self, field: Field) -> Ruling:
        """A value that the sources hold may still be another record's, or another attribute's."""
        lines, subject = self._lines(field), self._subject(field.record)
        home = set(self._lines(subject)) if subject and subject is not field else set()
        if home and home.isdisjoint(lines) and (rival := self._of_own_record(field, home)):
            return Ruling("flagged", f"{field.wording}: for this record the source says {rival}")
        nearest = self._nearest(field)
        agreeing = [line for line in lines if line in home] or [line for line in lines if line in nearest]
        shown = agreeing or lines
        negated = self._kinds[field] == "phrase" and all(
            _NEGATION.search(self._sources.lines[line].text) for line in shown
        )
        rivals = [r for r in self._rivals(field, sorted(home) or nearest) if not self._is_taken(field, r)]
        if (agreeing or subject is field) and not negated and not rivals:
            return Ruling("supported", evidence=self._excerpts(shown), doubt=True)
        is_count = self._kinds[field] == "number" and not agreeing
        return self._presumed(field, shown, rivals[:_MOST_RIVALS], unattested=negated or is_count)

    def _presumed(
        self, field: Field, lines: Sequence[int], rivals: Sequence[Value], *, unattested: bool
    ) -> Ruling:
        if not rivals and not unattested:
            return Ruling("supported", evidence=self._excerpts(lines), doubt=True)
        return Ruling(
            "presumed",
            evidence=self._excerpts(lines),
            doubt=True,
            subject=self._subject_statement(field),
            rivals=tuple(replace(field, value=rival).statement for rival in rivals),
            unattested=unattested,
        )

    def _of_own_record(self, field: Field, home: set[int]) -> str | None:
        """What its record's line has instead, if the value stands only in the lines of other records."""
        if not set(self._lines(field)) <= self._homes[field.record.label]:
            return None
        return next((r for r in self._rivals(field, sorted(home)) if not self._is_taken(field, r)), None)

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

    def _rivals(self, field: Field, lines: Sequence[int]) -> Iterator[str]:
        """The other values of its kind in some lines."""
        kind = self._kinds[field]
        own = find_quantities(field.statement)[-1:] if kind in ("number", "moment") else []
        for text in (self._sources.lines[line].text for line in lines[:_MOST_RIVALS]):
            if kind == "phrase" and _NAME.fullmatch(field.wording):
                yield from (name for name in _NAME.findall(text) if any(map(is_name, name.split())))
            for quantity in find_quantities(text) if own else ():
                if _could_replace(own[0], quantity):
                    yield (
                        text[slice(*quantity.numeral)]
                        if kind == "number"
                        else text[quantity.start : quantity.end]
                    )

    def _is_taken(self, field: Field, rival: str) -> bool:
        """Whether a rival is the value itself, or that of a sibling."""
        wanted = _gist(rival)
        return any(wanted <= _gist(other.statement) for other in field.record.fields[:100])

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
    return not own.unit or not other.unit or own.dimension == other.dimension


def _gist(text: str) -> set[object]:
    """The words and values of a text, however they are written."""
    quantities = find_quantities(text)
    values = {q.readings[0][-2:] if q.readings else q.value for q in quantities}
    for quantity in reversed(quantities):
        text = text[: quantity.start] + text[quantity.end :]
    return {*values, *stems(text)}
