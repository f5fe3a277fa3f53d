"""What the framework plugins share: a call's settings, and how verdicts and reports reach the application."""

import inspect
import re
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from halluguard.engine.drivers import off_loop
from halluguard.engine.judge import NO_EVIDENCE
from halluguard.engine.streams import AsyncStream, Feed, Stream
from halluguard.errors import HallucinationError, InputError
from halluguard.evidence.messages import Message, read_messages
from halluguard.evidence.passages import Evidence, read_evidence
from halluguard.guard import Guard
from halluguard.models.generators import Chunk
from halluguard.report import Report, Verdict

KEY = "halluguard"  # of the report in a message's metadata, and of a call's settings

# Providers copy the raw text into fields of their own, log-probabilities above all. Only numbers and fields
# with these names are known not to hold it.
TEXT_FREE = re.compile(
    r"(?:^|_)id$|reason|thinking|thought|signature|usage|tool_call|function_call|fingerprint"
    r"|^model(?:_?(?i:name|id|provider|version))?$"
    r"|^(?:created|created_at|service_tier|output_version|status|object|stop_sequence|role|type)$"
)

OnReport = Callable[[Report], object]
OnVerdict = Callable[[Verdict], object]

_SEE_MORE = "For the details, give the hook `on_report=` or `redact=False`."
_REASONS = {"flagged": f"It is not supported. {_SEE_MORE}", "unchecked": f"It was not checked. {_SEE_MORE}"}


def or_default(guard: Guard | None) -> Guard:
    """The guard that a hook was given, or the default one."""
    if not isinstance(guard, Guard | None):
        raise InputError(f"`guard` is of type {type(guard).__name__}. Pass a Guard, as in `guard=Guard()`.")
    return guard or Guard()


def kept_context(context: object) -> object:
    """A hook's own `context`, read at once: it serves every call, and an iterator would serve only one."""
    return None if context is None else read_evidence(context).passages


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

    def evidence(self, messages: Sequence[Message]) -> Evidence | None:
        """What a reply to these messages is checked against, or None if the call skips the guard."""
        return None if self.skip else read_messages(messages, self.context, self.prompt)


class Teller:
    """Hands one answer's verdicts to the application, each once its action is settled, and then its report.

    As a context manager, it does so too for an answer that ends in a `HallucinationError`.
    """

    def __init__(self, on_verdict: OnVerdict | None, on_report: OnReport | None) -> None:
        self._on_verdict, self._on_report = on_verdict, on_report
        self._told = self._seen = 0  # verdicts
        self._last_shown = 0

    def check(self, guard: Guard, whole: Chunk, **options: Any) -> Report:
        """Check a finished reply. Only a stream can carry its tokens."""
        if guard.detector.needs_logprobs:
            stream = guard.stream([whole], **options)
            for _ in self.follow(stream):
                pass
            return stream.report
        with self:
            report = guard.check(whole.text, **options)
        self.finish(report)
        return report

    def follow(self, stream: Stream) -> Generator[str, None, None]:
        """The stream's text, each piece after its verdict."""
        with self, stream:
            for text in stream:
                self.progress(stream)
                yield text
        self.finish(stream.report)

    async def afollow(self, stream: AsyncStream) -> AsyncGenerator[str, None]:
        """`follow`, with the application's functions off the event loop."""
        with self:
            async with stream:
                async for text in stream:
                    if self._on_verdict:
                        await off_loop(lambda: self.progress(stream))
                    yield text
        if self._on_verdict or self._on_report:
            await off_loop(lambda: self.finish(stream.report))

    def progress(self, source: Stream | AsyncStream | Feed) -> None:
        """Tell what is settled. A lead-in may yet be shown, and code may go on, until later text is shown."""
        verdicts, newest = source.verdicts, len(source.verdicts) - 1
        for index in range(self._seen, newest):
            self._seen = index + 1
            self._last_shown = index if verdicts[index].action != "drop" else self._last_shown
        while self._on_verdict and self._told <= newest:
            verdict = verdicts[self._told]
            waits = verdict.ok and verdict.action == "drop" and self._told >= self._last_shown
            if waits or (verdict.status == "passed_through" and self._told == newest):
                return
            if verdict.status == "passed_through":  # only the report has the whole of it
                verdict = source.report.sentences[self._told]
            self._told += 1
            self._on_verdict(verdict)

    def finish(self, report: Report) -> None:
        if self._on_verdict:
            for verdict in report.sentences[self._told :]:
                self._on_verdict(verdict)
        if self._on_report:
            self._on_report(report)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, HallucinationError):
            self.finish(error.report)


def as_event(verdict: Verdict, *, redact: bool = True) -> dict[str, Any]:
    """A verdict as plain data, for a UI."""
    alone = Report("", (redacted_verdict(verdict) if redact else verdict,), "", None)
    return alone.to_dict()["sentences"][0]


def as_metadata(report: Report, untouched: Iterable[str] = (), *, redact: bool = True) -> dict[str, Any]:
    """A report as plain data under `KEY`, which checkpoints and tracers can store.

    `untouched` names the parts of the message that are not text. Each gets an empty span at the end.
    """
    report = redacted(report) if redact else report
    end = report.sentences[-1].end if report.sentences else 0
    others = [Verdict(end, end, "", "passed_through", reason=f"Not text: {name}.") for name in untouched]
    return {KEY: replace(report, sentences=(*report.sentences, *others)).to_dict()}


def redacted(report: Report) -> Report:
    """The report with no text that the user was not shown. Offsets, statuses and risks all stay."""
    return replace(
        report,
        sentences=tuple(map(redacted_verdict, report.sentences)),
        answer=report.answer if report.answer == report.text else "",
        error=report.error and f"The guard could not check the whole answer. {_SEE_MORE}",
    )


def redacted_verdict(verdict: Verdict, *, shown: bool = True) -> Verdict:
    """Reasons and wordings may quote the sentence or a probe, and excerpts may quote the system prompt."""
    kept = shown and verdict.action == "keep"
    last = len(verdict.rewrites) - 1
    return replace(
        verdict,
        text=verdict.text if kept else "",
        reason=verdict.reason if verdict.ok or verdict.reason == NO_EVIDENCE else _REASONS[verdict.status],
        claims=tuple(replace(c, text=c.text if kept else "", wording=None) for c in verdict.claims),
        evidence=tuple(replace(excerpt, text="", metadata={}) for excerpt in verdict.evidence),
        rewrites=tuple(
            redacted_verdict(rewrite, shown=shown and verdict.action == "rewrite" and index == last)
            for index, rewrite in enumerate(verdict.rewrites)
        ),
    )
