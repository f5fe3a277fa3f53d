"""Drivers do the computing for the loop: they run its model calls, each model's in one batch."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from halluguard.detectors.base import Call, Steps, resume
from halluguard.engine.events import Event, Read, Run, Write
from halluguard.engine.loop import Loop
from halluguard.errors import ModelError
from halluguard.report import Report

T = TypeVar("T")

THREADS = 256  # one guard's async answers that may compute, or wait for a model, at once

_pools: WeakKeyDictionary[Any, ThreadPoolExecutor] = WeakKeyDictionary()
if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_pools.clear)  # threads do not survive a fork


def run_alone(loop: Loop) -> Report:
    """Check one finished answer."""
    run = loop.run()
    while advance(run) is not None:
        pass
    return loop.pipeline.report()


def run_steps(steps: Steps[T], perform: Callable[[list[Call]], list[Any] | Exception] | None = None) -> T:
    """Run a detector's computation to its result, outside any loop."""
    reply = None
    while not isinstance(calls := resume(steps, reply), StopIteration):
        reply = (perform or _perform)(calls)
    return calls.value


def run_together(loops: Sequence[Loop]) -> list[Report | Exception]:
    """Check finished answers side by side, so that their model calls share batches."""
    outcomes: dict[Loop, Report | Exception] = {}
    runs = {loop: loop.run() for loop in loops}
    replies: dict[Loop, Any] = dict.fromkeys(loops)
    while replies:
        asked: dict[Loop, list[Call]] = {}
        for loop, reply in replies.items():
            try:
                request = resume(runs[loop], reply)
                while isinstance(request, Event):
                    request = resume(runs[loop], None)
            except Exception as error:  # even a context that fails while it is read loses only its own row
                outcomes[loop] = error
                continue
            if isinstance(request, list):
                asked[loop] = request
            else:
                outcomes[loop] = loop.pipeline.report()
        replies = dict(zip(asked, perform_together(list(asked.values())), strict=True))
    return [outcomes[loop] for loop in loops]


def perform_together(requests: list[list[Call]]) -> list[list[Any] | Exception]:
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


def advance(run: Run, reply: Any = None) -> Read | Write | Event | None:
    """Do all the computing there is, until the loop needs a stream, has an event or has ended."""
    request = resume(run, reply)
    while isinstance(request, list):
        request = resume(run, _perform(request))
    return None if isinstance(request, StopIteration) else request


async def off_loop(function: Callable[[], T], owner: object = None) -> T:
    """Compute in a thread of ours. In the event loop's own few, we would hold up the application's work.

    Each `owner` has threads of its own, so that a guard whose detector hangs cannot stop another.
    """
    owner = owner or off_loop
    if owner not in _pools:
        _pools[owner] = ThreadPoolExecutor(THREADS, thread_name_prefix="halluguard-answer")
    return await asyncio.get_running_loop().run_in_executor(_pools[owner], copy_context().run, function)
