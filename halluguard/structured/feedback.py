"""What a model is told when its call was stopped, or its structured output rejected."""

import json
from itertools import groupby

from halluguard.report import Report, Verdict

NOT_GIVEN = "neither the user nor any tool result or instruction gives this value"
NOT_DERIVED = "nobody gave this value, and it does not follow from those that were given"
WRONG_RECORD = "this value belongs to another record than the one that the call is about"
NOT_AGREED = "the user asked for or agreed to another value"
HOLDS_INVENTED = "it holds a value that neither the user nor any tool result gives"
_QUOTE_NOTHING = (NOT_GIVEN, NOT_DERIVED, WRONG_RECORD, NOT_AGREED, HOLDS_INVENTED)

_NOT_RUN = "Error: this call was not run."


def tool_error(report: Report) -> str:
    """The result to give the model for a call that was stopped. A user may see it, so it quotes no value."""
    faults = []
    for path, group in groupby(report.sentences, lambda verdict: verdict.path):
        verdicts = list(group)
        for number, verdict in enumerate(verdicts, 1):
            if not verdict.ok:
                place = f", sentence {number}" if len(verdicts) > 1 else ""
                faults.append(f"- {_quoted(path)}{place}: {_why(verdict)}.")
    advice = "Look up the right value or ask the user, and then call again. Do not guess."
    return "\n".join([f"{_NOT_RUN} These arguments did not pass a check:", *faults, advice])


def is_tool_error(text: str) -> bool:
    """Whether a tool's result is one that `tool_error` wrote. A framework may have put a label before it."""
    return _NOT_RUN in text[:200]


def retry_request(report: Report) -> str:
    """The message that asks for structured output again. It quotes what was withheld: show it to no user."""
    faults = [
        f"- {_quoted(verdict.path)}: {_quoted(verdict.text)} ({_quoted(verdict.reason)})"
        for verdict in report.sentences
        if not verdict.ok
    ]
    advice = (
        "Give the whole output again, in the same format. Correct these fields from the sources, and keep "
        "the others. Where the sources give no value, use null if the format allows it. Do not guess."
    )
    return "\n".join(["The sources do not support these fields of your output:", *faults, advice])


def _why(verdict: Verdict) -> str:
    if verdict.reason in _QUOTE_NOTHING:
        return verdict.reason
    return (
        "the conversation does not support it" if verdict.status == "flagged" else "it could not be checked"
    )


def _quoted(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)
