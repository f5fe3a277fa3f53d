"""The proxy's cost beside `guard.astream`, and how it holds many streams at once.

python -m benchmarks.proxy overhead FILE [ANSWERS]     the default detector, on answers with their evidence
python -m benchmarks.proxy load [STREAMS] [ROUNDS]     a scripted detector

The upstream is scripted. It, the proxy and the client each have a process of their own.
"""

import asyncio
import json
import multiprocessing
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

import httpx2
import psutil
import uvicorn
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from benchmarks.timing import shuffled, table, tokens
from halluguard import Guard
from halluguard.evidence.passages import Evidence
from halluguard.openai.link import EVENT_STREAM, as_events
from halluguard.rows import Row
from halluguard.server import listening
from halluguard.testing import ScriptedDetector

TOKENS_A_SECOND = 50
LOAD_TOKENS_A_SECOND = 20

_HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}


async def _says(scope: Scope, receive: Receive, send: Send) -> None:
    """Streams the request's `say`, a token every `pause` seconds."""
    body = await Request(scope, receive).json()

    async def events() -> AsyncIterator[bytes]:
        start = time.perf_counter()
        for number, token in enumerate(tokens(body["say"])):
            await asyncio.sleep(start + number * body["pause"] - time.perf_counter())
            yield as_events([_HEAD | {"choices": [{"index": 0, "delta": {"content": token}}]}])
        yield as_events([_HEAD | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}])
        yield b"data: [DONE]\n\n"

    await StreamingResponse(events(), media_type=EVENT_STREAM)(scope, receive, send)


def _upstream(pipe: Connection) -> None:
    with listening.listen("127.0.0.1", 0) as listener:
        pipe.send(f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(_says, lifespan="off", log_level="error", timeout_keep_alive=600)
        uvicorn.Server(config).run([listener])


def _proxy(pipe: Connection, make: Callable[[], Guard], upstream: str) -> None:
    with listening.serve(make(), port=0, upstream=upstream) as url:
        pipe.send(url)
        pipe.recv()


@contextmanager
def _process(target: Callable[..., None], *arguments: object) -> Iterator[tuple[str, psutil.Process]]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=target, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield ours.recv(), psutil.Process(process.pid)
    finally:
        process.kill()
        process.join()


async def _texts(
    http: httpx2.AsyncClient, url: str, say: str, pause: float, **more: Any
) -> AsyncIterator[str]:
    body = {"model": "scripted", "messages": [], "stream": True, "say": say, "pause": pause, **more}
    async with http.stream("POST", f"{url}/v1/chat/completions", json=body) as response:
        async for event in httpx2.EventSource(response.raise_for_status()):
            if event.data != "[DONE]":
                yield json.loads(event.data)["choices"][0]["delta"].get("content") or ""


def _client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(trust_env=False, timeout=600, limits=httpx2.Limits(max_connections=None))


def _default_guard() -> Guard:
    return Guard(reviewer=False)


async def overhead(file: str, answers: str = "20") -> None:
    """Both sides read the same upstream, and take turns to go first. Neither has seen the evidence before."""
    guard, lines = _default_guard(), []
    rows = iter({row.group: row for row in shuffled(file)}.values())
    with _process(_upstream) as (upstream, _), _process(_proxy, _default_guard, upstream) as (proxy, _):

        async def both(row: Row, pause: float, order: int) -> list[float]:
            inputs: dict[str, Any] = {"context": [each.text for each in row.context], "prompt": row.prompt}
            sides = [
                guard.astream(_texts(http, upstream, row.response, pause), **inputs),
                _texts(http, proxy, row.response, pause, halluguard=inputs),
            ]
            seconds, texts = [], set()
            for side in sides[::order]:
                start = time.perf_counter()
                texts.add("".join([text async for text in side]))
                seconds.append(time.perf_counter() - start)
            if len(texts) > 1:
                sys.exit(f"The proxy showed other text for {row.id}.")
            return seconds[::order]

        async with _client() as http:
            await both(next(rows), 0, 1)  # loads the models
            paces = {"All tokens at once": 0.0, f"{TOKENS_A_SECOND} tokens a second": 1 / TOKENS_A_SECOND}
            for name, pause in paces.items():
                count = max(int(answers) // 10, 2) if pause else int(answers)
                times = [await both(next(rows), pause, (-1) ** number) for number in range(count)]
                local, proxied = (sum(side) / count for side in zip(*times, strict=True))
                lines.append([name, count, f"{local:.3f}", f"{proxied:.3f}", f"{proxied / local - 1:+.1%}"])
    table(["Upstream", "Answers", "`guard.astream`, s", "The proxy, s", "Added"], lines)


class _Forgetful(ScriptedDetector):
    """A scripted detector records what it was given, which would look like a leak."""

    def start(self, evidence: Evidence) -> Any:
        self.evidence.clear()
        self.batches.clear()
        return super().start(evidence)


def _scripted_guard() -> Guard:
    """Passes only the sentences in a stream's own evidence."""
    return Guard(detector=_Forgetful(lambda each, given: float(each.text not in given.passages[0].text)))


async def load(streams: str = "200", rounds: str = "6") -> None:
    """Each stream has facts of its own, and also states one of its neighbour's."""

    async def one(number: int) -> tuple[bool, float]:
        facts = [f"Order {number} has {count} boxes on shelf {count + 2}." for count in range(1, 6)]
        say = " ".join([*facts[:2], f"Order {number + 1} has 1 boxes on shelf 3.", *facts[2:]])
        start, context = time.perf_counter(), " ".join(facts)
        texts = _texts(http, proxy, say, 1 / LOAD_TOKENS_A_SECOND, halluguard={"context": context})
        return "".join([text async for text in texts]) == context, time.perf_counter() - start

    count, lines = int(streams), []
    with _process(_upstream) as (upstream, _), _process(_proxy, _scripted_guard, upstream) as (proxy, server):
        for done in range(int(rounds)):
            async with _client() as http:
                numbers = range(done * count, (done + 1) * count)
                ended = await asyncio.gather(*map(one, numbers), return_exceptions=True)
            read = [each for each in ended if isinstance(each, tuple)]
            wrong, seconds = sum(not right for right, _ in read), median(taken for _, taken in read)
            memory = server.memory_info().rss / 2**20
            lines.append([done + 1, count - len(read), wrong, f"{seconds:.1f}", f"{memory:.0f}"])
    table([f"Round of {count} streams", "Errors", "Wrong texts", "Median, s", "The proxy, MB"], lines)


if __name__ == "__main__":
    section, *given = sys.argv[1:] or [""]
    sections: dict[str, Any] = {"overhead": overhead, "load": load}
    asyncio.run(sections[section](*given)) if section in sections else sys.exit(__doc__)
