"""`LangChainGenerator`: a LangChain model as a generator, for reviews, repair and probes."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.runnables import Runnable, RunnableConfig

from halluguard import InputError, hooks
from halluguard.hooks import TokenReader, refusals
from halluguard.models import generators
from halluguard.models.generators import Chunk, Prompt
from langchain_halluguard.isolation import IsolatedCall
from langchain_halluguard.messages import as_chunk, counts_of
from langchain_halluguard.models import (
    alternatives,
    for_samples,
    innermost,
    name_of,
    options_of,
    tuned,
    unguarded,
)


class LangChainGenerator(generators.Generator):
    """Writes with a LangChain model, where no callback or stream of the surrounding run can hear it.

    `guard.generate(question, generator=llm)` makes one by itself. `concurrency` is how many samples are
    asked for at once, and `configurable` sets the model's configurable fields.
    """

    usages: list[UsageMetadata] | None = None  # if it is a list, each sample's usage is added
    loop: asyncio.AbstractEventLoop | None = None  # of an async call, whose samples take the same client

    def __init__(
        self, model: Runnable, *, concurrency: int = 8, configurable: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(model, Runnable):
            raise InputError(f"The model is of type {type(model).__name__}. Pass a LangChain chat model.")
        if type(concurrency) is not int or concurrency < 1:
            raise InputError("`concurrency` must be a whole number, 1 or more.")
        self._config: RunnableConfig = {"configurable": dict(configurable or {})}
        self.model, self.concurrency = unguarded(model, self._config), concurrency
        self.name = name_of(self.model)
        self.identity = hooks.identity_of(innermost(self.model), options_of(self.model))

    def stream(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        return hooks.resumable(self, self._chunks, prompt)

    def astream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        return hooks.aresumable(self, self._achunks, prompt)

    def reviewers(self) -> list[generators.Generator]:
        found: list[generators.Generator] = []
        for model in alternatives(self.model):
            alone = LangChainGenerator(model, configurable=self._config["configurable"])
            alone.usages, alone.loop = self.usages, self.loop
            found.append(alone)
        return found

    def call(self, model: Runnable, prompt: Prompt) -> IsolatedCall:
        """LangChain has no way to leave a reply open, so the model is asked to carry on."""
        settings = hooks.settings_for(prompt, options := options_of(model))
        if prompt.limit_name and "max_tokens" in settings and "extra_body" in options:
            renamed = {prompt.limit_name: settings.pop("max_tokens")}
            settings["extra_body"] = (options["extra_body"] or {}) | renamed
        return IsolatedCall(tuned(model, settings, self._config), prompt.as_turns(), self._config)

    def _chunks(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        return hooks.chained([], self.call(self.model, prompt).stream(), partial(_read, TokenReader()))

    def _achunks(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        return hooks.achained([], self.call(self.model, prompt).astream(), partial(_read, TokenReader()))

    def _reply(self, prompt: Prompt) -> Chunk:
        return refusals.sample(self, self._sample, prompt)

    def _sample(self, prompt: Prompt) -> Chunk:
        """Not streamed, since many providers then leave out the usage."""
        call = self.call(for_samples(self.model), prompt)
        if self.loop and _has_async_client(innermost(self.model)):
            reply = as_chunk(asyncio.run_coroutine_threadsafe(call.ainvoke(), self.loop).result())
        else:
            reply = as_chunk(call.invoke())
        if self.usages is not None and reply.usage_metadata:
            self.usages.append(reply.usage_metadata)
        return _read(TokenReader(), reply)


def _has_async_client(core: object) -> bool:
    """An async application may have given its key or its proxy to that client alone."""
    return isinstance(core, BaseChatModel) and type(core)._agenerate is not BaseChatModel._agenerate


def _read(tokens: TokenReader, reply: BaseMessage | str) -> Chunk:
    chunk = as_chunk(reply)
    return counts_of(chunk, tokens, str(chunk.text))
