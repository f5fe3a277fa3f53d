"""Reading ahead, closing and failing."""

import asyncio
import contextvars
import itertools
import threading

import pytest

from halluguard import Guard, HallucinationError, InputError
from halluguard.engine.upstream import READ_AHEAD
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector
from tests.waiting import PATIENCE

REQUEST = contextvars.ContextVar("request")


def guard(*script, **settings):
    return Guard(detector=ScriptedDetector(*script), **settings)


class Source:
    """A client's stream object: it has to be closed, even if it was never read."""

    def __init__(self, chunks):
        self.chunks, self.read, self.closed = iter(chunks), 0, threading.Event()

    def __iter__(self):
        for chunk in self.chunks:
            self.read += 1
            yield chunk

    def close(self):
        self.closed.set()


class AsyncSource(Source):
    async def __aiter__(self):
        for chunk in self:
            yield chunk
            await asyncio.sleep(0)

    async def close(self):
        self.closed.set()


@pytest.fixture(params=["sync", "async", "async over sync"])
def consume(request):
    """Streams chunks through a guard, taking at most `take` texts. Leaves what happened on itself."""

    def run(guard, chunks, take=None, **arguments):
        run.texts = []
        run.source = (AsyncSource if request.param == "async" else Source)(chunks)

        async def in_a_loop():
            async with guard.astream(run.source, context="x", **arguments) as run.stream:
                while len(run.texts) != take and (text := await anext(run.stream, None)):
                    run.texts.append(text)

        if request.param == "sync":
            with guard.stream(run.source, context="x", **arguments) as run.stream:
                for text in itertools.islice(run.stream, take):
                    run.texts.append(text)
        else:
            asyncio.run(in_a_loop())
        return "".join(run.texts)

    return run


def test_the_source_is_read_while_a_sentence_is_checked(consume):
    read_on = threading.Event()

    def chunks():
        yield from ["Tea is $1. R", *"ice is $2."]
        read_on.set()

    def script(sentence, evidence):
        return 0.0 if read_on.wait(PATIENCE) else 1.0

    assert consume(guard(script), chunks()) == "Tea is $1. Rice is $2."


def test_evidence_is_indexed_while_the_first_token_is_awaited(consume):
    asked, indexed = threading.Event(), threading.Event()

    class Indexing(ScriptedDetector):
        def start(self, evidence):
            assert asked.wait(PATIENCE)
            indexed.set()
            return super().start(evidence)

    def chunks():
        asked.set()
        yield "Tea is $1." if indexed.wait(PATIENCE) else ""

    assert consume(Guard(detector=Indexing()), chunks()) == "Tea is $1."


def test_a_sentence_does_not_wait_for_the_next_verdict(consume):
    shared = guard()
    assert consume(shared, ["Tea is $1. Jam is $2. Rice is $3."], take=1) == "Tea is $1."
    assert len(shared.detector.batches) == len(shared.detector.batches[0]) == 1


@pytest.mark.parametrize("take", [0, 1])
def test_stopping_closes_an_endless_source(consume, take):
    consume(guard(), itertools.repeat("Tea is $1. "), take=take)
    assert consume.source.closed.wait(PATIENCE)
    assert consume.source.read < 6 * READ_AHEAD
    assert not consume.stream.report.ok
    assert consume.stream.report.text == "".join(consume.texts)


def test_an_abandoned_stream_closes_its_source():
    source = Source(itertools.repeat("Tea is $1. "))
    for _ in guard().stream(source, context="x"):
        break
    assert source.closed.wait(PATIENCE)


def test_raising_closes_the_source(consume):
    with pytest.raises(HallucinationError) as caught:
        consume(guard("$90", on_flag="raise"), itertools.cycle(["Tea is $1. ", "Jam is $90. "]))
    assert consume.texts == ["Tea is $1."]
    assert caught.value.report == consume.stream.report
    assert consume.source.closed.wait(PATIENCE)


def test_a_broken_source_keeps_its_error_and_shows_no_half_sentence(consume):
    def chunks():
        yield "Tea is $1. Jam is $9"
        raise ConnectionError

    with pytest.raises(ConnectionError):
        consume(guard(), chunks())
    assert consume.texts == ["Tea is $1."]
    assert not consume.stream.report.ok


@pytest.mark.parametrize("chunk", [None, b"Jam", {"text": "Jam"}])
def test_a_chunk_of_another_type_is_refused(consume, chunk):
    with pytest.raises(InputError, match=type(chunk).__name__):
        consume(guard(), ["Tea", chunk])
    assert consume.source.closed.is_set()


def test_the_source_sees_the_callers_context(consume):
    def chunks():
        yield f"Tea is ${REQUEST.get()}."

    token = REQUEST.set(7)
    assert consume(guard(), chunks()) == "Tea is $7."
    REQUEST.reset(token)


@pytest.mark.parametrize("calls_tool", [True, False])
def test_a_tool_call_at_the_very_end_spares_the_fallback(consume, calls_tool):
    seen = []

    def chunks():
        yield "Jam is $90."
        seen.append(calls_tool)

    assert consume(guard("$90"), chunks(), tool_call=lambda: seen[0]) == ("" if calls_tool else FALLBACK)


async def test_the_event_loop_runs_during_a_check():
    loop = asyncio.get_running_loop()

    def needs_the_loop(sentence, evidence):
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, 0.0), loop).result(PATIENCE)

    shared = guard(needs_the_loop)
    assert (await shared.acheck("Tea is $1.", context="x")).ok
    assert (await shared.acheck_many([{"response": "Tea is $1.", "context": "x"}]))[0].ok
    assert [text async for text in shared.astream(AsyncSource("Tea is $1."), context="x")] == ["Tea is $1."]


async def test_cancelling_closes_a_source_that_is_waiting():
    waiting, closed = asyncio.Event(), asyncio.Event()

    async def chunks():
        try:
            yield "Tea"
            waiting.set()
            await asyncio.Event().wait()
        finally:
            closed.set()

    task = asyncio.ensure_future(anext(guard().astream(chunks(), context="x")))
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert closed.is_set()
    assert asyncio.all_tasks() == {asyncio.current_task()}
