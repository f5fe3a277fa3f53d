"""The loop over one answer: read, split, judge, rewrite, edit, show."""

import time
from collections.abc import Callable
from dataclasses import replace

from halluguard import tracing
from halluguard.engine.editor import Editor, annotated
from halluguard.engine.events import Asking, Read, Run
from halluguard.engine.judge import NO_EVIDENCE, Judge
from halluguard.engine.meter import Meter
from halluguard.engine.tokens import Tokens
from halluguard.errors import HallucinationError, InputError
from halluguard.evidence.passages import Evidence, read_evidence
from halluguard.models.generators.base import Generator
from halluguard.policy import FAILURE_FALLBACK, Policy
from halluguard.repair.repeats import Said
from halluguard.repair.rewriting import can_rewrite, rewrite
from halluguard.report import Report, Stop, Verdict
from halluguard.text.split.splitter import Piece, Splitter, sentences_of
from halluguard.text.split.verbatim import REASONING_TAGS

MAX_ANSWER = 1_000_000  # characters
REPEATED = "It repeats what was already said."
_UNFINISHED = "The answer was not read to its end, so this report covers only its beginning."


class Loop:
    """All the state of one answer. `answer` is its whole text, or None to ask for it chunk by chunk."""

    def __init__(
        self,
        policy: Policy,
        answer: str | None,
        context: object,
        prompt: str | None,
        tool_call: bool | Callable[[], bool] = False,
        generator: Generator | None = None,
    ) -> None:
        self._policy, self._generator = policy, generator
        self._answer, self._context, self._prompt, self._tool_call = answer, context, prompt, tool_call
        self._operation = "stream" if answer is None else "check"
        # Someone is waiting for a stream's next sentence, so it shares its batch with no later one.
        self._judge = Judge(policy, generator, batch=1 if answer is None else policy.detector.max_batch)
        self._meter = Meter(None)
        self._said = Said()
        self._pieces: list[Piece] = []
        self.verdicts: list[Verdict] = []
        self._shown: list[str] = []
        self._stopped: Stop | None = None
        self._abstained = self._finished = False
        self._trace = tracing.current_context()

    def run(self) -> Run:
        started = time.time_ns()
        try:
            self._evidence = read_evidence(self._context, self._prompt)
            self._editor = Editor(self.verdicts, self._evidence.prompt)
            yield from self._read(self._evidence)
            yield from self._show(self._editor.finish())
            self._abstained = self._must_abstain()
            self._finished = True
            if self._abstained:
                yield from self._show(self._fallback())
        finally:
            tracing.record(self.report, operation=self._operation, started_ns=started, context=self._trace)

    def report(self) -> Report:
        """The report so far. It is `ok` only once the whole answer has passed."""
        verdicts = tuple(
            replace(verdict, end=sentence.end, text=sentence.text) if sentence.kind == "verbatim" else verdict
            for verdict, sentence in zip(self.verdicts, sentences_of(self._pieces), strict=False)
        )
        return Report(
            "".join(self._shown),
            verdicts,
            self._judge.identity,
            self._judge.threshold,
            self._abstained,
            self._judge.error or (None if self._finished else _UNFINISHED),
            self._answer or "".join(piece.source for piece in self._pieces),
            self._stopped,
            self._meter.usage,
        )

    def _read(self, evidence: Evidence) -> Run:
        limit_length(len(self._answer or ""))
        self._judge.start(evidence)
        splitter, tokens, length = Splitter(), Tokens(), 0
        while self._answer is None and (chunks := (yield Read())) is not None:
            text = "".join(chunk.text for chunk in chunks)
            limit_length(length := length + len(text))
            for chunk in chunks:
                tokens.add(chunk)
            yield from self._handle(splitter.feed(text), tokens)
        yield from self._handle([*splitter.feed(self._answer or ""), *splitter.close()], tokens)

    def _handle(self, pieces: list[Piece], tokens: Tokens) -> Run:
        if self._policy.detector.needs_logprobs:
            pieces = list(map(tokens.attach, pieces))
        self._judge.expect(piece.sentence for piece in pieces if piece.sentence and not piece.continues)
        for piece in pieces:
            index = yield from self._judged(piece)
            if piece.sentence and index is not None:
                verdict = self.verdicts[index]
                if verdict.action == "rewrite" and self._said.repeats(piece.sentence, verdict, reworded=True):
                    self.verdicts[index] = replace(verdict, action="drop", reason=REPEATED)
            yield from self._accept(piece, index)

    def _judged(self, piece: Piece) -> Asking[int | None]:
        """Record an expected piece, and return the index of its verdict if it has one."""
        if not piece.sentence or piece.continues:
            self._pieces.append(piece)
            return None
        verdict = yield from self._meter.watch(self._judge.verdict(piece.sentence))
        if self._generator and self._policy.rewrites and verdict.status == "flagged" and can_rewrite(piece):
            steps = rewrite(piece.sentence, verdict, self._judge, self._generator, self._evidence.prompt)
            verdict = yield from self._meter.watch(steps)
        self._pieces.append(piece)
        self.verdicts.append(verdict)
        return len(self.verdicts) - 1

    def _accept(self, piece: Piece, index: int | None) -> Run:
        """Go on from this piece. Only now does it become the detector's context, if it passed."""
        verdict = None if index is None else self.verdicts[index]
        if piece.sentence and verdict:
            self._judge.accept(piece.sentence, verdict)
        if piece.sentence and self._generator:
            self._said.keep(piece.sentence, verdict)
        yield from self._release(piece, index)

    def _release(self, piece: Piece, index: int | None) -> Run:
        on_flag, verdict = self._policy.on_flag, None if index is None else self.verdicts[index]
        if on_flag == "raise" and verdict and not verdict.ok:
            self.verdicts[-1], self._finished = replace(verdict, action="drop"), True
            raise HallucinationError(self.report())
        if on_flag == "report":
            yield from self._show(piece.source)
        elif on_flag == "mark":
            yield from self._show(annotated(piece, verdict))
        else:
            yield from self._show(self._editor.add(piece, index))

    def _show(self, text: str) -> Run:
        if text:
            self._shown.append(text)
            yield text

    def _calls_tool(self) -> bool:
        return self._tool_call() if callable(self._tool_call) else self._tool_call

    def _has_answer(self) -> bool:
        return any(map(_answers, self.verdicts))

    def _must_abstain(self) -> bool:
        withheld = any(verdict.action == "drop" for verdict in self.verdicts)
        return withheld and not self._has_answer() and not self._calls_tool()

    def _fallback(self) -> str:
        """The line that stands in for the answer, in a paragraph of its own."""
        failed = any(v.status == "unchecked" and v.reason != NO_EVIDENCE for v in self.verdicts)
        line = self._policy.fallback and (FAILURE_FALLBACK if failed else self._policy.fallback)
        shown = "".join(self._shown)
        line_breaks = shown[len(shown.rstrip()) :].count("\n")
        return "\n" * (2 - line_breaks) + line if line and shown.strip() else line


def _answers(verdict: Verdict) -> bool:
    """Whether the user gets something from this sentence: a verified claim, code or structured output."""
    if verdict.status == "passed_through":
        return not verdict.text.lower().startswith(REASONING_TAGS)
    return verdict.action == "rewrite" or (verdict.status == "supported" and verdict.action == "keep")


def limit_length(length: int) -> None:
    if length > MAX_ANSWER:
        raise InputError(f"The answer is longer than {MAX_ANSWER:,} characters. Check it in parts.")
