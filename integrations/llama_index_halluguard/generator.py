"""`LlamaIndexGenerator`: a LlamaIndex model as a generator, for SHARS and for HalluSE's probes."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from functools import lru_cache, partial
from typing import Any

from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse

from halluguard.errors import InputError
from halluguard.hooks.attempts import achained, aresumable, chained, resumable
from halluguard.models.generators import Chunk, Generator, Prompt
from halluguard.models.generators.logprobs import TOP_LOGPROBS, TokenReader

Reply = ChatResponse | CompletionResponse


class LlamaIndexGenerator(Generator):
    """Writes with a LlamaIndex LLM. `guard.generate(question, generator=llm)` makes one by itself."""

    def __init__(self, llm: LLM) -> None:
        while (inner := getattr(llm, "unguarded", None)) is not None:  # rewrites and probes are not answers
            llm = inner
        if not isinstance(llm, LLM):
            raise InputError(f"The model is of type {type(llm).__name__}. Pass a LlamaIndex LLM.")
        self.llm, self.name = llm, llm.metadata.model_name
        self._copies = lru_cache(maxsize=8)(partial(_with_settings, llm))  # a copy may open its own client

    def model_for(self, prompt: Prompt) -> LLM:
        return self._copies(prompt.temperature, prompt.max_tokens, prompt.logprobs)

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        yield from resumable(chained([], self.model_for(prompt).stream_chat(turns(prompt)), Reader().read))

    async def astream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        replies = await self.model_for(prompt).astream_chat(turns(prompt))
        async with aclosing(aresumable(achained([], replies, Reader().read))) as chunks:
            async for chunk in chunks:
                yield chunk

    def _reply(self, prompt: Prompt) -> Chunk:
        """Not every model can stream, and a sample need not."""
        return Reader().read(self.model_for(prompt).chat(turns(prompt)), whole=True)


def turns(prompt: Prompt) -> list[ChatMessage]:
    """LlamaIndex has no way to leave a reply open, so the model is asked to carry on."""
    return [ChatMessage(**turn) if isinstance(turn, Mapping) else turn for turn in prompt.as_turns()]


def _with_settings(llm: LLM, temperature: float | None, max_tokens: int | None, logprobs: bool) -> LLM:
    """Models share no keywords for these, and most have fields. The user's own object stays as it is."""
    wanted: dict[str, Any] = {
        "temperature": temperature,
        "max_tokens": max_tokens,
        "max_new_tokens": max_tokens,
    }
    if logprobs and hasattr(llm, "top_logprobs"):
        wanted.update(logprobs=True, top_logprobs=TOP_LOGPROBS)
    known = {k: v for k, v in wanted.items() if v is not None and getattr(llm, k, v) != v}
    return llm.model_copy(update=known) if known else llm


def text_of(reply: Reply) -> str:
    """All the text so far."""
    return (reply.message.content or "") if isinstance(reply, ChatResponse) else reply.text


class Reader:
    """Turns the parts of one reply, whose text and counts are running totals, into chunks."""

    def __init__(self) -> None:
        self._text = ""
        self._counts = (0, 0)
        self._tokens = TokenReader()

    def read(self, reply: Reply, *, whole: bool = False) -> Chunk:
        text = "" if whole else reply.delta or ""
        if not text and text_of(reply).startswith(self._text):  # some models give no `delta`
            text = text_of(reply)[len(self._text) :]
        self._text += text
        before = self._counts
        self._counts = (
            reply.additional_kwargs.get("prompt_tokens") or before[0],
            reply.additional_kwargs.get("completion_tokens") or before[1],
        )
        choice = next(iter(getattr(reply.raw, "choices", None) or ()), None)  # of an OpenAI-compatible client
        finish = getattr(choice, "finish_reason", None)
        return Chunk(
            text,
            self._tokens.read(getattr(getattr(choice, "logprobs", None), "content", None)),
            prompt_tokens=self._counts[0] - before[0],
            output_tokens=self._counts[1] - before[1],
            finish=("length" if finish == "length" else "stop") if finish else None,
        )
