"""`GuardedChatModel`: a chat model whose text is checked before anyone sees it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Sequence
from contextlib import ExitStack, aclosing, closing
from typing import Any

from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from pydantic import InstanceOf

from halluguard import Guard
from halluguard.errors import InputError
from halluguard.evidence.passages import Evidence
from halluguard.report import Report
from langchain_halluguard.isolation import IsolatedCall
from langchain_halluguard.messages import KEY
from langchain_halluguard.relay import Relay, as_chunk
from langchain_halluguard.reporting import as_metadata
from langchain_halluguard.settings import Settings, with_settings

Config = RunnableConfig | None


class GuardedChatModel(BaseChatModel):
    """Wraps a chat model, and withholds each sentence that the model's own input does not support.

        llm = GuardedChatModel(llm)
        report = llm.invoke(messages).response_metadata["halluguard"]

    The report quotes withheld sentences and the evidence. Pass `redact=True` where whole messages, metadata
    included, are sent on to users.
    """

    inner: InstanceOf[Runnable]
    guard: InstanceOf[Guard]
    redact: bool = False

    def __init__(
        self, inner: Runnable, *, guard: Guard | None = None, redact: bool = False, **kwargs: Any
    ) -> None:
        if not isinstance(inner, Runnable) or not isinstance(guard, Guard | None):
            raise InputError(
                "Pass a LangChain chat model, and optionally a Guard: GuardedChatModel(llm, guard=Guard())."
            )
        # A cache here would key on the messages alone, and serve verdicts of another guard or other evidence.
        # The inner model still caches, and its cached replies are checked again.
        if kwargs.get("cache"):
            raise InputError("A guarded model does not cache. Set `cache` on the inner model.")
        kwargs.update(inner=inner, guard=guard or Guard(), redact=redact, cache=False)
        kwargs.setdefault("profile", getattr(inner, "profile", None))
        super().__init__(**kwargs)

    @property
    def _llm_type(self) -> str:
        return KEY

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        if isinstance(self.inner, BaseChatModel):
            return self.inner._get_ls_params(stop=stop, **kwargs)
        return super()._get_ls_params(stop=stop, **kwargs)

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        """The inner model formats the tools, and the guard stays outermost."""
        bound = self.inner.bind_tools(tools, **kwargs)  # type: ignore[attr-defined]
        if isinstance(bound, RunnableBinding) and bound.bound is self.inner:
            return self.bind(**bound.kwargs)
        return self.model_copy(update={"inner": bound})

    def with_structured_output(self, *args: Any, **kwargs: Any) -> Runnable:
        """The inner model's own, with all its methods. Structured output is never edited."""
        return self.inner.with_structured_output(*args, **kwargs)  # type: ignore[attr-defined]

    # These six only pass on what the config says, which LangChain keeps from the four methods after them.

    def invoke(self, input: LanguageModelInput, config: Config = None, **kwargs: Any) -> AIMessage:
        return super().invoke(input, config, **with_settings(config, kwargs))

    async def ainvoke(self, input: LanguageModelInput, config: Config = None, **kwargs: Any) -> AIMessage:
        return await super().ainvoke(input, config, **with_settings(config, kwargs))

    def stream(
        self, input: LanguageModelInput, config: Config = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        return super().stream(input, config, **with_settings(config, kwargs))

    def astream(
        self, input: LanguageModelInput, config: Config = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        return super().astream(input, config, **with_settings(config, kwargs))

    def stream_events(self, input: LanguageModelInput, config: Config = None, **kwargs: Any) -> Any:
        return super().stream_events(input, config, **with_settings(config, kwargs))

    def astream_events(self, input: LanguageModelInput, config: Config = None, **kwargs: Any) -> Any:
        return super().astream_events(input, config, **with_settings(config, kwargs))

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        call, evidence = self._prepare(messages, stop, kwargs)
        return self._check(call.invoke(), evidence)

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        call, evidence = await asyncio.to_thread(self._prepare, messages, stop, kwargs)
        return await asyncio.to_thread(self._check, await call.ainvoke(), evidence)

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        call, evidence = self._prepare(messages, stop, kwargs)
        relay, chunks, first = Relay(), call.stream(), ""

        def texts() -> Generator[str, None, None]:
            with closing(chunks):
                yield first
                yield from map(relay.take, chunks)

        with ExitStack() as until_text:  # until then nothing waits, so reasoning and tool calls flow freely
            until_text.enter_context(closing(chunks))
            for chunk in chunks:
                if evidence is not None and (first := relay.take(chunk)):
                    until_text.pop_all()  # the guard reads the rest in its own thread, and closes it there
                    break
                yield ChatGenerationChunk(message=as_chunk(chunk) if evidence is None else relay.release())
        if evidence is not None:
            with self.guard.stream(texts(), context=evidence, tool_call=lambda: relay.calls_tool) as stream:
                for text in stream:
                    yield ChatGenerationChunk(message=relay.release(text))
            yield ChatGenerationChunk(message=relay.finish("", self._metadata(stream.report, relay)))

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        call, evidence = await asyncio.to_thread(self._prepare, messages, stop, kwargs)
        relay, first = Relay(), ""

        async def texts() -> AsyncGenerator[str, None]:
            yield first
            async for chunk in chunks:
                yield relay.take(chunk)

        async with aclosing(call.astream()) as chunks:
            async for chunk in chunks:
                if evidence is not None and (first := relay.take(chunk)):
                    break
                yield ChatGenerationChunk(message=as_chunk(chunk) if evidence is None else relay.release())
            if evidence is not None:
                async with self.guard.astream(
                    texts(), context=evidence, tool_call=lambda: relay.calls_tool
                ) as stream:
                    async for text in stream:
                        yield ChatGenerationChunk(message=relay.release(text))
                yield ChatGenerationChunk(message=relay.finish("", self._metadata(stream.report, relay)))

    def _prepare(
        self, messages: list[BaseMessage], stop: list[str] | None, kwargs: dict[str, Any]
    ) -> tuple[IsolatedCall, Evidence | None]:
        """The evidence is read first, so that wrong settings cost no model call."""
        kwargs = {**with_settings(None, kwargs), **({} if stop is None else {"stop": stop})}
        settings: Settings = kwargs.pop(KEY)
        return IsolatedCall(self.inner, messages, settings.configurable, kwargs), settings.evidence(messages)

    def _check(self, message: BaseMessage, evidence: Evidence | None) -> ChatResult:
        if evidence is not None:
            relay = Relay()
            text = relay.take(message)
            report = self.guard.check(text, context=evidence, tool_call=relay.calls_tool)
            checked = relay.finish(report.text, self._metadata(report, relay))
            edited = ["response_metadata", *(("content", "additional_kwargs") if report.text != text else ())]
            message = message.model_copy(update={name: getattr(checked, name) for name in edited})
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _metadata(self, report: Report, relay: Relay) -> dict[str, Any]:
        return as_metadata(report, list(relay.untouched), redact=self.redact)
