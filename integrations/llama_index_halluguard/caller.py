"""Who is calling a model, and with which settings. This is the one place that reads the stack.

One model serves a user's answer and LlamaIndex's own steps, such as routing, and no argument says which a
call is. A prompt cannot: applications replace the templates, and users and documents can imitate any wording.
Spans cannot: they need a handler for the whole process, and are over before a stream's call is made.
"""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from llama_index.core.agent.utils import generate_structured_response
from llama_index.core.evaluation import BaseEvaluator
from llama_index.core.instrumentation.dispatcher import active_instrument_tags
from llama_index.core.llms import LLM, ChatMessage, callbacks
from llama_index.core.prompts import BasePromptTemplate
from llama_index.core.response_synthesizers.refine import DefaultRefineProgram
from llama_index.core.types import BasePydanticProgram

from halluguard.hooks import KEY, CallSettings

# What these get from a model is a choice, a query, a score or a node, and never the answer.
_INNER_COMPONENT = re.compile(
    r"Base(?:Selector|QuestionGenerator|QueryTransform|Retriever|NodePostprocessor|Index|Evaluator)"
    r"|BaseMemory(?:Block)?|TransformComponent"
)
_INNER_METHODS = ("_condense_question", "_acondense_question")
# For engines that write a query and then an answer in one method.
_INNER_PROMPTS = ("text_to_sql", "text_to_graph_query", "json_path", "pandas", "insert")
_OURS = tuple(f"{__package__}.{name}" for name in ("call", "generator", "structured"))  # these ask a model
_TEMPLATE_METHODS = ("predict", "apredict", "stream", "astream")
_PLUMBING = ("llama_index_halluguard", "llama_index_instrumentation", "llama_index.core.llms.", "wrapt")


@dataclass(slots=True)
class Caller:
    """The origin of one call of a model."""

    component: object = None  # the object whose method made the call
    methods: list[str] = field(default_factory=list)  # from the model's own method up to that one
    inner: bool = False  # the reply is for the framework, and not for the user
    nested: bool = False  # it serves another call of a model, as `chat` may serve `complete`
    llm: LLM | None = None  # these three are known where the call came with a template
    template: BasePromptTemplate | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    output_cls: Any = None  # of a program that asks for structured output
    history: Sequence[ChatMessage] = ()  # what an agent has flattened into one message, to ask for that


def call_settings(keyword: object = None) -> CallSettings:
    """The keyword `halluguard=`, or else the tag of that name, which reaches calls that take no keywords."""
    return CallSettings.read(active_instrument_tags.get().get(KEY) if keyword is None else keyword)


def find_caller() -> Caller:
    """Ask before any `await` or hand-over to a thread. Whatever is not known to be inner is an answer."""
    stack = list(_frames())
    modules = list(map(_module, stack))
    caller = Caller(nested=modules.count(callbacks.__name__) > 1 or not set(_OURS).isdisjoint(modules))
    for frame, module in zip(stack, modules, strict=True):
        names, method = frame.f_locals, frame.f_code.co_name
        owner = names.get("self")
        caller.methods.append(method)
        if module == LLM.__module__ and method in _TEMPLATE_METHODS:
            caller.llm, caller.template = owner, names["prompt"]
            caller.arguments = {**names["prompt"].kwargs, **names["prompt_args"]}
        elif frame.f_code is generate_structured_response.__code__:
            caller.history = names["messages"]
        elif isinstance(owner, BasePydanticProgram) and not isinstance(owner, DefaultRefineProgram):
            caller.output_cls = owner.output_cls
        elif not module.startswith(_PLUMBING) and not isinstance(owner, LLM):
            caller.component = owner
            break
    caller.inner = (
        _does_inner_job(caller.component, stack)
        or caller.methods[-1] in _INNER_METHODS
        or (caller.template is not None and caller.template.metadata.get("prompt_type") in _INNER_PROMPTS)
        # Evaluators get their YES or NO through a query engine, so they may be far up the stack.
        or any(_is_judging(frame) for frame in stack)
    )
    return caller


def _does_inner_job(component: object, stack: list[FrameType]) -> bool:
    """An application's subclass does so only within a method that LlamaIndex defines, such as `retrieve`."""
    bases = [kind for kind in type(component).__mro__ if kind.__module__.startswith("llama_index.")]
    if not any(_INNER_COMPONENT.fullmatch(kind.__name__) for kind in bases):
        return False
    own = (frame for frame in stack if frame.f_locals.get("self") is component)
    return any(_module(f).startswith("llama_index.") or hasattr(bases[0], f.f_code.co_name) for f in own)


def _is_judging(frame: FrameType) -> bool:
    is_framework = _module(frame).startswith("llama_index.core.evaluation.")
    return is_framework and isinstance(frame.f_locals.get("self"), BaseEvaluator)


def _frames() -> Iterator[FrameType]:
    """The stack, innermost first, as far as the event loop: what lies beyond it started another task."""
    frame: FrameType | None = sys._getframe(2)
    while frame and not _module(frame).startswith("asyncio."):
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")
