"""What a hook was given, and what one call says about itself."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict

from halluguard.engine.events import Event, Finished, Settled
from halluguard.errors import InputError
from halluguard.evidence.chat import read_chat
from halluguard.evidence.passages import Evidence
from halluguard.guard import Guard
from halluguard.hooks.calls import Call
from halluguard.hooks.redaction import KEY
from halluguard.models.generators import as_generator
from halluguard.report import Report, Verdict

OnReport = Callable[[Report], object]
OnVerdict = Callable[[Verdict], object]


class HookOptions(TypedDict, total=False):
    """The keywords that every hook takes."""

    guard: Guard | None
    redact: bool
    on_verdict: OnVerdict | None
    on_report: OnReport | None
    exempt: Collection[str]


@dataclass(slots=True, repr=False)
class Hook:
    """The options that all hooks share: the guard, and how its findings reach the application."""

    guard: Guard = None  # type: ignore[assignment]  # None stands for the default one
    redact: bool = True
    on_verdict: OnVerdict | None = None
    on_report: OnReport | None = None
    exempt: Collection[str] = ()  # the names of the tools whose calls are not checked
    stops_calls: bool = False  # whether the hook keeps a refused call from running
    on_refusal: Callable[[Call, str], object] | None = None  # gets such a call, and its tool error
    # For a hook that wraps no model:
    context: object = None
    generator: Any = None

    def __post_init__(self) -> None:
        require_functions(on_verdict=self.on_verdict, on_report=self.on_report)
        names = self.exempt
        if isinstance(names, str) or not isinstance(names, Collection) or set(map(type, names)) - {str}:
            raise InputError('`exempt` must be a list of tools\' names, as in `exempt=["web_search"]`.')
        self.guard, self.context = or_default(self.guard), kept_context(self.context)
        self.generator = None if self.generator is None else as_generator(self.generator)

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> Self:
        """Remove the `HookOptions` from among other keywords."""
        return cls(**{name: keywords.pop(name) for name in HookOptions.__annotations__ if name in keywords})

    def joined(self, other: "Hook") -> Self:
        """This hook's guard, doing the work of both hooks."""
        return replace(
            self,
            redact=self.redact and other.redact,
            on_verdict=_both(self.on_verdict, other.on_verdict),
            on_report=_both(self.on_report, other.on_report),
            on_refusal=_both(self.on_refusal, other.on_refusal),
            exempt={*self.exempt, *other.exempt},
            stops_calls=self.stops_calls or other.stops_calls,
        )

    def tell_all(self, report: Report) -> None:
        """`tell`, for an answer that was checked in one go."""
        for verdict in report.sentences:
            self.tell(Settled(verdict))
        self.tell(Finished(report))

    def tell(self, event: Event) -> None:
        """Hand a verdict or a report to the application's function for it."""
        if isinstance(event, Settled) and self.on_verdict:
            self.on_verdict(event.verdict)
        elif isinstance(event, Finished) and self.on_report:
            self.on_report(event.report)


def _both(first: Any, second: Any) -> Any:
    return (lambda *news: (first(*news), second(*news))) if first and second else first or second


def or_default(guard: Guard | None) -> Guard:
    """The guard that a hook was given, or the default one."""
    if not isinstance(guard, Guard | None):
        raise InputError(f"`guard` is of type {type(guard).__name__}. Pass a Guard, as in `guard=Guard()`.")
    return guard or Guard()


def kept_context(context: object) -> object:
    """A hook's own `context`, read at once: it serves every call, and an iterator would serve only one."""
    return context if isinstance(context, Evidence | None) else read_chat(None, context).passages


def require_functions(**listeners: object) -> None:
    """An `async def` would never be awaited, and the application would silently hear nothing."""
    for name, listener in listeners.items():
        if listener is not None and (not callable(listener) or inspect.iscoroutinefunction(listener)):
            raise InputError(
                f"`{name}` must be a plain function. It may be called from another thread, so reach async "
                "code through `loop.call_soon_threadsafe`."
            )


@dataclass(frozen=True, slots=True, repr=False)  # frameworks print and trace a call's arguments
class CallSettings:
    """What one call says about itself: `{"context": ..., "prompt": ..., "skip": ...}`."""

    context: object = None
    prompt: str | None = None
    skip: bool = False

    @classmethod
    def read(cls, given: object) -> Self:
        given = {} if given is None else given
        if (
            not isinstance(given, Mapping)
            or not given.keys() <= {"context", "prompt", "skip"}
            or not isinstance(given.get("skip", False), bool)
        ):
            raise InputError(
                f"The call's `{KEY}` settings cannot be read. "
                'Give {"context": documents, "prompt": question}, or {"skip": True}.'
            )
        # A retriever that found nothing must not turn the messages back into evidence.
        context = () if given.get("context", ()) is None else given.get("context")
        return cls(context, given.get("prompt"), given.get("skip", False))

    def or_context(self, context: object) -> Self:
        """With the hook's own context, unless the call names one."""
        return replace(self, context=context) if self.context is None else self
