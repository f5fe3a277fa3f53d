"""One guarded call of a model, in its four forms: whole or streamed, sync or async."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ExitStack, aclosing, closing
from dataclasses import replace
from typing import Any

from halluguard import Report
from halluguard.engine.drivers import off_loop
from halluguard.evidence.passages import Evidence
from halluguard.hooks import OnReport
from halluguard.hooks.attempts import Attempts, achained, chained, first_prompt
from halluguard.models.generators import Chunk, Prompt
from llama_index_halluguard.generator import LlamaIndexGenerator, Reader, Reply, turns
from llama_index_halluguard.history import summary
from llama_index_halluguard.messages import Request, as_messages
from llama_index_halluguard.react import Steps
from llama_index_halluguard.relay import Relay
from llama_index_halluguard.settings import Hook


class Requests(Attempts, LlamaIndexGenerator):
    """The caller's request, as a generator that SHARS can send back. Samples get none of its keywords."""

    def __init__(self, llm: Any, request: Request, kwargs: dict[str, Any], *, streaming: bool, react: bool):
        super().__init__(llm)
        self.request, self.kwargs = request, kwargs
        self.relay = Relay(chat=not isinstance(request, str), streaming=streaming)
        self.steps = Steps() if react else None  # of the first attempt; later ones only add to its answer
        self._streaming = streaming
        self._sent = False

    def calls_tool(self) -> bool:
        return self.relay.calls_tool or (self.steps is not None and self.steps.calls_tool)

    def attempt(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        read, end = self._reading()
        sent = self._send(prompt, "")
        yield from chained([], sent if self._streaming else [sent], read)
        yield from end()

    async def aattempt(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        read, end = self._reading()
        sent = await self._send(prompt, "a")
        if self._streaming:
            async with aclosing(achained([], sent, read)) as chunks:
                async for chunk in chunks:
                    yield chunk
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
                if llm.completion_to_prompt and not kwargs["formatted"]:
                    text = llm.completion_to_prompt(text)
                text, kwargs["formatted"] = text + prompt.prefix, True
            return getattr(llm, f"{name}complete")(text, **kwargs)
        kwargs.pop("formatted", None)
        if self.steps and prompt.prefix:
            prompt = replace(prompt, prefix=self.steps.text + prompt.prefix)
        return getattr(llm, f"{name}chat")(turns(prompt), **kwargs)


class Call:
    """Lets reasoning and tool calls flow until the answer begins, and guards the rest."""

    def __init__(
        self, hook: Hook, attempts: Requests, evidence: Evidence, remember: OnReport | None = None
    ) -> None:
        self._hook, self._guard, self._teller = hook, hook.guard, hook.teller()
        self._attempts, self._evidence, self._remember = attempts, evidence, remember
        self._repairs = hook.guard.on_flag == "repair"
        self._prompt = first_prompt(hook.guard, as_messages(attempts.request))
        self._steps_shown = 0

    def reply(self) -> Reply:
        whole = Chunk.joined(self._attempts.attempt(self._prompt))
        if not self._repairs:
            return self._checked(whole)
        stream = self._attempts.guarded(self._guard, self._prompt, [whole], **self._options())
        text = "".join(self._teller.follow(stream))
        return self._finish(stream.report, text)

    async def areply(self) -> Reply:
        whole = Chunk.joined([chunk async for chunk in self._attempts.aattempt(self._prompt)])
        if not self._repairs:
            return await off_loop(lambda: self._checked(whole))
        stream = self._attempts.aguarded(self._guard, self._prompt, [whole], **self._options())
        text = "".join([text async for text in self._teller.afollow(stream)])
        return self._finish(stream.report, text)

    def stream(self) -> Generator[Reply, None, None]:
        with ExitStack() as until_text:
            chunks, first = until_text.enter_context(closing(self._attempts.attempt(self._prompt))), Chunk("")
            for chunk in chunks:
                if (first := Chunk.joined([first, chunk])).text:
                    break
                yield self._release("")
            until_text.pop_all()  # the guard reads the rest in its own thread, and closes it there
        stream = self._attempts.guarded(
            self._guard, self._prompt, chained([first], chunks), **self._options()
        )
        with closing(self._teller.follow(stream)) as texts:
            yield from map(self._release, texts)
        yield self._finish(stream.report)

    async def astream(self) -> AsyncGenerator[Reply, None]:
        async with aclosing(self._attempts.aattempt(self._prompt)) as chunks:
            first = Chunk("")
            async for chunk in chunks:
                if (first := Chunk.joined([first, chunk])).text:
                    break
                yield self._release("")
            begun = achained([first], chunks)
            stream = self._attempts.aguarded(self._guard, self._prompt, begun, **self._options())
            async with aclosing(self._teller.afollow(stream)) as texts:
                async for text in texts:
                    yield self._release(text)
        yield self._finish(stream.report)

    def _checked(self, whole: Chunk) -> Reply:
        options = self._options() | {"generator": self._attempts, "tool_call": self._attempts.calls_tool()}
        report = self._teller.check(self._guard, whole, **options)
        return self._finish(report, report.text)

    def _options(self) -> dict[str, Any]:
        # While a tool call may yet come, SHARS reads a rejected attempt to its end. Tools come as keywords.
        attempts = self._attempts
        may_call = attempts.kwargs.keys() - {"formatted"} or attempts.steps or attempts.calls_tool()
        tool_call = attempts.calls_tool if may_call or not self._repairs else False
        return {"context": self._evidence, "tool_call": tool_call}

    def _release(self, text: str) -> Reply:
        return self._attempts.relay.release(self._new_steps() + text)

    def _finish(self, report: Report, text: str = "") -> Reply:
        if self._remember:
            self._remember(report)
        relay = self._attempts.relay
        metadata = self._hook.metadata(report, relay.untouched)
        return relay.finish(self._new_steps() + text, metadata, summary(report))

    def _new_steps(self) -> str:
        steps = self._attempts.steps.text if self._attempts.steps else ""
        new, self._steps_shown = steps[self._steps_shown :], len(steps)
        return new
