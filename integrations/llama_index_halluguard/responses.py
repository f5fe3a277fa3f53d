"""Guarding the response of a query engine or a synthesizer."""

import re
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any, get_args

from llama_index.core.base.response.schema import RESPONSE_TYPE, PydanticResponse, Response, StreamingResponse
from llama_index.core.llms import LLM
from llama_index.core.schema import MetadataMode, QueryType

from halluguard import HallucinationError, InputError, Report, hooks
from halluguard.hooks import KEY, CallSettings, Hook, Observed
from llama_index_halluguard.caller import call_settings
from llama_index_halluguard.sources import Writer, sources
from llama_index_halluguard.structured import as_json, from_json

EMPTY = "Empty Response"  # what LlamaIndex says by itself when nothing was retrieved

_LABEL = re.compile(r"((?:\A|\n(?:-+\n)?)Response \d{1,6}: )")  # of each answer in the accumulate modes


class Wrapper:
    """What a guarded engine and a guarded synthesizer share. It holds nothing about any one response."""

    def __init__(self, inner: Any, llm: LLM | None, options: Any) -> None:
        self.inner, self._hook, self._writer = inner, Hook(**options), Writer(inner, llm)
        if self._writer.generator() is None and self._hook.guard.on_flag == "repair":
            raise InputError(f"Repairs need a model, and this {type(inner).__name__} has none. Pass `llm=`.")

    def _guard(self, query: QueryType, response: RESPONSE_TYPE) -> Any:
        """The same response, with checked text. A stream's report is whole once the stream has ended."""
        if (settings := call_settings()).skip:
            return response
        return Answer(self._hook, settings, self._writer, query, response).guarded()

    async def _aguard(self, query: QueryType, response: RESPONSE_TYPE) -> Any:
        return await hooks.off_loop(lambda: self._guard(query, response), self._hook.guard)

    def _get_prompts(self) -> dict[str, Any]:
        return self.inner._get_prompts()

    def _update_prompts(self, prompts: dict[str, Any]) -> None:
        self.inner._update_prompts(prompts)


class Answer:
    """One response, and what it is checked against."""

    def __init__(self, hook: Hook, settings: CallSettings, writer: Writer, query: QueryType, response: Any):
        if not isinstance(response, get_args(RESPONSE_TYPE)):
            raise InputError(f"The engine gave a {type(response).__name__}. It must give a `Response`.")
        self._hook = replace(hook, on_report=self._attach).joined(replace(hook, on_verdict=None))
        self._response, self._guard, self._model = response, hook.guard, writer.generator()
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
            self._attach(replace(hooks.passed(self._guard), error="The stream has not ended."))
            read: Any = self._stream if isinstance(response, StreamingResponse) else self._astream
            response.response_gen = read(response.response_gen)
        return response

    def report(self, text: str) -> Report:
        """The report on a whole answer."""
        if text in self._empty:
            return self._nothing_found(text)
        if self._only_quotes and text == "\n\n".join(n.get_content(MetadataMode.LLM) for n in self._nodes):
            return hooks.passed(self._guard, text, "The retrieved text itself.")
        if not text.startswith("Response 1: "):
            context, prompt = self._settings.context, self._settings.prompt
            return self._guard.check(text, context=context, prompt=prompt, generator=self._model)
        _, *parts = _LABEL.split(text)
        whole = replace(hooks.passed(self._guard), abstained=True)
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

    def _nothing_found(self, text: str) -> Report:
        """No model wrote this. LlamaIndex's own text gives way to the fallback; the application's stays."""
        if text == EMPTY and self._guard.on_flag != "report" and self._guard.fallback:
            return hooks.abstention(self._guard, self._settings.prompt or "", answer=text)
        return replace(
            hooks.passed(self._guard, text, "The engine had nothing to answer from."), abstained=True
        )

    def _attach(self, report: Report) -> None:
        self._metadata |= hooks.as_metadata(report, redact=self._hook.redact)
        for sentence, verdict in zip(self._metadata[KEY]["sentences"], report.sentences, strict=True):
            places = hooks.supporting_passages(verdict)
            sentence["node_ids"] = [self._nodes[n].node_id for n in places if n < len(self._nodes)]
