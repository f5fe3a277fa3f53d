"""Reading evidence from chat messages in OpenAI's form."""

from collections.abc import Mapping, Sequence
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.messages import Message, Role, read_messages
from halluguard.evidence.passages import Evidence

_ROLES: dict[Any, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}


def read_chat(messages: Sequence[Any], context: object = None) -> Evidence:
    """What a reply to these messages may rest on. A `context` that is given is used instead."""
    found = []
    calls: dict[str, Any] = {}
    for index, message in enumerate(messages):
        try:
            calls |= {call["id"]: call["function"] for call in message.get("tool_calls") or ()}
            about = calls.get(message.get("tool_call_id"), {})
            found.append(Message(_ROLES[message["role"]], _text(message.get("content")), about))
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f'`prompt[{index}]` is not a chat message. Pass dicts such as {{"role": "user", "content": '
                f'"..."}}, with a role of {", ".join(_ROLES)}.'
            ) from None
    return read_messages(found, context)


def _text(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if part["type"] == "text")
