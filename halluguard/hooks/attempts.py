"""A framework's model stream on its way to the guard: begun by the hook, closed early, or cut midway."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Sequence
from contextlib import aclosing, closing
from typing import Any, TypeVar

from halluguard.errors import HalluguardError
from halluguard.guard import Guard
from halluguard.models import generators
from halluguard.models.generators import Chunk, Interrupted, Prompt, refusals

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


def resumable(
    model: generators.Generator, send: Callable[[Prompt], Generator[Chunk, None, None]], prompt: Prompt
) -> Generator[Chunk, None, None]:
    """The stream that `send` opens, which is opened again without any setting that the model refuses."""
    sent, began = refusals.allowed(model, prompt), False
    while True:
        try:
            with closing(send(sent)) as chunks:
                for chunk in chunks:
                    began |= bool(chunk.text)
                    yield chunk
            return
        except Exception as error:
            sent = _after_failure(model, sent, error, began)


async def aresumable(
    model: generators.Generator, send: Callable[[Prompt], AsyncGenerator[Chunk, None]], prompt: Prompt
) -> AsyncGenerator[Chunk, None]:
    """`resumable`, for `async for`."""
    sent, began = refusals.allowed(model, prompt), False
    while True:
        try:
            async with aclosing(send(sent)) as chunks:
                async for chunk in chunks:
                    began |= bool(chunk.text)
                    yield chunk
            return
        except Exception as error:
            sent = _after_failure(model, sent, error, began)


def _after_failure(model: generators.Generator, sent: Prompt, error: Exception, began: bool) -> Prompt:
    """No provider's client retries a stream that has begun, so the loop is told to ask for the rest."""
    if isinstance(error, HalluguardError):
        raise error
    if began:
        raise Interrupted(
            f"The model's stream was cut by a {type(error).__name__}. Check the connection to it."
        ) from error
    return refusals.mended(model, sent, error)
