"""`GuardedQueryEngine`: any query engine, with its answer checked against its source nodes."""

from typing import Any, Unpack

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import RESPONSE_TYPE
from llama_index.core.llms import LLM
from llama_index.core.prompts.mixin import PromptMixinType
from llama_index.core.schema import NodeWithScore, QueryBundle

from halluguard import InputError
from halluguard.hooks import HookOptions
from llama_index_halluguard.responses import Wrapper


class GuardedQueryEngine(Wrapper, BaseQueryEngine):
    """Wraps a query engine, and withholds each sentence that its source nodes do not support.

        engine = GuardedQueryEngine(index.as_query_engine(streaming=True))
        report = engine.query(question).metadata["halluguard"]  # of a stream, once it has ended

    That report holds no withheld text unless `redact=False`. `on_verdict` and `on_report` get all of it.
    Reviews, rewrites and probes use the engine's own model, or `llm`.
    """

    def __init__(self, inner: BaseQueryEngine, *, llm: LLM | None = None, **options: Unpack[HookOptions]):
        if not isinstance(inner, BaseQueryEngine):
            raise InputError(
                f"The engine is of type {type(inner).__name__}. Pass a query engine, such as "
                "index.as_query_engine(). For a chat engine or an agent, wrap its model in GuardedLLM."
            )
        BaseQueryEngine.__init__(self, inner.callback_manager)
        super().__init__(inner, llm, options)

    def _query(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        return self._guard(query_bundle, self.inner.query(query_bundle))

    async def _aquery(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        return await self._aguard(query_bundle, await self.inner.aquery(query_bundle))

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self.inner.retrieve(query_bundle)

    async def aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await self.inner.aretrieve(query_bundle)

    def synthesize(self, query_bundle: QueryBundle, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return self._guard(query_bundle, self.inner.synthesize(query_bundle, *args, **kwargs))

    async def asynthesize(self, query_bundle: QueryBundle, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return await self._aguard(query_bundle, await self.inner.asynthesize(query_bundle, *args, **kwargs))

    def _get_prompt_modules(self) -> PromptMixinType:
        """The prompts keep the names that they have on the inner engine."""
        return self.inner._get_prompt_modules()
