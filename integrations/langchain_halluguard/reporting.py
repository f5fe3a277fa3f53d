"""A report, in the form that a message carries: plain data, which checkpoints and tracers can store."""

from dataclasses import replace
from typing import Any

from halluguard.report import Report, Verdict
from langchain_halluguard.messages import KEY


def as_metadata(report: Report, untouched: list[str], *, redact: bool) -> dict[str, Any]:
    """`untouched` names the parts of the message that are not text. Each gets an empty span at the end."""
    end = report.sentences[-1].end if report.sentences else 0
    others = [Verdict(end, end, "", "passed_through", reason=f"Not text: {name}.") for name in untouched]
    if redact:
        error = report.error and "The guard could not check the answer."
        report = replace(report, sentences=tuple(map(_redacted, report.sentences)), error=error)
    return {KEY: replace(report, sentences=(*report.sentences, *others)).to_dict()}


def _redacted(verdict: Verdict) -> Verdict:
    """Reasons and claims quote the sentence, and evidence quotes sources that the user may not see."""
    return replace(
        verdict, text=verdict.text if verdict.action == "keep" else "", reason="", claims=(), evidence=()
    )
