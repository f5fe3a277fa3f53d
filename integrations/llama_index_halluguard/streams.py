"""Putting the first chunk back on a stream. Closing the result closes the rest, and so stops the model."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from typing import TypeVar

T = TypeVar("T")


def resumed(first: T, rest: Iterator[T]) -> Generator[T, None, None]:
    try:
        yield first
        yield from rest
    finally:
        if isinstance(rest, Generator):
            rest.close()


async def aresumed(first: T, rest: AsyncIterator[T]) -> AsyncGenerator[T, None]:
    try:
        yield first
        async for chunk in rest:
            yield chunk
    finally:
        if isinstance(rest, AsyncGenerator):
            await rest.aclose()
