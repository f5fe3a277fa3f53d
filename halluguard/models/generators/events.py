"""Reading the events of a streamed chat completion."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import httpx2
import openai

from halluguard.errors import ModelError
from halluguard.models.generators.base import Chunk, finish_of
from halluguard.models.generators.failures import FILTERED, BadReply, cause_of, is_too_long
from halluguard.models.generators.logprobs import TokenReader


class Events:
    """One response, with `count` replies in it."""

    def __init__(self, count: int = 1) -> None:
        self.replies: list[list[Chunk]] = [[] for _ in range(count)]
        self._finishes: list[Literal["stop", "length"] | None] = [None] * count
        self._tokens = [TokenReader() for _ in range(count)]
        self._prompt_tokens = self._output_tokens = 0
        self._taken = False

    def read(self, event: Any) -> None:
        if usage := event.usage:
            # llama.cpp counts each of several replies apart. Others may repeat a running total.
            earlier = self._output_tokens if len(self._finishes) > 1 else 0
            self._output_tokens = earlier + int(usage.completion_tokens or 0)
            self._prompt_tokens = int(usage.prompt_tokens or 0)
        for choice in event.choices or ():
            index = choice.index or 0
            text = (choice.delta and (choice.delta.content or choice.delta.refusal)) or ""
            if isinstance(text, list):  # Mistral's reasoning models send blocks
                text = "".join(block["text"] for block in text if block["type"] == "text")
            tokens = self._tokens[index].read(choice.logprobs and choice.logprobs.content)
            if text or tokens:
                self.replies[index].append(Chunk(text, tokens))
            if choice.finish_reason == "content_filter":
                raise ModelError(FILTERED)
            if choice.finish_reason and choice.finish_reason not in ("abort", "error"):
                self._finishes[index] = finish_of(choice.finish_reason)

    def take(self) -> list[Chunk]:
        """What is new of the first reply. White space waits for text, as the reply may yet be sent again."""
        new = self.replies[0]
        self._taken = self._taken or any(chunk.text.strip() or chunk.finish for chunk in new[-1:])
        if not self._taken:
            return []
        self.replies[0] = []
        return new

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the reading. A reply is whole once it has a finish reason, however the connection ends."""
        cause = "ended a reply before it was finished. See the server's log."
        try:
            yield
        except (openai.OpenAIError, httpx2.TransportError) as error:  # older clients do not wrap the second
            if is_too_long(error) and not self._taken:
                raise
            cause = cause_of(error)
        except (ValueError, TypeError, AttributeError, LookupError):
            cause = "sent something other than a chat completion. Check the URL, and the server's log."
        if not all(self._finishes):
            raise BadReply(cause, after_text=self._taken)
        self.replies[0].append(Chunk("", (), self._prompt_tokens, self._output_tokens))
        for reply, finish in zip(self.replies, self._finishes, strict=True):
            reply.append(Chunk("", finish=finish))
