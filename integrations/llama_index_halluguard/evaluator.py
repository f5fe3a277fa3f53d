"""`GuardEvaluator`: the guard's verdicts as a LlamaIndex evaluation."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response import schema
from llama_index.core.evaluation import BaseEvaluator, EvaluationResult
from llama_index.core.llms import LLM
from llama_index.core.prompts.mixin import PromptDictType
from llama_index.core.schema import MetadataMode

from halluguard import Guard, InputError, Report
from halluguard.hooks import CallSettings, Hook, off_loop, or_default
from llama_index_halluguard.responses import Answer, Checker


class GuardEvaluator(BaseEvaluator):
    """Scores faithfulness with no judge model. `passing` is `report.ok`, and `score` is 1 - `report.risk`.

    An answer that could not be checked does not pass, has no score, and is an `invalid_result`. `llm`
    reviews doubtful sentences, and answers HalluSE's probes.
    """

    def __init__(self, *, guard: Guard | None = None, llm: LLM | None = None) -> None:
        self._checker = Checker(Hook(or_default(guard).replace(on_flag="report")), None, llm)

    async def aevaluate(
        self,
        query: str | None = None,
        response: str | None = None,
        contexts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> EvaluationResult:
        if not isinstance(response, str):
            raise InputError(
                "`response` must be the answer's text. For a Response, call `evaluate_response`."
            )
        contexts = [contexts] if isinstance(contexts, str) else list(contexts or ())
        return await self._evaluate(query, schema.Response(response), contexts, CallSettings(contexts))

    def evaluate_response(
        self, query: str | None = None, response: Any = None, **kwargs: Any
    ) -> EvaluationResult:
        return asyncio_run(self.aevaluate_response(query, response))

    async def aevaluate_response(
        self, query: str | None = None, response: Any = None, **kwargs: Any
    ) -> EvaluationResult:
        """Unlike the base class, this reads a stream, and counts the metadata that the model saw."""
        if isinstance(response, schema.AsyncStreamingResponse):
            response = await response.get_response()
        elif isinstance(response, schema.StreamingResponse | schema.PydanticResponse):
            response = await off_loop(response.get_response)
        if not isinstance(response, schema.Response):
            raise InputError("`response` must be what a query engine returned. For a text, call `evaluate`.")
        contexts = [node.get_content(MetadataMode.LLM) for node in response.source_nodes]
        return await self._evaluate(query, response, contexts, CallSettings())

    async def _evaluate(
        self, query: str | None, response: schema.Response, contexts: list[str], settings: CallSettings
    ) -> EvaluationResult:
        answer = Answer(self._checker, settings, query or "", response)
        report = await off_loop(lambda: answer.report(response.response or ""))
        reasons = (sentence.reason for sentence in report.sentences if sentence.status == "unchecked")
        unchecked = report.error or next(reasons, None)
        return EvaluationResult(
            query=query,
            contexts=contexts,
            response=response.response,
            passing=report.ok,
            score=None if unchecked else 1 - (report.risk or 0),
            feedback=_feedback(report),
            invalid_result=unchecked is not None,
            invalid_reason=unchecked,
        )

    def _get_prompts(self) -> PromptDictType:
        return {}

    def _update_prompts(self, prompts_dict: PromptDictType) -> None:
        """It has no prompts."""


def _feedback(report: Report) -> str:
    found = [f'"{s.text}" is {s.status}. {s.reason}' for s in report.sentences if not s.ok]
    return "\n".join(found) or report.error or "No sentence was flagged."
