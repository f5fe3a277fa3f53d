"""What an answer may vouch for when it comes back as a later call's input."""

import re
from typing import Any

from halluguard.engine.editor import MARKS
from halluguard.report import Report, Verdict
from halluguard.text.split.splitter import split

_MARK = re.compile("|".join(map(re.escape, MARKS.values())))


def summary(report: Report) -> dict[str, Any]:
    """A report that is just enough to find the verified sentences, for a history with a limit on tokens."""
    sentences = [_summarised(verdict) for verdict in report.sentences if verdict.path is None]
    return {"ok": report.ok, "abstained": report.abstained, "sentences": sentences}


def _summarised(verdict: Verdict) -> dict[str, Any]:
    short: dict[str, Any] = {"status": verdict.status, "action": verdict.action, "text": verdict.shown}
    if verdict.action == "rewrite":
        short["rewrites"] = [_summarised(verdict.rewrites[-1])]
    if verdict.reviewed and not verdict.evidence:  # it needed no source, so it is no evidence either
        short |= {"reviewed": True, "evidence": []}
    return short


def without_marked(text: str) -> str:
    """What `on_flag="mark"` let through in a draft or a tool's answer must not vouch for itself."""
    *marked, rest = _MARK.split(text)
    return "".join(part[: max((s.start for s in split(part)), default=0)] for part in marked) + rest
