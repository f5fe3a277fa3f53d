"""`GuardedSynthesizer`: a response synthesizer, with its answer checked against the nodes it was given."""

from collections.abc import AsyncGenerator, Generator, Sequence
from operator import attrgetter
from typing import Any, Unpack

from llama_index.core.base.response import schema
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore, QueryType, TextNode
from pydantic import BaseModel

from halluguard import InputError
from halluguard.hooks import HookOptions
from llama_index_halluguard.responses import Wrapper


def _of_inner(name: str) -> Any:
    return property(attrgetter(f"inner.{name}"), lambda self, value: setattr(self.inner, name, value))


class GuardedSynthesizer(Wrapper, BaseSynthesizer):
    """Wraps a synthesizer in any response mode. Its drafts are left alone, and its answer is checked.

        synthesizer = GuardedSynthesizer(get_response_synthesizer(llm=llm, streaming=True))
        engine = RetrieverQueryEngine(retriever, synthesizer)

    The options and the report are those of `GuardedQueryEngine`.
    """

    def __init__(self, inner: BaseSynthesizer, *, llm: LLM | None = None, **options: Unpack[HookOptions]):
        if not isinstance(inner, BaseSynthesizer):
            raise InputError(
                f"The synthesizer is of type {type(inner).__name__}. Pass get_response_synthesizer(llm=llm)."
            )
        super().__init__(inner, llm, options)  # the inner one has all that the base class sets up

    def synthesize(self, query: QueryType, *args: Any, **kwargs: Any) -> schema.RESPONSE_TYPE:
        return self._guard(query, self.inner.synthesize(query, *args, **kwargs))

    async def asynthesize(self, query: QueryType, *args: Any, **kwargs: Any) -> schema.RESPONSE_TYPE:
        return await self._aguard(query, await self.inner.asynthesize(query, *args, **kwargs))

    def get_response(self, query_str: str, text_chunks: Sequence[str], **kwargs: Any) -> Any:
        text = self.inner.get_response(query_str, text_chunks, **kwargs)
        return _text_of(self._guard(query_str, _as_response(text, text_chunks)))

    async def aget_response(self, query_str: str, text_chunks: Sequence[str], **kwargs: Any) -> Any:
        text = await self.inner.aget_response(query_str, text_chunks, **kwargs)
        return _text_of(await self._aguard(query_str, _as_response(text, text_chunks)))

    def get_response_from_messages(self, query_str: str, message_chunks: Any, **kwargs: Any) -> Any:
        text = self.inner.get_response_from_messages(query_str, message_chunks, **kwargs)
        return _text_of(self._guard(query_str, _as_response(text, message_chunks)))

    async def aget_response_from_messages(self, query_str: str, message_chunks: Any, **kwargs: Any) -> Any:
        text = await self.inner.aget_response_from_messages(query_str, message_chunks, **kwargs)
        return _text_of(await self._aguard(query_str, _as_response(text, message_chunks)))

    callback_manager = _of_inner("callback_manager")
    _streaming = _of_inner("_streaming")  # CondenseQuestionChatEngine switches it for each call


def _as_response(text: Any, chunks: Sequence[str | ChatMessage]) -> schema.RESPONSE_TYPE:
    texts = (chunk if isinstance(chunk, str) else chunk.content or "" for chunk in chunks)
    nodes = [NodeWithScore(node=TextNode(text=each)) for each in texts]
    if isinstance(text, Generator):
        return schema.StreamingResponse(text, nodes)
    if isinstance(text, AsyncGenerator):
        return schema.AsyncStreamingResponse(text, nodes)
    return (schema.PydanticResponse if isinstance(text, BaseModel) else schema.Response)(text, nodes)


def _text_of(response: Any) -> Any:
    return response.response if hasattr(response, "response") else response.response_gen
