"""One guarded call of a model, for any framework: whole or streamed, sync or async."""

import typing
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, aclosing, closing
from dataclasses import replace
from functools import partial
from typing import Any

from halluguard.engine.drivers import off_loop
from halluguard.engine.events import Event, Finished, Settled, Shown
from halluguard.engine.streams import Feed
from halluguard.errors import HallucinationError
from halluguard.evidence.chat import provider_results, read_chat, translate
from halluguard.evidence.messages import Message
from halluguard.evidence.passages import Passage
from halluguard.hooks.attempts import achained, aresumable, chained, first_prompt, resumable
from halluguard.hooks.calls import Call, out_of_retries
from halluguard.hooks.options import answer_schema
from halluguard.hooks.parts import TOOL_CALL, Other, Released, Source, Text
from halluguard.hooks.queries import asks_for_query, is_query
from halluguard.hooks.redaction import KEY, as_metadata
from halluguard.hooks.relay import Relay
from halluguard.hooks.reports import abstention, passed
from halluguard.hooks.settings import CallSettings, Hook, kept_context
from halluguard.hooks.values import Values, lost_its_json, unfenced
from halluguard.models import generators
from halluguard.models.generators import Chunk, Prompt
from halluguard.report import Report, Verdict

T = typing.TypeVar("T")

Part = Released | Source | Chunk
"""A `Chunk` with no text carries log-probabilities, counts of tokens and the finish reason."""

_GAVE_UP = "The model was not asked again, as too many of its calls were stopped."


class Exchange(ABC, typing.Generic[T]):
    """A framework subclasses this with `send`, `asend`, `read` and `release`, and makes one for each call.

    `messages` are the call's own, in any form that `Guard.check` takes. `model` is the wrapped model as a
    plain generator, which reviews, rewrites and answers probes. The model is asked before the guard starts,
    so reasoning and tool calls flow freely until there is text. Structured output is held whole.
    """

    resends = True  # whether `send` can ask the model again, as a guard that repairs does
    withholds = True  # false for a hook that only observes, and so fails no call over a field
    may_call_tool = True  # if so, a rejected attempt is read to its end, where the calls come
    waits_for_end = False  # whether a stream's text is checked only when all of it has arrived
    options: Mapping[str, Any] = {}  # the request's, with its tools and its format in any provider's form
    schema: Any = None  # of an answer in JSON, where the options do not give it
    outputs: Mapping[str, Any] = {}  # the schema of each tool whose arguments are the structured answer

    def __init__(
        self,
        hook: Hook,
        messages: Sequence[Any],
        settings: CallSettings | None = None,
        model: generators.Generator | None = None,
    ) -> None:
        self.hook, self.messages, self.model = hook, messages, model or hook.generator
        self.settings = (settings or CallSettings()).or_context(hook.context)
        self.attempt = 0  # 0 for the caller's own request, and then one more for each that repair makes
        self.untouched: dict[str, None] = {}  # the kinds of content other than text, in order
        self._relay = Relay()
        self._feed: Feed | None = None
        self._held: list[Chunk] = []  # of those that were pushed
        self._inputs: dict[str, Any] = {}
        self._values = Values(hook, {})
        self._schemas: dict[str | None, Any] = {}  # of structured output: by its tool, or None for the text
        self._gives_up = self._wants_query = False
        self._results: list[Message] = []  # the messages, and then results of tools that the provider ran
        self._notes: list[str] = []  # on results that could not be read
        self._settled = 0  # where the latest verdict's sentence ends
        self._report: Report | None = None

    # What a framework supplies.

    @abstractmethod
    def send(self, prompt: Prompt) -> Iterable[Any]:
        """Make the request: the chunks of a stream, or one whole reply. A generator is closed early."""

    @abstractmethod
    def asend(self, prompt: Prompt) -> AsyncIterable[Any] | list[Any]:
        """`send`, for `async for`."""

    @abstractmethod
    def read(self, reply: Any) -> Iterable[Part]:
        """Take a chunk or a whole reply apart. This may run in another thread than `release`."""

    def read_end(self) -> Iterable[Part]:
        """Whatever `read` still holds back when an attempt ends."""
        return ()

    def calls(self) -> Iterable[Call]:
        """The reply's complete tool calls, once an attempt has ended."""
        return ()

    @abstractmethod
    def release(self, parts: list[Released]) -> T:
        """Build a chunk of the stream from parts that may be shown."""

    @abstractmethod
    def finish(self, parts: list[Released], report: Report) -> T:
        """Build the last chunk from the remaining parts, or a whole reply from all of them."""

    # What it gets.

    @property
    def changed(self) -> bool:
        """In `finish`: whether the text differs from what the model wrote."""
        return self._relay.changed

    @property
    def refusals(self) -> dict[str, str]:
        """In `finish`: by the id of each call that must not run, the tool error to give in its place."""
        return self._values.refusals

    def edited(self, data: Any) -> Any:
        """In `finish`: plain data, with the checked arguments of the `outputs` in place of the model's."""
        return self._values.edited(data)

    def calls_tool(self) -> bool:
        return TOOL_CALL in self.untouched

    def metadata(self, report: Report) -> dict[str, Any]:
        """The report as it may travel with the reply, under the key "halluguard"."""
        metadata = as_metadata(report, self.untouched, redact=self.hook.redact)
        return {KEY: metadata[KEY] | {"refusals": self.refusals}} if self.refusals else metadata

    def run(self) -> T:
        """The whole reply. A call that skips the guard gets what `send` gave."""
        if self.settings.skip:
            return list(self.send(Prompt(self.messages)))[-1]
        self._open()
        return self._run()

    async def arun(self) -> T:
        if self.settings.skip:
            return [reply async for reply in self._unchecked()][-1]
        await off_loop(self._open)
        return await self._arun()

    def stream(self) -> Generator[T, None, None]:
        """The reply's chunks. Closing this stops the model."""
        if self.settings.skip:
            yield from chained([], self.send(Prompt(self.messages)))
            return
        self._open()
        if self._holds:
            yield self._run()
            return
        read: list[Chunk] = []
        with ExitStack() as until_text:
            for chunk in (rest := until_text.enter_context(closing(self._chunks(self._prompt)))):
                read.append(chunk)
                if chunk.text and not self.waits_for_end:
                    until_text.pop_all()  # the guard reads the rest in its own thread, and closes it there
                    answer: Any = chained([Chunk.joined(read)], rest)
                    break
                yield from self._ready()
            else:
                answer = Chunk.joined(read)
        with closing(self._check(answer)) as events:
            for event in events:
                self._hear(event)
                yield from self._ready() if isinstance(event, Shown) else ()
        yield self._finish()

    async def astream(self) -> AsyncGenerator[T, None]:
        if self.settings.skip:
            async with aclosing(self._unchecked()) as replies:
                async for reply in replies:
                    yield reply
            return
        await off_loop(self._open)
        if self._holds:
            yield await self._arun()
            return
        read: list[Chunk] = []
        async with aclosing(self._achunks(self._prompt)) as rest:
            async for chunk in rest:
                read.append(chunk)
                if chunk.text and not self.waits_for_end:
                    answer: Any = achained([Chunk.joined(read)], rest)
                    break
                for ready in self._ready():
                    yield ready
            else:
                answer = Chunk.joined(read)
            async with aclosing(self._acheck(answer)) as events:
                async for event in events:
                    for ready in self._ready() if isinstance(event, Shown) else ():
                        yield ready
        yield self._finish()

    def push(self, reply: Any) -> T:
        """For a callback, which is handed each chunk. It is checked in this thread. End with `close`."""
        self._open()
        chunk = self._take(self.read(reply), first=True)
        if self._holds:
            self._held.append(chunk)
            return self.release([])
        if self._feed or chunk.text or chunk.sources:
            self._feed_guard(chunk)
        return self.release(self._relay.release())

    def close(self) -> T:
        self._open()
        if self._holds:
            self._check_output(whole := Chunk.joined(self._held))
            return self._settle([whole])
        self._feed_guard(None)
        return self._finish()

    # A reply that is read to its end before it is checked.

    @property
    def _holds(self) -> bool:
        return bool(self._schemas) or self._gives_up or self._wants_query

    def _run(self) -> T:
        attempts, prompt = [], None if self._gives_up else self._prompt
        while prompt:
            attempts.append(Chunk.joined(self._chunks(prompt)))
            prompt = self._check_output(attempts[-1])
        return self._settle(attempts)

    def _settle(self, attempts: list[Chunk]) -> T:
        if prose := self._prose(attempts):
            with closing(self._check(prose)) as events:
                for event in events:
                    self._hear(event)
        return self._finish()

    async def _arun(self) -> T:
        attempts, prompt, guard = [], None if self._gives_up else self._prompt, self.hook.guard
        while prompt:
            attempts.append(Chunk.joined([chunk async for chunk in self._achunks(prompt)]))
            prompt = await off_loop(partial(self._check_output, attempts[-1]), guard) if self._holds else None
        if prose := await off_loop(partial(self._prose, attempts), guard) if self._holds else attempts[0]:
            async with aclosing(self._acheck(prose)) as events:
                async for _ in events:
                    pass
        return self._finish()

    def _check_output(self, reply: Chunk) -> Prompt | None:
        """Returns the request for another attempt at structured output, if there is to be one."""
        if self._schemas:
            self._values.check_output(reply.text, self.calls(), self._schemas)
        if not (self.resends and (retry := self._values.retry())):
            return None
        self.attempt += 1
        return replace(self._prompt, messages=[*self.messages, *retry])

    def _prose(self, attempts: list[Chunk]) -> Chunk | None:
        """The text that is still to be checked. A reply that has none is settled here."""
        guard, written = self.hook.guard, attempts[0].text if attempts else ""
        report = passed(guard)
        if self._gives_up:
            asked = [message.text for message in self._inputs["messages"] if message.role == "user"]
            report = abstention(guard, "".join(asked[-1:]), error=_GAVE_UP, stopped="max_retries")
            shown = report.text
        elif self._values.text is not None:
            shown = written.replace(unfenced(written), self._values.text)
        elif self._wants_query and is_query(written, self._inputs["messages"]):
            verdict = Verdict(0, len(written), written, "no_claim", reason="It is a search query.")
            shown, report = written, replace(report, text=written, answer=written, sentences=(verdict,))
            self._hear(Settled(verdict))
        else:
            return attempts[0]
        self._hear(Shown(shown, (0, len(written)) if written else None))
        self._hear(Finished(report))
        return None

    # From the model to the guard.

    def _unchecked(self) -> AsyncGenerator[T, None]:
        return achained([], self.asend(Prompt(self.messages)))

    def _feed_guard(self, chunk: Chunk | None) -> None:
        if not self._feed:
            self._feed = self.hook.guard.feed(generator=self.model, tool_call=self.calls_tool, **self._inputs)
        for event in self._feed.events(chunk):
            self._hear(event)

    @property
    def _prompt(self) -> Prompt:
        return first_prompt(self.hook.guard, self.messages)

    def _open(self) -> None:
        """This comes first, so that a bad `context` costs no call of the model."""
        if self._inputs:
            return
        messages, context = translate(self.messages), kept_context(self.settings.context)
        self._inputs = {"messages": messages, "context": context, "prompt": self.settings.prompt}
        self._results[:0] = messages
        self._values = Values(self.hook, self._inputs | {"messages": self._results, "generator": self.model})
        schema = answer_schema(self.options) if self.schema is None else self.schema
        self._schemas.update(self.outputs.items())
        if schema is not None:
            self._schemas[None] = schema
        self._gives_up = self.hook.stops_calls and out_of_retries(self.hook.guard, messages)
        self._wants_query = context is None and not self.options.get("tools") and asks_for_query(messages)

    def _chunks(self, prompt: Prompt) -> Generator[Chunk, None, None]:
        first = not self.attempt
        yield from chained([], self.send(prompt), lambda reply: self._take(self.read(reply), first))
        yield self._take(self.read_end(), first)

    async def _achunks(self, prompt: Prompt) -> AsyncGenerator[Chunk, None]:
        first = not self.attempt
        chunks = achained([], self.asend(prompt), lambda reply: self._take(self.read(reply), first))
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        yield self._take(self.read_end(), first)

    def _take(self, parts: Iterable[Part], first: bool) -> Chunk:
        """Of a later attempt only text and tool calls count: its blocks would collide with the first's."""
        chunks = []
        for part in parts:
            if isinstance(part, Chunk):
                chunks.append(part)
            elif isinstance(part, Source):
                chunks.append(Chunk("", sources=self._read_source(part)))
            elif first or (isinstance(part, Other) and part.kind == TOOL_CALL and not self._schemas):
                chunks.append(Chunk(self._relay.take(part)))
                if isinstance(part, Other) and part.kind:
                    self.untouched[part.kind] = None
            elif isinstance(part, Text):
                chunks.append(Chunk(part.text))
        return Chunk.joined(chunks)

    def _read_source(self, source: Source) -> tuple[Passage, ...]:
        found = read_chat(results := provider_results([source.item]))
        self._results += results
        self._notes += found.skipped
        return found.passages

    def _guarded(self, answer: Any, *, in_async: bool) -> Any:
        """The guard's stream over a whole answer, or over one that has begun."""
        guard, whole = self.hook.guard, isinstance(answer, Chunk)
        has_text = not whole or bool(answer.text)  # a turn that only calls a tool needs no index
        options: dict[str, Any] = self._inputs if has_text else {}
        if not (guard.on_flag == "repair" and self.resends and self.model and has_text) or self._schemas:
            check = guard.astream if in_async else guard.stream
            schema = self._schemas.get(None)  # for JSON that follows reasoning or a lead-in
            return check(answer, generator=self.model, tool_call=self.calls_tool, schema=schema, **options)
        begun = (achained if in_async else chained)([answer], []) if whole else answer
        attempts = _Attempts(self, self.model, begun)
        generate = guard.agenerate if in_async else guard.generate
        tool_call = self.calls_tool if self.may_call_tool else False
        return generate(generator=attempts, tool_call=tool_call, **options | {"messages": self.messages})

    # From the guard to the application.

    def _check(self, answer: Any) -> Generator[Event, None, None]:
        with self._guarded(answer, in_async=False) as stream:
            yield from stream.events()

    async def _acheck(self, answer: Any) -> AsyncGenerator[Event, None]:
        async with self._guarded(answer, in_async=True) as stream:
            async for event in stream.events():
                if isinstance(event, Finished) or (isinstance(event, Settled) and self.hook.on_verdict):
                    await off_loop(partial(self._hear, event), self.hook.guard)
                else:
                    self._hear(event)
                yield event

    def _hear(self, event: Event) -> None:
        if isinstance(event, Shown):
            self._relay.show(event, self._settled)
        elif isinstance(event, Settled):
            self._settled = event.verdict.end
            self.hook.tell(event)
        else:
            self._conclude(event.report)

    def _conclude(self, prose: Report) -> None:
        """Check the calls, which come last, and tell the application of the whole reply."""
        if prose.ok or self.hook.guard.on_flag != "raise":  # or else the reply may not have ended
            self._values.check_calls([c for c in self.calls() if c.name not in self.outputs], self.options)
        report = self._values.added_to(prose)
        self._report = report = replace(report, notes=tuple(dict.fromkeys((*report.notes, *self._notes))))
        for verdict in report.sentences[len(prose.sentences) :]:
            self.hook.tell(Settled(verdict))
        self.hook.tell(Finished(report))
        unfit = self._values.unfit or (self._gives_up and self._schemas)  # the fallback fits no schema
        unfit = unfit or (None in self._schemas and lost_its_json(prose))
        if self._values.raises or (unfit and self.withholds):
            raise HallucinationError(report)
        if self._values.edits_calls:
            self._relay.edit(self.edited)

    def _ready(self) -> list[T]:
        return [self.release(parts)] if (parts := self._relay.release()) else []

    def _finish(self) -> T:
        assert self._report
        return self.finish(self._relay.finish(), self._report)


class _Attempts(generators.Generator):
    """The caller's request, as a generator that repair can send back. Its first stream has begun already."""

    def __init__(self, exchange: Exchange[Any], model: generators.Generator, begun: Any) -> None:
        self._exchange, self._model, self._begun = exchange, model, begun
        self.name, self.identity = model.name, model.identity or model

    def reviewers(self) -> list[generators.Generator]:
        return self._model.reviewers()

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        return self._model.sample(prompts)

    def stream(self, prompt: Prompt) -> Iterable[Chunk]:
        return resumable(self._model, self._next(self._exchange._chunks), prompt)

    def astream(self, prompt: Prompt) -> AsyncIterable[Chunk]:
        return aresumable(self._model, self._next(self._exchange._achunks), prompt)

    def _next(self, send: Any) -> Any:
        """What opens the next attempt's stream."""
        begun, self._begun = self._begun, None
        if begun:
            return lambda _: begun
        self._exchange.attempt += 1
        self._exchange._relay.restart()
        return send
