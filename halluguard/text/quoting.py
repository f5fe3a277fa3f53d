"""Other people's text, made safe to put in a prompt."""

import json
import re

_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜][^\s<>]{1,64}>|\w{1,32}[|｜]>|(?:/?s|[be]os|(?:start|end)_of_turn)>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\])"
)


def encodable(text: str) -> str:
    """Badly cut JSON can hold half a surrogate pair, which no tokenizer takes. It becomes one "?"."""
    return text.encode(errors="replace").decode()


def inert(text: str) -> str:
    """A server would end the turn at `<|im_end|>` in a passage, so a zero-width space breaks it up."""
    return _CONTROL_TOKEN.sub("\\g<0>\u200b", encodable(text))


def quoted(text: str) -> str:
    """One inert JSON string, which the text cannot close."""
    return json.dumps(inert(text), ensure_ascii=False)
