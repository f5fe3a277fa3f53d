"""Checked text as it comes. These drivers read the model's chunks for the loop, and hand on what it shows."""

from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from functools import partial
from typing import Any, Self

from halluguard.engine.drivers import advance, off_loop
from halluguard.engine.events import Event, Read, Run, Shown, Write
from halluguard.engine.loop import Loop
from halluguard.engine.upstream import AsyncUpstream, Upstream, as_chunk
from halluguard.errors import InputError
from halluguard.models.generators.base import Chunk
from halluguard.report import Report, Verdict

# A server writes on into its socket whether we read or not. A local model would only burn the cores that
# the check needs, on text that a rejection may throw away.
_GENERATOR_AHEAD = 16  # chunks


def _drive(run: Run, upstream: Upstream) -> Generator[Event, None, None]:
    try:
        upstream.start()  # first, so that the evidence is indexed while the model works on its first token
        reply: Any = None
        while (request := advance(run, reply)) is not None:
            reply = None
            if isinstance(request, Read):
                reply = upstream.read(request.timeout)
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


async def _adrive(run: Run, upstream: AsyncUpstream, owner: object) -> AsyncGenerator[Event, None]:
    try:
        upstream.start()
        reply: Any = None
        while (request := await off_loop(partial(advance, run, reply), owner)) is not None:
            reply = None
            if isinstance(request, Read):
                reply = await upstream.read(request.timeout)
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
        return self._loop.pipeline.report()

    @property
    def verdicts(self) -> Sequence[Verdict]:
        """The verdicts that are settled so far, at no cost."""
        return self._loop.pipeline.ledger.announced


class Stream(_Reporting):
    """Yields checked text. Closing it, or leaving its `with` block, closes the model's stream."""

    def __init__(self, loop: Loop, upstream: Upstream | None = None) -> None:
        self._loop, self._upstream = loop, upstream or Upstream(())
        self._events = _drive(loop.run(), self._upstream)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        return next(event.text for event in self._events if isinstance(event, Shown))

    def events(self) -> Generator[Event, None, None]:
        """The same text, with the verdicts and the report. Read these or the strings, not both."""
        return self._events

    def close(self) -> None:
        self._events.close()
        self._upstream.close()  # a generator that never started runs no clean-up

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Reporting):
    """Yields checked text. Closing it, or leaving its `async with` block, closes the model's stream."""

    def __init__(self, loop: Loop, owner: object, upstream: AsyncUpstream | None = None) -> None:
        self._loop, self._upstream = loop, upstream or AsyncUpstream(())
        self._events = _adrive(loop.run(), self._upstream, owner)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while not isinstance(event := await anext(self._events), Shown):
            pass
        return event.text

    def events(self) -> AsyncGenerator[Event, None]:
        """The same text, with the verdicts and the report. Read these or the strings, not both."""
        return self._events

    async def aclose(self) -> None:
        await self._events.aclose()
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
        return _text(self.events(as_chunk(chunk)))

    def close(self) -> str:
        """End the answer. Returns the rest of its text."""
        return _text(self.events(None))

    def events(self, chunk: str | Chunk | None) -> Iterator[Event]:
        """`push`, or with None `close`, as events. The work is done as they are read, so read them all."""
        if self._closed and chunk is not None:
            raise InputError("This feed is closed. Call `guard.feed` again for each answer.")
        self._closed = chunk is None
        chunks = None if chunk is None else [as_chunk(chunk)]
        while isinstance(event := advance(self._run, chunks), Event):
            chunks = None
            yield event


def _text(events: Iterator[Event]) -> str:
    return "".join(event.text for event in events if isinstance(event, Shown))
