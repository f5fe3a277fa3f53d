"""Any OpenAI-compatible server as a generator: vLLM, llama.cpp, Ollama, OpenAI."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from collections.abc import Generator as Closable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import openai

from halluguard.models.generators.base import Chunk, Generator, Interrupted, Prompt
from halluguard.models.generators.dialect import Dialect
from halluguard.models.generators.events import Events
from halluguard.models.generators.retries import FAILURES, explain, is_too_long
from halluguard.models.generators.server import Server
from halluguard.models.generators.settings import Sampling, require_count


@dataclass
class _Request:
    prompt: Prompt
    seeds: list[int]  # one for each reply that is wanted


class OpenAIGenerator(Generator):
    """A model behind a URL, or behind the user's own `openai` client. It sends nothing until it is used.

    A request that fails before any text is retried. A stream that is cut later raises `Interrupted`,
    and the guard's loop asks for the rest.
    """

    def __init__(
        self,
        server: Any = None,
        model: str | None = None,
        *,
        api_key: str | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        continuation: bool | None = None,
        timeout: float | None = None,
        retries: int = 4,
        concurrency: int = 8,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        require_count("concurrency", concurrency)
        self.concurrency = concurrency
        self._sampling = Sampling(temperature, seed)
        self._server = Server(server, api_key=api_key, timeout=timeout, retries=retries)
        self._dialect = Dialect(self._server, continuation, options or {})
        self._model = model

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._model or self._server.only_model()

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        request = self._request(prompt, self._sampling.seeds([prompt]))

        def begin() -> tuple[list[Chunk], Closable[Chunk, None, None]]:
            events, first = Events(), []
            chunks = self._chunks(request, events)
            while not events.began and (chunk := next(chunks, None)):
                first.append(chunk)
            return first, chunks

        first, rest = self._server.call(begin)
        with closing(rest):
            yield from first
            try:
                yield from rest
            except FAILURES as error:
                raise Interrupted(str(explain(error, self._server.url))) from None

    def astream(self, prompt: Prompt) -> AsyncIterator[Chunk] | Iterable[Chunk]:
        return self._astream(prompt) if self._server.is_async else self.stream(prompt)

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        """Equal prompts go in one request where the server can do that, so that it reads them once."""
        seeds, equal = self._sampling.seeds(prompts), defaultdict(list)
        for index, prompt in enumerate(prompts):
            # Unless it is known to be above 0, the temperature may be 0, at which vLLM refuses `n`.
            equal[repr(prompt) if self._sampling.temperature_of(prompt) else index].append(index)
        most = self._dialect.replies() if len(equal) < len(prompts) else 1
        groups = [same[at : at + most] for same in equal.values() for at in range(0, len(same), most)]
        requests = [self._request(prompts[group[0]], [seeds[i] for i in group]) for group in groups]
        context = copy_context()
        with ThreadPoolExecutor(self.concurrency, thread_name_prefix="halluguard-sample") as pool:
            found = pool.map(lambda request: context.copy().run(self._replies, request), requests)
            replies = dict(zip(chain(*groups), chain(*found), strict=True))
        return [replies[index] for index in range(len(prompts))]

    async def _astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        request = self._request(prompt, self._sampling.seeds([prompt]))

        async def begin(client: Any) -> tuple[list[Chunk], AsyncGenerator[Chunk, None]]:
            events, first = Events(), []
            chunks = self._achunks(client, request, events)
            while not events.began and (chunk := await anext(chunks, None)):
                first.append(chunk)
            return first, chunks

        async with self._server.async_client() as client:
            first, rest = await self._server.acall(begin, client)
            async with aclosing(rest):
                for chunk in first:
                    yield chunk
                try:
                    async for chunk in rest:
                        yield chunk
                except FAILURES as error:
                    raise Interrupted(str(explain(error, self._server.url))) from None

    def _chunks(self, request: _Request, events: Events) -> Closable[Chunk, None, None]:
        with self._open(request)[0] as response, events.reading():
            for event in response:
                yield from (chunk for _, chunk in events.read(event))
        yield from events.endings()

    async def _achunks(self, client: Any, request: _Request, events: Events) -> AsyncGenerator[Chunk, None]:
        while True:
            body = await asyncio.to_thread(self._body, request, 1)  # it may have to ask for the models
            try:
                response = await client.chat.completions.create(**body)
                break
            except openai.APIStatusError as error:
                self._mend(request, error, body)
        async with response:
            with events.reading():
                async for event in response:
                    for _, chunk in events.read(event):
                        yield chunk
        for chunk in events.endings():
            yield chunk

    def _replies(self, request: _Request) -> list[Chunk]:
        """Nobody has seen part of a sample, so one that is cut is simply asked for again."""

        def some() -> list[Chunk]:
            response, count = self._open(request)
            events, parts = Events(count), [list[Chunk]() for _ in range(count)]
            with response, events.reading():
                for event in response:
                    for index, chunk in events.read(event):
                        parts[index].append(chunk)
            endings = events.endings()
            del request.seeds[:count]
            return [Chunk.joined([*part, end]) for part, end in zip(parts, endings, strict=True)]

        replies: list[Chunk] = []
        while request.seeds:
            replies += self._server.call(some)
        return replies

    def _open(self, request: _Request) -> tuple[Any, int]:
        """A response that has begun, and the number of replies in it."""
        while True:
            count = min(len(request.seeds), self._dialect.replies()) if request.seeds[1:] else 1
            body = self._body(request, count)
            try:
                return self._server.client.chat.completions.create(**body), count
            except openai.APIStatusError as error:
                self._mend(request, error, body)

    def _request(self, prompt: Prompt, seeds: list[int]) -> _Request:
        return _Request(replace(prompt, temperature=self._sampling.temperature_of(prompt)), seeds)

    def _body(self, request: _Request, count: int) -> dict[str, Any]:
        seed = None if self._sampling.seed is None else request.seeds[0]
        return self._dialect.body(request.prompt, self.name, count, seed)

    def _mend(self, request: _Request, error: Any, body: dict[str, Any]) -> None:
        """Change the request so that the server may take it, or raise the error."""
        if error.status_code not in (400, 422):
            raise error
        if is_too_long(error) and request.prompt.max_tokens:
            # vLLM and OpenAI count the limit as part of the prompt. With none, the window is the limit.
            request.prompt = replace(request.prompt, max_tokens=None)
        elif not self._dialect.learn(error, body):
            raise error
