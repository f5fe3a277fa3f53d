"""Exact checks of what a small model reads badly: numbers, dates, URLs, identifiers and citations."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from halluguard.detectors.arithmetic import Operand, derive
from halluguard.detectors.values import Fact, Span, Values, distance, says_the_same
from halluguard.text.quantities import Quantity, find_quantities
from halluguard.text.references import Reference, find_references

Status = Literal["same", "derived", "user", "conflict", "absent"]

MOST_SOURCES = 20
_RUN = 6  # values that count as close together in a passage
_MOST_RUNS = 12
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


def _reference_keys(reference: Reference) -> Iterator[str]:
    """The keys that a reference in the evidence supports: a page vouches for its site and its parents."""
    yield reference.key
    if reference.kind == "email":
        yield reference.key.partition("@")[2]
    elif reference.kind == "url":
        yield from (reference.key[: cut.start()] for cut in re.finditer("[/?#]", reference.key[:2000]))


class _Texts:
    """Some texts, searchable by quantity and by reference."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.values = Values(texts)
        self._references: dict[tuple[bool, str], list[Span]] = defaultdict(list)
        for passage, references in enumerate(self.values.references):
            for reference in references:
                for key in _reference_keys(reference):
                    span = (passage, reference.start, reference.end)
                    self._references[reference.kind == "citation", key].append(span)

    def find(self, value: Quantity | Reference) -> tuple[Span, ...]:
        if isinstance(value, Quantity):
            return tuple(fact.span for fact in self.values.matching(value)[:MOST_SOURCES])
        key = (value.kind == "citation", value.key)
        if key not in self._references and value.kind != "citation":
            self._references[key] = self._search(value)
        return tuple(self._references[key][:MOST_SOURCES])

    def _search(self, reference: Reference) -> list[Span]:
        """Look for a reference that the text spaces differently: "X 200" for "X200"."""
        if len(reference.key) > 64:
            return []
        gap = "" if reference.kind in ("url", "email") else r"[\W_]{0,2}"
        head, *rest = map(re.escape, reference.key or " ")
        boundary = "" if reference.kind == "phone" else rf"(?<![^\W_]{head})"
        pattern = re.compile(gap.join([head + boundary, *rest]) + r"(?![^\W_])", re.I)
        return [
            (i, *found.span()) for i, text in enumerate(self.values.texts) if (found := pattern.search(text))
        ]


class Facts:
    """The values in one answer's evidence. Build it once, then `check` the sentences in order."""

    def __init__(self, passages: Sequence[str], prompt: str = "") -> None:
        self._passages = passages
        self._evidence = _Texts(passages)
        self._prompt = _Texts([prompt])
        self._question = prompt[-300:]
        self._asked = [
            Operand(quantity, prompt[quantity.start : quantity.end], ())
            for quantity in self._prompt.values.quantities[0][-_RUN:]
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
        for position, finding in enumerate(findings):
            if finding.status != "same" and isinstance(finding.value, Quantity):
                others = (
                    findings[max(0, position - _RUN) : position] + findings[position + 1 : position + _RUN]
                )
                findings[position] = self._work_out(text, finding, finding.value, others)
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
            reason = f"the source says {self._quote(clashes[0])}"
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
        if value.kind == "date" and (year := value.readings[0][0]):
            yearless = replace(value, readings=tuple((None, *reading[1:]) for reading in value.readings))
            days = [f.span for f in self._evidence.values.matching(yearless) if not f.quantity.readings[0][0]]
            return tuple(days[:MOST_SOURCES]) if self._evidence.find(Quantity(0, 0, "year", year)) else ()
        found = [self._evidence.find(part) for part in value.parts]
        return tuple(spans[0] for spans in found) if all(found) else ()

    def _clashes(self, claim: Quantity) -> list[Fact]:
        """Where the evidence has the claim's number with another unit, period, scale or currency."""
        if claim.readings or claim.kind in ("year", "ordinal"):
            return []
        size = abs(claim.value) / claim.scale
        return [
            fact
            for scale in (1, 1e3, 1e6, 1e9, 1e12)
            for fact in self._evidence.values.between(None, size * scale, size * scale)
            if fact.quantity.scale == scale or claim.scale == scale
            if fact.quantity.kind == claim.kind
            and (claim.kind != "measure" or _comparable(claim, fact.quantity))
            if claim.unit or claim.per or claim.scale != fact.quantity.scale > 1 < claim.scale
        ]

    def _quote(self, fact: Fact) -> str:
        """A fact as written, with the unit and period that a record's key or a range's other end gave it."""
        quantity = fact.quantity
        written = self._passages[fact.passage][quantity.start : quantity.end]
        if (quantity.start, quantity.end) != quantity.numeral:
            return written
        return (
            written
            + (f" {quantity.unit.name}" if quantity.unit else "")
            + (f" per {quantity.per.name}" if quantity.per else "")
        )

    def _work_out(self, text: str, finding: Finding, claim: Quantity, others: list[Finding]) -> Finding:
        """The finding as `derived`, if arithmetic gives its value."""
        counts = [other for other in others if other.kind in ("number", "duration")]
        here = _operands(others, ("same", "derived", "user")) + _operands(counts, ("absent", "conflict"))
        unique = {
            (o.quantity.amount, o.quantity.dimension): o for o in (*self._asked, *self._verified, *here)
        }
        stated = [operand for operand in unique.values() if not says_the_same(claim, operand.quantity)]
        derivation = derive(claim, f"{text[:1000]} {self._question}", stated, self._runs(claim, stated))
        if derivation is None:
            return finding
        formula = derivation.formula.format(*(operand.written for operand in derivation.operands))
        sources = tuple(span for operand in derivation.operands for span in operand.sources)
        return replace(
            finding, status="derived", sources=sources, decisive=False, reason=f"{finding.text}: {formula}"
        )

    def _runs(self, claim: Quantity, stated: list[Operand]) -> list[list[Operand]]:
        """Short runs of the evidence's values that could be the claim's operands."""
        runs = []
        for passage, quantities in enumerate(self._evidence.values.quantities):
            useful = [q for q in quantities if _may_yield(claim, q)]
            for first in range(0, max(1, len(useful) - _RUN // 2), _RUN // 2) if useful else ():
                facts = [Fact(passage, quantity) for quantity in useful[first : first + _RUN]]
                runs.append([Operand(fact.quantity, self._quote(fact), (fact.span,)) for fact in facts])
                if len(runs) == _MOST_RUNS:
                    return runs
        return runs

    def _is_decisive(self, text: str, value: Quantity | Reference, status: Status) -> bool:
        if isinstance(value, Reference):
            return value.kind != "identifier" or sum(map(str.isdigit, value.key)) >= 3
        return value.kind not in ("number", "ordinal") and not value.worded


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


def _may_yield(claim: Quantity, fact: Quantity) -> bool:
    if fact.worded and fact.value <= 2 and not (fact.unit or fact.noun):
        return False
    moments = ("year", "date", "time")
    if claim.kind == "duration" or claim.kind in moments:
        return fact.kind in ("duration", *moments) or (fact.kind == "number" and not fact.noun)
    return fact.kind == "percent" or (
        fact.kind not in (*moments, "ordinal", "version")
        and (claim.kind == "percent" or fact.dimension in ("", claim.dimension))
    )
