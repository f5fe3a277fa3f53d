"""One request's worth of a generator's writing."""

from collections import deque
from collections.abc import Callable

from halluguard.engine.events import Asking, Read, Run
from halluguard.engine.loop import limit_length
from halluguard.engine.pipeline import Pipeline
from halluguard.engine.tokens import Tokens
from halluguard.meter import estimated_tokens
from halluguard.models.generators.base import Chunk, Interrupted


class Attempt:
    """Reads one stream, and can look ahead in it without losing text."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.tokens = Tokens()
        self.ended = False
        self.cut: Interrupted | None = None  # why it ended early
        self.out_of_tokens = False
        self.written = 0  # tokens
        self._pipeline = pipeline
        self._ahead: deque[str] = deque()
        self._reported = self._characters = 0

    @property
    def unread(self) -> str:
        return "".join(self._ahead)

    def read(self) -> Asking[str | None]:
        """The next text, or None at the end."""
        if not self._ahead:
            yield from self._fetch()
        return self._ahead.popleft() if self._ahead else None

    def read_to_end(self) -> Run:
        while not self.ended:
            yield from self._fetch()

    def look_ahead(self, patience: Callable[[], float]) -> Asking[str]:
        """The text that is still to be read, with all that arrives until the patience is used up."""
        while not self.ended and (seconds := patience()):
            yield from self._fetch(seconds)
        return self.unread

    def has_more(self) -> Asking[bool]:
        """Whether anything but white space is still to be read."""
        more = any(map(str.strip, self._ahead))
        while not more and not self.ended:
            yield from self._fetch()
            more = bool(self._ahead and self._ahead[-1].strip())
        return more

    def _fetch(self, timeout: float | None = None) -> Run:
        chunks = None
        try:
            chunks = None if self.ended else (yield Read(timeout))
        except Interrupted as error:
            self.cut = error
        if chunks is None:
            self.ended = True
            return
        for chunk in chunks:
            self.tokens.add(chunk)
        whole = Chunk.joined(chunks)
        self._pipeline.add_sources(whole.sources)
        self._ahead.append(whole.text)
        self.out_of_tokens |= whole.finish == "length"
        self._reported += whole.output_tokens
        self._characters += len(whole.text)
        limit_length(self._characters)
        before, self.written = self.written, self._reported or estimated_tokens(self._characters)
        self._pipeline.meter.add(prompt_tokens=whole.prompt_tokens, output_tokens=self.written - before)
