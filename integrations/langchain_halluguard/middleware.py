"""`GuardMiddleware` for `create_agent`, and verdicts as events of a graph's stream."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import fields, replace
from functools import partial
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    HumanInTheLoopMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable
from langgraph.config import get_stream_writer
from langgraph.runtime import get_runtime
from langgraph.types import Command

from halluguard import Verdict
from halluguard.hooks import KEY, Call, Hook, HookOptions, as_event
from langchain_halluguard.chat_model import GuardedChatModel
from langchain_halluguard.models import innermost, rebuilt

_EDITED = "hitl_edited_tool_calls"  # where human-in-the-loop notes the calls that a person has corrected
_REFUSALS = "halluguard_refusals"


class _State(AgentState):
    """Other middleware may rebuild the model's message, so the latest reply's refusals are kept here too."""

    halluguard_refusals: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]  # by `_keys`


def send_verdict(verdict: Verdict, *, redact: bool = True) -> None:
    """Send a verdict to the `custom` stream of the graph that is running, and to `astream_events`.

    In a node of your own: `GuardedChatModel(llm, on_verdict=send_verdict)`.
    """
    event = as_event(verdict, redact=redact)
    get_stream_writer()({KEY: event})
    dispatch_custom_event(KEY, event)


class GuardMiddleware(AgentMiddleware):
    """Checks all that an agent's model writes and calls against the system prompt and the tools' results.

        agent = create_agent(llm, tools, middleware=[GuardMiddleware()])

    A call with an invented argument gets a tool error, or with `ask_human` a person's decision. The other
    options are those of `GuardedChatModel`. Each verdict goes to the `custom` stream.
    """

    state_schema = _State

    def __init__(self, *, ask_human: bool = False, **options: Unpack[HookOptions]) -> None:
        given = Hook(**options, stops_calls=True)  # type: ignore[arg-type]
        self.hook = given.joined(Hook(given.guard, on_verdict=partial(send_verdict, redact=given.redact)))
        self.guard, self._chosen, self._ask_human = self.hook.guard, options.get("guard"), ask_human

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse | ExtendedModelResponse:
        refusals: dict[str, str] = {}
        return _noted(request, handler(self._guarded(request, refusals)), refusals)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse | ExtendedModelResponse:
        refusals: dict[str, str] = {}
        return _noted(request, await handler(self._guarded(request, refusals)), refusals)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        decided = self._decide(request)
        return handler(decided) if isinstance(decided, ToolCallRequest) else decided

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        decided = self._decide(request)
        return await handler(decided) if isinstance(decided, ToolCallRequest) else decided

    def _guarded(self, request: ModelRequest, refusals: dict[str, str]) -> ModelRequest:
        """The request with a guarded model, which fills in `refusals`."""

        def note(call: Call, error: str) -> None:
            refusals.update(dict.fromkeys(_keys(call), error))

        around = partial(self._around, replace(self.hook, on_refusal=note))
        given = {field.name: getattr(request, field.name) for field in fields(request)}
        guarded = isinstance(innermost(request.model), GuardedChatModel)
        given["model"] = rebuilt(request.model, around) if guarded else around(request.model)
        return _GuardedRequest(**given)

    def _around(self, hook: Hook, model: Runnable) -> GuardedChatModel:
        """A second check would see only what the first let through, and report that all was well."""
        if not (isinstance(model, GuardedChatModel) and self._chosen in (None, model.guard)):
            return GuardedChatModel(model, hook=hook)
        own = replace(model.hook, on_verdict=None) if model.hook.on_verdict is send_verdict else model.hook
        return model.model_copy(update={"hook": own.joined(hook)})

    def _decide(self, request: ToolCallRequest) -> Any:
        """The request to run, or the answer that takes its place."""
        call, state = request.tool_call, request.state
        reply = next(message for message in reversed(state["messages"]) if isinstance(message, AIMessage))
        refusals = reply.response_metadata.get(KEY, {}).get("refusals", {}) | state.get(_REFUSALS, {})
        keys = _keys(Call(call["id"] or call["name"], call["name"], call["args"]))
        refusal = next(filter(None, map(refusals.get, keys)), None)
        if not refusal or call["id"] in state.get(_EDITED, ()):
            return request
        if self._ask_human:
            return _ask(request, refusal)
        error = ToolMessage(refusal, tool_call_id=call["id"], name=call["name"], status="error")
        direct = {tool.name for tool in request.runtime.tools if tool.return_direct}
        ends_run = all(each["name"] in direct for each in reply.tool_calls)  # with the error as its answer
        return Command(update={"messages": [error]}, goto="model") if ends_run else error


def _keys(call: Call) -> tuple[str, str]:
    """A call is known by its id, and by what it says in case it is given another id."""
    said = json.dumps([call.name, call.arguments], sort_keys=True, default=str)
    return call.id, hashlib.sha256(said.encode()).hexdigest()


def _noted(
    request: ModelRequest, response: ModelResponse, refusals: dict[str, str]
) -> ModelResponse | ExtendedModelResponse:
    if refusals == request.state.get(_REFUSALS, {}):
        return response
    return ExtendedModelResponse(response, Command(update={_REFUSALS: refusals}))


def _ask(request: ToolCallRequest, refusal: str) -> ToolCallRequest | ToolMessage:
    call = request.tool_call
    asked: Any = {"allowed_decisions": ["approve", "edit", "reject", "respond"], "description": refusal}
    state: Any = {"messages": [AIMessage("", tool_calls=[call])]}
    decided: Any = HumanInTheLoopMiddleware({call["name"]: asked}).after_model(state, get_runtime())
    if isinstance(answer := decided["messages"][-1], ToolMessage):
        return answer
    return request.override(tool_call=call | decided[_EDITED].get(call["id"], {}))


class _GuardedRequest(ModelRequest):
    """Later middleware may swap the model, to fall back or to route. The new one is guarded too."""

    def override(self, **overrides: Any) -> ModelRequest:
        if "model" in overrides:
            overrides["model"] = innermost(self.model).around(overrides["model"])
        return super().override(**overrides)
