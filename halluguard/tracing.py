"""One OpenTelemetry span for each answer. Only the API is used, so the user's own SDK decides where it goes.

The span is made once the answer has ended. A stream moves between threads and tasks, and pauses in its
reader's code, so a span held open around it would adopt work that is not ours.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

from opentelemetry import trace
from opentelemetry.context import Context, attach, create_key, detach, get_value, set_value
from opentelemetry.context import get_current as current_context

from halluguard.report import Report, Status, Verdict

__all__ = ["current_context", "muted", "record"]

CAPTURE_TEXT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"  # the switch that other LLM libraries use
MAX_EVENTS = 128  # the SDK's default limit, past which it would discard events whatever they say

logger = logging.getLogger("halluguard")
_tracer = trace.get_tracer("halluguard")
_MUTED = create_key("halluguard.muted")


@contextmanager
def muted() -> Iterator[None]:
    """Answers that begin in this block get no span."""
    token = attach(set_value(_MUTED, True))
    try:
        yield
    finally:
        detach(token)


def record(report: Callable[[], Report], *, operation: str, started_ns: int, context: Context | None) -> None:
    """Emit the span of an answer that began at `time.time_ns()`, under the caller's `current_context()`.

    The report is built only if the span is recorded.
    """
    if get_value(_MUTED, context):
        return
    try:
        span = _tracer.start_span(f"halluguard.{operation}", context, start_time=started_ns)
        try:
            if span.is_recording():
                _describe(span, report())
        finally:
            span.end()
    except Exception as error:  # a broken exporter must not cost the user an answer
        logger.warning("Tracing failed with %s. The answer is not affected.", type(error).__name__)


def _describe(span: trace.Span, report: Report) -> None:
    with_text = os.environ.get(CAPTURE_TEXT, "").lower() in ("true", "span_only", "span_and_event")
    counts = Counter(sentence.status for sentence in report.sentences)
    facts: dict[str, Any] = {
        "detector": report.detector,
        "threshold": report.threshold,
        "ok": report.ok,
        "risk": report.risk,
        "abstained": report.abstained,
        "stopped": report.stopped,
        **{f"sentences.{status}": counts[status] for status in get_args(Status)},
        "sentences.dropped": sum(sentence.action == "drop" for sentence in report.sentences),
        "sentences.rewritten": sum(sentence.action == "rewrite" for sentence in report.sentences),
        "sentences.reviewed": sum(sentence.reviewed for sentence in report.sentences),
        "usage.reviews": report.usage.reviews,
        "usage.calls": report.usage.calls,
        "usage.prompt_tokens": report.usage.prompt_tokens,
        "usage.output_tokens": report.usage.output_tokens,
    }
    if with_text:  # an error may quote the answer
        facts |= {"text": report.text, "error": report.error}
    span.set_attributes(_attributes(facts))
    if report.error:
        span.set_status(trace.StatusCode.ERROR, "The answer was not fully checked. `report.error` says why.")
    notable_first = sorted(report.sentences, key=lambda sentence: sentence.ok and sentence.action == "keep")
    for sentence in sorted(notable_first[:MAX_EVENTS], key=lambda sentence: sentence.start):
        span.add_event("halluguard.sentence", _event(sentence, with_text=with_text))


def _event(sentence: Verdict, *, with_text: bool) -> dict[str, Any]:
    names = ["start", "end", "status", "action", "risk", "cause", "reviewed"]
    names += ["text", "reason", "shown", "path"] * with_text  # a path is made of the answer's own keys
    return _attributes({name: getattr(sentence, name) for name in names})


def _attributes(facts: dict[str, Any]) -> dict[str, Any]:
    return {f"halluguard.{name}": value for name, value in facts.items() if value is not None}
