"""Checked text as it comes. These drivers read the model's chunks for the loop, and hand on what it shows."""

from collections.abc import AsyncGenerator, Generator, Sequence
from functools import partial
from typing import Any, Self

from halluguard.engine.drivers import advance, off_loop
from halluguard.engine.events import Read, Run, Write
from halluguard.engine.loop import Loop
from halluguard.engine.upstream import AsyncUpstream, Upstream, as_chunk
from halluguard.errors import InputError
from halluguard.models.generators.base import Chunk
from halluguard.report import Report, Verdict

# A server writes on into its socket whether we read or not. A local model would only burn the cores that
# the check needs, on text that a rejection may throw away.
_GENERATOR_AHEAD = 16  # chunks


def _drive(run: Run, upstream: Upstream) -> Generator[str, None, None]:
    try:
        upstream.start()  # first, so that the evidence is indexed while the model works on its first token
        reply: Any = None
        while (request := advance(run, reply)) is not None:
            reply = None
            if isinstance(request, Read):
                reply = upstream.read()
            elif isinstance(request, Write):
                upstream.close()
                try:
                    upstream = Upstream(request.generator.stream(request.prompt), _GENERATOR_AHEAD)
                    upstream.start()
                except Exception as error:
                    reply = error
            else:
                yield request
    finally:
        upstream.close()


async def _adrive(run: Run, upstream: AsyncUpstream) -> AsyncGenerator[str, None]:
    try:
        upstream.start()
        reply: Any = None
        while (request := await off_loop(partial(advance, run, reply))) is not None:
            reply = None
            if isinstance(request, Read):
                reply = await upstream.read()
            elif isinstance(request, Write):
                await upstream.close()
                try:
                    upstream = AsyncUpstream(request.generator.astream(request.prompt), _GENERATOR_AHEAD)
                    upstream.start()
                except Exception as error:
                    reply = error
            else:
                yield request
    finally:
        await upstream.close()


class _Reporting:
    _loop: Loop

    @property
    def report(self) -> Report:
        """Until the answer has ended, it covers the text so far, has an `error`, and is not `ok`."""
        return self._loop.report()

    @property
    def verdicts(self) -> Sequence[Verdict]:
        """The verdicts so far, at no cost. The action of a sentence that is still waiting may change."""
        return self._loop.verdicts


class Stream(_Reporting):
    """Yields checked text. Closing it, or leaving its `with` block, closes the model's stream."""

    def __init__(self, loop: Loop, upstream: Upstream | None = None) -> None:
        self._loop, self._upstream = loop, upstream or Upstream(())
        self._texts = _drive(loop.run(), self._upstream)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        return next(self._texts)

    def close(self) -> None:
        self._texts.close()
        self._upstream.close()  # a generator that never started runs no clean-up

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Reporting):
    """Yields checked text. Closing it, or leaving its `async with` block, closes the model's stream."""

    def __init__(self, loop: Loop, upstream: AsyncUpstream | None = None) -> None:
        self._loop, self._upstream = loop, upstream or AsyncUpstream(())
        self._texts = _adrive(loop.run(), self._upstream)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        return await anext(self._texts)

    async def aclose(self) -> None:
        await self._texts.aclose()
        await self._upstream.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Feed(_Reporting):
    """Checks each chunk in the caller's thread, as it is handed over."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._run = loop, loop.run()
        self._closed = False
        advance(self._run)

    def push(self, chunk: str | Chunk) -> str:
        """Take the next chunk. Returns the text that may now be shown, which is often none."""
        if self._closed:
            raise InputError("This feed is closed. Call `guard.feed` again for each answer.")
        return self._shown([as_chunk(chunk)])

    def close(self) -> str:
        """End the answer. Returns the rest of its text."""
        self._closed = True
        return self._shown(None)

    def _shown(self, chunks: list[Chunk] | None) -> str:
        texts = []
        while isinstance(request := advance(self._run, chunks), str):
            texts.append(request)
            chunks = None
        return "".join(texts)
