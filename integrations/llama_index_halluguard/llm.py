"""`GuardedLLM`: a model whose answers and tool calls are checked before anyone sees them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.llms import LLM, ChatResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.response_synthesizers.refine import StructuredRefineResponse
from llama_index.core.tools import BaseTool, ToolSelection
from pydantic import PrivateAttr

from halluguard import HalluguardError, InputError
from halluguard.hooks import KEY, Hook, off_loop
from llama_index_halluguard.call import ModelCall
from llama_index_halluguard.caller import call_settings, find_caller
from llama_index_halluguard.generator import LlamaIndexGenerator
from llama_index_halluguard.messages import as_messages
from llama_index_halluguard.stopping import stopped
from llama_index_halluguard.structured import Prediction

# `predict` builds its prompts from these.
_PROMPT_FIELDS = LLM.model_fields.keys() - BaseLLM.model_fields.keys()


def _guarded(method: str) -> Any:
    """The model's method of this name, with the guard around it."""

    def call(self: "GuardedLLM", *args: Any, **kwargs: Any) -> Any:
        checked, begin = self._route(method, args, kwargs)
        if not checked:
            return begin()
        return begin().stream() if "stream" in method else begin().run()

    async def acall(self: "GuardedLLM", *args: Any, **kwargs: Any) -> Any:
        checked, begin = self._route(method, args, kwargs)
        if not checked:
            return await begin()
        exchange = await off_loop(begin)
        return exchange.astream() if "stream" in method else await exchange.arun()

    chosen = acall if method.startswith("a") else call
    chosen.__name__, chosen.__qualname__ = method, f"GuardedLLM.{method}"  # spans are named after it
    return chosen


class GuardedLLM(FunctionCallingLLM):
    """Wraps an LLM for chat engines, agents and workflows, and withholds what its input does not support.

        llm = GuardedLLM(llm)
        report = llm.chat(messages).additional_kwargs["halluguard"]

    It takes `guard`, `redact`, `on_verdict`, `on_report` and `exempt`. That report holds no withheld text
    unless `redact=False`. The two functions get all of it, also where the caller keeps only the text.
    """

    _inner: Any = PrivateAttr()
    _hook: Hook = PrivateAttr()

    def __init__(self, inner: LLM, **options: Any) -> None:
        if not isinstance(inner, LLM):
            raise InputError(f"The model is of type {type(inner).__name__}. Pass a LlamaIndex LLM.")
        hook = Hook.taken_from(options)
        super().__init__(**{name: getattr(inner, name) for name in _PROMPT_FIELDS} | options)
        # A hand-off only tells another of the workflow's agents why it is asked.
        self._inner, self._hook = inner, replace(hook, stops_calls=True, exempt={*hook.exempt, "handoff"})

    @classmethod
    def class_name(cls) -> str:
        return "GuardedLLM"

    @property
    def unguarded(self) -> LLM:
        """The model that was wrapped."""
        return self._inner

    @property
    def metadata(self) -> LLMMetadata:
        return self._inner.metadata

    chat = llm_chat_callback()(_guarded("chat"))
    stream_chat = llm_chat_callback()(_guarded("stream_chat"))
    achat = llm_chat_callback()(_guarded("achat"))
    astream_chat = llm_chat_callback()(_guarded("astream_chat"))
    complete = llm_completion_callback()(_guarded("complete"))
    stream_complete = llm_completion_callback()(_guarded("stream_complete"))
    acomplete = llm_completion_callback()(_guarded("acomplete"))
    astream_complete = llm_completion_callback()(_guarded("astream_complete"))
    structured_predict = _guarded("structured_predict")
    stream_structured_predict = _guarded("stream_structured_predict")
    astructured_predict = _guarded("astructured_predict")
    astream_structured_predict = _guarded("astream_structured_predict")

    def _route(self, method: str, args: Any, kwargs: dict[str, Any]) -> tuple[bool, Callable[[], Any]]:
        """Whether the call is checked, and a function that makes its exchange, or else the plain call."""
        caller, options = find_caller(), dict(kwargs.get("llm_kwargs") or {})
        settings = call_settings(kwargs.pop(KEY, options.pop(KEY, caller.arguments.get(KEY))))
        kwargs |= {"llm_kwargs": options} if "llm_kwargs" in kwargs else {}
        if caller.inner or settings.skip:
            args = [as_messages(*args)] if "chat" in method else args
            return False, partial(getattr(self._inner, method), *args, **kwargs)
        if caller.output_cls is StructuredRefineResponse:
            raise HalluguardError(  # not an InputError: refine would swallow a ValueError
                "With `structured_answer_filtering` the answer is inside a reply that is LlamaIndex's own. "
                "Give the engine the plain model, and use GuardedQueryEngine."
            )
        given = self._hook, settings, LlamaIndexGenerator(self._inner), caller
        if "structured" in method:
            return True, partial(Prediction, *given, *args, **kwargs)
        if "complete" in method:
            kwargs = {"formatted": False} | dict(zip(("prompt", "formatted"), args, strict=False)) | kwargs
            args = [kwargs.pop("prompt")]
        return True, partial(ModelCall, *given, args[0], kwargs, streams="stream" in method)

    # The inner model formats tools and reads their calls, and the guard stays outermost.

    def _prepare_chat_with_tools(  # type: ignore[override]
        self, tools: Sequence[BaseTool], tool_required: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        ours = {KEY: kwargs.pop(KEY)} if KEY in kwargs else {}
        if not isinstance(inner := self._inner, FunctionCallingLLM):
            raise InputError(f"{inner.class_name()} cannot call tools. Use it in a ReActAgent.")
        return inner._prepare_chat_with_tools_compat(tools, tool_required=tool_required, **kwargs) | ours

    def _validate_chat_with_tools_response(self, *args: Any, **kwargs: Any) -> ChatResponse:
        return self._inner._validate_chat_with_tools_response(*args, **kwargs)

    def get_tool_calls_from_response(self, response: Any, *args: Any, **kwargs: Any) -> list[ToolSelection]:
        if not isinstance(self._inner, FunctionCallingLLM):  # CodeActAgent asks any model of our class
            return []
        calls = self._inner.get_tool_calls_from_response(response, *args, **kwargs)
        for number, error in response.additional_kwargs.get(KEY, {}).get("refusals", {}).items():
            for call in calls[int(number) : int(number) + 1]:  # a model may keep only its first call
                call.tool_name = stopped(call.tool_name, error)
        return calls
