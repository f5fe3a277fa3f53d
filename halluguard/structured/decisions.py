"""Which fields of structured output state facts, and which are the model's to decide."""

import re
from collections.abc import Mapping
from functools import cache, cached_property

from halluguard.structured import kinds
from halluguard.structured.fields import Field
from halluguard.structured.locator import Locator
from halluguard.structured.sources import Sources
from halluguard.text.words import is_name, stems
from halluguard.values.scan import find_quantities
from halluguard.values.units import unit_named

_COPIED = ("identifier", "moment", "number", "phrase")
_TO_DECIDE = re.compile(
    r"(?:^|[.:!?] |\b(?:to|you|please) )"
    r"(?:classify|route|triage|grade|categori[sz]e|assess|evaluate|decide|plan|pick|choose|rank|mark)\b",
    re.I | re.M,
)
_OWN_ID = re.compile(r"[a-z_-]{1,12}\d\d?")


class Decisions:
    """An object that copies next to nothing from its sources is taken for a decision."""

    def __init__(self, kind_of: Mapping[Field, kinds.Kind], sources: Sources, locator: Locator) -> None:
        self._kinds, self._sources, self._locator = kind_of, sources, locator
        self._has = cache(lambda pattern: any(re.search(pattern, text, re.I) for text in self.documents))
        # With an answer in the object, the words beside it are said to the user too.
        self.answers = any(kinds.ANSWER.search(field.key) for field in kind_of)
        orders = " ".join(
            [sources.evidence.prompt, *(t.text for t in sources.evidence.turns if t.role == "system")]
        )
        self._is_asked = _TO_DECIDE.search(orders) is not None and "extract" not in orders.lower()
        self._judges = self._is_asked or any(kinds.JUDGEMENT.search(field.key) for field in kind_of)
        self._decides = self._judges or not {"choice", "code"}.isdisjoint(kind_of.values())
        self._ids = {field.value for field in kind_of if field.key == "id"}

    def is_grounds(self, field: Field) -> bool:
        """Whether a text gives the model's own reasons, and does not retell the sources."""
        explains = kinds.EXPLANATION.search(field.key) or (self._is_asked and field.key.startswith("comment"))
        if explains and not self.answers:
            return self._judges or (self._decides and not self._extracts)
        return kinds.REASONING.search(field.key) is not None

    def is_own_id(self, field: Field) -> bool:
        """Whether the model numbered its own items: "n1", "step_2"."""
        is_numbered = field.value in self._ids and _OWN_ID.fullmatch(field.wording)
        return bool(is_numbered) and not self._sources.has_another(field.wording)

    def is_label(self, field: Field) -> bool:
        """A score or a label is the model's own, unless a document gives one: "pain 7/10", "Priority: P2"."""
        return kinds.JUDGEMENT.search(field.key) is not None and not self._is_given(field)

    def is_claim(self, field: Field) -> bool:
        return self._extracts or self._states_fact(field)

    def is_mentioned(self, field: Field) -> bool:
        """Whether a document has any word of the key."""
        return not self._document_stems.isdisjoint(stems(field.key))

    @cached_property
    def has_labels(self) -> bool:
        return sum(map(self.is_label, self._kinds)) > 1

    @cached_property
    def _extracts(self) -> bool:
        """Whether two fields, or one of two, are names or values that were taken from the sources."""
        copied = (
            field
            for field, kind in self._kinds.items()
            if kind in _COPIED and not (kinds.JUDGEMENT.search(field.key) or kinds.CITATION.search(field.key))
            if (self._states_fact(field) or self._is_reading(field)) and self._locator.lines(field)
        )
        return next(copied, None) is not None and (next(copied, None) is not None or len(self._kinds) < 3)

    def _is_reading(self, field: Field) -> bool:
        """Whether a number is too large to stand in a document by chance, as a score may."""
        is_large = self._kinds[field] == "number" and abs(float(field.wording)) > kinds.LARGEST_COUNT
        return is_large and bool(self.documents) and not self._judges

    def _states_fact(self, field: Field) -> bool:
        """Whether a field could be no decision, even in an object of decisions."""
        kind, key, text = self._kinds[field], field.key, field.wording
        has_sources = self._sources.evidence.has_content
        if kinds.ANSWER.search(key) or (self.answers and kinds.CITATION.search(key)):
            return has_sources
        if kind in ("choice", "code"):
            return len(words := stems(key)) > 1 and words.keys() <= self._document_stems
        if kind == "phrase":
            is_named = kinds.NAMING.search(key) and not text.islower() and not key.endswith("to")
            has_name = any(is_name(word.title()) and word.isalpha() for word in text.split())
            return bool(
                is_named or (not self._is_asked and ((has_name and has_sources) or find_quantities(text)))
            )
        if kind == "number":
            is_money = kinds.is_money(key) and not (self._is_asked and key == "total")  # of marks
            is_amount = is_money or self._is_given(field) or self._is_measured(field)
            return is_amount and not kinds.BOUND.search(key)
        if kind == "moment" or kinds.IDENTIFYING.search(key) or self._locator.lines(field):
            return True
        # "sev1" and "gpt-4o" may be labels. An address or a long number is none.
        if kinds.OPTION.search(key):
            return False
        is_serial = re.search(r"[A-Z]-?\d\d", text) or self._sources.has_another(text)
        return bool(is_serial) or any(finding.decisive for finding in self._sources.findings(text))

    def _is_given(self, field: Field) -> bool:
        """Whether a document has a word of the key with a value after it."""
        value = r"\W{1,3}(?:(?:of|is|was) )?\W?\d" if self._kinds[field] == "number" else r"\W? ?[:=]"
        words = "|".join(re.escape(word) for word in field.key.split() if stems(word))
        return bool(words) and self._has(rf"\b(?:{words}){value}")

    def _is_measured(self, field: Field) -> bool:
        """Whether a number is of a kind that the sources have, or has no decision beside it."""
        size = abs(float(field.wording))
        is_weight = 0 < size < 1 and not self.is_mentioned(field)
        could_be_given = self.documents or (self._measured and size > kinds.LARGEST_COUNT)
        if could_be_given and not (self._decides or is_weight):
            return True
        unit = unit_named(field.key.rpartition(" ")[2])
        return not self._measured.isdisjoint([*field.key.split(), unit and unit.dimension])

    @cached_property
    def _measured(self) -> set[str]:
        """What the numbers in the sources count or measure. Time is left out: a delay may be decided."""
        return {quantity.noun or quantity.dimension for quantity in self._sources.quantities} - {"time"}

    @cached_property
    def documents(self) -> list[str]:
        """The passages, without a system prompt, which lists the labels to choose from."""
        evidence = self._sources.evidence
        system = {turn.passage for turn in evidence.turns if turn.role == "system"}
        return [passage.text for number, passage in enumerate(evidence.passages) if number not in system]

    @cached_property
    def _document_stems(self) -> set[str]:
        return {stem for text in self.documents for stem in stems(text)}
