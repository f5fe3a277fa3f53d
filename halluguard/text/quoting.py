"""Other people's text, made safe to put in a prompt."""

import json
import re

# Servers tokenise the rendered chat in one piece, so a control token in a passage would end the turn.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜][^\s<>]{1,64}[|｜]>|/?s>|[be]os>|(?:start|end)_of_turn>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS)\])"
)


def inert(text: str) -> str:
    """The text, with a zero-width space in whatever looks like a chat template's control token."""
    return _CONTROL_TOKEN.sub("\\g<0>\u200b", text.encode(errors="replace").decode())


def quoted(text: str) -> str:
    """One inert JSON string, which the text cannot close."""
    return json.dumps(inert(text), ensure_ascii=False)
