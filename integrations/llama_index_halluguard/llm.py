"""`GuardedLLM`: a model whose answers and tool calls are checked before anyone sees them."""

from collections.abc import AsyncGenerator, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from llama_index.core.base.llms import types
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.response_synthesizers.refine import StructuredRefineResponse
from llama_index.core.tools import BaseTool, ToolSelection
from pydantic import PrivateAttr

from halluguard import HalluguardError, InputError
from halluguard.hooks import KEY, CallSettings, Hook, off_loop
from llama_index_halluguard.call import ModelCall
from llama_index_halluguard.caller import Caller, call_settings, find_caller
from llama_index_halluguard.messages import Request, as_messages
from llama_index_halluguard.stopping import stopped
from llama_index_halluguard.structured import Prediction, from_json

# `predict` and `stream` build their prompts from these.
_PROMPT_FIELDS = (
    "system_prompt",
    "messages_to_prompt",
    "completion_to_prompt",
    "output_parser",
    "pydantic_program_mode",
    "query_wrapper_prompt",
)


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

    @llm_chat_callback()
    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return self._run("chat", messages, kwargs)

    @llm_chat_callback()
    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> types.ChatResponseGen:
        return self._run("stream_chat", messages, kwargs)

    @llm_chat_callback()
    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return await self._arun("achat", messages, kwargs)

    @llm_chat_callback()
    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> Any:
        return await self._arun("astream_chat", messages, kwargs)

    @llm_completion_callback()
    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return self._run("complete", prompt, {**kwargs, "formatted": formatted})

    @llm_completion_callback()
    def stream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> Any:
        return self._run("stream_complete", prompt, {**kwargs, "formatted": formatted})

    @llm_completion_callback()
    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return await self._arun("acomplete", prompt, {**kwargs, "formatted": formatted})

    @llm_completion_callback()
    async def astream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> Any:
        return await self._arun("astream_complete", prompt, {**kwargs, "formatted": formatted})

    def _run(self, method: str, request: Request, kwargs: dict[str, Any]) -> Any:
        if not (origin := _origin(kwargs)):
            return self._unchecked(method, request, kwargs)
        call = ModelCall(self._hook, self._inner, request, kwargs, *origin, "stream" in method)
        return call.stream() if "stream" in method else call.run()

    async def _arun(self, method: str, request: Request, kwargs: dict[str, Any]) -> Any:
        if not (origin := _origin(kwargs)):
            return await self._unchecked(method, request, kwargs)
        make = partial(ModelCall, self._hook, self._inner, request, kwargs, *origin, "stream" in method)
        call = await off_loop(make)
        return call.astream() if "stream" in method else await call.arun()

    def _unchecked(self, method: str, request: Request, kwargs: dict[str, Any]) -> Any:
        sent = request if isinstance(request, str) else as_messages(request)
        return getattr(self._inner, method)(sent, **kwargs)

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

    # No value is released before its verdict, so a structured stream has one part.

    def structured_predict(self, output_cls: Any, prompt: Any, llm_kwargs: Any = None, **args: Any) -> Any:
        asked, prediction = self._prediction(output_cls, prompt, llm_kwargs, args)
        if not prediction:
            return self._inner.structured_predict(**asked)
        return from_json(prediction.run(), prediction.output)

    async def astructured_predict(
        self, output_cls: Any, prompt: Any, llm_kwargs: Any = None, **args: Any
    ) -> Any:
        asked, prediction = self._prediction(output_cls, prompt, llm_kwargs, args)
        if not prediction:
            return await self._inner.astructured_predict(**asked)
        return from_json(await prediction.arun(), prediction.output)

    def stream_structured_predict(self, *args: Any, **kwargs: Any) -> Generator[Any, None, None]:
        return (output for output in [self.structured_predict(*args, **kwargs)])

    async def astream_structured_predict(self, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        async def only(output: Any) -> AsyncGenerator[Any, None]:
            yield output

        return only(await self.astructured_predict(*args, **kwargs))

    def _prediction(
        self, output_cls: Any, prompt: Any, llm_kwargs: Any, args: dict[str, Any]
    ) -> tuple[dict[str, Any], Prediction | None]:
        asked = {"output_cls": output_cls, "prompt": prompt, "llm_kwargs": dict(llm_kwargs or {}), **args}
        origin = _origin(asked if KEY in asked else asked["llm_kwargs"])
        return asked, origin and Prediction(self._hook, self._inner, asked, *origin)


def _origin(kwargs: dict[str, Any]) -> tuple[Caller, CallSettings] | None:
    """Who is calling, and the settings, which are taken out of the keywords. None if it is not checked."""
    caller = find_caller()
    settings = call_settings(kwargs.pop(KEY, caller.arguments.get(KEY)))
    if caller.inner or settings.skip:
        return None
    if caller.output_cls is StructuredRefineResponse:
        raise HalluguardError(  # not an InputError: refine would swallow a ValueError
            "With `structured_answer_filtering` the answer is inside a reply that is LlamaIndex's own. "
            "Give the engine the plain model, and use GuardedQueryEngine."
        )
    return caller, settings
