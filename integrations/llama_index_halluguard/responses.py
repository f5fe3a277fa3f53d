"""Guarding the response of a query engine or a synthesizer."""

import re
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any

from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.llms import LLM
from llama_index.core.schema import MetadataMode, QueryType

from halluguard import HallucinationError, InputError, Report, Verdict, hooks
from halluguard.hooks import KEY, CallSettings, Hook, Observed
from llama_index_halluguard.caller import call_settings
from llama_index_halluguard.sources import Writer, sources
from llama_index_halluguard.structured import as_json, from_json

EMPTY = "Empty Response"  # what LlamaIndex says by itself when nothing was retrieved

_LABEL = re.compile(r"((?:\A|\n(?:-+\n)?)Response \d{1,6}: )")  # of each answer in the accumulate modes


class Checker:
    """Guards the responses of one engine or synthesizer. It holds nothing about any one of them."""

    def __init__(self, hook: Hook, component: object, llm: LLM | None) -> None:
        self.hook, self.writer = hook, Writer(component, llm)
        if self.writer.generator() is None and hook.guard.on_flag == "repair":
            raise InputError(
                f"Repairs need a model, and none was found in this {type(component).__name__}. Pass `llm=`."
            )

    def guard(self, query: QueryType, response: RESPONSE_TYPE) -> Any:
        """The same response, with checked text. A stream's report is whole once the stream has ended."""
        settings = call_settings()
        return response if settings.skip else Answer(self, settings, query, response).guarded()

    async def aguard(self, query: QueryType, response: RESPONSE_TYPE) -> RESPONSE_TYPE:
        return await hooks.off_loop(lambda: self.guard(query, response), self.hook.guard)


class Answer:
    """One response, and what it is checked against."""

    def __init__(self, checker: Checker, settings: CallSettings, query: QueryType, response: RESPONSE_TYPE):
        if not isinstance(response, Response | PydanticResponse | StreamingResponse | AsyncStreamingResponse):
            raise InputError(f"The engine gave a {type(response).__name__}. It must give a `Response`.")
        writer, self._response = checker.writer, response
        self._hook, self._on_report = replace(checker.hook, on_report=self._hear), checker.hook.on_report
        self._guard, self._model = checker.hook.guard, writer.generator()
        self._nodes = response.source_nodes if settings.context is None else []
        settings = settings.or_context([*sources(self._nodes), *writer.instructions()])
        self._settings = replace(settings, prompt=settings.prompt or str(query))
        self._empty, self._only_quotes = {EMPTY, *writer.empty_responses()}, writer.only_quotes()
        self._metadata = dict(response.metadata or {})

    def guarded(self) -> RESPONSE_TYPE:
        response: Any = replace(self._response, metadata=self._metadata)
        if isinstance(response, Response):
            checked = self._whole(response.response or "")
            response.response = response.response and checked
        elif isinstance(response, PydanticResponse):
            if output := response.response:
                exchange = self._exchange([as_json(output)])
                exchange.schema = type(output)
                response.response = from_json(exchange.run(), output)
        elif response.response_txt is not None:  # something has read the stream already
            response.response_txt = self._whole(response.response_txt)
        else:
            self._attach(replace(self._passed(""), error="The stream has not ended."))
            read: Any = self._stream if isinstance(response, StreamingResponse) else self._astream
            response.response_gen = read(response.response_gen)
        return response

    def report(self, text: str) -> Report:
        """The report on a whole answer."""
        if text in self._empty:
            return self._nothing_found(text)
        if self._only_quotes and text == "\n\n".join(n.get_content(MetadataMode.LLM) for n in self._nodes):
            return self._passed(text, "The retrieved text itself.")
        if not text.startswith("Response 1: "):
            context, prompt = self._settings.context, self._settings.prompt
            return self._guard.check(text, context=context, prompt=prompt, generator=self._model)
        _, *parts = _LABEL.split(text)
        whole = replace(self._passed(""), abstained=True)
        for label, part in zip(parts[::2], map(self.report, parts[1::2]), strict=True):
            abstained = whole.abstained and part.abstained
            whole = replace(hooks.joined(whole, part, part.text, label), abstained=abstained)
        return whole

    def _whole(self, text: str) -> str:
        try:
            report = self.report(text)
        except HallucinationError as error:
            self._hook.tell_all(error.report)
            raise
        self._hook.tell_all(report)
        return report.text

    def _stream(self, chunks: Iterable[str]) -> Generator[str, None, None]:
        """With no nodes, the first chunk tells whether a model is writing at all."""
        rest = hooks.closing_all(chunks)
        first = next(rest, "") if not self._response.source_nodes else ""
        if first in self._empty:
            yield self._whole(first)
            return
        with closing(self._exchange(hooks.chained([first], rest)).stream()) as texts:
            yield from filter(None, texts)

    async def _astream(self, chunks: AsyncIterable[str]) -> AsyncGenerator[str, None]:
        rest = hooks.aclosing_all(chunks)
        first = await anext(rest, "") if not self._response.source_nodes else ""
        if first in self._empty:
            yield self._whole(first)
            return
        async with aclosing(self._exchange(hooks.achained([first], rest)).astream()) as texts:
            async for text in texts:
                if text:
                    yield text

    def _exchange(self, replies: object) -> Observed:
        return Observed(self._hook, [], self._settings, self._model, replies)

    def _passed(self, text: str, reason: str = "") -> Report:
        sentences = (Verdict(0, len(text), text, "passed_through", reason=reason),) if text else ()
        return Report(text, sentences, self._guard.detector.name, self._guard.threshold, answer=text)

    def _nothing_found(self, text: str) -> Report:
        """No model wrote this. LlamaIndex's own text gives way to the fallback; the application's stays."""
        report, guard = self._passed(text, "The engine had nothing to answer from."), self._guard
        if text == EMPTY and guard.on_flag != "report" and guard.fallback:
            fallback = guard.fallback(report) if callable(guard.fallback) else guard.fallback
            report = replace(report, text=fallback, sentences=())
        return replace(report, abstained=True)

    def _hear(self, report: Report) -> None:
        self._attach(report)
        if self._on_report:
            self._on_report(report)

    def _attach(self, report: Report) -> None:
        self._metadata |= hooks.as_metadata(report, redact=self._hook.redact)
        for sentence, verdict in zip(self._metadata[KEY]["sentences"], report.sentences, strict=True):
            shown = verdict.rewrites[-1] if verdict.action == "rewrite" else verdict
            supported = shown.status == "supported" and verdict.action != "drop"
            places = dict.fromkeys(excerpt.passage for excerpt in (shown.evidence if supported else ()))
            sentence["node_ids"] = [self._nodes[n].node_id for n in places if n < len(self._nodes)]
