"""A framework's model stream on its way to the guard: begun by the hook, closed early, or cut midway."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar

from halluguard.errors import HalluguardError
from halluguard.guard import Guard
from halluguard.models.generators import Chunk, Interrupted, Prompt

T = TypeVar("T")


def first_prompt(guard: Guard, messages: Sequence[Any]) -> Prompt:
    """What the guard would ask for, if it began the answer itself."""
    limit = guard.repair.max_tokens if guard.on_flag == "repair" else None
    return Prompt(messages, max_tokens=limit, logprobs=guard.detector.needs_logprobs)


def _same(item: Any) -> Any:
    return item


def chained(
    first: Iterable[T], rest: Iterable[Any], read: Callable[[Any], T] = _same
) -> Generator[T, None, None]:
    """What has been read of a stream, and then the rest. Closing this closes that, and so stops the model."""
    try:
        yield from first
        yield from map(read, rest)
    finally:
        if isinstance(rest, Generator):
            rest.close()


async def achained(
    first: Iterable[T], rest: AsyncIterable[Any], read: Callable[[Any], T] = _same
) -> AsyncGenerator[T, None]:
    """`chained`, for `async for`."""
    try:
        for item in first:
            yield item
        async for part in rest:
            yield read(part)
    finally:
        if isinstance(rest, AsyncGenerator):
            await rest.aclose()


def resumable(chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    """No provider's client retries a stream that has begun, so the loop is told to ask for the rest."""
    with _interruptible() as note:
        yield from chained([], chunks, note)


async def aresumable(chunks: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
    """`resumable`, for `async for`."""
    with _interruptible() as note:
        async with aclosing(achained([], chunks, note)) as noted:
            async for chunk in noted:
                yield chunk


@contextmanager
def _interruptible() -> Iterator[Callable[[Chunk], Chunk]]:
    began = False

    def note(chunk: Chunk) -> Chunk:
        nonlocal began
        began |= bool(chunk.text)
        return chunk

    try:
        yield note
    except Exception as error:
        if not began or isinstance(error, HalluguardError):
            raise
        raise Interrupted(
            f"The model's stream was cut by a {type(error).__name__}. Check the connection to it."
        ) from error
