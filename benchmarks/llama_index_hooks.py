"""The LlamaIndex rows of `python -m benchmarks.hooks`. The model replays a row's answer at no cost."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llama_index.core.base.response.schema import Response, StreamingResponse
from llama_index.core.llms import (
    ChatMessage,
    CompletionResponse,
    CompletionResponseGen,
    CustomLLM,
    LLMMetadata,
)
from llama_index.core.prompts import PromptTemplate
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.core.response_synthesizers.no_text import NoText
from llama_index.core.schema import NodeWithScore, TextNode

from halluguard import Guard
from halluguard.evidence.passages import read_evidence
from halluguard.rows import Row
from llama_index_halluguard import GuardedLLM, GuardedQueryEngine, GuardedSynthesizer, GuardOutputParser

Work = Callable[[Row], object]

TEMPLATE = PromptTemplate("{context_str}{query_str}")  # with no words of its own, which would be evidence


class Replay(CustomLLM):
    answer: str

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(is_chat_model=True)

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return CompletionResponse(text=self.answer)

    def stream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponseGen:
        words = re.finditer(r"\s*\S+|\s+", self.answer)
        return (CompletionResponse(text=self.answer[: word.end()], delta=word[0]) for word in words)


class ReplayEngine(CustomQueryEngine):
    response: Any

    def custom_query(self, query_str: str) -> Any:
        return self.response


class ReplaySynthesizer(NoText):
    def get_response(self, query_str: str, text_chunks: Sequence[str], **kwargs: Any) -> str:
        return self._llm.complete(query_str).text


def pairs(guard: Guard) -> dict[str, tuple[Work, Work]]:
    """For each hook: the work through it, and the same framework call with a direct call of `guard`."""

    def check(row: Row, answer: object, context: object) -> object:
        return guard.check(str(answer), context=context, prompt=row.prompt)

    def stream(row: Row, chunks: Iterable[str], context: object) -> object:
        return list(guard.stream(chunks, context=context, prompt=row.prompt))

    def engine(row: Row, *, streaming: bool = False) -> ReplayEngine:
        words = (word for word in re.findall(r"\s*\S+|\s+", row.response))
        response = StreamingResponse(words, _nodes(row)) if streaming else Response(row.response, _nodes(row))
        return ReplayEngine(response=response)

    def query(row: Row, *, streaming: bool = False) -> object:
        response: Any = engine(row, streaming=streaming).query(_question(row))
        if streaming:
            return stream(row, response.response_gen, response.source_nodes)
        return check(row, response, response.source_nodes)

    def synthesize(row: Row, synthesizer: Any) -> object:
        return synthesizer.synthesize(_question(row), _nodes(row))

    def predict(row: Row, **fields: Any) -> str:
        return _llm(row, **fields).predict(TEMPLATE, context_str=_text(row), query_str=_question(row))

    return {
        "GuardedQueryEngine": (
            lambda row: GuardedQueryEngine(engine(row), guard=guard).query(_question(row)),
            query,
        ),
        "GuardedQueryEngine, streaming": (
            lambda row: str(
                GuardedQueryEngine(engine(row, streaming=True), guard=guard).query(_question(row))
            ),
            lambda row: query(row, streaming=True),
        ),
        "GuardedSynthesizer": (
            lambda row: synthesize(row, GuardedSynthesizer(ReplaySynthesizer(_llm(row)), guard=guard)),
            lambda row: check(row, synthesize(row, ReplaySynthesizer(_llm(row))), row.context),
        ),
        "GuardedLLM.chat": (
            lambda row: GuardedLLM(_llm(row), guard=guard).chat(_messages(row)),
            lambda row: check(row, _llm(row).chat(_messages(row)).message.content, _text(row)),
        ),
        "GuardedLLM.stream_chat": (
            lambda row: list(GuardedLLM(_llm(row), guard=guard).stream_chat(_messages(row))),
            lambda row: stream(
                row, (r.delta or "" for r in _llm(row).stream_chat(_messages(row))), _text(row)
            ),
        ),
        "GuardOutputParser (LlamaIndex)": (
            lambda row: predict(row, output_parser=GuardOutputParser(guard=guard)),
            lambda row: check(row, predict(row), _text(row)),
        ),
    }


def _llm(row: Row, **fields: Any) -> Replay:
    return Replay(answer=row.response, **fields)


def _question(row: Row) -> str:
    return row.prompt or ""


def _nodes(row: Row) -> list[NodeWithScore]:
    passages = read_evidence(row.context).passages
    return [NodeWithScore(node=TextNode(text=p.text, metadata=dict(p.metadata))) for p in passages]


def _text(row: Row) -> str:
    return "\n\n".join(passage.text for passage in read_evidence(row.context).passages)


def _messages(row: Row) -> list[ChatMessage]:
    return [ChatMessage(_text(row), role="system"), ChatMessage(_question(row))]
