"""What happens to each piece of one answer: it is judged, edited and shown."""

from collections import deque
from collections.abc import Iterable, Sequence

from halluguard.engine.editor import Edit, Editor, annotated
from halluguard.engine.events import Asking, Finished, Run, Shown
from halluguard.engine.inputs import Inputs
from halluguard.engine.judge import Judge
from halluguard.engine.ledger import Entry, Ledger, passes
from halluguard.engine.meter import Meter
from halluguard.errors import HallucinationError, InputError
from halluguard.evidence.passages import Evidence
from halluguard.policy import FAILURE_FALLBACK, FALLBACK, Policy
from halluguard.repair.repeats import Said
from halluguard.repair.rewriting import can_rewrite, rewrite
from halluguard.report import Report, Stop, Verdict
from halluguard.text.split.splitter import Piece
from halluguard.text.split.verbatim import REASONING_TAGS

_UNFINISHED = "The answer was not read to its end, so this report covers only its beginning."


class Pipeline:
    """All the state of one answer. `whole` is its text, if that is known from the start."""

    def __init__(
        self, policy: Policy, inputs: Inputs, whole: str | None = None, max_calls: int | None = None
    ):
        self.policy, self.inputs = policy, inputs
        # Someone is waiting for a stream's next sentence, so it shares its batch with no later one.
        self.judge = Judge(policy, inputs.generator, batch=1 if whole is None else policy.detector.max_batch)
        self.meter = Meter(max_calls)
        self.ledger = Ledger()
        self.said = Said()
        self.evidence = Evidence()
        self.stopped: Stop | None = None
        self._whole = whole
        self._editing: deque[Entry] = deque()  # handed to the editor, which has yet to decide on them
        self._shown: list[str] = []
        self._abstained = self._finished = False

    @property
    def text(self) -> str:
        """What has been shown so far."""
        return "".join(self._shown)

    @property
    def has_answer(self) -> bool:
        return any(_answers(e.verdict) for e in self.ledger.entries if e.settled and e.verdict)

    def open(self) -> None:
        self.evidence = self.inputs.evidence()
        self.editor = Editor(self.evidence.prompt)

    def judged(self, piece: Piece) -> Asking[Entry]:
        """Give a piece that the judge expects its verdict, and record it."""
        if not piece.sentence or piece.continues:
            return self.ledger.add(piece, None)
        verdict = yield from self.meter.watch(self.judge.verdict(piece.sentence))
        generator = self.inputs.generator
        if generator and self.policy.rewrites and verdict.status == "flagged" and can_rewrite(piece):
            steps = rewrite(piece.sentence, verdict, self.judge, generator, self.evidence.prompt)
            verdict = yield from self.meter.watch(steps)
        return self.ledger.add(piece, verdict)

    def handle(self, pieces: Sequence[Piece]) -> Run:
        """Judge and release pieces that nobody can send back."""
        self.judge.expect(piece.sentence for piece in pieces if piece.sentence and not piece.continues)
        for piece in pieces:
            entry = yield from self.judged(piece)
            verdict, sentence = entry.verdict, piece.sentence
            rewritten = sentence and verdict and verdict.action == "rewrite"
            if sentence and verdict and rewritten and self.said.repeats(sentence, verdict, reworded=True):
                self.ledger.drop(entry, "repeated")
            yield from self.accept(entry)

    def accept(self, entry: Entry) -> Run:
        """Go on from this piece. Only now does it become the detector's context, if it passed."""
        sentence, verdict = entry.piece.sentence, entry.verdict
        if sentence and verdict:
            self.judge.accept(sentence, verdict)
        if sentence and self.inputs.generator:
            self.said.keep(sentence, verdict)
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
        if on_flag in ("report", "mark"):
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
        if self.policy.on_flag == "block":
            yield from self._release_whole()
        yield from self._apply(self.editor.finish())
        withheld = any(e.verdict and e.verdict.action == "drop" for e in self.ledger.entries)
        self._abstained = withheld and not self.has_answer and not self.inputs.calls_tool()
        self._finished = True
        if self._abstained:
            yield from self._show(self._fallback(), None)
        yield Finished(self.report())

    def report(self) -> Report:
        """The report so far. It is `ok` only once the whole answer has passed."""
        return Report(
            self.text,
            self.ledger.verdicts(),
            self.judge.identity,
            self.judge.threshold,
            self._abstained,
            self.judge.error or (None if self._finished else _UNFINISHED),
            self._whole or self.ledger.answer,
            self.stopped,
            self.meter.usage,
            tuple(getattr(self.evidence, "skipped", ())),
        )

    def _apply(self, edits: Iterable[Edit]) -> Run:
        for edit in edits:
            entry = self._editing.popleft()
            if edit.kept:
                self.ledger.keep(entry)
            else:
                self.ledger.drop(entry, edit.cause)
            yield from self._show(edit.text, entry.span if edit.kept else None)
        yield from self.ledger.announce()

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

    def _fallback(self) -> str:
        """The line that stands in for the answer, in a paragraph of its own."""
        report, line = self.report(), self.policy.fallback
        if callable(line):
            if not isinstance(line := line(report), str):
                raise InputError('The `fallback` function must return a string. Return "" to show nothing.')
        elif line == FALLBACK and any(v.cause in ("failure", "language") for v in report.sentences):
            line = FAILURE_FALLBACK
        line_breaks = report.text[len(report.text.rstrip()) :].count("\n")
        return "\n" * (2 - line_breaks) + line if line and report.text.strip() else line


def _answers(verdict: Verdict) -> bool:
    """Whether the user gets something from this sentence: a verified claim, code or structured output."""
    if verdict.status == "passed_through":
        return verdict.action == "keep" and not verdict.text.lower().startswith(REASONING_TAGS)
    return verdict.action == "rewrite" or (verdict.status == "supported" and verdict.action == "keep")
