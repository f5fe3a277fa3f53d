"""What happens to each piece of one answer: it is judged, edited and shown."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from halluguard.detectors.base import Steps
from halluguard.engine.editor import Edit, Editor, annotated, answers
from halluguard.engine.events import Asking, Finished, Run, Shown
from halluguard.engine.fields import FieldJudge
from halluguard.engine.inputs import Inputs, Structure
from halluguard.engine.judge import Judge, standing_in
from halluguard.engine.ledger import Entry, Ledger, passes
from halluguard.engine.waiting import ReviewQueue, Scored
from halluguard.errors import HallucinationError
from halluguard.evidence.chat import read_chat
from halluguard.evidence.handover import note_at_hand
from halluguard.evidence.passages import Evidence
from halluguard.meter import Meter
from halluguard.policy import Policy, fallback_line
from halluguard.report import Report, Stop, Verdict
from halluguard.review import Review
from halluguard.structured.schema import Schema
from halluguard.structured.written import is_snippet
from halluguard.text.notation import is_manual, shows_how, stated_data
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import Piece

_QUESTION_CHARACTERS = 500
_UNFINISHED = "The answer was not read to its end, so this report covers only its beginning."


class RewriteStep(Protocol):
    """Repair's part in the pipeline."""

    def rewrite(self, piece: Piece, verdict: Verdict, judge: Judge, review: Review) -> Steps[Verdict]:
        """The verdict on a flagged sentence, after an attempt to save what is true in it."""

    def ask_again(self, evidence: Evidence, faults: Report, judge: Judge) -> Steps[str]:
        """The model's reply when it is told which fields of its JSON were wrong."""

    def accept(self, sentence: Sentence, verdict: Verdict | None) -> None:
        """Note a sentence that the answer goes on from."""


class Pipeline:
    """All the state of one answer. `whole` is its text, if that is known from the start."""

    def __init__(
        self,
        policy: Policy,
        inputs: Inputs,
        rewriter: RewriteStep | None = None,
        whole: str | None = None,
        max_calls: int | None = None,
    ) -> None:
        self.policy, self.inputs, self._rewriter, self._whole = policy, inputs, rewriter, whole
        # Someone is waiting for a stream's next sentence, so it shares its batch with no later one.
        self.judge = Judge(policy, inputs.generator, batch=1 if whole is None else policy.detector.max_batch)
        # JSON in a longer answer has its own judge, as the first may be expecting the sentences after it.
        judge = self.judge if inputs.structure else Judge(policy, inputs.generator, policy.detector.max_batch)
        self.meter = Meter(max_calls)
        structure = inputs.structure or Structure(Schema.read(inputs.schema))
        self.fields = FieldJudge(judge, policy.on_flag, structure, self.meter)
        self.ledger = Ledger()
        self.evidence = Evidence()
        self.stopped: Stop | None = None
        self._notes: list[str] = []
        self.shared_notes: tuple[str, ...] = ()  # on the one review of several calls
        self._editing: deque[Entry] = deque()  # handed to the editor, which has yet to decide on them
        self._shown: list[str] = []
        self._abstained = self._finished = False

    @property
    def text(self) -> str:
        """What has been shown so far."""
        return "".join(self._shown)

    @property
    def has_answer(self) -> bool:
        return any(answers(e.verdict) for e in self.ledger.entries if e.settled and e.verdict)

    def open(self) -> None:
        self.evidence = self.policy.verified.recall(self.inputs.evidence())
        self.editor = Editor(self.evidence.prompt, note_at_hand(self.evidence))
        self.review = Review(self.policy, self.inputs.generator, self.evidence, self.meter)
        self.queue = ReviewQueue(self.review, self.ledger, only_at_end=self.policy.on_flag == "block")
        self._notes = self.review.notes

    def add_sources(self, sources: Sequence[object]) -> None:
        """Take evidence that arrives with the answer. It counts for what is still to be judged."""
        if sources:
            late = read_chat(None, sources)
            passages, skipped = self.evidence.passages + late.passages, self.evidence.skipped + late.skipped
            self.evidence = self.review.evidence = replace(self.evidence, passages=passages, skipped=skipped)
            self.judge.start(self.evidence)

    def handle(self, pieces: Sequence[Piece]) -> Run:
        """Judge pieces that nobody can send back. Release them, or keep them waiting for a review."""
        yield from FieldJudge.prepare(((self.fields, b) for b in map(self._value, pieces) if b), self.review)
        self.judge.expect(piece.sentence for piece in pieces if piece.sentence)
        for piece in pieces:
            scored = yield from self.score(piece)
            if not self.queue.holds(scored):
                yield from self.accept((yield from self.record(scored)))
            elif piece.sentence and scored.verdict:  # the detector reads on from its own verdict
                self.judge.accept(piece.sentence, scored.verdict)

    def release_reviewed(self, *, last: bool = False) -> Run:
        """Release the pieces whose review is over. After the answer's `last` piece, wait for them all."""
        while reviewed := (yield from self.queue.advance(last=last)):
            for scored in reviewed:
                yield from self.accept((yield from self.record(scored)), detector_knows=True)

    def score(self, piece: Piece) -> Asking[Scored]:
        """Get the detector's verdict on a piece that the judge expects."""
        if not piece.sentence:
            return Scored(piece)
        verdict, score = yield from self.meter.watch(self.judge.verdict(piece.sentence))
        if block := self._value(piece):
            ask_again = self._rewriter.ask_again if self._rewriter and self.policy.rewrites else None
            verdict, fields = yield from self.fields.verdicts(block, self.review, ask_again)
            return Scored(piece, verdict, fields=fields)
        if verdict.ok and (data := self._stated_data(piece)):
            _, fields = yield from self.fields.verdicts(standing_in(piece.sentence, data), self.review, None)
            if fault := next((field for field in fields if not field.ok), None):  # it is not mended, but goes
                reason = f"{fault.path}: {fault.reason}"
                verdict = replace(verdict, status=fault.status, cause=fault.cause, reason=reason)
            return Scored(piece, verdict)
        return Scored(piece, verdict, self.review.doubts(verdict, score))

    def record(self, scored: Scored) -> Asking[Entry]:
        """Enter a piece in the ledger, after any rewrite."""
        piece, verdict = scored.piece, scored.verdict
        if scored.fields:
            return self.ledger.add(piece, verdict, scored.fields)
        if verdict and verdict.ok and piece.sentence and piece.sentence.kind == "verbatim":
            verdict = replace(verdict, status="passed_through")  # code that the reviewer cleared
        if verdict and verdict.status == "flagged" and self._rewriter and self.policy.rewrites:
            steps = self._rewriter.rewrite(piece, verdict, self.judge, self.review)
            verdict = yield from self.meter.watch(steps)
        return self.ledger.add(piece, verdict)

    def accept(self, entry: Entry, *, detector_knows: bool = False) -> Run:
        """Go on from this piece. Only now does it become the detector's context, if it passed."""
        sentence, verdict = entry.piece.sentence, entry.verdict
        if sentence and verdict and not detector_knows:
            self.judge.accept(sentence, verdict)
        if sentence and self._rewriter:
            self._rewriter.accept(sentence, verdict)
        yield from self.release(entry)

    def release(self, entry: Entry) -> Run:
        """Do with a judged piece what `on_flag` says."""
        on_flag, verdict = self.policy.on_flag, entry.verdict
        if on_flag == "raise" and verdict and not verdict.ok:
            for held in (*self._editing, entry):
                self.ledger.drop(held, "unfinished")
            self._finished = True
            yield from self.ledger.announce()
            yield Finished(self.report())
            raise HallucinationError(self.report())
        if on_flag == "mark" and entry.fields and verdict and not verdict.ok:  # JSON has no room for a mark
            (self.ledger.keep if passes(verdict) else self.ledger.drop)(entry)
            yield from self._show(entry.piece.opening + verdict.shown * passes(verdict), entry.span)
        elif on_flag in ("report", "mark"):
            self.ledger.keep(entry)
            text = annotated(entry.piece, verdict) if on_flag == "mark" else entry.piece.source
            yield from self._show(text, entry.span)
        elif on_flag != "block":
            if verdict and not passes(verdict):
                self.ledger.drop(entry)
            self._editing.append(entry)
            yield from self._apply(self.editor.add(entry.piece, entry.verdict))

    def finish(self) -> Run:
        """Release what was held back, and stand in for an answer of which nothing is left."""
        yield from self.release_reviewed(last=True)
        if self.policy.on_flag == "block":
            yield from self._release_whole()
        for entry, edit in zip(self._editing, self.editor.decide(), strict=True):
            self._settle(entry, edit)
        withheld = any(e.verdict and e.verdict.action == "drop" for e in self.ledger.entries)
        self._abstained = withheld and not self.has_answer and not self.inputs.calls_tool()
        self._finished = True
        fallback = ""
        if self._abstained:
            fallback = fallback_line(self.policy.fallback, self.report(), self.evidence.prompt)
        has_place = any(entry.verdict and entry.verdict.action == "drop" for entry in self._editing)
        yield from self._apply(self.editor.finish(fallback))
        if fallback and not has_place:  # what was withheld never reached the editor
            line_breaks = self.text[len(self.text.rstrip()) :].count("\n") if self.text.strip() else 2
            yield from self._show("\n" * (2 - line_breaks) + fallback, None)
        report = self.report()
        if not self.inputs.structure:
            self.policy.verified.add(self.evidence, report)
        yield Finished(report)

    def report(self) -> Report:
        """The report so far. It is `ok` only once the whole answer has passed."""
        return Report(
            self.text,
            self.ledger.verdicts(),
            self.judge.identity,
            self.judge.threshold,
            self._abstained,
            self.judge.error or self.fields.judge.error or (None if self._finished else _UNFINISHED),
            self._whole or self.ledger.answer,
            self.stopped,
            self.meter.usage,
            (*self.evidence.skipped, *dict.fromkeys((*self.shared_notes, *self._notes))),
        )

    def _value(self, piece: Piece) -> Sentence | None:
        """The piece's JSON, if that is data."""
        block = piece.sentence
        if not block or block.block != "json":
            return None
        lead_in = piece.place.lead_in
        is_settings = piece.fenced and lead_in and shows_how(lead_in, self._question) and self._has_manual
        if self.inputs.schema is None and (is_snippet(piece) or is_settings):
            return None
        return replace(block, lead_in=lead_in)

    def _stated_data(self, piece: Piece) -> str | None:
        """The piece's YAML or TOML as JSON, if that is data."""
        if not piece.sentence or piece.sentence.block != "code":
            return None
        lead_in = piece.place.lead_in
        return stated_data(piece.sentence.text, lead_in, self._question, from_manual=self._has_manual)

    @property
    def _question(self) -> str:
        return self.evidence.prompt[-_QUESTION_CHARACTERS:]

    @cached_property
    def _has_manual(self) -> bool:
        system = "\n".join(turn.text for turn in self.evidence.turns if turn.role == "system")
        return is_manual((passage.text for passage in self.evidence.passages), system)

    def _apply(self, edits: Iterable[Edit]) -> Run:
        for edit in edits:
            self._settle(entry := self._editing.popleft(), edit)
            yield from self._show(edit.text, entry.span if edit.kept else None)
        yield from self.ledger.announce()

    def _settle(self, entry: Entry, edit: Edit) -> None:
        if edit.kept:
            self.ledger.keep(entry)
        else:
            self.ledger.drop(entry, edit.cause)

    def _release_whole(self) -> Run:
        entries = self.ledger.entries
        whole = all(entry.verdict.ok for entry in entries if entry.verdict)
        for entry in entries:
            if whole:
                self.ledger.keep(entry)
                yield from self._show(entry.piece.source, entry.span)
            else:
                self.ledger.drop(entry, "blocked")

    def _show(self, text: str, span: tuple[int, int] | None) -> Run:
        yield from self.ledger.announce()
        if text:
            self._shown.append(text)
            yield Shown(text, span)
