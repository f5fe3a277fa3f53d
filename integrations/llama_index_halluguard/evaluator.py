"""`GuardEvaluator`: the guard's verdicts as a LlamaIndex evaluation."""

from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response import schema
from llama_index.core.evaluation import BaseEvaluator, EvaluationResult
from llama_index.core.llms import LLM
from llama_index.core.prompts.mixin import PromptDictType
from llama_index.core.schema import MetadataMode, NodeWithScore, TextNode

from halluguard import Guard, InputError
from halluguard.hooks import CallSettings, Hook, off_loop, or_default
from llama_index_halluguard.responses import Answer
from llama_index_halluguard.sources import Writer


class GuardEvaluator(BaseEvaluator):
    """Scores faithfulness with no judge model. `passing` is `report.ok`, and `score` is 1 - `report.risk`.

    An answer that could not be checked does not pass, has no score, and is an `invalid_result`. `llm`
    reviews doubtful sentences, and answers HalluSE's probes.
    """

    def __init__(self, *, guard: Guard | None = None, llm: LLM | None = None) -> None:
        self._hook, self._writer = Hook(or_default(guard).replace(on_flag="report")), Writer(None, llm)

    async def aevaluate(
        self, query: str | None = None, response: str | None = None, contexts: Any = None, **kwargs: Any
    ) -> EvaluationResult:
        if not isinstance(response, str):
            raise InputError("`response` must be a text. For a Response, call `evaluate_response`.")
        texts = [contexts] if isinstance(contexts, str) else contexts or ()
        nodes = [NodeWithScore(node=TextNode(text=text), score=0) for text in texts]
        return await self.aevaluate_response(query, schema.Response(response, nodes))

    def evaluate_response(self, query: str | None = None, response: Any = None, **kwargs: Any) -> Any:
        return asyncio_run(self.aevaluate_response(query, response))

    async def aevaluate_response(self, query: str | None = None, response: Any = None, **kwargs: Any) -> Any:
        """Unlike the base class, this reads a stream, and counts the metadata that the model saw."""
        if isinstance(response, schema.AsyncStreamingResponse):
            response = await response.get_response()
        elif isinstance(response, schema.StreamingResponse | schema.PydanticResponse):
            response = await off_loop(response.get_response)
        if not isinstance(response, schema.Response):
            raise InputError("`response` must be what a query engine returned. For a text, call `evaluate`.")
        answer = Answer(self._hook, CallSettings(), self._writer, query or "", response)
        report = await off_loop(lambda: answer.report(response.response or ""))
        reasons = (sentence.reason for sentence in report.sentences if sentence.status == "unchecked")
        unchecked = report.error or next(reasons, None)
        faults = [f'"{s.text}" is {s.status}. {s.reason}' for s in report.sentences if not s.ok]
        return EvaluationResult(
            query=query,
            contexts=[node.get_content(MetadataMode.LLM) for node in response.source_nodes],
            response=response.response,
            passing=report.ok,
            score=None if unchecked else 1 - (report.risk or 0),
            feedback="\n".join(faults) or report.error or "No sentence was flagged.",
            invalid_result=unchecked is not None,
            invalid_reason=unchecked,
        )

    def _get_prompts(self) -> PromptDictType:
        return {}

    def _update_prompts(self, prompts_dict: PromptDictType) -> None:
        """It has no prompts."""
