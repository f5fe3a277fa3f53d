"""Reading the events of a streamed chat completion."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from halluguard.errors import ModelError
from halluguard.models.generators.base import Chunk
from halluguard.models.generators.retries import FAILURES, BadReply
from halluguard.models.generators.settings import entropy_of
from halluguard.text.sentence import Token


class Events:
    """One response, with `count` replies in it."""

    def __init__(self, count: int = 1) -> None:
        self._finishes: list[Literal["stop", "length"] | None] = [None] * count
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(count)]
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
            listed = (choice.logprobs and choice.logprobs.content) or ()
            tokens = tuple(self._token(index, token) for token in listed)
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

    def endings(self, *, need_text: bool = False) -> list[Chunk]:
        """The last chunk of each reply. The first holds the usage of all."""
        if not all(self._finishes):
            raise BadReply("ended a reply before it was finished")
        first, *others = self._finishes
        if need_text and not self.began and first == "stop":
            raise BadReply("gave an empty reply")
        usage = Chunk("", (), self._prompt_tokens, self._output_tokens, first)
        return [usage, *(Chunk("", finish=finish) for finish in others)]

    def _token(self, index: int, token: Any) -> Token:
        """A token that holds part of a character has a placeholder for its text, so the bytes are read."""
        text = self._decoders[index].decode(bytes(token.bytes)) if token.bytes else token.token or ""
        logprob = float(token.logprob)
        likely = [float(other.logprob) for other in token.top_logprobs or () if other.logprob is not None]
        return Token(text, logprob, entropy_of(likely or [logprob]))
