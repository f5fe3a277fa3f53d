"""`GuardMiddleware` for `create_agent`, and verdicts as events of a graph's stream."""

from collections.abc import Awaitable, Callable
from dataclasses import fields
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.runnables import Runnable
from langgraph.config import get_stream_writer

from halluguard import Guard, Verdict
from halluguard.hooks import KEY, OnReport, OnVerdict, as_event, or_default, require_functions
from langchain_halluguard.chat_model import GuardedChatModel
from langchain_halluguard.models import innermost, rebuilt


def send_verdict(verdict: Verdict, *, redact: bool = True) -> None:
    """Send a verdict to the `custom` stream of the graph that is running, and to `astream_events`.

    In a node of your own: `GuardedChatModel(llm, on_verdict=send_verdict)`.
    """
    event = as_event(verdict, redact=redact)
    get_stream_writer()({KEY: event})
    dispatch_custom_event(KEY, event)


class GuardMiddleware(AgentMiddleware):
    """Checks all that an agent's model writes against the system prompt and the tools' results.

        agent = create_agent(llm, tools, middleware=[GuardMiddleware()])

    Every stream, the history and the checkpoints hold only the checked text, and tool calls pass untouched.
    Each verdict goes to the `custom` stream. The options are those of `GuardedChatModel`. A model that is
    guarded already is checked once, by its own guard, unless `guard` names another one to add.
    """

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        redact: bool = True,
        on_verdict: OnVerdict | None = None,
        on_report: OnReport | None = None,
    ) -> None:
        require_functions(on_verdict=on_verdict, on_report=on_report)
        self.guard, self._chosen, self._redact = or_default(guard), guard, redact
        self._on_verdict, self._on_report = on_verdict, on_report

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        return handler(self._guarded(request))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await handler(self._guarded(request))

    def _guarded(self, request: ModelRequest) -> ModelRequest:
        given = {field.name: getattr(request, field.name) for field in fields(request)}
        guarded = isinstance(innermost(request.model), GuardedChatModel)
        given["model"] = rebuilt(request.model, self._around) if guarded else self._around(request.model)
        return _GuardedRequest(**given)

    def _around(self, model: Runnable) -> GuardedChatModel:
        """A second check would see only what the first let through, and report that all was well."""
        if not (isinstance(model, GuardedChatModel) and self._chosen in (None, model.guard)):
            return GuardedChatModel(
                model, guard=self.guard, redact=self._redact, on_verdict=self._tell, on_report=self._on_report
            )
        own = None if model.on_verdict is send_verdict else model.on_verdict
        return model.model_copy(
            update={
                "redact": model.redact and self._redact,
                "on_verdict": _each(own, self._tell),
                "on_report": _each(model.on_report, self._on_report),
            }
        )

    def _tell(self, verdict: Verdict) -> None:
        send_verdict(verdict, redact=self._redact)
        if self._on_verdict:
            self._on_verdict(verdict)


def _each(*listeners: Callable[[Any], object] | None) -> Callable[[Any], object]:
    return lambda news: [listener(news) for listener in listeners if listener]


class _GuardedRequest(ModelRequest):
    """Later middleware may swap the model, to fall back or to route. The new one is guarded too."""

    def override(self, **overrides: Any) -> ModelRequest:
        if "model" in overrides:
            overrides["model"] = innermost(self.model).around(overrides["model"])
        return super().override(**overrides)
