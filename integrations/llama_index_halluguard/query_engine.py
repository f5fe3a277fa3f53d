"""`GuardedQueryEngine`: any query engine, with its answer checked against its source nodes."""

from typing import Any, Unpack

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import RESPONSE_TYPE
from llama_index.core.llms import LLM
from llama_index.core.prompts.mixin import PromptDictType, PromptMixinType
from llama_index.core.schema import NodeWithScore, QueryBundle

from halluguard import InputError
from halluguard.hooks import Hook, HookOptions
from llama_index_halluguard.responses import Checker


class GuardedQueryEngine(BaseQueryEngine):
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
        super().__init__(inner.callback_manager)
        self.inner = inner
        self._checker = Checker(Hook(**options), inner, llm)

    def _query(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        return self._checker.guard(query_bundle, self.inner.query(query_bundle))

    async def _aquery(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        return await self._checker.aguard(query_bundle, await self.inner.aquery(query_bundle))

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self.inner.retrieve(query_bundle)

    async def aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await self.inner.aretrieve(query_bundle)  # type: ignore[attr-defined]

    def synthesize(self, query_bundle: QueryBundle, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return self._checker.guard(query_bundle, self.inner.synthesize(query_bundle, *args, **kwargs))

    async def asynthesize(self, query_bundle: QueryBundle, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        response = await self.inner.asynthesize(query_bundle, *args, **kwargs)
        return await self._checker.aguard(query_bundle, response)

    # The prompts keep the names that they have on the inner engine.

    def _get_prompts(self) -> PromptDictType:
        return self.inner._get_prompts()

    def _update_prompts(self, prompts: PromptDictType) -> None:
        self.inner._update_prompts(prompts)

    def _get_prompt_modules(self) -> PromptMixinType:
        return self.inner._get_prompt_modules()
