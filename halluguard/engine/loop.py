"""The loop over one answer: it reads the text, splits it, and hands the pieces to the pipeline."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

from halluguard import tracing
from halluguard.engine.events import Read, Run
from halluguard.engine.fields import FieldJudge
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
    def over_values(cls, policy: Policy, values: Sequence[tuple[Inputs, str]]) -> list[Self]:
        """A loop for each JSON value or call. They have the same evidence, and the first judges them all."""
        limit_length(max((len(text) for _, text in values), default=0))
        blocks = {
            Pipeline(policy, inputs, None, text): Sentence(0, len(text), text, "verbatim", block="json")
            for inputs, text in values
        }
        return [cls("check", pipeline, partial(_read_value, pipeline, blocks)) for pipeline in blocks]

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


def _read_value(pipeline: Pipeline, blocks: Mapping[Pipeline, Sentence]) -> Run:
    if pipeline is next(iter(blocks)):
        for each in blocks:
            each.judge.identify(pipeline.evidence)
        yield from FieldJudge.prepare(((p.fields, block) for p, block in blocks.items()), pipeline.review)
        for each in blocks:  # a review that failed did so for them all
            each.shared_notes = tuple(pipeline.review.notes)
    yield from pipeline.handle([Piece("", blocks[pipeline], Place(0))])


def limit_length(length: int) -> None:
    if length > MAX_ANSWER:
        raise InputError(f"The answer is longer than {MAX_ANSWER:,} characters. Check it in parts.")
