"""`LlamaIndexGenerator`: a LlamaIndex model as a generator, for reviews, repair and probes."""

import re
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing
from functools import lru_cache, partial
from typing import Any

from llama_index.core.callbacks import CallbackManager
from llama_index.core.instrumentation.dispatcher import instrument_tags
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.llms.structured_llm import StructuredLLM

from halluguard import InputError, hooks
from halluguard.hooks import KEY, LENGTHS, refusals
from halluguard.models.generators import Chunk, Generator, Prompt

Reply = ChatResponse | CompletionResponse

# Fields that are for the application's answers, and would spoil the reply to a request of ours.
_FOR_ANSWERS = re.compile(
    r"(?:built_in_)?tools?|mcp_servers|instructions|json_mode|modalities|audio_config"
    r"|_?(?:track_)?previous_response\w+"
)


class LlamaIndexGenerator(Generator):
    """Writes with a LlamaIndex LLM. `guard.generate(question, generator=llm)` makes one by itself."""

    def __init__(self, llm: LLM) -> None:
        while (inner := getattr(llm, "unguarded", None)) is not None:  # reviews and probes are not answers
            llm = inner
        if not isinstance(llm, LLM):
            raise InputError(f"The model is of type {type(llm).__name__}. Pass a LlamaIndex LLM.")
        self.llm, self.name = llm, llm.metadata.model_name
        self._options = {"deployment_name": getattr(llm, "engine", None), **vars(llm)}
        self._options |= {k: v for extra in _extras(llm).values() for k, v in extra.items() if v is not None}
        self.identity = hooks.identity_of(llm, self._options)
        self._copies = lru_cache(maxsize=8)(partial(_copy, llm))  # a copy may open its own client

    def model_for(self, prompt: Prompt, *, sample: bool = False) -> LLM:
        """With the prompt's settings, as far as the model takes them."""
        settings: dict[str, Any] = hooks.lifted_limits(self._options) if sample else {}
        settings |= hooks.settings_for(prompt, self._options)
        if prompt.limit_name and "max_tokens" in settings and "api_base" in self._options:
            settings["renamed"] = (prompt.limit_name, settings.pop("max_tokens"))
        return self._copies(sample, **settings) if settings or sample else self.llm

    def reviewers(self) -> list[Generator]:
        """A model from `as_structured_llm` would force each reply into its class."""
        return [LlamaIndexGenerator(self.llm.llm) if isinstance(self.llm, StructuredLLM) else self]

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        return hooks.resumable(self, self._chunks, prompt)

    def astream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        return hooks.aresumable(self, self._achunks, prompt)

    def _chunks(self, prompt: Prompt) -> Any:
        replies = self.model_for(prompt).stream_chat(turns(prompt.as_turns()))
        return hooks.chained([], hooks.closing_all(replies), Reader().read)

    async def _achunks(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        replies = await self.model_for(prompt).astream_chat(turns(prompt.as_turns()))
        async with aclosing(hooks.achained([], hooks.aclosing_all(replies), Reader().read)) as chunks:
            async for chunk in chunks:
                yield chunk

    def _reply(self, prompt: Prompt) -> Chunk:
        return refusals.sample(self, self._sample, prompt)

    def _sample(self, prompt: Prompt) -> Chunk:
        """Not every model can stream, and a sample need not."""
        with instrument_tags({KEY: {"skip": True}}):
            reply = self.model_for(prompt, sample=True).chat(turns(prompt.as_turns()))
        return Reader(streams=False).read(reply)


def turns(messages: Iterable[Any]) -> list[ChatMessage]:
    return [ChatMessage(**turn) if isinstance(turn, Mapping) else turn for turn in messages]


def _extras(llm: LLM) -> dict[str, dict[str, Any]]:
    """Where a client keeps settings that win over its fields. Gemini's reads them from nowhere else."""
    found = {name: getattr(llm, name, None) for name in ("additional_kwargs", "_generation_config")}
    return {name: extra for name, extra in found.items() if isinstance(extra, dict)}


def _copy(llm: LLM, sample: bool, renamed: tuple[str, int] | None = None, **settings: Any) -> LLM:
    """Models share no keywords for the settings. A sample's copy is out of the application's callbacks."""
    if "max_tokens" in settings:
        settings |= dict.fromkeys(LENGTHS, settings["max_tokens"])
    fields = {name: value for name, value in settings.items() if name in vars(llm)}
    for name, extra in _extras(llm).items():
        own = {"num_predict": None} if llm.class_name() == "Ollama_llm" else {}  # it has no field for this
        own |= {key: extra[key] for key in LENGTHS if key in extra}
        own |= hooks.sample_keywords(extra) if sample else extra
        fields[name] = {key: settings.get(key, value) for key, value in own.items()}
    if renamed:  # OpenAI's client sends these keywords as they are
        fields["additional_kwargs"] |= dict([renamed])
    if sample:
        names = [*vars(llm), *(llm.__pydantic_private__ or ())]
        fields |= dict.fromkeys(filter(_FOR_ANSWERS.fullmatch, names))
        fields["callback_manager"] = CallbackManager()
        fields["callback_manager"].set_handlers([])  # it starts with the global ones
    copy = llm.model_copy()
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy


def text_of(reply: Reply) -> str:
    """All the text so far."""
    return (reply.message.content or "") if isinstance(reply, ChatResponse) else reply.text


class Reader:
    """Turns the parts of one reply, whose text and counts are running totals, into chunks."""

    def __init__(self, *, streams: bool = True) -> None:
        self._streams, self._length = streams, 0
        self._has_deltas = False  # some models give only the text so far
        self._counts = (0, 0)
        self._tokens = hooks.TokenReader()

    def read(self, reply: Reply) -> Chunk:
        self._has_deltas |= self._streams and bool(reply.delta)
        text = (reply.delta or "") if self._has_deltas else text_of(reply)[self._length :]
        self._length += len(text)
        before = self._counts
        self._counts = (
            reply.additional_kwargs.get("prompt_tokens") or before[0],
            reply.additional_kwargs.get("completion_tokens") or before[1],
        )
        choice = next(iter(getattr(reply.raw, "choices", None) or ()), None)  # of an OpenAI-compatible client
        return Chunk(
            text,
            self._tokens.read(getattr(getattr(choice, "logprobs", None), "content", None)),
            prompt_tokens=self._counts[0] - before[0],
            output_tokens=self._counts[1] - before[1],
            finish=hooks.finish_of(getattr(choice, "finish_reason", None)),
        )
