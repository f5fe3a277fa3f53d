"""Other people's text, made safe to put in a prompt."""

import json
import re

_CONTROL = re.compile(r"<(?=[|｜/A-Za-z])|\[(?=/?(?:INST|SYSTEM))")


def quoted(text: str) -> str:
    """One JSON string, which the text cannot close, and in which no chat template's control token survives."""
    return _CONTROL.sub(r"\g<0> ", json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False))
