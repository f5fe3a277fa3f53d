"""Other people's text, made safe to put in a prompt."""

import json
import re

_CONTROL = re.compile(r"(?:<(?=[|｜/A-Za-z])|\[(?=/?(?:INST|SYSTEM)))")


def inert(text: str) -> str:
    """The text with a space put into anything that a chat template could take for a control token."""
    return _CONTROL.sub(r"\g<0> ", text.encode(errors="replace").decode())


def quoted(text: str) -> str:
    """One inert JSON string, which the text cannot close."""
    return json.dumps(inert(text), ensure_ascii=False)
