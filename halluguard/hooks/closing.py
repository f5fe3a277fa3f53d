"""Closing a stream that other people's generators have wrapped.

Closing a generator does not close the one that it is looping over. A provider's stream refers to itself, so
it would then stay open, with its model writing, until Python next collects garbage.
"""

import gc
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeVar

T = TypeVar("T")


def closing_all(stream: Iterable[T]) -> Generator[T, None, None]:
    """The same items. Closing this closes the stream, and each generator under it."""
    try:
        for item in stream:  # noqa: UP028 (`yield from` would close the first before we see what it holds)
            yield item
    finally:
        for generator in _nested(stream, GeneratorType):
            generator.close()


async def aclosing_all(stream: AsyncIterable[T]) -> AsyncGenerator[T, None]:
    """`closing_all`, for `async for`."""
    try:
        async for item in stream:
            yield item
    finally:
        for generator in _nested(stream, AsyncGeneratorType):
            await generator.aclose()


def _nested(stream: object, kind: type) -> list[Any]:
    """The generator and those that its paused frame holds, outermost first. A finished one holds none.

    Ours close what they hold by themselves, in the thread or the task that is reading it.
    """
    found: list[Any] = [stream] if isinstance(stream, kind) else []
    for generator in found:
        frame = generator.gi_frame if kind is GeneratorType else generator.ag_frame
        if frame and not frame.f_globals.get("__name__", "").startswith("halluguard."):
            found += (
                held for held in gc.get_referents(generator) if type(held) is kind and held not in found
            )
    return [each for each in found if not (each.gi_running if kind is GeneratorType else each.ag_running)]
