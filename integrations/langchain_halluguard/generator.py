"""`LangChainGenerator`: a LangChain model as a generator, for SHARS and for HalluSE's probes."""

from collections.abc import AsyncGenerator, Generator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from halluguard.errors import InputError
from halluguard.hooks.attempts import achained, aresumable, chained, resumable
from halluguard.models import generators
from halluguard.models.generators import Chunk, Prompt
from langchain_halluguard.isolation import IsolatedCall
from langchain_halluguard.messages import Reader, chunk_of
from langchain_halluguard.models import for_prompt, for_samples, name_of, unguarded


class LangChainGenerator(generators.Generator):
    """Writes with a LangChain model, where no callback or stream of the surrounding run can hear it.

    `guard.generate(question, generator=llm)` makes one by itself. `concurrency` is how many samples are
    asked for at once, and `configurable` sets the model's configurable fields.
    """

    def __init__(
        self, model: Runnable, *, concurrency: int = 8, configurable: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(model, Runnable):
            raise InputError(f"The model is of type {type(model).__name__}. Pass a LangChain chat model.")
        if type(concurrency) is not int or concurrency < 1:
            raise InputError("`concurrency` must be a whole number, 1 or more.")
        self.model = unguarded(model)
        self.name, self.concurrency = name_of(self.model), concurrency
        self._config: RunnableConfig = {"configurable": dict(configurable or {})}

    def stream(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        return resumable(chained([], self._call(self.model, prompt).stream(), Reader().read))

    def astream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        return aresumable(achained([], self._call(self.model, prompt).astream(), Reader().read))

    def _reply(self, prompt: Prompt) -> Chunk:
        return chunk_of(self._sample(prompt))

    def _sample(self, prompt: Prompt) -> BaseMessage:
        """Not streamed, since many providers then leave out the usage."""
        return self._call(for_samples(self.model, self._config), prompt).invoke()

    def _call(self, model: Runnable, prompt: Prompt) -> IsolatedCall:
        """LangChain has no way to leave a reply open, so the model is asked to carry on."""
        return IsolatedCall(for_prompt(model, prompt, self._config), prompt.as_turns(), self._config)
