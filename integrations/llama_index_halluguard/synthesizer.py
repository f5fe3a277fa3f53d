"""`GuardedSynthesizer`: a response synthesizer, with its answer checked against the nodes it was given."""

from collections.abc import AsyncGenerator, Generator, Sequence
from typing import Any, Unpack

from llama_index.core.base.response import schema
from llama_index.core.callbacks import CallbackManager
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.prompts.mixin import PromptDictType
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore, QueryType, TextNode
from pydantic import BaseModel

from halluguard import InputError
from halluguard.hooks import Hook, HookOptions, off_loop
from llama_index_halluguard.responses import Checker

_RESPONSES: list[tuple[Any, Any]] = [
    (Generator, schema.StreamingResponse),
    (AsyncGenerator, schema.AsyncStreamingResponse),
    (BaseModel, schema.PydanticResponse),
    (object, schema.Response),
]


class GuardedSynthesizer(BaseSynthesizer):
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
        self.inner = inner  # it has all that the base class would set up
        self._checker = Checker(Hook(**options), inner, llm)

    def synthesize(self, query: QueryType, *args: Any, **kwargs: Any) -> schema.RESPONSE_TYPE:
        return self._checker.guard(query, self.inner.synthesize(query, *args, **kwargs))

    async def asynthesize(self, query: QueryType, *args: Any, **kwargs: Any) -> schema.RESPONSE_TYPE:
        return await self._checker.aguard(query, await self.inner.asynthesize(query, *args, **kwargs))

    def get_response(self, query_str: str, text_chunks: Sequence[str], **kwargs: Any) -> Any:
        return self._checked(
            query_str, self.inner.get_response(query_str, text_chunks, **kwargs), text_chunks
        )

    async def aget_response(self, query_str: str, text_chunks: Sequence[str], **kwargs: Any) -> Any:
        text = await self.inner.aget_response(query_str, text_chunks, **kwargs)
        return await off_loop(lambda: self._checked(query_str, text, text_chunks))

    def get_response_from_messages(self, query_str: str, message_chunks: Any, **kwargs: Any) -> Any:
        text = self.inner.get_response_from_messages(query_str, message_chunks, **kwargs)
        return self._checked(query_str, text, message_chunks)

    async def aget_response_from_messages(self, query_str: str, message_chunks: Any, **kwargs: Any) -> Any:
        text = await self.inner.aget_response_from_messages(query_str, message_chunks, **kwargs)
        return await off_loop(lambda: self._checked(query_str, text, message_chunks))

    def _checked(self, query: str, text: Any, chunks: Sequence[str | ChatMessage]) -> Any:
        texts = (chunk if isinstance(chunk, str) else chunk.content or "" for chunk in chunks)
        kind = next(kind for of, kind in _RESPONSES if isinstance(text, of))
        response = self._checker.guard(
            query, kind(text, [NodeWithScore(node=TextNode(text=t)) for t in texts])
        )
        return response.response if hasattr(response, "response") else response.response_gen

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
