"""Reports in the form that may travel with an answer, to browsers, events and checkpoints."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from halluguard.report import Report, Verdict

KEY = "halluguard"  # of the report in a message's metadata, and of a call's settings

# Providers copy the raw text into fields of their own, log-probabilities above all. Only numbers and fields
# with these names are known not to hold it.
TEXT_FREE = re.compile(
    r"(?:^|_)id$|reason|thinking|thought|signature|usage|tool_call|function_call|fingerprint"
    r"|^model(?:_?(?i:name|id|provider|version))?$"
    r"|^(?:created|created_at|service_tier|output_version|status|object|stop_sequence|role|type|phase|container)$"
    r"|^(?:tool_outputs|safety_ratings|context_management|incomplete_details|ResponseMetadata)$"
)

_SEE_MORE = "For the details, give the hook `on_report=` or `redact=False`."
_REASONS = {"flagged": f"It is not supported. {_SEE_MORE}", "unchecked": f"It was not checked. {_SEE_MORE}"}


def split_fields(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A provider's fields that cannot hold the answer's text, and those that might."""
    free = {name: value for name, value in fields.items() if _is_text_free(name, value)}
    return free, {name: value for name, value in fields.items() if name not in free}


def _is_text_free(name: object, value: object) -> bool:
    if name == "parsed":  # structured output, whose numbers and ids are the answer itself
        return value is None
    if isinstance(value, Mapping) and all(_is_text_free(*field) for field in value.items()):
        return True
    return isinstance(value, int | float | None) or TEXT_FREE.search(str(name)) is not None


def without_text(value: Any) -> Any:
    """A copy of the same shape and types, with usage, ids, reasoning and tool calls, and no other text."""
    if isinstance(value, BaseModel):
        return value.model_copy(update=without_text(dict(value)))
    if isinstance(value, Mapping):
        return {name: _field_without_text(str(name), item) for name, item in value.items()}
    if isinstance(value, list | tuple):  # a list of numbers may be the text, as tokens or bytes
        return [without_text(item) for item in value if isinstance(item, BaseModel | Mapping)]
    if isinstance(value, str):
        return ""
    return value if isinstance(value, int | float) else None


def _field_without_text(name: str, value: Any) -> Any:
    if "logprob" in name:
        return None
    return value if TEXT_FREE.search(name) else without_text(value)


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
        reason=verdict.reason if verdict.ok or verdict.cause == "no_evidence" else _REASONS[verdict.status],
        claims=tuple(replace(c, text=c.text if kept else "", wording=None) for c in verdict.claims),
        evidence=tuple(replace(excerpt, text="", metadata={}) for excerpt in verdict.evidence),
        rewrites=tuple(
            redacted_verdict(rewrite, shown=shown and verdict.action == "rewrite" and index == last)
            for index, rewrite in enumerate(verdict.rewrites)
        ),
    )
