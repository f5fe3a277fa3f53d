"""`GuardedLLM`: a model whose answers are checked before anyone sees them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from llama_index.core.base.llms import types
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.tools import BaseTool, ToolSelection
from pydantic import PrivateAttr

from halluguard import Guard, HalluguardError, InputError
from halluguard.engine.drivers import off_loop
from halluguard.evidence.messages import read_messages
from halluguard.hooks import KEY, CallSettings, OnReport, OnVerdict, or_default
from llama_index_halluguard.call import Call, Requests
from llama_index_halluguard.caller import Caller, find_caller
from llama_index_halluguard.history import RecentAnswers
from llama_index_halluguard.messages import Request, as_messages, translate, without_reports
from llama_index_halluguard.react import is_react
from llama_index_halluguard.settings import Hook, call_settings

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

    That report holds no withheld text unless `redact=False`. `on_verdict` and `on_report` get all of it,
    also where the caller keeps only the text. LlamaIndex's inner calls, such as routing, are not checked.
    """

    _inner: Any = PrivateAttr()
    _hook: Hook = PrivateAttr()
    _recent: RecentAnswers = PrivateAttr(default_factory=RecentAnswers)

    def __init__(
        self,
        inner: LLM,
        *,
        guard: Guard | None = None,
        redact: bool = True,
        on_verdict: OnVerdict | None = None,
        on_report: OnReport | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(inner, LLM):
            raise InputError(f"The model is of type {type(inner).__name__}. Pass a LlamaIndex LLM.")
        super().__init__(**{**{name: getattr(inner, name) for name in _PROMPT_FIELDS}, **kwargs})
        self._inner, self._hook = inner, Hook(or_default(guard), redact, on_verdict, on_report)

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
    async def astream_chat(
        self, messages: Sequence[ChatMessage], **kwargs: Any
    ) -> types.ChatResponseAsyncGen:
        return await self._arun("astream_chat", messages, kwargs)

    @llm_completion_callback()
    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return self._run("complete", prompt, {**kwargs, "formatted": formatted})

    @llm_completion_callback()
    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> types.CompletionResponseGen:
        return self._run("stream_complete", prompt, {**kwargs, "formatted": formatted})

    @llm_completion_callback()
    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return await self._arun("acomplete", prompt, {**kwargs, "formatted": formatted})

    @llm_completion_callback()
    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> types.CompletionResponseAsyncGen:
        return await self._arun("astream_complete", prompt, {**kwargs, "formatted": formatted})

    def _run(self, method: str, request: Request, kwargs: dict[str, Any]) -> Any:
        caller, settings = _origin(kwargs)
        if caller.inner or settings.skip:
            return getattr(self._inner, method)(without_reports(request), **kwargs)
        call = self._prepare(request, kwargs, caller, settings, "stream" in method)
        return call.stream() if "stream" in method else call.reply()

    async def _arun(self, method: str, request: Request, kwargs: dict[str, Any]) -> Any:
        caller, settings = _origin(kwargs)
        if caller.inner or settings.skip:
            return await getattr(self._inner, method)(without_reports(request), **kwargs)
        call = await off_loop(lambda: self._prepare(request, kwargs, caller, settings, "stream" in method))
        return call.astream() if "stream" in method else await call.areply()

    def _prepare(
        self,
        request: Request,
        kwargs: dict[str, Any],
        caller: Caller,
        settings: CallSettings,
        streaming: bool,
    ) -> Call:
        messages, react = translate(request, caller, self._recent), is_react(caller, as_messages(request))
        evidence = read_messages(messages, settings.context, settings.prompt)
        attempts = Requests(self._inner, without_reports(request), kwargs, streaming=streaming, react=react)
        if not (react or caller.template):
            return Call(self._hook, attempts, evidence)
        # These callers keep the answer's text, and lose its report.
        question = next((message.text for message in reversed(messages) if message.role == "user"), "")
        return Call(self._hook, attempts, evidence, remember=partial(self._recent.add, question))

    # The inner model formats tools and reads their calls, and the guard stays outermost.

    def _prepare_chat_with_tools(  # type: ignore[override]
        self, tools: Sequence[BaseTool], tool_required: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        ours = {KEY: kwargs.pop(KEY)} if KEY in kwargs else {}
        if not isinstance(self._inner, FunctionCallingLLM):
            raise InputError(f"{self._inner.class_name()} cannot call tools. Use it in a ReActAgent.")
        return (
            self._inner._prepare_chat_with_tools_compat(tools, tool_required=tool_required, **kwargs) | ours
        )

    def _validate_chat_with_tools_response(self, *args: Any, **kwargs: Any) -> ChatResponse:
        return self._inner._validate_chat_with_tools_response(*args, **kwargs)

    def get_tool_calls_from_response(self, *args: Any, **kwargs: Any) -> list[ToolSelection]:
        if not isinstance(self._inner, FunctionCallingLLM):  # CodeActAgent asks any model of our class
            return []
        return self._inner.get_tool_calls_from_response(*args, **kwargs)

    # Structured output is never edited, and the inner model may have its own way to get it.

    def structured_predict(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.structured_predict(*args, **kwargs)

    def stream_structured_predict(self, *args: Any, **kwargs: Any) -> Any:
        return self._inner.stream_structured_predict(*args, **kwargs)

    async def astructured_predict(self, *args: Any, **kwargs: Any) -> Any:
        return await self._inner.astructured_predict(*args, **kwargs)

    async def astream_structured_predict(self, *args: Any, **kwargs: Any) -> Any:
        return await self._inner.astream_structured_predict(*args, **kwargs)


def _origin(kwargs: dict[str, Any]) -> tuple[Caller, CallSettings]:
    """Who is calling, and with which settings, which are taken out of the keywords."""
    caller = find_caller()
    settings = call_settings(kwargs.pop(KEY, caller.arguments.get(KEY)))
    if caller.filters_answers and not settings.skip:
        raise HalluguardError(  # not an InputError: refine would swallow a ValueError
            "With `structured_answer_filtering` the answer is a field of a structured reply, which "
            "GuardedLLM does not edit. Give the engine the plain model, and use GuardedQueryEngine."
        )
    return caller, settings
