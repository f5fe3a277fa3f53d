"""One request to a guarded route, from its JSON body to the HTTP response that may be handed on."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from contextlib import aclosing, closing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from time import perf_counter
from typing import Any

import httpx2

from halluguard.errors import InputError
from halluguard.evidence.passages import read_evidence
from halluguard.hooks import KEY, CallSettings, Hook, first_prompt, kept_context, off_loop, translate
from halluguard.openai.exchange import ApiExchange, OwnModel, has_several_answers
from halluguard.openai.link import Json, Link, StreamFailed, areplies, as_events, is_stream, replies

_CALL_SETTINGS = ("context", "prompt", "skip")
_GUARD_SETTINGS = ("on_flag", "threshold", "fallback", "reviewer")
_OF_THE_RAW_BODY = ("content-length", "content-encoding", "transfer-encoding", "etag", "content-md5")


class GuardedCall:
    """The body's own settings are under "halluguard", which is not sent on."""

    def __init__(self, api: type[ApiExchange], hook: Hook, link: Link, body: Mapping[str, Any]) -> None:
        self._api, self._link, self._body = api, link, dict(body)
        self._hook, self._settings = _read_settings(hook, self._body.pop(KEY, None))
        self._messages: list[Any] = []
        self._began = perf_counter()

    def run(self) -> httpx2.Response:
        sent = self._link.forward(self._request())
        if self._settings.skip:
            return sent
        if is_stream(sent, self._body):
            return _response(sent, stream=_Events(self._stream(sent), sent))
        (reply,) = replies(sent, self._body)
        for raw in self._listed(reply):
            self._replace(raw, [each.run()[0] for each in self._exchanges(raw)])
        return self._whole(sent, reply)

    async def arun(self) -> httpx2.Response:
        sent = await self._link.forward(await off_loop(self._request))
        if self._settings.skip:
            return sent
        if is_stream(sent, self._body):
            return _response(sent, stream=_Events(self._astream(sent), sent))
        (reply,) = [reply async for reply in areplies(sent, self._body)]
        for raw in self._listed(reply):
            exchanges = await off_loop(partial(self._exchanges, raw))
            self._replace(raw, [(await each.arun())[0] for each in exchanges])
        return self._whole(sent, reply)

    def _request(self) -> Json | None:
        """Whatever can be refused is refused here, before the model is paid for."""
        if self._settings.skip:
            return self._body
        self._settings = replace(self._settings, context=kept_context(self._settings.context))
        try:
            self._messages = self._api.messages_of(self._body, self._link)
            translate(self._messages)
            read_evidence(None, self._settings.prompt)
            return self._api.request(self._body, first_prompt(self._hook.guard, self._messages))
        except (AttributeError, TypeError) as error:
            raise InputError(
                f"A field of the request has the wrong type ({error}). See OpenAI's API."
            ) from None

    def _exchange(self, begun: Any, *, streams: bool) -> ApiExchange:
        model = OwnModel(self._api, self._link, self._body)
        return self._api(self._hook, self._messages, self._settings, model, begun, streams=streams)

    def _listed(self, reply: Json) -> list[Json]:
        """The completions or responses that a whole reply holds."""
        return [reply]

    def _exchanges(self, reply: Json) -> list[ApiExchange]:
        """An error that a gateway sends with status 200, and a queued response, go on as they are."""
        is_pending = reply.get("status") in ("queued", "in_progress")
        if (is_pending or reply.get("error")) and not (reply.get("choices") or reply.get("output")):
            return []
        return [self._exchange(answer, streams=False) for answer in self._api.split([reply])]

    def _replace(self, raw: Json, answers: list[Json]) -> None:
        if answers:
            raw.clear()
            raw |= self._api.join(answers)

    def _whole(self, sent: httpx2.Response, reply: Json) -> httpx2.Response:
        response = _response(sent, content=json.dumps(reply))
        response.elapsed = timedelta(seconds=perf_counter() - self._began)
        return response

    def _stream(self, sent: httpx2.Response) -> Generator[bytes, None, None]:
        try:
            source = replies(sent, self._body)
            # The chunks of several answers are interleaved, so they are all read and then checked in turn.
            for answer in self._api.split(list(source)) if has_several_answers(self._body) else [source]:
                with closing(self._exchange(answer, streams=True).stream()) as released:
                    yield from map(as_events, filter(None, released))
            yield self._api.ending
        except StreamFailed as failure:
            yield as_events([failure.event])

    async def _astream(self, sent: httpx2.Response) -> AsyncGenerator[bytes, None]:
        try:
            source = areplies(sent, self._body)
            several = has_several_answers(self._body)
            for answer in self._api.split([reply async for reply in source]) if several else [source]:
                async with aclosing(self._exchange(answer, streams=True).astream()) as released:
                    async for events in released:
                        yield as_events(events)
            yield self._api.ending
        except StreamFailed as failure:
            yield as_events([failure.event])


def _read_settings(hook: Hook, given: object) -> tuple[Hook, CallSettings]:
    given = {} if given is None else given
    if isinstance(given, str):  # as it is in a query
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    names = (*_CALL_SETTINGS, *_GUARD_SETTINGS)
    if not isinstance(given, Mapping) or not given.keys() <= set(names):
        raise InputError(f'"{KEY}" must be a JSON object with any of these fields: {", ".join(names)}.')
    if given.get("reviewer", False) is not False:  # a name would have a server load or contact anything
        raise InputError(
            "A request can only set `reviewer` to false. Name a reviewer where the guard is made."
        )
    if changes := {name: given[name] for name in _GUARD_SETTINGS if given.get(name) is not None}:
        hook = replace(hook, guard=hook.guard.replace(**changes))
    return hook, CallSettings.read({name: given[name] for name in _CALL_SETTINGS if name in given})


def _response(sent: httpx2.Response, **body: Any) -> httpx2.Response:
    headers = [
        (name, value) for name, value in sent.headers.raw if name.decode().lower() not in _OF_THE_RAW_BODY
    ]
    return httpx2.Response(sent.status_code, headers=headers, request=sent.request, **body)


class _Events(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A response's body. Closing it closes the model's response too, even if nothing was read."""

    def __init__(self, events: Any, sent: httpx2.Response) -> None:
        self._events, self._sent = events, sent

    def __iter__(self) -> Iterator[bytes]:
        return self._events

    def close(self) -> None:
        with closing(self._sent):
            if not self._events.gi_running:  # another thread is reading, and will find the response closed
                self._events.close()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._events

    async def aclose(self) -> None:
        async with aclosing(self._sent):
            if not self._events.ag_running:
                await self._events.aclose()
