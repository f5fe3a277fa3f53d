"""Keeping an agent from running a call, which LlamaIndex has no hook for.

The call is renamed to a tool that does not exist, with the reason in its name. The agent then answers it with
an error, as the provider requires, and runs the turn's other calls. The model is sent the reason alone.
"""

import re

from llama_index.core.base.llms.types import TextBlock
from llama_index.core.llms import ChatMessage

from halluguard.hooks import KEY, is_tool_error

ONE_WORD = str.maketrans(" ()", "\xa0[]")  # ReAct's parser ends a name at a space or a parenthesis

_NAME = r"(\S+)\s\[(Error:.*)\]"
_RESULT = re.compile(rf"Tool {_NAME} (?:not found\. Please select a tool that is available\.|does not exist)")
_ACTION = re.compile(rf"(?<=Action: ){_NAME}")


def stopped(name: str, error: str) -> str:
    return " ".join(f"{name} [{error}]".split())


def as_sent(message: ChatMessage) -> ChatMessage:
    """With stopped calls put right, and without our report, as a server may refuse a key of ours."""
    _, *bracketed = (message.content or "").replace("\xa0", " ").split("[")
    if KEY not in message.additional_kwargs and not any(map(is_tool_error, bracketed)):
        return message
    fields = {name: value for name, value in message.additional_kwargs.items() if name != KEY}
    blocks = [TextBlock(text=_restored(b.text)) if isinstance(b, TextBlock) else b for b in message.blocks]
    return message.model_copy(update={"additional_kwargs": fields, "blocks": blocks})


def _restored(text: str) -> str:
    return _ACTION.sub(r"\1", _RESULT.sub(lambda found: found[2].replace("\xa0", " "), text))
