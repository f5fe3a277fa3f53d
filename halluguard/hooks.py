"""What the framework plugins share: a call's settings, and reports in a form that may travel."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from halluguard.errors import InputError
from halluguard.evidence.messages import Message, read_messages
from halluguard.evidence.passages import Evidence
from halluguard.guard import Guard
from halluguard.judging import NO_EVIDENCE
from halluguard.report import Report, Verdict

KEY = "halluguard"  # of the report in a message's metadata, and of a call's settings

# Providers copy the raw text into fields of their own, log-probabilities above all. Only numbers and fields
# with these names are known not to hold it.
TEXT_FREE = re.compile(
    r"model|(?:^|_)id$|reason|thinking|thought|signature|usage|tool_call|function_call|fingerprint|created"
    r"|^(?:service_tier|output_version|status|object|stop_sequence|role|type)$"
)

OnReport = Callable[[Report], object]

_SEE_MORE = "For the details, give the hook `on_report=` or `redact=False`."
_REASONS = {"flagged": f"It is not supported. {_SEE_MORE}", "unchecked": f"It was not checked. {_SEE_MORE}"}


def or_default(guard: Guard | None) -> Guard:
    """The guard that a hook was given, or the default one."""
    if not isinstance(guard, Guard | None):
        raise InputError(f"`guard` is of type {type(guard).__name__}. Pass a Guard, as in `guard=Guard()`.")
    return guard or Guard()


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

    def evidence(self, messages: Sequence[Message]) -> Evidence | None:
        """What a reply to these messages is checked against, or None if the call skips the guard."""
        return None if self.skip else read_messages(messages, self.context, self.prompt)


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
