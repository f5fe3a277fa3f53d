"""Giving each field of a JSON value its verdict: by the exact rules, then the detector, then the reviewer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from halluguard.detectors.base import Score, Steps
from halluguard.engine.editor import Editor, annotated
from halluguard.engine.inputs import Structure
from halluguard.engine.judge import NO_EVIDENCE, Judge
from halluguard.engine.ledger import dropped
from halluguard.evidence.passages import Evidence, Passage
from halluguard.meter import Meter
from halluguard.policy import OnFlag
from halluguard.report import Excerpt, Verdict
from halluguard.review import Review
from halluguard.structured.arguments import Arguments
from halluguard.structured.extraction import Extraction
from halluguard.structured.fields import Field, read_fields
from halluguard.structured.mending import mended
from halluguard.structured.ruling import Ruling
from halluguard.structured.sources import Sources
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import Piece, Splitter

_SURE = 0.9  # the risk at which the detector's word is enough, though it supports no other value


@dataclass(slots=True)
class _Item:
    """A field, or a piece of a field that is prose."""

    field: Field
    ruling: Ruling
    verdict: Verdict | None  # None for layout
    piece: Piece | None = None
    question: Sentence | None = None  # for the detector
    score: Score | None = None


class FieldJudge:
    """Judges the JSON values of one answer. The detector is started only when a field needs it."""

    def __init__(self, judge: Judge, on_flag: OnFlag, structure: Structure, meter: Meter) -> None:
        self.judge, self._on_flag, self._structure, self._meter = judge, on_flag, structure, meter
        self._started_on: Evidence | None = None
        self._places = count()  # the judge tells sentences apart by where they start

    def verdicts(self, block: Sentence, review: Review) -> Steps[tuple[Verdict, tuple[Verdict, ...]]]:
        """The verdict on a value as a whole, which is a rewrite if it was mended, and those on its fields."""
        evidence, schema, tool = review.evidence, self._structure.schema, self._structure.tool
        fields, sources = (
            read_fields(block.text, schema),
            Sources(evidence, schema, whole_chat=tool is not None),
        )
        rules = Extraction(fields, sources) if tool is None else Arguments(tool, fields, sources)
        items = {field: self._items(block, field, rules.rule(field), sources) for field in fields}
        every = [item for group in items.values() for item in group]
        yield from self._meter.watch(self._score([item for item in every if item.question], evidence))
        yield from self._review(every, block, review)
        faulty = [field for field, group in items.items() if any(_fails(item) for item in group)]
        whole = Verdict(block.start, block.end, block.text, "passed_through")
        if faulty:
            worst = next(item.verdict for item in every if item.verdict and _fails(item))
            whole = replace(whole, status=worst.status, cause=worst.cause, reason=worst.reason)
        if faulty and tool is None and self._on_flag in ("drop", "repair", "mark"):
            changes = {field: self._edit(items[field], evidence.prompt) for field in faulty}
            if text := mended(block.text, changes, schema):
                whole = replace(whole, action="rewrite", rewrites=(Verdict(0, len(text), text, "supported"),))
        return whole, tuple(item.verdict for item in every if item.verdict)

    def _items(self, block: Sentence, field: Field, ruling: Ruling, sources: Sources) -> list[_Item]:
        if ruling.outcome == "prose":
            splitter, offsets = Splitter(), field.offsets(block.text)
            pieces = splitter.feed(field.wording) + splitter.close()
            return [self._piece(block, field, piece, offsets) for piece in pieces]
        verdict = _blank(block, field, field.start, field.end)
        verdict = replace(verdict, evidence=ruling.evidence, reason=ruling.reason)
        if ruling.outcome in ("ask", "presumed"):
            return [_Item(field, ruling, verdict, question=self._statement(field.statement, ruling))]
        if ruling.outcome != "flagged":
            return [_Item(field, ruling, replace(verdict, status=ruling.outcome))]
        if sources.empty:
            return [_Item(field, ruling, replace(verdict, cause="no_evidence", reason=NO_EVIDENCE))]
        return [_Item(field, ruling, replace(verdict, status="flagged", cause="unsupported", risk=1.0))]

    def _piece(self, block: Sentence, field: Field, piece: Piece, offsets: Sequence[int]) -> _Item:
        if not (sentence := piece.sentence):
            return _Item(field, Ruling("prose"), None, piece)
        if sentence.block not in (None, "code"):  # inside a string, a tag or a brace exempts nothing
            sentence = replace(sentence, kind="prose", block=None)
        verdict = _blank(block, field, offsets[sentence.start], offsets[sentence.end])
        return _Item(field, Ruling("prose"), verdict, piece, self._placed(sentence))

    def _statement(self, text: str, ruling: Ruling) -> Sentence:
        return self._placed(Sentence(0, len(text), text, "item", ruling.subject))

    def _placed(self, sentence: Sentence) -> Sentence:
        return replace(sentence, start=(start := next(self._places)), end=start + len(sentence.text))

    def _score(self, items: Sequence[_Item], evidence: Evidence) -> Steps[None]:
        if items and self._started_on is not evidence:
            self._started_on = evidence
            self.judge.start(self._with_request(evidence))
        self.judge.expect(item.question for item in items if item.question)
        for item in items:
            assert item.question and item.verdict
            found, item.score = yield from self.judge.verdict(item.question)
            self.judge.accept(item.question, found)
            if item.ruling.outcome == "presumed" and found.cause != "failure":
                found = yield from self._weighed(found, item.ruling)
            item.verdict = replace(
                item.verdict,
                status=found.status,
                risk=found.risk,
                reason=found.reason,
                cause=found.cause,
                evidence=item.ruling.evidence or _within(found, evidence),
            )

    def _with_request(self, evidence: Evidence) -> Evidence:
        """The user's words are a source for a call, and for an output that has no other."""
        if self._structure.tool is None and evidence.has_content:
            return evidence
        said = [turn.text for turn in evidence.turns if turn.role == "user" and turn.passage is None]
        return replace(evidence, passages=(*evidence.passages, *map(Passage, said or [evidence.prompt])))

    def _weighed(self, found: Verdict, ruling: Ruling) -> Steps[Verdict]:
        """The detector reads a bare key and value badly, so it must also prefer another value."""
        if found.status == "flagged":
            if ruling.unattested and (found.risk or 0) >= _SURE:
                return found
            rivals = [self._statement(rival, ruling) for rival in ruling.rivals]
            tried = (yield from self.judge.try_out(rivals)) if rivals else []
            if better := next((rival for rival in tried if rival.status == "supported"), None):
                return replace(found, reason=f"the sources say {better.text}")
        risk = found.risk if found.ok else None
        return replace(found, status="supported", cause=None, reason="", risk=risk)

    def _review(self, items: Sequence[_Item], block: Sentence, review: Review) -> Steps[None]:
        doubtful = [item for item in items if _is_doubtful(item, review)]
        tool, schema = self._structure.tool, self._structure.schema.text
        shown = block.text if tool is None else f"A call of the tool {tool}, not yet run: {block.text}"
        shown += f"\n\nIts schema: {schema}" if schema else ""
        if asked := [_moved(item.verdict, -block.start) for item in doubtful if item.verdict]:
            for item, verdict in zip(doubtful, (yield from review.decide(asked, shown)), strict=True):
                item.verdict = replace(_moved(verdict, block.start), rewrites=())

    def _edit(self, items: Sequence[_Item], prompt: str) -> str | None:
        """What is left of a field. Each item that goes is noted as dropped."""
        pieces = [(item, item.piece) for item in items if item.piece]
        if pieces and self._on_flag == "mark":
            return "".join(annotated(piece, item.verdict) for item, piece in pieces)
        editor, edits = Editor(prompt), []
        for item, piece in pieces:
            unescaped = item.verdict and piece.sentence and replace(item.verdict, text=piece.sentence.text)
            edits += editor.add(piece, unescaped or None)
        edits += editor.finish()
        for (item, _), edit in zip(pieces, edits, strict=True):
            if item.verdict and not edit.kept:
                item.verdict = dropped(item.verdict, edit.cause)
        kept = [i.verdict for i, _ in pieces if i.verdict and i.verdict.action == "keep"]
        if any(verdict.status != "no_claim" for verdict in kept):
            return "".join(edit.text for edit in edits).strip()
        for item in items:
            if item.verdict and item.verdict.action == "keep":
                item.verdict = dropped(item.verdict, "emptied")
        return None


def _blank(block: Sentence, field: Field, start: int, end: int) -> Verdict:
    return Verdict(
        block.start + start, block.start + end, block.text[start:end], "unchecked", path=field.path
    )


def _moved(verdict: Verdict, by: int) -> Verdict:
    return replace(verdict, start=verdict.start + by, end=verdict.end + by)


def _within(found: Verdict, evidence: Evidence) -> tuple[Excerpt, ...]:
    """Its excerpts, without those from the user's words, which are none of the caller's passages."""
    return tuple(excerpt for excerpt in found.evidence if excerpt.passage < len(evidence.passages))


def _fails(item: _Item) -> bool:
    return item.verdict is not None and not item.verdict.ok


def _is_doubtful(item: _Item, review: Review) -> bool:
    score = Score(None, doubt=True) if item.ruling.doubt else item.score
    return item.verdict is not None and not item.ruling.final and review.doubts(item.verdict, score)
