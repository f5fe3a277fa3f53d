"""Telling an answer from a call that LlamaIndex makes for its own use, by who makes it.

A prompt cannot tell them apart: applications replace the templates, and users and documents can imitate
any wording. The stack is beyond their reach. Whatever is not known here to be an inner call is an answer.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.base_selector import BaseSelector
from llama_index.core.evaluation import BaseEvaluator
from llama_index.core.indices.base import BaseIndex
from llama_index.core.indices.query.query_transform.base import BaseQueryTransform
from llama_index.core.llms import LLM
from llama_index.core.memory import BaseMemory, BaseMemoryBlock
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.prompts import BasePromptTemplate, PromptType
from llama_index.core.question_gen.types import BaseQuestionGenerator
from llama_index.core.response_synthesizers.refine import DefaultRefineProgram, StructuredRefineResponse
from llama_index.core.schema import TransformComponent
from llama_index.core.types import BasePydanticProgram

# What these get from a model is a choice, a query, a score, a record or a node, and never the answer.
_INNER_COMPONENTS = (
    BaseSelector,
    BaseQuestionGenerator,
    BaseQueryTransform,
    BaseRetriever,
    BaseNodePostprocessor,
    BaseIndex,
    TransformComponent,
    BaseMemory,
    BaseMemoryBlock,
    BaseEvaluator,
    BasePydanticProgram,
)
_INNER_METHODS = ("_condense_question", "_acondense_question")
# For engines that write a query and then an answer in one method.
_INNER_PROMPTS = (
    PromptType.TEXT_TO_SQL,
    PromptType.TEXT_TO_GRAPH_QUERY,
    PromptType.JSON_PATH,
    PromptType.PANDAS,
    PromptType.TREE_INSERT,
)
_TEMPLATE_METHODS = ("predict", "apredict", "stream", "astream")
_PLUMBING = ("llama_index_halluguard", "llama_index_instrumentation", "llama_index.core.llms.", "wrapt")


@dataclass(frozen=True, slots=True)
class Caller:
    """The origin of one call of a model."""

    component: object = None  # the object whose method made the call
    method: str = ""
    inner: bool = False  # the reply is for the framework, and not for the user
    llm: LLM | None = None  # these three are known where the call came through `predict` or `stream`
    template: BasePromptTemplate | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def filters_answers(self) -> bool:
        """Refine with `structured_answer_filtering`, where the answer is a field of a structured reply."""
        return self.inner and getattr(self.component, "_output_cls", None) is StructuredRefineResponse


def find_caller() -> Caller:
    """Who is calling now. Ask before any `await` or hand-over to a thread."""
    llm = template = None
    arguments: Mapping[str, Any] = {}
    for frame in frames():
        module, names = module_of(frame), frame.f_locals
        owner = names.get("self")
        if module == LLM.__module__ and frame.f_code.co_name in _TEMPLATE_METHODS:
            llm, template = owner, names["prompt"]
            arguments = {**template.kwargs, **names["prompt_args"]}
        elif not module.startswith(_PLUMBING) and not isinstance(owner, LLM):
            inner = (
                (isinstance(owner, _INNER_COMPONENTS) and not isinstance(owner, DefaultRefineProgram))
                or frame.f_code.co_name in _INNER_METHODS
                or (template is not None and template.metadata.get("prompt_type") in _INNER_PROMPTS)
                or _judging()
            )
            return Caller(owner, frame.f_code.co_name, inner, llm, template, arguments)
    return Caller(None, "", False, llm, template, arguments)


def frames() -> Iterator[FrameType]:
    """The stack, innermost first, as far as the event loop: what lies beyond it started another task."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not module_of(frame).startswith("asyncio."):
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _judging() -> bool:
    """LlamaIndex's evaluators get their YES or NO through a query engine, so they may be far up the stack."""
    return any(
        module_of(frame).startswith("llama_index.core.evaluation.")
        and isinstance(frame.f_locals.get("self"), BaseEvaluator)
        for frame in frames()
    )
