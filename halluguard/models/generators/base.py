"""The generator protocol: a model that writes, and that can carry on from text that it is given."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from halluguard.errors import ModelError
from halluguard.text.sentence import Token

T = TypeVar("T")
R = TypeVar("R")

_CARRY_ON = (
    "Continue your answer from exactly where it stops. Write only what comes next, in the same format, "
    "with no preamble and without repeating anything. If the answer is complete, write nothing."
)


class Interrupted(ModelError):
    """A stream began, and was cut before its end. The loop asks for the rest."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """One request to a generator."""

    messages: Sequence[Any]  # ours are {"role": ..., "content": ...}; a caller's are passed on as they came
    prefix: str = ""  # how the reply begins: the accepted text, with no white space at its end
    temperature: float | None = None  # None leaves it to the generator
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()  # the reply ends before the first of these; a generator may ignore them
    logprobs: bool = False  # whether to fill in `Chunk.tokens`
    attempt: int = 0  # tells a repeated request from the earlier one, for a generator with a seed
    limit_name: str = ""  # the field for `max_tokens`, where the server has refused its client's own

    @classmethod
    def asking(cls, text: str, **settings: Any) -> "Prompt":
        """A prompt of one user message."""
        return cls(({"role": "user", "content": text},), **settings)

    def as_turns(self) -> list[Any]:
        """The messages for a model that cannot continue an open reply, and must be asked to."""
        asked = [{"role": "assistant", "content": self.prefix}, {"role": "user", "content": _CARRY_ON}]
        return [*self.messages, *(asked if self.prefix else ())]


@dataclass(frozen=True, slots=True)
class Chunk:
    """Part of a reply, or a whole one. It holds only new text, never the prefix. Counts add up."""

    text: str
    tokens: tuple[Token, ...] = ()
    prompt_tokens: int = 0
    output_tokens: int = 0  # 0 where unknown; a server tells only at the end
    finish: Literal["stop", "length"] | None = None
    sources: tuple[Any, ...] = ()  # evidence from here on, such as what a provider's own tool has found

    @classmethod
    def joined(cls, chunks: Iterable["Chunk"]) -> "Chunk":
        parts = list(chunks)
        return cls(
            "".join(part.text for part in parts),
            tuple(token for part in parts for token in part.tokens),
            sum(part.prompt_tokens for part in parts),
            sum(part.output_tokens for part in parts),
            next((part.finish for part in parts if part.finish), None),
            tuple(source for part in parts for source in part.sources),
        )


def finish_of(reason: object) -> Literal["stop", "length"] | None:
    """A provider's reason for the end of a reply, as a `Chunk` holds it."""
    if not reason:
        return None
    return "length" if str(reason).lower() in ("length", "max_tokens") else "stop"


class Generator(ABC):
    """A language model. One generator serves many answers at once, and only `stream` is required."""

    name: str = "custom"  # names the model, in reports and calibrations
    in_process: bool = False  # it runs here, so a long reply holds up the answers that it is writing
    identity: Hashable = None  # the model and its server, under which what is learnt of it is kept
    concurrency: int = 8  # how many prompts `sample` sends at once

    @abstractmethod
    def stream(self, prompt: Prompt) -> Iterable[Chunk]:
        """Write what follows `prompt.prefix`. The reader may close the stream early, to stop the model."""

    def astream(self, prompt: Prompt) -> AsyncIterable[Chunk] | Iterable[Chunk]:
        """The same, for async callers. A plain iterable is read in a thread, so it must start lazily."""
        return self.stream(prompt)

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        """A whole reply to each prompt, in order. Equal prompts get independent replies."""
        return in_threads(self._reply, prompts, self.concurrency)

    def reviewers(self) -> list["Generator"]:
        """The models behind this one, in the order to try them. Each must earn trust for itself."""
        return [self]

    def _reply(self, prompt: Prompt) -> Chunk:
        return Chunk.joined(self.stream(prompt))


def in_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Each item's result, in order. A single item needs no pool, whose hung thread would block the exit."""
    if len(items) == 1:
        return [function(items[0])]
    context = copy_context()
    with ThreadPoolExecutor(threads, thread_name_prefix="halluguard-request") as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
