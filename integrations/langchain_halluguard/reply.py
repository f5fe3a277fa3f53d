"""One call of a guarded model, in its four forms: whole or streamed, sync or async."""

from collections.abc import AsyncGenerator, Generator
from contextlib import ExitStack, aclosing, closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.runnables import RunnableBinding

from halluguard import Report
from halluguard.engine.drivers import off_loop
from halluguard.hooks import KEY, Teller, as_metadata
from halluguard.hooks.attempts import Attempts, achained, chained, first_prompt
from halluguard.models.generators import Chunk, Prompt
from langchain_halluguard.generator import LangChainGenerator
from langchain_halluguard.messages import Reader, calls_tool, translate
from langchain_halluguard.models import caches
from langchain_halluguard.relay import Relay, as_chunk
from langchain_halluguard.settings import Settings

if TYPE_CHECKING:
    from langchain_halluguard.chat_model import GuardedChatModel


class Reply(Attempts, LangChainGenerator):
    """The caller's request. It is the guard's generator too, so it sees all usage and every tool call.

    The first attempt begins before the guard does. Until it has text, reasoning and tool calls flow freely.
    """

    def __init__(
        self, owner: "GuardedChatModel", messages: list[BaseMessage], kwargs: dict[str, Any]
    ) -> None:
        settings: Settings = kwargs.pop(KEY)
        self._evidence = settings.call.evidence(translate(messages))  # first: bad settings cost no model call
        self._writer = RunnableBinding(bound=owner.inner, kwargs=kwargs) if kwargs else owner.inner
        sampler = RunnableBinding(bound=owner.unbound, kwargs=kwargs) if kwargs else owner.unbound
        super().__init__(sampler, configurable=settings.configurable)
        self._guard, self._redact, self._relay = owner.guard, owner.redact, Relay()
        self._repairs = owner.guard.on_flag == "repair"
        self._teller = Teller(owner.on_verdict, owner.on_report)
        self._whole = settings.invoked and caches(owner.inner)  # a stream would pass the cache by
        self._prompt = Prompt(messages) if self._evidence is None else first_prompt(owner.guard, messages)
        self._reader = Reader()
        self._first = self._call(self._writer, self._prompt)

    def message(self) -> BaseMessage:
        message = self._first.invoke()
        if self._evidence is None:
            return message
        first = self._read(message)
        if not (first.text and self._repairs):
            return self._edited(message, first, self._check(first))
        stream = self.guarded(self._guard, self._prompt, [first], **self._options())
        for _ in self._teller.follow(stream):
            pass
        return self._edited(message, first, stream.report)

    async def amessage(self) -> BaseMessage:
        message = await self._first.ainvoke()
        if self._evidence is None:
            return message
        first = self._read(message)
        if not (first.text and self._repairs):
            return self._edited(message, first, await off_loop(partial(self._check, first)))
        stream = self.aguarded(self._guard, self._prompt, [first], **self._options())
        async for _ in self._teller.afollow(stream):
            pass
        return self._edited(message, first, stream.report)

    def chunks(self) -> Generator[AIMessageChunk, None, None]:
        messages, first = self._first.stream(whole=self._whole), Chunk("")
        with ExitStack() as until_text:
            for message in until_text.enter_context(closing(messages)):
                if self._evidence is None:
                    yield as_chunk(message)
                elif (first := Chunk.joined([first, self._read(message)])).text:
                    until_text.pop_all()  # the guard reads the rest in its own thread, and closes it there
                    break
                else:
                    yield self._relay.release()
        if first.text:
            begun = chained([first], messages, self._read)
            stream = self.guarded(self._guard, self._prompt, begun, **self._options())
            with closing(self._teller.follow(stream)) as texts:
                yield from map(self._relay.release, texts)
            yield self._last(stream.report)
        elif self._evidence is not None:
            yield self._last(self._check(first))

    async def achunks(self) -> AsyncGenerator[AIMessageChunk, None]:
        first = Chunk("")
        async with aclosing(self._first.astream(whole=self._whole)) as messages:
            async for message in messages:
                if self._evidence is None:
                    yield as_chunk(message)
                elif (first := Chunk.joined([first, self._read(message)])).text:
                    break
                else:
                    yield self._relay.release()
            if first.text:
                begun = achained([first], messages, self._read)
                stream = self.aguarded(self._guard, self._prompt, begun, **self._options())
                async with aclosing(self._teller.afollow(stream)) as texts:
                    async for text in texts:
                        yield self._relay.release(text)
                yield self._last(stream.report)
            elif self._evidence is not None:
                yield self._last(await off_loop(partial(self._check, first)))

    def attempt(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        return chained([], self._call(self._writer, prompt).stream(), self._read_later)

    def aattempt(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        return achained([], self._call(self._writer, prompt).astream(), self._read_later)

    def _sample(self, prompt: Prompt) -> BaseMessage:
        message = super()._sample(prompt)
        self._relay.count(message)
        return message

    def _read(self, message: BaseMessage) -> Chunk:
        text = self._relay.take(message)
        return replace(self._reader.read(message), text=text)

    def _read_later(self, message: BaseMessage) -> Chunk:
        self._relay.take_later(message)
        return self._reader.read(message)

    def _check(self, whole: Chunk) -> Report:
        context = self._evidence if whole.text else None  # a turn that only calls a tool needs no index
        return self._teller.check(
            self._guard, whole, context=context, generator=self, tool_call=self._relay.calls_tool
        )

    def _options(self) -> dict[str, Any]:
        # With a function, the loop reads each attempt to its end, which is where tool calls and usage come.
        return {"context": self._evidence, "tool_call": lambda: self._relay.calls_tool}

    def _last(self, report: Report, text: str = "") -> AIMessageChunk:
        return self._relay.finish(text, as_metadata(report, self._relay.untouched, redact=self._redact))

    def _edited(self, message: BaseMessage, first: Chunk, report: Report) -> BaseMessage:
        checked, edited = self._last(report, report.text), ["response_metadata", "usage_metadata"]
        if report.text != first.text:
            edited += ["content", "additional_kwargs"]
        if checked.tool_call_chunks and not calls_tool(message):  # from a later attempt
            edited += ["tool_calls", "invalid_tool_calls", "additional_kwargs"]
        return message.model_copy(update={name: getattr(checked, name) for name in edited})
