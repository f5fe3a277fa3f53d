"""Exact checks of what a small model reads badly: numbers, dates, URLs, identifiers and citations."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property
from heapq import nlargest

from halluguard.detectors.exact.finding import Finding, Status
from halluguard.detectors.exact.working import Surroundings, Working, carried
from halluguard.text.spelling import respelled
from halluguard.text.words import stems
from halluguard.values.amounts import before
from halluguard.values.arithmetic import Operand
from halluguard.values.compare import MOST_SOURCES, Span
from halluguard.values.lookup import Lookup
from halluguard.values.references import Reference, find_references
from halluguard.values.rivals import find_rival
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import DAY

_SUPPOSING = re.compile(
    r"\b(?:for (?:example|instance),? if|suppose|imagine|let['’]s say|hypothetical)", re.I
)
_PER = re.compile(r"\b(?:in|per|any|in a) $")
_BOUND = re.compile(r"\b(?:before|after|prior to) $")
_ABOUT_THE_ANSWER = re.compile(
    r"[ -](?:words?|sentences?|bullet points?|paragraphs?|passages?|steps?)\b", re.I
)
_STATEMENT = re.compile(r"\S.{0,400}?(?:[.!?](?=\s)|\n\n|\Z)", re.DOTALL)


class Facts:
    """The values in one answer's evidence. Build it once, then `check` the sentences in order.

    The passages in `unlisted` are read only for a sentence whose `Surroundings` name them.
    """

    def __init__(self, passages: Sequence[str], prompt: str = "", unlisted: Container[int] = ()) -> None:
        self._passages, prompt = passages, respelled(prompt)
        self._evidence = Lookup(["" if n in unlisted else text for n, text in enumerate(passages)])
        self._prompt = Lookup([prompt])
        self._question = prompt[-300:]
        self._asked = [
            Operand(quantity, prompt[quantity.start : quantity.end], stated=True)
            for quantity in self._prompt.values.quantities[0][-6:]
            if not _ABOUT_THE_ANSWER.match(prompt, quantity.end)
        ]
        self._earlier: list[Operand] = []
        # One string may hold several documents, set apart by blank lines.
        self.citable = len(passages) if len(passages) != 1 else passages[0].strip().count("\n\n") + 1

    def check(self, text: str) -> list[Finding]:
        """One finding for each value in a sentence, in order. Verified values may be operands later on."""
        findings = self.look_up(text)
        if any(finding.status != "same" for finding in findings):
            around = Surroundings(self._nearest(f"{text} {self._question}"), earlier=self._earlier)
            findings = self.work_out(text, findings, around)
        self._earlier = carried(self._earlier, text, findings)
        return findings

    def look_up(self, text: str) -> list[Finding]:
        """The findings that need no calculation."""
        references = find_references(text)
        quantities = [
            quantity
            for quantity in find_quantities(text, references=references)
            if quantity.unit
            or not _ABOUT_THE_ANSWER.match(text, quantity.end)
            or self._evidence.find(quantity)
        ]
        values: list[Quantity | Reference] = [*references, *quantities]
        return [self._look_up(text, value) for value in sorted(values, key=lambda value: value.start)]

    def work_out(self, text: str, findings: Sequence[Finding], around: Surroundings) -> list[Finding]:
        """The findings again, with the values that the surroundings give or that follow from them."""
        if not findings:
            return []
        return Working(text, self._passages, around, self._question, self._asked).settle(findings)

    def explain(self, finding: Finding, sentence: str, sources: Sequence[tuple[str, str]]) -> str:
        """Say what some sources, each a label and a text, have in place of a value of the sentence."""
        if finding.status == "conflict" and not finding.sources:  # the sentence's own arithmetic
            return finding.reason
        if rival := find_rival(sentence, finding.value, sources):
            return f"{finding.text}: the source says {rival}"
        if finding.status in ("same", "derived"):
            return f"{finding.text}: the sources do not say this of it"
        return f"{finding.text}: not in the sources" if finding.status == "conflict" else finding.reason

    @cached_property
    def _statements(self) -> list[tuple[Span, Container[str]]]:
        found = ((n, match) for n, text in enumerate(self._passages) for match in _STATEMENT.finditer(text))
        return [((n, *match.span()), stems(match[0])) for n, match in found]

    def _nearest(self, text: str) -> list[Span]:
        wanted = stems(text).items()
        best = nlargest(4, self._statements, key=lambda each: sum(w for stem, w in wanted if stem in each[1]))
        return [span for span, _ in best]

    def _look_up(self, text: str, value: Quantity | Reference) -> Finding:
        written = text[value.start : value.end]
        status: Status = "absent"
        reason = "not in the sources"
        sources = self._evidence.find(value)
        if isinstance(value, Reference) and value.kind == "citation":
            written, reason = f"[{written}]", "there is no such source"
            if sources or int(value.key) <= self.citable:
                status, reason, sources = "same", "a source has this number", ()
        elif sources := sources or self._in_pieces(value):
            status, reason = "same", "in the sources"
        elif self._prompt.find(value):
            status, reason = "user", "only in the user's message, not in the sources"
        elif isinstance(value, Quantity) and (clashes := self._evidence.values.clashes(value)):
            status, sources = "conflict", tuple(fact.span for fact in clashes[:MOST_SOURCES])
            reason = f"the source says {self._evidence.values.quote(clashes[0])}"
        decisive = status in ("absent", "conflict") and self._is_decisive(text, value, status)
        return Finding(
            value.start,
            value.end,
            value.kind,
            status,
            sources,
            decisive,
            f"{written}: {reason}",
            written,
            value,
        )

    def _in_pieces(self, value: Quantity | Reference) -> tuple[Span, ...]:
        """Find a date whose year the evidence gives elsewhere, or the parts of a compound one by one."""
        if not isinstance(value, Quantity):
            return ()
        if days := self._yearless(value):
            return days if self._evidence.find(Quantity(0, 0, "year", value.readings[0][0] or 0)) else ()
        found = [self._evidence.find(part) for part in value.parts]
        return tuple(spans[0] for spans in found) if all(found) else ()

    def _yearless(self, claim: Quantity) -> tuple[Span, ...]:
        """Where the evidence gives the claim's month and day, but no year."""
        if claim.kind != "date":
            return ()
        facts = self._evidence.values.matching(
            replace(claim, readings=tuple((None, *r[1:]) for r in claim.readings))
        )
        return tuple(fact.span for fact in facts if not fact.quantity.readings[0][0])[:MOST_SOURCES]

    def _is_decisive(self, text: str, value: Quantity | Reference, status: Status) -> bool:
        """Whether a missing value is an error, rather than a count, an inference or a turn of phrase."""
        if isinstance(value, Reference):
            return value.kind != "identifier" or sum(map(str.isdigit, value.key)) >= 3
        if _SUPPOSING.search(text, max(0, value.start - 200), value.start):
            return False
        values = self._evidence.values
        if value.kind == "year":
            return value.place == 1 and not before(_BOUND, text, value.start)
        if value.kind == "date":
            year, _, day = value.readings[0]
            return bool(year or day) and not self._yearless(value) and not values.has_timestamps
        if value.kind == "time":
            hour = (value.readings[0][0] or 0) / 60 % 12 or 12
            return not values.has_timestamps and not values.has_bare_hour(hour)
        if value.kind == "duration" and value.amount == DAY and before(_PER, text, value.start):
            return False  # "4 g in 24 hours" is 4 g a day
        if value.kind == "money" and values.matching(replace(value, value=-value.value)):
            return False  # a $5 discount may be written as -$5
        if value.kind == "money" and any(
            f.quantity.key for f in values.between(None, *[value.value * 100] * 2)
        ):
            return False  # payment records count in cents
        if value.kind == "number" and not value.per:
            return value.noun != "name" and not value.worded and value.value not in range(13)
        if value.per and value.kind == "duration":  # "seven days a week" sums up a timetable
            return status == "conflict"
        return value.kind != "ordinal" and (status == "conflict" or not value.worded or value.value > 1)
