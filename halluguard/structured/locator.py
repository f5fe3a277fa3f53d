"""Where the sources give a field's value, its key and its record, and what else they give there."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from heapq import nlargest

from halluguard.structured import kinds
from halluguard.structured.fields import Field, Record
from halluguard.structured.sources import WORD, Sources, shape
from halluguard.text.words import stems
from halluguard.values.compare import in_unit_of
from halluguard.values.dates import MONTHS
from halluguard.values.scan import Quantity, find_quantities

MOST_RIVALS = 4
_MOST_LINES = 20  # of those that hold one value
_NAME = re.compile(r"\b[A-Z][^\W\d_]++(?:[ -][A-Z][^\W\d_]++(?!:))*+(?!:)")  # and no label


class Locator:
    """Places are given as the numbers of `Sources.lines`."""

    def __init__(self, kind_of: Mapping[Field, kinds.Kind], sources: Sources) -> None:
        self._kinds, self._sources = kind_of, sources
        self._uses = Counter((field.key, field.value) for field in kind_of)
        self._uses_in = Counter((field.record, field.value) for field in kind_of)
        self.lines, self.nearest = cache(self._lines), cache(self._nearest)
        self.subject, self._gist = cache(self._subject), cache(_gist)

    def home(self, field: Field) -> list[int]:
        """The lines about its record, if that is an item of a list."""
        subject = self.subject(field.record)
        return self.lines(subject) if subject and subject is not field else []

    def is_shared(self, field: Field) -> bool:
        """Whether a number or a date fills more fields of its record than the sources have lines for."""
        uses = self._uses_in[field.record, field.value]
        return self._kinds[field] in ("number", "moment") and uses > len(self.lines(field))

    def is_copied(self, field: Field) -> bool:
        """Whether another record has this value too, and it stands only in the lines of other records."""
        lines, home = set(self.lines(field)), self.home(field)
        is_elsewhere = home and lines.isdisjoint(home) and lines <= self._homes[field.record.label]
        return bool(is_elsewhere) and self._uses[field.key, field.value] > 1

    def rivals(self, field: Field, lines: Sequence[int]) -> list[str]:
        """The other values of its kind in some lines. If it is there too, a sibling's value is no rival."""
        texts = [self._sources.lines[line].text for line in lines[:MOST_RIVALS]]
        found = dict.fromkeys(rival for text in texts for rival in self._alike(field, text))
        is_there = self._uses_in[field.record, field.value] == 1 and set(self.lines(field)) & set(lines)
        taken = [self._gist(other.statement) for other in (field.siblings if is_there else [field])]
        own = self._gist(field.wording)  # a rival that holds it is the same name with a title
        gists = ((rival, self._gist(rival)) for rival in found)
        return [rival for rival, gist in gists if not own <= gist and not any(gist <= each for each in taken)]

    def _lines(self, field: Field) -> list[int]:
        """The lines that hold a field's value."""
        return list(dict.fromkeys(self._locate(field)))[:_MOST_LINES]

    def _locate(self, field: Field) -> list[int]:
        kind, sources = self._kinds[field], self._sources
        if kind in ("number", "moment"):
            findings = sources.findings_for(field)
            if findings and all(finding.status == "same" for finding in findings):
                return [span[0] for span in findings[0].sources]
            if any(finding.status == "conflict" for finding in findings):
                return []
        if kind in ("phrase", "choice") and (lines := sources.find_phrase(field.wording.replace("_", " "))):
            return lines
        return sources.lines_at(sources.find_identifier(field.wording))

    def _nearest(self, key: str) -> list[int]:
        """The lines that have the most of a key's words."""
        weights: dict[int, float] = defaultdict(float)
        for stem, weight in stems(key).items():
            for line in self._sources.lines_with.get(stem, ()):
                weights[line] += weight * (self._sources.lines[line].place.source.passage is not None)
        best = max(weights.values(), default=0)
        return [n for n in nlargest(_MOST_LINES, weights, weights.__getitem__) if weights[n] == best > 0]

    def _subject(self, record: Record) -> Field | None:
        """For an item of a list, the field that says best which item it is: the one in the fewest lines."""
        names = (f for f in record.fields if record.listed and self._kinds[f] in ("phrase", "identifier"))
        located = filter(self.lines, names)
        return min(located, key=lambda f: (self._uses[f.key, f.value], len(self.lines(f))), default=None)

    @cached_property
    def _homes(self) -> dict[str, set[int]]:
        """By the name of a list, the lines that its records are about."""
        homes = defaultdict(set)
        for record in {field.record for field in self._kinds}:
            if subject := self.subject(record):
                homes[record.label].update(self.lines(subject))
        return homes

    def _alike(self, field: Field, text: str) -> Iterator[str]:
        kind, own = self._kinds[field], field.wording
        if kind in ("identifier", "code"):
            yield from (word for word in WORD.findall(text) if shape(word) == shape(own))
        elif kind == "phrase" and _NAME.fullmatch(own):
            names = (name for name in _NAME.findall(text) if name.lower() not in MONTHS)
            yield from (name for name in names if (" " in name) == (" " in own))
        elif kind != "phrase" and (stated := field.quantity):
            for other in (other for other in find_quantities(text) if _could_replace(stated, other)):
                if kind == "moment":
                    yield text[other.start : other.end]
                elif (value := round(abs(in_unit_of(stated, other) or other.value), 6)) != abs(stated.value):
                    yield f"{value:.15g}"


def _could_replace(own: Quantity, other: Quantity) -> bool:
    if own.kind in ("date", "time") or other.kind in ("date", "time"):
        return own.kind == other.kind
    if (own.kind == "year") != (other.kind == "year") or (other.worded and not other.unit):
        return False
    return not own.unit or not other.unit or own.dimension == other.dimension


def _gist(text: str) -> set[object]:
    """The words and values of a text, however they are written."""
    quantities = find_quantities(text)
    values = {q.readings[0][-2:] if q.readings else q.value for q in quantities}
    for quantity in reversed(quantities):
        text = text[: quantity.start] + text[quantity.end :]
    return {*values, *stems(text)}
