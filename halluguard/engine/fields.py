"""Giving each field of a JSON value its verdict: by the exact rules, then the detector, then the reviewer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from halluguard.detectors.base import Score, Steps
from halluguard.engine.editor import Editor, annotated
from halluguard.engine.inputs import Structure
from halluguard.engine.judge import NO_EVIDENCE, Judge, standing_in
from halluguard.engine.ledger import dropped
from halluguard.evidence.passages import Evidence, Passage
from halluguard.evidence.tools import only_reads
from halluguard.meter import Meter
from halluguard.policy import OnFlag
from halluguard.report import Claim, Report, Verdict
from halluguard.review import Review
from halluguard.structured.arguments import Arguments
from halluguard.structured.extraction import Extraction
from halluguard.structured.fields import Field, Value, read_fields
from halluguard.structured.mending import mended
from halluguard.structured.ruling import Ruling
from halluguard.structured.sources import Sources
from halluguard.structured.written import tool_called
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import Piece, Splitter, split

AskAgain = Callable[[Evidence, Report, Judge], Steps[str]]

_SURE = 0.9  # the risk at which the detector's word is enough, though it prefers no other value
_MARGIN = 0.35  # by how much less risky another value must be, to count as preferred
_FOREIGN = "The sources are not in English, and do not give it in digits. Name a `reviewer=` that reads them."


@dataclass(slots=True)
class _Item:
    """A field, or a piece of a field that is prose."""

    ruling: Ruling
    verdict: Verdict | None  # None for layout
    question: Sentence | None = None  # for the detector
    piece: Piece | None = None
    offsets: Sequence[int] = ()  # of the characters of a piece's sentence, in the answer
    score: Score | None = None


_Judged = dict[Field, list[_Item]]


class _Value(NamedTuple):
    """A JSON value whose fields have yet to be reviewed."""

    judged: _Judged
    start: int  # in its answer
    shown: str  # to the reviewer


class FieldJudge:
    """Judges the JSON values of one answer. The detector is started only when a field needs it."""

    def __init__(self, judge: Judge, on_flag: OnFlag, structure: Structure, meter: Meter) -> None:
        self.judge, self._on_flag, self._meter = judge, on_flag, meter
        self._schema, self._tool = structure.schema, structure.tool
        self._started_on: Evidence | None = None
        self._ready: dict[tuple[int, str], _Judged] = {}  # by a value's start and text

    @staticmethod
    def prepare(blocks: Iterable[tuple["FieldJudge", Sentence]], review: Review) -> Steps[None]:
        """Judge values ahead of their `verdicts`, so that they share one review."""
        values, blocks = [], list(blocks)
        actions = {j: block.text for j, block in blocks if j._tool and not only_reads(j._tool)}
        for judge, block in blocks:
            if (key := (block.start, block.text)) not in judge._ready:
                beside = [text for other, text in actions.items() if other is not judge]
                values.append((yield from judge._scored(block, review.evidence, beside)))
                judge._ready[key] = values[-1].judged
        yield from _review(values, review)

    def verdicts(
        self, block: Sentence, review: Review, ask_again: AskAgain | None
    ) -> Steps[tuple[Verdict, tuple[Verdict, ...]]]:
        """The verdict on a value as a whole, which is a rewrite if it was mended, and those on its fields."""
        judged = yield from self._judged(block, review)
        whole = Verdict(block.start, block.end, block.text, "passed_through")
        if faulty := {field: items for field, items in judged.items() if _faults(items)}:
            first = _faults(next(iter(faulty.values())))[0]
            whole = replace(whole, status=first.status, cause=first.cause, reason=first.reason)
        if faulty and self._tool is None and self._on_flag in ("drop", "repair", "mark"):
            new = (yield from self._corrections(block, faulty, review, ask_again)) if ask_again else {}
            prompt = review.evidence.prompt
            changes = {f: new[f] if f in new else self._edit(items, prompt) for f, items in faulty.items()}
            if text := mended(block.text, changes, self._schema):
                whole = replace(whole, action="rewrite", rewrites=(Verdict(0, len(text), text, "supported"),))
        return whole, tuple(item.verdict for items in judged.values() for item in items if item.verdict)

    def _judged(self, block: Sentence, review: Review) -> Steps[_Judged]:
        yield from self.prepare([(self, block)], review)
        return self._ready.pop((block.start, block.text))

    def _scored(self, block: Sentence, evidence: Evidence, beside: Sequence[str]) -> Steps[_Value]:
        fields = read_fields(block.text, self._schema)
        tool = tool_called(block, fields) if self._tool is None else self._tool
        sources = Sources(evidence, None if tool is None else self._schema, beside)
        rules = Extraction(fields, sources) if tool is None else Arguments(tool, fields, sources)
        judged = {field: _items(block, field, rules.rule(field), sources) for field in fields}
        if asked := [item for items in judged.values() for item in items if item.question]:
            self._start(evidence, is_call=tool is not None)
            yield from self._meter.watch(self._score(asked, len(evidence.passages)))
        shown = block.text if tool is None else f"A call of the tool {tool}, not yet run: {block.text}"
        shown += f"\n\nIts schema: {self._schema.text}" if self._schema.root else ""
        return _Value(judged, block.start, shown)

    def _start(self, evidence: Evidence, *, is_call: bool) -> None:
        """The user's words are a source for a call, and for an output that has no other."""
        if self._started_on is evidence:
            return
        self._started_on = evidence
        if is_call or not evidence.has_content:
            unlisted = (turn for turn in evidence.turns if turn.passage is None and not turn.failed)
            said = [
                turn.text for turn in unlisted if turn.role == "user" or (is_call and turn.role == "tool")
            ]
            evidence = replace(
                evidence, passages=(*evidence.passages, *map(Passage, said or [evidence.prompt]))
            )
        self.judge.start(evidence)

    def _score(self, items: Sequence[_Item], passages: int) -> Steps[None]:
        """Excerpts are kept only from the caller's own `passages`."""
        self.judge.expect(item.question for item in items if item.question)
        for item in items:
            assert item.question and item.verdict
            found, item.score = yield from self.judge.verdict(item.question)
            self.judge.accept(item.question, found)
            if item.ruling.outcome == "presumed" and found.cause != "failure":
                found = yield from self._weighed(found, item.ruling, item.question)
            item.verdict = replace(
                item.verdict,
                status=found.status,
                risk=found.risk,
                reason=found.reason,
                cause=found.cause,
                evidence=item.ruling.evidence or tuple(e for e in found.evidence if e.passage < passages),
                claims=tuple(_claims(item, found.claims)),
            )

    def _weighed(self, found: Verdict, ruling: Ruling, question: Sentence) -> Steps[Verdict]:
        """The detector reads a bare key and value badly, so it must also prefer another value."""
        if found.status == "flagged" and found.risk:
            if ruling.unattested and found.risk >= _SURE:
                return found
            rivals = [standing_in(question, rival) for rival in ruling.rivals]
            tried = (yield from self.judge.try_out(rivals)) if rivals else []
            risks = {rival.text: rival.risk for rival in tried if rival.risk is not None}
            if risks and min(risks.values()) <= found.risk - _MARGIN:
                return replace(found, reason=f"the sources point to {min(risks, key=risks.__getitem__)}")
        return replace(
            found, status="supported", cause=None, reason="", risk=found.risk if found.ok else None
        )

    def _corrections(
        self, block: Sentence, faulty: _Judged, review: Review, ask_again: AskAgain
    ) -> Steps[dict[Field, Value]]:
        """The values that the model gives for the faulty fields when it is asked again, if those pass."""
        faults = tuple(fault for items in faulty.values() for fault in _faults(items))
        request = Report("", faults, "", None, answer=block.text)
        reply = yield from self._meter.watch(ask_again(review.evidence, request, self.judge))
        blocks = [sentence.text for sentence in split(reply) if sentence.block == "json"]
        given = {field.path: field.value for text in blocks[-1:] for field in read_fields(text, self._schema)}
        new = {
            field: given[field.path] for field in faulty if given.get(field.path) not in (None, field.value)
        }
        if not (text := new and mended(block.text, new, self._schema)):
            return {}
        second = yield from self._judged(standing_in(block, text), review)
        passed = {field.path: field for field, items in second.items() if not _faults(items)}
        for field in (field for field in new if field.path in passed):
            written = text[passed[field.path].start : passed[field.path].end]
            _replace(faulty[field], Verdict(0, len(written), written, "supported", path=field.path))
        return {field: value for field, value in new.items() if field.path in passed}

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
        kept = [item.verdict for item, _ in pieces if item.verdict and item.verdict.action == "keep"]
        if any(verdict.status != "no_claim" for verdict in kept):
            return "".join(edit.text for edit in edits).strip()
        for item in items:
            if item.verdict and item.verdict.action == "keep":
                item.verdict = dropped(item.verdict, "emptied")
        return None


def _items(block: Sentence, field: Field, ruling: Ruling, sources: Sources) -> list[_Item]:
    if ruling.outcome == "prose":
        splitter, offsets = Splitter(), [block.start + offset for offset in field.offsets(block.text)]
        pieces = splitter.feed(field.wording) + splitter.close()
        return [_piece(block, field, piece, offsets) for piece in pieces]
    verdict = _open(block, field, block.start + field.start, block.start + field.end)
    verdict = replace(verdict, evidence=ruling.evidence, reason=ruling.reason)
    if ruling.outcome in ("ask", "presumed"):
        item = Sentence(verdict.start, verdict.end, verdict.text, "item", ruling.subject)
        return [_Item(ruling, verdict, standing_in(item, field.statement))]
    if ruling.outcome == "unchecked":
        return [_Item(ruling, replace(verdict, cause="language", reason=_FOREIGN))]
    if ruling.outcome != "flagged":
        return [_Item(ruling, replace(verdict, status=ruling.outcome))]
    if sources.empty:
        return [_Item(ruling, replace(verdict, cause="no_evidence", reason=NO_EVIDENCE))]
    return [_Item(ruling, replace(verdict, status="flagged", cause="unsupported", risk=1.0))]


def _piece(block: Sentence, field: Field, piece: Piece, offsets: Sequence[int]) -> _Item:
    if not (sentence := piece.sentence):
        return _Item(Ruling("prose"), None, piece=piece)
    if sentence.block not in (None, "code"):  # inside a string, a tag or a brace exempts nothing
        sentence = replace(sentence, kind="prose", block=None)
    offsets = offsets[sentence.start : sentence.end + 1]
    question = replace(sentence, start=offsets[0], end=offsets[0] + len(sentence.text))
    return _Item(Ruling("prose"), _open(block, field, offsets[0], offsets[-1]), question, piece, offsets)


def _open(block: Sentence, field: Field, start: int, end: int) -> Verdict:
    return Verdict(
        start, end, block.text[start - block.start : end - block.start], "unchecked", path=field.path
    )


def _claims(item: _Item, claims: Iterable[Claim]) -> Iterator[Claim]:
    """The detector's claims in a sentence, at their places in the escaped text."""
    assert item.verdict
    first = item.verdict.start
    for claim in claims:
        if offsets := item.offsets[claim.start - first : claim.end - first + 1]:
            text = item.verdict.text[offsets[0] - first : offsets[-1] - first]
            yield replace(claim, start=offsets[0], end=offsets[-1], text=text)


def _is_doubtful(item: _Item, review: Review) -> bool:
    score = Score(None, doubt=True) if item.ruling.doubt else item.score
    return item.verdict is not None and not item.ruling.final and review.doubts(item.verdict, score)


def _review(values: Sequence[_Value], review: Review) -> Steps[None]:
    """The reviewer is shown the values alone. Two may have the same path, so several are numbered."""
    doubted, shown = list[tuple[_Item, Verdict]](), ""
    for number, value in enumerate(values, 1):
        label = f"Value {number}: " if len(values) > 1 else ""
        shown += "\n\n" * bool(shown) + label
        for item in (item for items in value.judged.values() for item in items):
            if (verdict := item.verdict) and _is_doubtful(item, review):
                start, end = (len(shown) + place - value.start for place in (verdict.start, verdict.end))
                doubted.append((item, replace(verdict, start=start, end=end, path=f"{label}{verdict.path}")))
        shown += value.shown
    opinions = (yield from review.opinions([moved for _, moved in doubted], shown)) if doubted else []
    for (item, _), opinion in zip(doubted, opinions, strict=True):
        assert item.verdict
        item.verdict = replace(review.applied(item.verdict, opinion), rewrites=())


def _faults(items: Iterable[_Item]) -> list[Verdict]:
    return [item.verdict for item in items if item.verdict and not item.verdict.ok]


def _replace(items: Sequence[_Item], rewrite: Verdict) -> None:
    """Note that a whole field was written anew. Its first fault holds the rewrite."""
    first = _faults(items)[0]
    for item in items:
        if item.verdict is first:
            item.verdict = replace(first, action="rewrite", rewrites=(rewrite,))
        elif item.verdict:
            item.verdict = dropped(item.verdict, "withdrawn")
