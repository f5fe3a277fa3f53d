"""Guarding the response of a query engine or a synthesizer."""

import re
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import astuple, replace
from typing import Any, TypeVar

from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.llms import LLM
from llama_index.core.schema import MetadataMode, QueryType

from halluguard import Claim, InputError, Report, Verdict
from halluguard.engine.drivers import off_loop
from halluguard.hooks import KEY, CallSettings, as_metadata
from halluguard.hooks.attempts import achained, chained
from halluguard.report import Usage
from llama_index_halluguard.history import support_of
from llama_index_halluguard.settings import Hook, call_settings
from llama_index_halluguard.sources import Writer, sources

EMPTY = "Empty Response"  # what LlamaIndex says by itself when nothing was retrieved

Span = TypeVar("Span", Verdict, Claim)

_LABEL = re.compile(r"((?:\A|\n(?:-+\n)?)Response \d{1,6}: )")  # of each answer in the accumulate modes


class Checker:
    """Guards the responses of one engine or synthesizer. It holds nothing about any one of them."""

    def __init__(self, hook: Hook, component: object, llm: LLM | None) -> None:
        self.hook, self.writer = hook, Writer(component, llm)
        if self.writer.generator() is None and hook.guard.on_flag == "repair":
            raise InputError(
                f"Repairs need a model, and none was found in this {type(component).__name__}. Pass `llm=`."
            )

    def guard(self, query: QueryType, response: RESPONSE_TYPE) -> RESPONSE_TYPE:
        """The same response, with checked text. A stream's report is whole once the stream has ended."""
        settings = call_settings()
        return response if settings.skip else Answer(self, settings, query, response).guarded()

    async def aguard(self, query: QueryType, response: RESPONSE_TYPE) -> RESPONSE_TYPE:
        if isinstance(response, Response):
            return await off_loop(lambda: self.guard(query, response))
        return self.guard(query, response)  # a stream does its work as it is read


class Answer:
    """One response, and what it is checked against."""

    def __init__(self, checker: Checker, settings: CallSettings, query: QueryType, response: RESPONSE_TYPE):
        if not isinstance(response, Response | PydanticResponse | StreamingResponse | AsyncStreamingResponse):
            raise InputError(f"The engine gave a {type(response).__name__}. It must give a `Response`.")
        hook, writer = checker.hook, checker.writer
        self._hook, self._guard, self._teller, self._response = hook, hook.guard, hook.teller(), response
        self._nodes = response.source_nodes if settings.context is None else []
        context = settings.context
        self._options: dict[str, Any] = {
            "context": [*sources(self._nodes), *writer.instructions()] if context is None else context,
            "prompt": settings.prompt or (query if isinstance(query, str) else query.query_str),
            "generator": writer.generator(),
        }
        self._empty, self._only_quotes = {EMPTY, *writer.empty_responses()}, writer.only_quotes()
        self._metadata = dict(response.metadata or {})

    def guarded(self) -> RESPONSE_TYPE:
        response = self._response
        if isinstance(response, PydanticResponse):
            self._told(self._passed(str(response), "Structured output."))
            return replace(response, metadata=self._metadata)
        if isinstance(response, Response):
            with self._teller:
                report = self.report(response.response or "")
            self._told(report)
            return replace(response, response=response.response and report.text, metadata=self._metadata)
        self._metadata.update(as_metadata(replace(self._passed(""), error="The stream has not ended.")))
        # Where something has read the stream already, its text is all that is left of it.
        chunks: Any = response.response_gen if response.response_txt is None else [response.response_txt]
        if isinstance(response, StreamingResponse):
            return StreamingResponse(self._stream(chunks), response.source_nodes, self._metadata)
        return AsyncStreamingResponse(self._astream(chunks), response.source_nodes, self._metadata)

    def report(self, text: str) -> Report:
        """The report on a whole answer."""
        if text in self._empty:
            return self._nothing_found(text)
        if self._only_quotes and text == "\n\n".join(n.get_content(MetadataMode.LLM) for n in self._nodes):
            return self._passed(text, "The retrieved text itself.")
        if not text.startswith("Response 1: "):
            return self._guard.check(text, **self._options)
        _, *parts = _LABEL.split(text)
        reports = [
            self._nothing_found(part) if part == EMPTY else self._guard.check(part, **self._options)
            for part in parts[1::2]
        ]
        return _joined(parts[::2], parts[1::2], reports)

    def _stream(self, chunks: Iterable[str]) -> Generator[str, None, None]:
        if not self._response.source_nodes:  # its first chunk tells whether a model is writing at all
            first = next(chunks := iter(chunks), "")
            if first in self._empty:
                yield self._told(self._nothing_found(first)).text
                return
            chunks = chained([first], chunks)
        stream = self._guard.stream(chunks, **self._options)
        yield from self._teller.follow(stream)
        self._attach(stream.report)

    async def _astream(self, chunks: AsyncIterable[str] | list[str]) -> AsyncGenerator[str, None]:
        if not self._response.source_nodes and isinstance(chunks, AsyncIterable):
            first = await anext(chunks := aiter(chunks), "")
            if first in self._empty:
                yield self._told(self._nothing_found(first)).text
                return
            chunks = achained([first], chunks)
        stream = self._guard.astream(chunks, **self._options)
        async with aclosing(self._teller.afollow(stream)) as texts:
            async for text in texts:
                yield text
        self._attach(stream.report)

    def _passed(self, text: str, reason: str = "") -> Report:
        sentences = (Verdict(0, len(text), text, "passed_through", reason=reason),) if text else ()
        return Report(text, sentences, self._guard.detector.name, self._guard.threshold, answer=text)

    def _nothing_found(self, text: str) -> Report:
        """No model wrote this. LlamaIndex's own text gives way to the fallback; the application's stays."""
        report, guard = self._passed(text, "The engine had nothing to answer from."), self._guard
        if text == EMPTY and guard.on_flag != "report" and guard.fallback:
            report = replace(report, text=guard.fallback, sentences=())
        return replace(report, abstained=True)

    def _told(self, report: Report) -> Report:
        self._teller.finish(report)
        self._attach(report)
        return report

    def _attach(self, report: Report) -> None:
        metadata = self._metadata[KEY] = self._hook.metadata(report)
        for sentence, verdict in zip(metadata["sentences"], report.sentences, strict=True):
            support = support_of(verdict)
            places = dict.fromkeys(excerpt.passage for excerpt in (support.evidence if support else ()))
            sentence["node_ids"] = [
                self._nodes[place].node_id for place in places if place < len(self._nodes)
            ]


def _joined(labels: Sequence[str], parts: Sequence[str], reports: Sequence[Report]) -> Report:
    """One report on a text of labelled parts, each of which was checked alone."""
    answer, shown, sentences = "", "", []
    for label, part, report in zip(labels, parts, reports, strict=True):
        offset = len(answer) + len(label)
        sentences += [
            _moved(replace(verdict, claims=tuple(_moved(claim, offset) for claim in verdict.claims)), offset)
            for verdict in report.sentences
        ]
        answer, shown = answer + label + part, shown + label + report.text
    return replace(
        reports[0],
        text=shown,
        answer=answer,
        sentences=tuple(sentences),
        abstained=all(report.abstained for report in reports),
        error=next((report.error for report in reports if report.error), None),
        usage=Usage(*map(sum, zip(*(astuple(report.usage) for report in reports), strict=True))),
    )


def _moved(span: Span, offset: int) -> Span:
    return replace(span, start=span.start + offset, end=span.end + offset)
