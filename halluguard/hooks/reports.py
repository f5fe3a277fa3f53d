"""Reports that a hook makes by itself: on text that needs no check, and on several answers as one."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

from halluguard.guard import Guard
from halluguard.policy import fallback_line
from halluguard.report import Report, Usage, Verdict


def passed(guard: Guard, text: str = "", reason: str = "") -> Report:
    """The report on text that no model wrote."""
    sentences = (Verdict(0, len(text), text, "passed_through", reason=reason),) if text else ()
    return Report(text, sentences, guard.detector.name, guard.threshold, answer=text)


def abstention(guard: Guard, prompt: str, **fields: Any) -> Report:
    """The report where there is no answer, whose text is the fallback."""
    report = replace(passed(guard), abstained=True, **fields)
    return replace(report, text=fallback_line(guard.fallback, report, prompt))


def supporting_passages(verdict: Verdict) -> list[int]:
    """The numbers of the passages that vouch for a sentence as it was shown."""
    shown = verdict.rewrites[-1] if verdict.action == "rewrite" else verdict
    supported = shown.status == "supported" and verdict.action != "drop"
    return list(dict.fromkeys(excerpt.passage for excerpt in shown.evidence if supported))


def joined(report: Report, more: Report, shown: str, label: str = "") -> Report:
    """One report on two answers. The second follows its `label`, or else is on a line of its own."""
    before = report.answer + (label or "\n" * bool(report.answer))
    return replace(
        report,
        text=report.text + label + shown if label else "\n".join(filter(None, [report.text, shown])),
        answer=before + more.answer,
        sentences=(*report.sentences, *(_shifted(verdict, len(before)) for verdict in more.sentences)),
        error=report.error or more.error,
        usage=total([report.usage, more.usage]),
        notes=tuple(dict.fromkeys(report.notes + more.notes)),
    )


def _shifted(verdict: Verdict, by: int) -> Verdict:
    claims = tuple(replace(claim, start=claim.start + by, end=claim.end + by) for claim in verdict.claims)
    return replace(verdict, start=verdict.start + by, end=verdict.end + by, claims=claims)


def total(usages: Sequence[Usage]) -> Usage:
    return Usage(*map(sum, zip(*map(astuple, usages), strict=True)))
