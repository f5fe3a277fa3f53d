"""One guarded call of a model, in its four forms: whole or streamed, sync or async."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import AsyncExitStack, ExitStack, aclosing, closing
from dataclasses import replace
from typing import Any

from halluguard import Report
from halluguard.drivers import off_loop
from halluguard.evidence.passages import Evidence
from halluguard.models.generators import Chunk, Prompt
from halluguard.streams import AsyncStream, Stream
from llama_index_halluguard.generator import LlamaIndexGenerator, Reader, Reply, turns
from llama_index_halluguard.history import summary
from llama_index_halluguard.messages import Request, as_messages
from llama_index_halluguard.react import Steps
from llama_index_halluguard.relay import Relay
from llama_index_halluguard.settings import Hook
from llama_index_halluguard.streams import aresumed, resumed


class Attempts(LlamaIndexGenerator):
    """The caller's request, as a generator that SHARS can send back. Samples get none of its keywords."""

    def __init__(self, llm: Any, request: Request, kwargs: dict[str, Any], *, streaming: bool, react: bool):
        super().__init__(llm)
        self.request, self.kwargs = request, kwargs
        self.relay = Relay(chat=not isinstance(request, str), streaming=streaming)
        self.steps = Steps() if react else None  # of the first attempt; later ones only add to its answer
        self.begun: Any = None  # the rest of the first attempt, for the guard's first read
        self._streaming = streaming
        self._sent = False

    def calls_tool(self) -> bool:
        return self.relay.calls_tool or (self.steps is not None and self.steps.calls_tool)

    def stream(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        begun, self.begun = self.begun, None
        return begun or self._chunks(prompt)

    def astream(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:  # type: ignore[override]
        begun, self.begun = self.begun, None
        return begun or self._achunks(prompt)

    def _chunks(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        read, end = self._reading()
        sent = self._send(prompt, "")
        if self._streaming:
            with closing(sent):
                yield from map(read, sent)
        else:
            yield read(sent)
        yield from end()

    async def _achunks(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        read, end = self._reading()
        sent = await self._send(prompt, "a")
        if self._streaming:
            async with aclosing(sent):
                async for reply in sent:
                    yield read(reply)
        else:
            yield read(sent)
        for chunk in end():
            yield chunk

    def _reading(self) -> tuple[Callable[[Reply], Chunk], Callable[[], list[Chunk]]]:
        """How to get the answer's text from one attempt's parts, and what is left of it at the end."""
        reader, steps = Reader(), self.steps and (Steps() if self._sent else self.steps)
        self._sent = True

        def read(reply: Reply) -> Chunk:
            self.relay.take(reply)
            chunk = reader.read(reply, whole=not self._streaming)
            if steps and (answer := steps.feed(chunk.text)) != chunk.text:
                return replace(chunk, text=answer, tokens=())
            return chunk

        return read, lambda: [Chunk(rest)] if steps and (rest := steps.close()) else []

    def _send(self, prompt: Prompt, a: str) -> Any:
        """Call the method that the caller called. `a` is the prefix of its async form."""
        llm, kwargs = self.model_for(prompt), dict(self.kwargs)
        name = f"{a}stream_" if self._streaming else a
        if isinstance(self.request, str) and not (prompt.prefix and llm.metadata.is_chat_model):
            text = self.request
            if prompt.prefix:  # a model of plain text carries on by itself
                text = (text if kwargs["formatted"] else llm.completion_to_prompt(text)) + prompt.prefix
                kwargs["formatted"] = True
            return getattr(llm, f"{name}complete")(text, **kwargs)
        kwargs.pop("formatted", None)
        if self.steps and prompt.prefix:
            prompt = replace(prompt, prefix=self.steps.text + prompt.prefix)
        return getattr(llm, f"{name}chat")(turns(prompt), **kwargs)


class Call:
    """Lets reasoning and tool calls flow until the answer begins, and guards the rest."""

    def __init__(self, hook: Hook, attempts: Attempts, evidence: Evidence) -> None:
        self._hook, self._guard, self._attempts, self._evidence = hook, hook.guard, attempts, evidence
        self._prompt = Prompt(as_messages(attempts.request), logprobs=hook.guard.detector.needs_logprobs)
        self._repairs = hook.guard.on_flag == "repair"
        self._steps_shown = 0

    def reply(self) -> Reply:
        chunk = Chunk.joined(self._attempts.stream(self._prompt))
        report = self._check(chunk) if self._is_plain() else _drained(self._guarded([chunk]))
        return self._finish(report, report.text)

    async def areply(self) -> Reply:
        chunk = Chunk.joined([chunk async for chunk in self._attempts.astream(self._prompt)])
        if self._is_plain():
            report = await off_loop(lambda: self._check(chunk))
        else:
            report = await _adrained(self._aguarded([chunk]))
        return self._finish(report, report.text)

    def stream(self) -> Generator[Reply, None, None]:
        with ExitStack() as until_text:
            chunks, first = until_text.enter_context(closing(self._attempts.stream(self._prompt))), Chunk("")
            for chunk in chunks:
                if (first := Chunk.joined([first, chunk])).text:
                    break
                yield self._release("")
            until_text.pop_all()  # the guard reads the rest in its own thread, and closes it there
        with self._guarded(resumed(first, chunks)) as stream:
            for text in stream:
                yield self._release(text)
        yield self._finish(stream.report)

    async def astream(self) -> AsyncGenerator[Reply, None]:
        async with AsyncExitStack() as stack:
            chunks = await stack.enter_async_context(aclosing(self._attempts.astream(self._prompt)))
            first = Chunk("")
            async for chunk in chunks:
                if (first := Chunk.joined([first, chunk])).text:
                    break
                yield self._release("")
            stream = await stack.enter_async_context(self._aguarded(aresumed(first, chunks)))
            async for text in stream:
                yield self._release(text)
        yield self._finish(stream.report)

    def _is_plain(self) -> bool:
        """Whether the text is all that the guard needs, so that its sentences can be scored as one batch."""
        return not self._repairs and not self._prompt.logprobs

    def _check(self, chunk: Chunk) -> Report:
        calls_tool = self._attempts.calls_tool()
        return self._guard.check(
            chunk.text, context=self._evidence, tool_call=calls_tool, generator=self._attempts
        )

    def _guarded(self, chunks: Iterable[Chunk]) -> Stream:
        if not self._repairs:
            return self._guard.stream(chunks, **self._options())
        self._attempts.begun = chunks
        return self._guard.generate(self._prompt.messages, **self._options())

    def _aguarded(self, chunks: AsyncIterable[Chunk] | Iterable[Chunk]) -> AsyncStream:
        if not self._repairs:
            return self._guard.astream(chunks, **self._options())
        self._attempts.begun = chunks
        return self._guard.agenerate(self._prompt.messages, **self._options())

    def _options(self) -> dict[str, Any]:
        # While a tool call may yet come, SHARS reads a rejected attempt to its end. Tools come as keywords.
        attempts = self._attempts
        may_call = not self._repairs or attempts.steps or attempts.calls_tool()
        tool_call = attempts.calls_tool if may_call or attempts.kwargs.keys() - {"formatted"} else False
        return {"context": self._evidence, "generator": attempts, "tool_call": tool_call}

    def _release(self, text: str) -> Reply:
        return self._attempts.relay.release(self._new_steps() + text)

    def _finish(self, report: Report, text: str = "") -> Reply:
        relay = self._attempts.relay
        metadata = self._hook.deliver(report, relay.untouched)
        return relay.finish(self._new_steps() + text, metadata, summary(report))

    def _new_steps(self) -> str:
        steps = self._attempts.steps.text if self._attempts.steps else ""
        new, self._steps_shown = steps[self._steps_shown :], len(steps)
        return new


def _drained(stream: Stream) -> Report:
    with stream:
        for _ in stream:
            pass
    return stream.report


async def _adrained(stream: AsyncStream) -> Report:
    async with stream:
        async for _ in stream:
            pass
    return stream.report
