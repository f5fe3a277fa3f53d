"""`GuardedChatModel`: a chat model whose text is checked before anyone sees it."""

import warnings
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing, suppress
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableLambda,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, InstanceOf

from halluguard import Guard, InputError
from halluguard.hooks import KEY, Hook
from langchain_halluguard.messages import as_chunk
from langchain_halluguard.models import (
    configured,
    extended,
    innermost,
    is_made_for_each_call,
    name_of,
    options_of,
    tuned,
)
from langchain_halluguard.reply import Reply
from langchain_halluguard.settings import passing_settings, with_settings

Stop = list[str] | None

# A cache out here would key on the messages alone, and serve the verdicts of another guard or other evidence.
_FOR_INNER = ("cache", "temperature", "max_tokens", "stop")


class GuardedChatModel(BaseChatModel):
    """Wraps a chat model, and withholds each sentence that the model's own input does not support.

        llm = GuardedChatModel(llm)
        report = llm.invoke(messages).response_metadata["halluguard"]

    It takes the `HookOptions`: `guard`, `redact`, `on_verdict`, `on_report` and `exempt`.
    """

    inner: InstanceOf[Runnable]
    unbound: InstanceOf[Runnable] = Field(repr=False)  # before `bind_tools`, for reviews and rewrites
    hook: InstanceOf[Hook] = Field(repr=False)
    answer: Any = None  # the schema that `with_structured_output` was given
    outputs: dict[str, Any] = Field(default_factory=dict)  # the tools that carry structured output

    def __init__(self, inner: Runnable, **kwargs: Any) -> None:
        if not isinstance(inner, Runnable):
            raise InputError("Pass a LangChain chat model, as in GuardedChatModel(ChatOpenAI(...)).")
        hook = kwargs.pop("hook", None) or Hook.taken_from(kwargs)
        passed_on = {name: kwargs.pop(name, None) for name in _FOR_INNER}
        inner = tuned(inner, {name: value for name, value in passed_on.items() if value not in (None, [])})
        # LangChain's standard tests, and code that builds any chat model, pass a provider's usual options.
        if unknown := sorted(kwargs.keys() - type(self).model_fields.keys()):
            warnings.warn(f"GuardedChatModel ignores {unknown}. Set them on the inner model.", stacklevel=2)
        kwargs.setdefault("profile", options_of(inner).get("profile"))
        super().__init__(**{"inner": inner, "unbound": inner, "hook": hook, "cache": False, **kwargs})

    @property
    def guard(self) -> Guard:
        return self.hook.guard

    @property
    def _llm_type(self) -> str:
        return KEY

    @property
    def model_name(self) -> str:
        """The inner model's. An agent reads it to choose how to ask for structured output."""
        return name_of(self.inner)

    def _get_ls_params(self, stop: Stop = None, **kwargs: Any) -> LangSmithParams:
        if isinstance(core := innermost(self.inner), BaseChatModel):
            return core._get_ls_params(stop=stop, **kwargs)
        return super()._get_ls_params(stop=stop, **kwargs)

    # `trim_messages` counts with these. The base class would download GPT-2's tokenizer, and miscount.

    def get_token_ids(self, text: str) -> list[int]:
        return innermost(self.inner).get_token_ids(text)

    def get_num_tokens(self, text: str) -> int:
        return innermost(self.inner).get_num_tokens(text)

    def get_num_tokens_from_messages(self, *args: Any, **kwargs: Any) -> int:
        return innermost(self.inner).get_num_tokens_from_messages(*args, **kwargs)

    def around(self, model: Runnable) -> Runnable:
        """Another model behind this guard, unless it has a guard already."""
        if isinstance(innermost(model), GuardedChatModel):
            return model
        profile = options_of(model).get("profile")
        return self.model_copy(update={"inner": model, "unbound": model, "profile": profile})

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """The inner model formats the tools, and the guard stays outermost."""
        chosen = {} if tool_choice is None else {"tool_choice": tool_choice}
        bound = extended(self.inner, lambda model: model.bind_tools(tools, **chosen, **kwargs))
        # An agent asks for its `response_format` with tools that have nothing to run.
        idle = [t for t in tools if type(t) is StructuredTool and not (t.func or t.coroutine)]
        return self._rebound(bound, outputs={tool.name: tool.args_schema for tool in idle})

    def with_structured_output(self, schema: Any = None, *args: Any, **kwargs: Any) -> Runnable:
        """The inner model's own, with each field checked before the parser reads it."""
        if is_made_for_each_call(innermost(self.inner)):

            def chosen(_: object, config: RunnableConfig) -> Runnable:
                model = configured(self.inner, config)
                guarded = self.model_copy(update={"inner": model, "unbound": model})
                return guarded.with_structured_output(schema, *args, **kwargs)

            return RunnableLambda(chosen)
        answer, outputs = schema, {}
        with suppress(ValueError):  # a schema with no name cannot be sent as a tool
            tool = convert_to_openai_tool(schema)["function"]
            answer = schema if hasattr(schema, "model_json_schema") else tool
            outputs = {tool["name"]: answer}
        inside = partial(self._inside, fields={"answer": answer, "outputs": outputs})
        return extended(
            self.inner, lambda model: inside(model.with_structured_output(schema, *args, **kwargs))
        )

    def with_fallbacks(self, fallbacks: Sequence[Runnable], **kwargs: Any) -> RunnableWithFallbacks:
        """Chat models among the fallbacks are guarded too."""
        guarded = [self.around(f) if isinstance(innermost(f), BaseChatModel) else f for f in fallbacks]
        return super().with_fallbacks(guarded, **kwargs)

    def _rebound(self, bound: Runnable, **fields: Any) -> Runnable:
        """The keywords move outside the guard, where tracers and callbacks look for them."""
        if isinstance(bound, RunnableBinding) and not (bound.config or bound.config_factories):
            return self.model_copy(update={"inner": bound.bound, **fields}).bind(**bound.kwargs)
        return self.model_copy(update={"inner": bound, **fields}).bind()

    def _inside(self, chain: Runnable, fields: dict[str, Any]) -> Runnable:
        """Put the guard between a provider's model and the parser that it has built for it."""
        match chain:
            case RunnableSequence():
                return RunnableSequence(self._inside(chain.first, fields), *chain.steps[1:], name=chain.name)
            case RunnableParallel():
                return RunnableParallel({k: self._inside(step, fields) for k, step in chain.steps__.items()})
        return self._rebound(chain, **fields) if isinstance(innermost(chain), BaseChatModel) else chain

    invoke = passing_settings(BaseChatModel.invoke, invoked=True)
    stream = passing_settings(BaseChatModel.stream)
    astream = passing_settings(BaseChatModel.astream)
    stream_events = passing_settings(BaseChatModel.stream_events)
    astream_events = passing_settings(BaseChatModel.astream_events)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return await super().ainvoke(input, config, **with_settings(config, kwargs, invoked=True))

    def _generate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, stop, kwargs).run())])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        message = await self._reply(messages, stop, kwargs).arun()
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        with closing(self._reply(messages, stop, kwargs, streams=True).stream()) as chunks:
            for chunk in chunks:
                yield ChatGenerationChunk(message=as_chunk(chunk))

    async def _astream(
        self, messages: list[BaseMessage], stop: Stop = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async with aclosing(self._reply(messages, stop, kwargs, streams=True).astream()) as chunks:
            async for chunk in chunks:
                yield ChatGenerationChunk(message=as_chunk(chunk))

    def _reply(self, messages: list[BaseMessage], stop: Stop, kwargs: Any, *, streams: bool = False) -> Reply:
        kwargs = {**with_settings(None, kwargs), **({} if stop is None else {"stop": stop})}
        return Reply(self, messages, kwargs, streams=streams)
