"""`GuardedSynthesizer`: a response synthesizer, with its answer checked against the nodes it was given."""

from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from typing import Any

from llama_index.core.base.response import schema
from llama_index.core.callbacks import CallbackManager
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.prompts.mixin import PromptDictType
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore, QueryType, TextNode
from llama_index.core.types import RESPONSE_TEXT_TYPE
from pydantic import BaseModel

from halluguard import Guard, InputError
from halluguard.hooks import OnReport, OnVerdict, or_default
from llama_index_halluguard.responses import Checker
from llama_index_halluguard.settings import Hook


class GuardedSynthesizer(BaseSynthesizer):
    """Wraps a synthesizer in any response mode. Its drafts are left alone, and its answer is checked.

        synthesizer = GuardedSynthesizer(get_response_synthesizer(llm=llm, streaming=True))
        engine = RetrieverQueryEngine(retriever, synthesizer)

    The options and the report are those of `GuardedQueryEngine`.
    """

    def __init__(
        self,
        inner: BaseSynthesizer,
        *,
        guard: Guard | None = None,
        llm: LLM | None = None,
        redact: bool = True,
        on_verdict: OnVerdict | None = None,
        on_report: OnReport | None = None,
    ) -> None:
        if not isinstance(inner, BaseSynthesizer):
            raise InputError(
                f"The synthesizer is of type {type(inner).__name__}. Pass get_response_synthesizer(llm=llm)."
            )
        self.inner = inner  # it has all that the base class would set up
        self._checker = Checker(Hook(or_default(guard), redact, on_verdict, on_report), inner, llm)

    def synthesize(self, query: QueryType, *args: Any, **kwargs: Any) -> schema.RESPONSE_TYPE:
        return self._checker.guard(query, self.inner.synthesize(query, *args, **kwargs))

    async def asynthesize(self, query: QueryType, *args: Any, **kwargs: Any) -> schema.RESPONSE_TYPE:
        return await self._checker.aguard(query, await self.inner.asynthesize(query, *args, **kwargs))

    def get_response(self, query_str: str, text_chunks: Sequence[str], **kwargs: Any) -> RESPONSE_TEXT_TYPE:
        text = self.inner.get_response(query_str, text_chunks, **kwargs)
        return _text_of(self._checker.guard(query_str, _as_response(text, text_chunks)))

    async def aget_response(
        self, query_str: str, text_chunks: Sequence[str], **kwargs: Any
    ) -> RESPONSE_TEXT_TYPE:
        text = await self.inner.aget_response(query_str, text_chunks, **kwargs)
        return _text_of(await self._checker.aguard(query_str, _as_response(text, text_chunks)))

    def get_response_from_messages(
        self, query_str: str, message_chunks: Sequence[ChatMessage], **kwargs: Any
    ) -> RESPONSE_TEXT_TYPE:
        text = self.inner.get_response_from_messages(query_str, message_chunks, **kwargs)
        return _text_of(
            self._checker.guard(query_str, _as_response(text, (m.content for m in message_chunks)))
        )

    async def aget_response_from_messages(
        self, query_str: str, message_chunks: Sequence[ChatMessage], **kwargs: Any
    ) -> RESPONSE_TEXT_TYPE:
        text = await self.inner.aget_response_from_messages(query_str, message_chunks, **kwargs)
        response = _as_response(text, (m.content for m in message_chunks))
        return _text_of(await self._checker.aguard(query_str, response))

    def _get_prompts(self) -> PromptDictType:
        return self.inner._get_prompts()

    def _update_prompts(self, prompts: PromptDictType) -> None:
        self.inner._update_prompts(prompts)

    @property
    def callback_manager(self) -> CallbackManager:
        return self.inner.callback_manager

    @callback_manager.setter
    def callback_manager(self, callback_manager: CallbackManager) -> None:
        self.inner.callback_manager = callback_manager

    @property
    def _streaming(self) -> bool:
        """CondenseQuestionChatEngine switches this for each call."""
        return self.inner._streaming

    @_streaming.setter
    def _streaming(self, streaming: bool) -> None:
        self.inner._streaming = streaming


def _as_response(text: RESPONSE_TEXT_TYPE, chunks: Iterable[str | None]) -> schema.RESPONSE_TYPE:
    nodes = [NodeWithScore(node=TextNode(text=chunk or "")) for chunk in chunks]
    if isinstance(text, Generator):
        return schema.StreamingResponse(text, nodes)
    if isinstance(text, AsyncGenerator):
        return schema.AsyncStreamingResponse(text, nodes)
    return (
        schema.PydanticResponse(text, nodes) if isinstance(text, BaseModel) else schema.Response(text, nodes)
    )


def _text_of(response: Any) -> RESPONSE_TEXT_TYPE:
    whole = isinstance(response, schema.Response | schema.PydanticResponse)
    return response.response if whole else response.response_gen
