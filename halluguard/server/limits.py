"""Limits on a request's size and time. A client that is slow holds no thread and no place in a queue."""

import asyncio

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from halluguard.server.replies import Refused
from halluguard.server.settings import Settings

UPLOAD_SECONDS = 60.0


async def run_limited(app: ASGIApp, settings: Settings, scope: Scope, receive: Receive, send: Send) -> None:
    """Run the app once the whole request is here. Cancel it if the client leaves, or nothing moves."""
    body = await _upload(scope, receive, settings)
    if body is None:
        return
    inbox: asyncio.Queue[Message] = asyncio.Queue()
    inbox.put_nowait({"type": "http.request", "body": body})
    loop, ended = asyncio.get_running_loop(), False

    async def send_in_time(message: Message) -> None:
        nonlocal ended
        if not watching.done() and not deadline.expired():
            deadline.reschedule(loop.time() + settings.timeout)
        ended = message["type"] == "http.response.body" and not message.get("more_body")
        await send(message)

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if not ended and not deadline.expired():  # a server also says "disconnect" once the reply has ended
            deadline.reschedule(0)

    watching = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(settings.timeout) as deadline:
            await app(scope, inbox.get, send_in_time)
    except TimeoutError:
        if not watching.done():
            raise Refused(504, f"Nothing moved for {settings.timeout:g} s. Raise --timeout.") from None
    finally:
        watching.cancel()


async def _upload(scope: Scope, receive: Receive, settings: Settings) -> bytes | None:
    """The request's body, or None if the client left first."""
    too_large = f"The request is over {settings.max_bytes:,} bytes. Send less, or raise --max-bytes."
    if int(Headers(scope=scope).get("content-length", 0)) > settings.max_bytes:
        raise Refused(413, too_large)
    body, seconds = bytearray(), min(UPLOAD_SECONDS, settings.timeout)
    try:
        async with asyncio.timeout(seconds):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > settings.max_bytes:
                    raise Refused(413, too_large)
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise Refused(408, f"The request took over {seconds:g} s to arrive. Send it again.") from None
    return None
