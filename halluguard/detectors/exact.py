"""Exact checks of what a small model reads badly: numbers, dates, URLs, identifiers and citations."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from halluguard.text.spelling import respelled
from halluguard.values.amounts import before
from halluguard.values.arithmetic import Derivation, Operand, derive
from halluguard.values.compare import MOST_SOURCES, Fact, Span, distance, says_the_same
from halluguard.values.lookup import Lookup
from halluguard.values.operands import POOL, Operands
from halluguard.values.references import Reference, find_references
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import DAY

Status = Literal["same", "derived", "user", "conflict", "absent"]

_MOST_CALCULATIONS = 12  # tried in one sentence
_SUPPOSING = re.compile(
    r"\b(?:for (?:example|instance),? if|suppose|imagine|let['’]s say|hypothetical)", re.I
)
_PER = re.compile(r"\b(?:in|per|any|in a) $")
_BOUND = re.compile(r"\b(?:before|after|prior to) $")
_ABOUT_THE_ANSWER = re.compile(
    r"[ -](?:words?|sentences?|bullet points?|paragraphs?|passages?|steps?)\b", re.I
)


@dataclass(frozen=True, slots=True)
class Finding:
    """What the evidence says about one value in a sentence."""

    start: int
    end: int
    kind: str  # that of the Quantity or the Reference
    status: Status
    sources: tuple[Span, ...]  # the matching values, the operands, or for a conflict the values that clash
    decisive: bool  # the rule alone is precise enough to flag the sentence
    reason: str
    text: str
    value: Quantity | Reference


class Facts:
    """The values in one answer's evidence. Build it once, then `check` the sentences in order."""

    def __init__(self, passages: Sequence[str], prompt: str = "") -> None:
        self._passages, prompt = passages, respelled(prompt)
        self._evidence = Lookup(passages)
        self._operands = Operands(self._evidence.values)
        self._prompt = Lookup([prompt])
        self._question = prompt[-300:]
        self._asked = [
            Operand(quantity, prompt[quantity.start : quantity.end], ())
            for quantity in self._prompt.values.quantities[0][-POOL:]
            if not _ABOUT_THE_ANSWER.match(prompt, quantity.end)
        ]
        self._verified: deque[Operand] = deque(maxlen=4)
        # One string may hold several documents, set apart by blank lines.
        self._citable = len(passages) if len(passages) != 1 else passages[0].strip().count("\n\n") + 1

    def check(self, text: str) -> list[Finding]:
        """One finding for each value in a sentence, in order. Verified values may be operands later on."""
        references = find_references(text)
        quantities = [
            quantity
            for quantity in find_quantities(text, references=references)
            if quantity.unit
            or not _ABOUT_THE_ANSWER.match(text, quantity.end)
            or self._evidence.find(quantity)
        ]
        values: list[Quantity | Reference] = [*references, *quantities]
        findings = [self._look_up(text, value) for value in sorted(values, key=lambda value: value.start)]
        self._add_arithmetic(text, findings)
        self._verified.extend(_operands(findings, ("same", "derived")))
        return findings

    def explain(self, finding: Finding, spans: Sequence[Span]) -> str:
        """Say what the source has in place of a finding's value, going by `spans`, best first."""
        if finding.status == "conflict":
            return finding.reason
        for passage, start, end in spans:
            if rival := self._rival(finding.value, passage, start, end):
                return f"{finding.text}: the source says {self._passages[passage][rival.start : rival.end]}"
        if finding.status in ("same", "derived"):
            return f"{finding.text}: the sources do not say this of it"
        return finding.reason

    def _rival(
        self, value: Quantity | Reference, passage: int, start: int, end: int
    ) -> Quantity | Reference | None:
        """The value in a span that is most like `value` without being equal to it."""
        values = self._evidence.values
        if isinstance(value, Reference):
            alike = (r for r in values.references[passage] if r.kind == value.kind != "citation")
            return next((r for r in alike if start <= r.start < end and r.key != value.key), None)
        rivals = [
            quantity
            for quantity in values.quantities[passage]
            if start <= quantity.start < end
            and _comparable(value, quantity)
            and not says_the_same(value, quantity)
        ]
        return min(rivals, key=lambda quantity: distance(value, quantity), default=None)

    def _look_up(self, text: str, value: Quantity | Reference) -> Finding:
        written = text[value.start : value.end]
        status: Status = "absent"
        reason = "not in the sources"
        sources = self._evidence.find(value)
        if isinstance(value, Reference) and value.kind == "citation":
            written, reason = f"[{written}]", "there is no such source"
            if sources or int(value.key) <= self._citable:
                status, reason, sources = "same", "a source has this number", ()
        elif sources := sources or self._in_pieces(value):
            status, reason = "same", "in the sources"
        elif self._prompt.find(value):
            status, reason = "user", "only in the user's message, not in the sources"
        elif isinstance(value, Quantity) and (clashes := self._clashes(value)):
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

    def _clashes(self, claim: Quantity) -> list[Fact]:
        """Where the evidence has the claim's number with another unit, period, scale or currency."""
        if claim.readings or claim.kind in ("year", "ordinal"):
            return []
        size = abs(claim.value) / claim.scale
        return [
            fact
            for scale in (1, 1e3, 1e6, 1e9, 1e12)
            for fact in self._evidence.values.between(None, size * scale, size * scale)
            if fact.quantity.scale == scale or claim.scale > 1
            if fact.quantity.kind == claim.kind
            and (claim.kind != "measure" or _comparable(claim, fact.quantity))
            if claim.unit or claim.per or (claim.scale > 1 and claim.noun == fact.quantity.noun != "")
        ]

    def _add_arithmetic(self, text: str, findings: list[Finding]) -> None:
        """Replace the findings whose values can be worked out, left to right."""
        missing = [
            (i, f.value)
            for i, f in enumerate(findings)
            if f.status != "same" and isinstance(f.value, Quantity)
        ]
        used: set[int] = set()
        for position, claim in missing[:_MOST_CALCULATIONS]:
            others = findings[max(0, position - POOL) : position] + findings[position + 1 : position + POOL]
            if derivation := self._work_out(text, claim, others):
                findings[position] = _derived(findings[position], derivation)
                used.update(id(operand.quantity) for operand in derivation.operands)
        for position, claim in missing:
            if (
                id(claim) in used
            ):  # the count in "2 nights cost $240" is a premise, which the product bears out
                findings[position] = replace(findings[position], decisive=False)

    def _work_out(self, text: str, claim: Quantity, others: list[Finding]) -> Derivation | None:
        counts = [other for other in others if other.kind in ("number", "duration")]
        here = _operands(others, ("same", "derived", "user")) + _operands(counts, ("absent", "conflict"))
        unique = {
            (o.quantity.amount, o.quantity.dimension): o for o in (*self._asked, *self._verified, *here)
        }
        stated = [operand for operand in unique.values() if _is_operand(claim, operand.quantity)]
        wording = f"{text[max(0, claim.start - 300) : claim.end + 300]} {self._question}"
        return derive(claim, wording, stated, lambda: self._operands.pools(claim, wording))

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
        if value.kind == "money" and any(
            f.quantity.key for f in values.between(None, *[value.value * 100] * 2)
        ):
            return False  # payment records count in cents
        if value.kind == "number" and not value.per:
            return value.noun != "name" and not value.worded and value.value not in range(13)
        if value.per and value.kind == "duration":  # "seven days a week" sums up a timetable
            return status == "conflict"
        return value.kind != "ordinal" and (status == "conflict" or not value.worded or value.value > 1)


def _derived(finding: Finding, derivation: Derivation) -> Finding:
    formula = derivation.formula.format(*(operand.written for operand in derivation.operands))
    sources = tuple(dict.fromkeys(span for operand in derivation.operands for span in operand.sources))
    reason = f"{finding.text}: {formula}"
    return replace(finding, status="derived", sources=sources[:MOST_SOURCES], decisive=False, reason=reason)


def _operands(findings: Sequence[Finding], statuses: tuple[Status, ...]) -> list[Operand]:
    return [
        Operand(
            f.value,
            f.text,
            f.sources[:1] if f.status == "same" else f.sources if f.status == "derived" else (),
        )
        for f in findings
        if f.status in statuses and isinstance(f.value, Quantity)
    ]


def _is_operand(claim: Quantity, other: Quantity) -> bool:
    return (
        other.noun != "name" and other.kind not in ("ordinal", "version") and not says_the_same(claim, other)
    )


def _comparable(claim: Quantity, fact: Quantity) -> bool:
    """Whether `fact` could be the value that `claim` gets wrong."""
    if fact.kind == "number" and fact.worded and not fact.noun:
        return False
    if claim.kind == fact.kind:
        return (
            claim.kind != "measure"
            or claim.dimension == fact.dimension
            or {claim.dimension, fact.dimension} == {"mass", "volume"}
        )
    bare = fact.kind == "number" and not fact.noun and claim.kind not in ("date", "time", "year")
    return bare or {claim.kind, fact.kind} == {"date", "year"}
