"""The loop over one answer: it reads the text, splits it, and hands the pieces to the pipeline."""

import time
from collections.abc import Callable
from typing import Self

from halluguard import tracing
from halluguard.engine.events import Read, Run
from halluguard.engine.inputs import Inputs
from halluguard.engine.pipeline import Pipeline, RewriteStep
from halluguard.engine.tokens import Tokens
from halluguard.errors import InputError
from halluguard.models.generators.base import Chunk
from halluguard.policy import Policy
from halluguard.text.sentence import Sentence
from halluguard.text.split.outline import Place
from halluguard.text.split.splitter import Piece, Splitter

MAX_ANSWER = 1_000_000  # characters


class Loop:
    """Runs one answer through its pipeline. `read` supplies the pieces, and a driver does the waiting."""

    def __init__(self, operation: str, pipeline: Pipeline, read: Callable[[], Run]) -> None:
        self.pipeline = pipeline
        self._operation, self._read = operation, read
        self._trace = tracing.current_context()

    @classmethod
    def over(
        cls, policy: Policy, inputs: Inputs, whole: Chunk | None = None, rewriter: RewriteStep | None = None
    ) -> Self:
        """The loop over a finished answer, or over one that it asks for chunk by chunk."""
        pipeline = Pipeline(policy, inputs, rewriter, whole.text if whole else None)
        return cls("check" if whole else "stream", pipeline, lambda: _read(pipeline, whole))

    @classmethod
    def over_value(cls, policy: Policy, inputs: Inputs, text: str) -> Self:
        """The loop over one JSON value: structured output, or the arguments of a call."""
        limit_length(len(text))
        pipeline = Pipeline(policy, inputs, None, text)
        return cls("check", pipeline, lambda: _read_value(pipeline, text))

    def run(self) -> Run:
        started, pipeline = time.time_ns(), self.pipeline
        try:
            pipeline.open()
            yield from self._read()
            yield from pipeline.finish()
        finally:
            tracing.record(
                pipeline.report, operation=self._operation, started_ns=started, context=self._trace
            )


def _read(pipeline: Pipeline, whole: Chunk | None) -> Run:
    splitter, tokens, length = Splitter(), Tokens(), 0

    def split(chunk: Chunk, *, last: bool = False) -> list[Piece]:
        nonlocal length
        limit_length(length := length + len(chunk.text))
        pipeline.add_sources(chunk.sources)
        pieces = splitter.feed(chunk.text) + (splitter.close() if last else [])
        if not pipeline.policy.detector.needs_logprobs:
            return pieces
        tokens.add(chunk)
        return list(map(tokens.attach, pieces))

    pipeline.judge.start(pipeline.evidence)
    while whole is None:
        yield from pipeline.release_reviewed()
        try:
            chunks = yield Read(pipeline.queue.timeout())
        except Exception:  # the sentences that were complete are still shown, as they are with no reviewer
            yield from pipeline.release_reviewed(last=True)
            raise
        if chunks is None:
            break
        for chunk in chunks:
            yield from pipeline.handle(split(chunk))
    yield from pipeline.handle(split(whole or Chunk(""), last=True))


def _read_value(pipeline: Pipeline, text: str) -> Run:
    pipeline.judge.identify(pipeline.evidence)
    yield from pipeline.handle([Piece("", Sentence(0, len(text), text, "verbatim", block="json"), Place(0))])


def limit_length(length: int) -> None:
    if length > MAX_ANSWER:
        raise InputError(f"The answer is longer than {MAX_ANSWER:,} characters. Check it in parts.")
