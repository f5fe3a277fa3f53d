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
    first: Iterable[T], rest: AsyncIterable[Any] | list[Any], read: Callable[[Any], T] = _same
) -> AsyncGenerator[T, None]:
    """`chained`, for `async for`."""
    try:
        for item in first:
            yield item
        if isinstance(rest, list):
            for part in rest:
                yield read(part)
        else:
            async for part in rest:
                yield read(part)
    finally:
        if isinstance(rest, AsyncGenerator):
            await rest.aclose()


def resumable(replies: Iterable[Any], read: Callable[[Any], Chunk] = _same) -> Generator[Chunk, None, None]:
    """No provider's client retries a stream that has begun, so the loop is told to ask for the rest."""
    with _interruptible(read) as noted:
        yield from chained([], replies, noted)


async def aresumable(
    replies: AsyncIterable[Any] | list[Any], read: Callable[[Any], Chunk] = _same
) -> AsyncGenerator[Chunk, None]:
    """`resumable`, for `async for`."""
    with _interruptible(read) as noted:
        async with aclosing(achained([], replies, noted)) as chunks:
            async for chunk in chunks:
                yield chunk


@contextmanager
def _interruptible(read: Callable[[Any], Chunk]) -> Iterator[Callable[[Any], Chunk]]:
    began = False

    def noted(reply: Any) -> Chunk:
        nonlocal began
        chunk = read(reply)
        began |= bool(chunk.text)
        return chunk

    try:
        yield noted
    except Exception as error:
        if not began or isinstance(error, HalluguardError):
            raise
        raise Interrupted(
            f"The model's stream was cut by a {type(error).__name__}. Check the connection to it."
        ) from error
