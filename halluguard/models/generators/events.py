"""Reading the events of a streamed chat completion."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from halluguard.errors import ModelError
from halluguard.models.generators.base import Chunk
from halluguard.models.generators.logprobs import TokenReader
from halluguard.models.generators.retries import FAILURES, BadReply


class Events:
    """One response, with `count` replies in it."""

    def __init__(self, count: int = 1) -> None:
        self._finishes: list[Literal["stop", "length"] | None] = [None] * count
        self._tokens = [TokenReader() for _ in range(count)]
        self._prompt_tokens = self._output_tokens = 0
        self.began = False  # there has been text that is not just white space

    def read(self, event: Any) -> list[tuple[int, Chunk]]:
        """The new text in an event, with the index of its reply."""
        if usage := event.usage:
            # llama.cpp counts each of several replies apart. Others may repeat a running total.
            earlier = self._output_tokens if len(self._finishes) > 1 else 0
            self._output_tokens = earlier + int(usage.completion_tokens or 0)
            self._prompt_tokens = int(usage.prompt_tokens or 0)
        found = []
        for choice in event.choices or ():
            index = choice.index or 0
            text = (choice.delta and (choice.delta.content or choice.delta.refusal)) or ""
            tokens = self._tokens[index].read(choice.logprobs and choice.logprobs.content)
            self.began |= bool(text.strip())
            if text or tokens:
                found.append((index, Chunk(text, tokens)))
            if choice.finish_reason == "content_filter":
                raise ModelError(
                    "The server's content filter stopped the reply. Change the prompt or context."
                )
            if choice.finish_reason and choice.finish_reason not in ("abort", "error"):
                self._finishes[index] = "length" if choice.finish_reason == "length" else "stop"
        return found

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the reading. A reply is whole once it has a finish reason, however the connection ends."""
        try:
            yield
        except FAILURES:
            if not all(self._finishes):
                raise
        except (ValueError, TypeError, AttributeError, IndexError):
            raise BadReply("sent something other than a chat completion") from None

    def endings(self) -> list[Chunk]:
        """The last chunk of each reply. The first holds the usage of all."""
        if not all(self._finishes):
            raise BadReply("ended a reply before it was finished")
        first, *others = self._finishes
        usage = Chunk("", (), self._prompt_tokens, self._output_tokens, first)
        return [usage, *(Chunk("", finish=finish) for finish in others)]
