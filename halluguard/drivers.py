"""Drivers do the waiting for the loop: they read its chunks, run its model calls and hand on its text."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import closing
from typing import Any, Self

from halluguard.detectors.base import Call
from halluguard.errors import ModelError
from halluguard.report import Report
from halluguard.shars import Loop, Read, Request, Run
from halluguard.upstream import AsyncUpstream, Upstream


def run_alone(loop: Loop) -> Report:
    """Check one finished answer."""
    run = loop.run()
    while _advance(run) is not None:
        pass
    return loop.report()


def run_together(loops: Sequence[Loop]) -> list[Report | Exception]:
    """Check finished answers side by side, so that their model calls share batches."""
    outcomes: dict[Loop, Report | Exception] = {}
    runs = {loop: loop.run() for loop in loops}
    replies: dict[Loop, Any] = dict.fromkeys(loops)
    while replies:
        asked: dict[Loop, list[Call]] = {}
        for loop, reply in replies.items():
            try:
                request = _resume(runs[loop], reply)
                while isinstance(request, str):
                    request = _resume(runs[loop], None)
            except Exception as error:  # even a context that fails while it is read loses only its own row
                outcomes[loop] = error
                continue
            if isinstance(request, list):
                asked[loop] = request
            else:
                outcomes[loop] = loop.report()
        replies = dict(zip(asked, _perform_together(list(asked.values())), strict=True))
    return [outcomes[loop] for loop in loops]


def _perform_together(requests: list[list[Call]]) -> list[list[Any] | Exception]:
    merged = _perform([call for calls in requests for call in calls])
    if isinstance(merged, Exception):  # let the failure fall only on the answer that caused it
        return [merged] if len(requests) == 1 else [_perform(calls) for calls in requests]
    results = iter(merged)
    return [[next(results) for _ in calls] for calls in requests]


def _perform(calls: list[Call]) -> list[Any] | Exception:
    """Run each model once, on all its inputs. A failure is returned, for the loop to decide what it means."""
    results: list[Any] = [None] * len(calls)
    try:
        batches: dict[Callable[[list[Any]], Sequence[Any]], list[int]] = defaultdict(list)
        for index, call in enumerate(calls):
            batches[call.model].append(index)
        for model, indices in batches.items():
            outputs = model([calls[index].input for index in indices])
            if len(outputs) != len(indices):
                raise ModelError("A detector's model gave the wrong number of results. Give one per input.")
            for index, output in zip(indices, outputs, strict=True):
                results[index] = output
    except Exception as error:
        return error
    return results


def _resume(run: Run, reply: Any) -> Request | None:
    try:
        return run.throw(reply) if isinstance(reply, Exception) else run.send(reply)
    except StopIteration:
        return None


def _advance(run: Run, chunk: str | None = None) -> Read | str | None:
    """Do all the computing there is, until the loop needs a chunk, has text to show or has ended."""
    request = _resume(run, chunk)
    while isinstance(request, list):
        request = _resume(run, _perform(request))
    return request


def _drive(run: Run, upstream: Upstream) -> Generator[str, None, None]:
    with closing(upstream):
        upstream.start()  # first, so that the evidence is indexed while the model works on its first token
        chunk = None
        while (request := _advance(run, chunk)) is not None:
            chunk = upstream.read() if isinstance(request, Read) else (yield request)


async def _adrive(run: Run, upstream: AsyncUpstream) -> AsyncGenerator[str, None]:
    try:
        upstream.start()
        chunk = None
        while (request := await asyncio.to_thread(_advance, run, chunk)) is not None:
            chunk = await upstream.read() if isinstance(request, Read) else (yield request)
    finally:
        await upstream.close()


class _Reporting:
    _loop: Loop

    @property
    def report(self) -> Report:
        """Until the stream has ended, it covers the text so far, has an `error`, and is not `ok`."""
        return self._loop.report()


class Stream(_Reporting):
    """Yields checked text. Closing it, or leaving its `with` block, closes the model's stream."""

    def __init__(self, loop: Loop, upstream: Upstream) -> None:
        self._loop, self._upstream = loop, upstream
        self._texts = _drive(loop.run(), upstream)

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

    def __init__(self, loop: Loop, upstream: AsyncUpstream) -> None:
        self._loop, self._upstream = loop, upstream
        self._texts = _adrive(loop.run(), upstream)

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
