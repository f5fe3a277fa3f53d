"""`--upstream`: an OpenAI-compatible API, with its routes that answer guarded and the rest passed on."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import aclosing
from typing import Any
from urllib.parse import quote, unquote
from urllib.request import getproxies, proxy_bypass

import httpx2
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from halluguard.hooks import KEY, Hook
from halluguard.openai.call import GuardedCall
from halluguard.openai.link import ONCE_ONLY, Json, Link, as_events
from halluguard.openai.retrieval import Retrieval
from halluguard.openai.routes import route_of
from halluguard.server.access import KEY_HEADERS
from halluguard.server.checks import Checks
from halluguard.server.metrics import Metrics
from halluguard.server.replies import Refused, as_refusal
from halluguard.server.settings import Settings

_CONNECT_SECONDS = 10
_IDLE_CONNECTIONS = 32
_OF_ONE_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_OF_ONE_HOP |= {b"content-length", b"proxy-authenticate", b"proxy-authorization"}
_NOT_SENT = _OF_ONE_HOP | {b"host", b"expect", b"accept-encoding", b"cookie", b"origin", b"referer"}
_NOT_RETURNED = _OF_ONE_HOP | {b"content-encoding", b"date", b"server", b"set-cookie", b"alt-svc"}

Headers = list[tuple[bytes, bytes]]


class Proxy:
    """It uses a bare transport, which follows no redirect, keeps no cookie and logs no URL."""

    def __init__(self, settings: Settings, checks: Checks, metrics: Metrics) -> None:
        url = httpx2.URL(str(settings.upstream).rstrip("/").removesuffix("/chat/completions"))
        self.url = f"{url}/v1" if url.path == "/" else str(url)
        self._settings, self._checks, self._metrics = settings, checks, metrics
        # HTTPS_PROXY sees only an encrypted tunnel. HTTP_PROXY would see the key, and is not used.
        tunnel = getproxies().get("https") if url.scheme == "https" and not proxy_bypass(url.host) else None
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=_IDLE_CONNECTIONS)
        self._transport = httpx2.AsyncHTTPTransport(limits=limits, proxy=tunnel)
        self._timeout = httpx2.Timeout(settings.timeout, connect=_CONNECT_SECONDS).as_dict()
        self._open = 0  # requests that have arrived whole, and have not ended

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._open >= self._settings.max_open:
            raise Refused(503, "Too many requests are open. Try again, or raise --max-open.")
        self._open += 1
        try:
            await self._reply(Request(scope, receive), send)
        finally:
            self._open -= 1

    async def _reply(self, request: Request, send: Send) -> None:
        try:
            response = await self._response(request)
        except _Rejected as rejected:
            response = rejected.response
        async with aclosing(response):  # also when the client leaves, which cancels this
            headers = _without(response.headers.raw, _NOT_RETURNED)
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            ending = b""
            try:
                async for data in response.aiter_bytes():
                    await send({"type": "http.response.body", "body": data, "more_body": True})
            except Exception as error:
                if "event-stream" not in response.headers.get("content-type", ""):
                    raise
                ending = b"\n\n" + as_events([as_refusal(error).event()])
            await send({"type": "http.response.body", "body": ending})

    async def send(self, method: str, url: httpx2.URL, headers: Headers, content: bytes) -> httpx2.Response:
        request = httpx2.Request(
            method, url, headers=headers, content=content, extensions={"timeout": self._timeout}
        )
        response = await self._transport.handle_async_request(request)
        response.request = request
        return response

    async def _response(self, request: Request) -> httpx2.Response:
        path = request.path_params["path"]
        if {".", ".."} & set(unquote(path).replace("\\", "/").split("/")):
            raise Refused(400, "The path holds a dot as a segment. Send it in its plain form.")
        url = httpx2.URL(f"{self.url}/{quote(path, safe='/:@')}", query=request.scope["query_string"] or None)
        headers = [*_without(request.headers.raw, _NOT_SENT), (b"accept-encoding", b"identity")]
        if key := self._settings.upstream_key:
            headers = [*_without(headers, KEY_HEADERS), (b"authorization", f"Bearer {key}".encode())]
        body = await request.body()
        if not (route := route_of(request.method, path)):
            return await self.send(request.method, url, headers, body)
        self._checks.loaded()
        hook = Hook(self._checks.guard, on_report=self._metrics.checked)
        if route.stored:
            link = _Upstream(self, request.method, url, headers, route.api.route)
            update = _read(body) if body else None
            return await Retrieval(route.api, hook, link, route.stored, url.params, update).arun()
        link = _Upstream(self, request.method, url, headers)
        return await GuardedCall(route.api, hook, link, _read(body)).arun()


class _Rejected(Exception):
    """The upstream refused a request. Its words tell which of our own settings it does not take."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code}: {response.text[:1000]}")
        self.response = response


class _Upstream(Link):
    """Our own requests go to `route`, or else where the caller's does."""

    def __init__(self, proxy: Proxy, method: str, url: httpx2.URL, headers: Headers, route: str = "") -> None:
        self._proxy, self._method = proxy, method
        self._url = self._own_url = url.copy_remove_param(KEY) if KEY in url.params else url
        if route:  # of a retrieval's query, only Azure's version of the API is about other requests too
            version = {name: value for name, value in url.params.items() if name == "api-version"}
            self._own_url = httpx2.URL(f"{proxy.url}/{route}", params=version)
        self.server, self.loop = str(self._own_url.copy_with(query=None)), asyncio.get_running_loop()
        self._headers = [*_without(headers, [b"content-type"]), (b"content-type", b"application/json")]
        self._own_headers = _without(self._headers, [ONCE_ONLY.encode()])

    async def forward(self, body: Json | None) -> httpx2.Response:
        return await self._send(self._method, self._url, self._headers, body)

    async def post(self, body: Json) -> httpx2.Response:
        return await self._send("POST", self._own_url, self._own_headers, body)

    async def get(self, path: str, query: Json) -> httpx2.Response:
        query = {f"{name}[]" if isinstance(value, list) else name: value for name, value in query.items()}
        url = httpx2.URL(f"{self._proxy.url}/{path}", params=self._own_url.params.merge(query))
        return await self._send("GET", url, self._own_headers, None)

    async def _send(
        self, method: str, url: httpx2.URL, headers: Headers, body: Json | None
    ) -> httpx2.Response:
        response = await self._proxy.send(
            method, url, headers, b"" if body is None else json.dumps(body).encode()
        )
        streams = body.get("stream") if body else url.params.get("stream") == "true"
        return await _accepted(response, streams=bool(streams))


async def _accepted(response: httpx2.Response, *, streams: bool) -> httpx2.Response:
    if not (streams and response.is_success):
        async with aclosing(response):
            await response.aread()
    if 300 <= response.status_code < 400:  # a client would follow it, and get the answer unchecked
        raise Refused(502, "The upstream redirects this request. Give --upstream the address that answers.")
    if not response.is_success:
        raise _Rejected(response)
    return response


def _read(body: bytes) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise Refused(400, "The request's body is not a JSON object. Send it as OpenAI's API describes.")
    return found


def _without(headers: Iterable[tuple[bytes, bytes]], names: Iterable[bytes]) -> Headers:
    return [(name.lower(), value) for name, value in headers if name.lower() not in names]
