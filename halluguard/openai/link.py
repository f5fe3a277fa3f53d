"""The way to an OpenAI-compatible API, and the reading of what it sends: JSON, or server-sent events."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Coroutine, Generator
from contextlib import aclosing, closing
from typing import Any

import httpx2

from halluguard.errors import ModelError

Json = dict[str, Any]

EVENT_STREAM = "text/event-stream"
NOT_OPENAI = "The reply is not in the form of OpenAI's API, so it cannot be checked. Check the base URL."
ONCE_ONLY = "idempotency-key"  # a header that would have our own requests answered with the caller's reply


class StreamFailed(Exception):
    """The API ended its stream with an error event, which the caller is to get as it is."""

    def __init__(self, event: Json) -> None:
        super().__init__(event)
        self.event = event


class Link(ABC):
    """Sends requests with one caller's key and headers, and raises for any status but success.

    A link that has a `loop` is asynchronous: its methods are coroutines, which must run there.
    """

    server: str
    loop: asyncio.AbstractEventLoop | None = None

    @abstractmethod
    def forward(self, body: Json | None) -> Any:
        """The response to the caller's own request, with this body and without our settings."""

    @abstractmethod
    def post(self, body: Json) -> Any:
        """The response to a request of ours for an answer, from the same API."""

    @abstractmethod
    def get(self, path: str, query: Json) -> Any:
        """The response of another route, by its path from the API's root."""

    def wait(self, sent: Any) -> Json:
        """The JSON that `post` or `get` gives. This blocks, so it is for the guard's threads."""
        if isinstance(sent, Coroutine):
            assert self.loop
            sent = asyncio.run_coroutine_threadsafe(sent, self.loop).result()
        return parsed(sent.content)


def is_stream(response: httpx2.Response, body: Json) -> bool:
    """A server may answer a request for a stream with one JSON object."""
    return bool(body.get("stream")) and "json" not in response.headers.get("content-type", "")


def replies(response: httpx2.Response, body: Json) -> Generator[Json, None, None]:
    """Each event of a stream, or the one whole reply. Closing this closes the connection."""
    with closing(response):
        if not is_stream(response, body):
            yield parsed(response.read())
            return
        for event in _events(response):
            if event.data.startswith("[DONE]"):
                return
            if event.data:
                yield _unless_error(parsed(event.data))


async def areplies(sent: Any, body: Json) -> AsyncGenerator[Json, None]:
    """`replies`, of a response or of a request that is yet to be awaited."""
    async with aclosing(await sent if isinstance(sent, Coroutine) else sent) as response:
        if not is_stream(response, body):
            yield parsed(await response.aread())
            return
        async for event in _events(response):
            if event.data.startswith("[DONE]"):
                return
            if event.data:
                yield _unless_error(parsed(event.data))


def as_events(replies: list[Json]) -> bytes:
    """The Responses API names each event after its `type`."""
    names = (f"event: {reply['type']}\n" if "type" in reply else "" for reply in replies)
    lines = (f"{name}data: {json.dumps(reply)}\n\n" for name, reply in zip(names, replies, strict=True))
    return "".join(lines).encode(errors="replace")


def parsed(data: str | bytes) -> Json:
    try:
        found = json.loads(data)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        raise ModelError(NOT_OPENAI)
    return found


def _events(response: httpx2.Response) -> httpx2.EventSource:
    response.headers["content-type"] = EVENT_STREAM  # OpenAI's own clients take any type, and any size
    return httpx2.EventSource(response, max_event_size=None)


def _unless_error(event: Json) -> Json:
    if event.get("error") or event.get("type") == "error":
        raise StreamFailed(event)
    return event
