"""The loop behind every entry point: read, split, judge, edit, show.

It does no I/O. It yields what it needs, and a driver does the waiting.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

from halluguard.detectors.base import Call
from halluguard.editing import Editor, annotated
from halluguard.errors import HallucinationError, InputError
from halluguard.evidence.passages import read_evidence
from halluguard.judging import NO_EVIDENCE, Judge
from halluguard.policy import FAILURE_FALLBACK, Policy
from halluguard.report import Report, Verdict
from halluguard.text.splitter import Piece, Splitter, sentences_of
from halluguard.text.verbatim import REASONING_TAGS

MAX_ANSWER = 1_000_000  # characters
_BATCH = 32  # sentences of a finished answer that are scored at once
_UNFINISHED = "The answer was not read to its end, so this report covers only its beginning."


class Read:
    """A request for the answer's next chunk. The reply is a string, or None at the end."""


Request = Read | list[Call] | str
"""A list of calls is answered with their results, or by throwing in their error. A string is for the user."""

Run = Generator[Request, Any, None]


class Loop:
    """All the state of one answer. `answer` is its whole text, or None to ask for it chunk by chunk."""

    def __init__(
        self,
        policy: Policy,
        answer: str | None,
        context: object,
        prompt: str | None,
        tool_call: bool | Callable[[], bool] = False,
    ) -> None:
        self._policy = policy
        self._answer, self._context, self._prompt, self._tool_call = answer, context, prompt, tool_call
        # Someone is waiting for a stream's next sentence, so it shares its batch with no later one.
        self._judge = Judge(policy, batch=1 if answer is None else _BATCH)
        self._pieces: list[Piece] = []
        self._verdicts: list[Verdict] = []
        self._shown: list[str] = []
        self._abstained = self._finished = False

    def run(self) -> Run:
        _limit(len(self._answer or ""))
        evidence = read_evidence(self._context, self._prompt)
        self._judge.start(evidence)
        self._editor = Editor(self._verdicts, evidence.prompt)
        splitter, length = Splitter(), 0
        while self._answer is None and (chunk := (yield Read())) is not None:
            _limit(length := length + len(chunk))
            yield from self._handle(splitter.feed(chunk))
        yield from self._handle([*splitter.feed(self._answer or ""), *splitter.close()])
        yield from self._show(self._editor.finish())
        self._abstained = self._must_abstain()
        self._finished = True
        if self._abstained:
            yield from self._show(self._fallback())

    def report(self) -> Report:
        """The report so far. It is `ok` only once the whole answer has passed."""
        verdicts = tuple(
            replace(verdict, end=sentence.end, text=sentence.text) if sentence.kind == "verbatim" else verdict
            for verdict, sentence in zip(self._verdicts, sentences_of(self._pieces), strict=False)
        )
        error = self._judge.error or (None if self._finished else _UNFINISHED)
        text, threshold = "".join(self._shown), self._policy.threshold
        return Report(text, verdicts, self._judge.identity, threshold, self._abstained, error)

    def _handle(self, pieces: list[Piece]) -> Run:
        self._judge.expect(piece.sentence for piece in pieces if piece.sentence and not piece.continues)
        for piece in pieces:
            verdict = None
            if piece.sentence and not piece.continues:
                verdict = yield from self._judge.verdict(piece.sentence)
                self._verdicts.append(verdict)
            self._pieces.append(piece)
            yield from self._show(self._apply_policy(piece, verdict))

    def _apply_policy(self, piece: Piece, verdict: Verdict | None) -> str:
        on_flag = self._policy.on_flag
        if on_flag == "report":
            return piece.source
        if on_flag == "mark":
            return annotated(piece, verdict)
        if on_flag == "raise" and verdict and not verdict.ok:
            self._verdicts[-1], self._finished = replace(verdict, action="drop"), True
            raise HallucinationError(self.report())
        return self._editor.add(piece, verdict)

    def _show(self, text: str) -> Run:
        if text:
            self._shown.append(text)
            yield text

    def _must_abstain(self) -> bool:
        withheld = any(verdict.action == "drop" for verdict in self._verdicts)
        if not withheld or any(map(_answers, self._verdicts)):
            return False
        return not (self._tool_call() if callable(self._tool_call) else self._tool_call)

    def _fallback(self) -> str:
        """The line that stands in for the answer, in a paragraph of its own."""
        failed = any(v.status == "unchecked" and v.reason != NO_EVIDENCE for v in self._verdicts)
        line = self._policy.fallback and (FAILURE_FALLBACK if failed else self._policy.fallback)
        shown = "".join(self._shown)
        line_breaks = shown[len(shown.rstrip()) :].count("\n")
        return "\n" * (2 - line_breaks) + line if line and shown.strip() else line


def _answers(verdict: Verdict) -> bool:
    """Whether the user gets something from this sentence: a verified claim, code or structured output."""
    if verdict.status == "passed_through":
        return not verdict.text.lower().startswith(REASONING_TAGS)
    return verdict.status == "supported" and verdict.action != "drop"


def _limit(length: int) -> None:
    if length > MAX_ANSWER:
        raise InputError(f"The answer is longer than {MAX_ANSWER:,} characters. Check it in parts.")
