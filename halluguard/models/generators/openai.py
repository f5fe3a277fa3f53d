"""Any OpenAI-compatible server as a generator: vLLM, llama.cpp, Ollama, OpenAI."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import openai
import tenacity

from halluguard.models.generators import refusals
from halluguard.models.generators.base import Chunk, Generator, Prompt, in_threads
from halluguard.models.generators.dialect import Dialect
from halluguard.models.generators.events import Events
from halluguard.models.generators.failures import too_long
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
        self.identity = (self._server.url, model, repr(options))

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._model or self._server.only_model()

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        request = self._request(prompt, self._sampling.seeds([prompt]))
        with self._server.explaining():
            for attempt in tenacity.Retrying(**self._server.resending()):
                with attempt:
                    response, events = self._open(request)
                    with response, events.reading():
                        for event in response:
                            events.read(event)
                            yield from events.take()
        yield from events.take()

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
        found = in_threads(self._replies, requests, self.concurrency)
        replies = dict(zip(chain(*groups), chain(*found), strict=True))
        return [replies[index] for index in range(len(prompts))]

    async def _astream(self, prompt: Prompt) -> AsyncIterator[Chunk]:
        request = self._request(prompt, self._sampling.seeds([prompt]))
        with self._server.explaining():
            async with self._server.async_client() as client:
                async for attempt in tenacity.AsyncRetrying(**self._server.resending()):
                    with attempt:
                        events = Events()
                        async with await self._aopen(client, request) as response:
                            with events.reading():
                                async for event in response:
                                    events.read(event)
                                    for chunk in events.take():
                                        yield chunk
        for chunk in events.take():
            yield chunk

    def _replies(self, request: _Request) -> list[Chunk]:
        """Nobody has seen part of a sample, so one that is cut is simply asked for again."""
        replies: list[Chunk] = []
        while request.seeds:
            if not self._dialect.caps_samples:
                request.prompt = replace(request.prompt, max_tokens=None)
            some = self._server.call(self._read_whole, request)
            if self._dialect.was_cut(request.prompt, some[0].prompt_tokens):
                raise too_long(self._server.url)
            if request.prompt.max_tokens and all(map(refusals.spent_on_reasoning, some)):
                self._dialect.caps_samples = False
            else:
                replies += some
                del request.seeds[: len(some)]
        return replies

    def _read_whole(self, request: _Request) -> list[Chunk]:
        response, events = self._open(request)
        with response, events.reading():
            for event in response:
                events.read(event)
        return list(map(Chunk.joined, events.replies))

    def _open(self, request: _Request) -> tuple[Any, Events]:
        """A response that has begun, and its reader."""
        while True:
            count = min(len(request.seeds), self._dialect.replies()) if request.seeds[1:] else 1
            body = self._body(request, count)
            try:
                return self._server.client.chat.completions.create(**body), Events(count)
            except openai.APIStatusError as error:
                self._mend(request, error, body)

    async def _aopen(self, client: Any, request: _Request) -> Any:
        while True:
            body = await asyncio.to_thread(self._body, request, 1)  # it may have to ask for the models
            try:
                return await client.chat.completions.create(**body)
            except openai.APIStatusError as error:
                self._mend(request, error, body)

    def _request(self, prompt: Prompt, seeds: list[int]) -> _Request:
        prompt = replace(prompt, temperature=self._sampling.temperature_of(prompt))
        return _Request(refusals.allowed(self, prompt), seeds)

    def _body(self, request: _Request, count: int) -> dict[str, Any]:
        seed = None if self._sampling.seed is None else request.seeds[0]
        return self._dialect.body(request.prompt, self.name, count, seed)

    def _mend(self, request: _Request, error: Any, body: dict[str, Any]) -> None:
        """Change the request so that the server may take it, or raise the error."""
        if not self._dialect.learn(error, body):
            request.prompt = refusals.mended(self, request.prompt, error)
