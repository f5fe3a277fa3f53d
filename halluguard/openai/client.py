"""`guarded`: the SDK's own client, with the guard between it and the HTTP responses that it parses."""

import asyncio
from collections.abc import Collection
from functools import cached_property
from typing import Any, TypeVar

import httpx2
import openai

from halluguard.errors import InputError
from halluguard.guard import Guard
from halluguard.hooks import KEY, Hook, OnReport, OnVerdict, or_default
from halluguard.openai.call import GuardedCall
from halluguard.openai.link import ONCE_ONLY, Json, Link
from halluguard.openai.retrieval import Retrieval
from halluguard.openai.routes import Route, route_of
from halluguard.openai.snapshots import keep_reports

Client = TypeVar("Client", bound=openai.OpenAI | openai.AsyncOpenAI)

_RAW = "X-Stainless-Raw-Response"  # how `with_raw_response` tells the client what to return


def guarded(
    client: Client,
    guard: Guard | None = None,
    *,
    redact: bool = True,
    on_verdict: OnVerdict | None = None,
    on_report: OnReport | None = None,
    exempt: Collection[str] = (),
) -> Client:
    """A copy of the client whose chat completions and responses hold only checked text.

        client = guarded(OpenAI())
        report = client.chat.completions.create(...).halluguard

    That report quotes nothing that the user was not shown, unless `redact=False`. `on_verdict` and
    `on_report` are handed each whole `Verdict` and `Report`. Calls of the `exempt` tools are not checked.
    """
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise InputError(f"`client` is of type {type(client).__name__}. Pass `OpenAI()` or `AsyncOpenAI()`.")
    plain = getattr(client, "_plain", type(client))
    layer = _Guarded if isinstance(client, openai.OpenAI) else _AsyncGuarded
    hook = Hook(or_default(guard), redact, on_verdict, on_report, exempt)
    # `with_options` makes a new instance of the client's class, so the guard has to be part of the class.
    # Its name is sent as the user agent.
    fields = {"_plain": plain, "_hook": hook, "__qualname__": f"Guarded{plain.__name__}"}
    return _copy(client, type(plain.__name__, (layer, plain), fields))


def _copy(client: Any, kind: type) -> Any:
    """The same settings and connections in another class. A fresh copy has no resources bound to it yet."""
    copy: object = object.__new__(kind)
    vars(copy).update(vars(client.with_options()))
    return copy


class _Layer:
    """Every method of the SDK goes through `request`, its parsing and streaming helpers included."""

    _plain: type
    _hook: Hook

    @property
    def unguarded(self) -> Any:
        """A copy of this client without the guard."""
        return _copy(self, self._plain)

    @cached_property
    def chat(self) -> Any:
        chat = super().chat  # type: ignore[misc]
        keep_reports(chat.completions)
        return chat

    def _call(self: Any, options: Any, loop: asyncio.AbstractEventLoop | None = None) -> GuardedCall | None:
        if not (route := route_of(options.method, options.url)):
            return None
        link = _ClientLink(self, options, route, loop)
        if not isinstance(options.json_data, (dict | None) if route.stored else dict):
            raise InputError("The request's body is not a dict, so it cannot be guarded. Pass one as `body`.")
        body = {**(options.json_data or {}), **(options.extra_json or {})}
        body = {name: value for name, value in body.items() if not isinstance(value, openai.Omit)}
        if route.stored:
            query = httpx2.QueryParams(self.qs.stringify(options.params))
            return Retrieval(route.api, self._hook, link, route.stored, query, body or None)
        return GuardedCall(route.api, self._hook, link, body)

    def _parsed(self: Any, response: httpx2.Response, cast_to: Any, options: Any, **streaming: Any) -> Any:
        """The SDK has no public way to parse a response as the method that asked for it would."""
        if options.headers and _RAW in options.headers:
            response.request.headers[_RAW] = options.headers[_RAW]
        return self._process_response(cast_to=cast_to, options=options, response=response, **streaming)


class _Guarded(_Layer):
    def request(self, cast_to: Any, options: Any, *, stream: bool = False, stream_cls: Any = None) -> Any:
        if call := self._call(options):
            return self._parsed(call.run(), cast_to, options, stream=stream, stream_cls=stream_cls)
        return super().request(cast_to, options, stream=stream, stream_cls=stream_cls)  # type: ignore[misc]


class _AsyncGuarded(_Layer):
    async def request(
        self, cast_to: Any, options: Any, *, stream: bool = False, stream_cls: Any = None
    ) -> Any:
        if call := self._call(options, asyncio.get_running_loop()):
            return await self._parsed(
                await call.arun(), cast_to, options, stream=stream, stream_cls=stream_cls
            )
        return await super().request(cast_to, options, stream=stream, stream_cls=stream_cls)  # type: ignore[misc]


class _ClientLink(Link):
    """The client's own requests, with its keys, retries and errors, and this call's headers and timeout."""

    def __init__(
        self, client: Any, options: Any, route: Route, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.server, self.loop = str(client.base_url), loop
        self._client, self._options = client, options
        self._query = {name: value for name, value in options.params.items() if name != KEY}
        self._own: Json = {"params": self._query, "idempotency_key": None}  # how our requests differ
        if route.stored:
            self._own |= {"url": f"/{route.api.route}", "params": {}}

    def forward(self, body: Json | None) -> Any:
        return self._send(body, [_RAW.lower()], params=self._query)

    def post(self, body: Json) -> Any:
        return self._send(body, [_RAW.lower(), ONCE_ONLY], **self._own, method="post")

    def get(self, path: str, query: Json) -> Any:
        changes = self._own | {"method": "get", "url": f"/{path}", "params": self._own["params"] | query}
        return self._send(None, [_RAW.lower(), ONCE_ONLY], **changes)

    def _send(self, body: Json | None, left_out: list[str], **changes: Any) -> Any:
        headers = {k: v for k, v in (self._options.headers or {}).items() if k.lower() not in left_out}
        changes |= {"json_data": body, "extra_json": None, "headers": headers}
        options = self._options.model_copy(update=changes)
        streams = bool((body or options.params).get("stream"))
        return self._client._plain.request(self._client, httpx2.Response, options, stream=streams)
