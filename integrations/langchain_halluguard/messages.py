"""LangChain's messages, translated for `halluguard.evidence.messages`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from halluguard.evidence.messages import Message, Role

KEY = "halluguard"  # of the report in a message's metadata, and of a call's settings in its config

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "ai": "assistant",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


def translate(messages: Sequence[BaseMessage]) -> list[Message]:
    """Keep what the model can read. A tool's `artifact` is not sent to the model, so it is left out."""
    calls: dict[str | None, ToolCall] = {}
    translated = []
    for message in messages:
        kind = getattr(message, "role", message.type).lower().removesuffix("messagechunk")
        role = _ROLES.get(kind, "user")
        if role == "assistant":
            if isinstance(message, AIMessage):
                calls.update((call["id"], call) for call in message.tool_calls)
            report = message.response_metadata.get(KEY)
            translated.append(
                Message(role, str(message.text), report=report if isinstance(report, Mapping) else None)
            )
            continue
        about = _about_call(message, calls) if role == "tool" else {}
        translated.extend(_documents(message, about))
        translated.append(Message(role, "\n\n".join(_texts(message)), about))
    return translated


def blocks_of(message: BaseMessage) -> list[str | dict[str, Any]]:
    """The content as a list, in the provider's own format."""
    return [message.content] if isinstance(message.content, str) else message.content


def _about_call(result: BaseMessage, calls: Mapping[str | None, ToolCall]) -> dict[str, Any]:
    call: Mapping[str, Any] = calls.get(getattr(result, "tool_call_id", "")) or {}
    about = {
        "tool": call.get("name") or result.name,
        "arguments": call.get("args"),
        "status": "error" if getattr(result, "status", None) == "error" else None,
    }
    return {key: value for key, value in about.items() if value}


def _texts(message: BaseMessage) -> Iterator[str]:
    for block in blocks_of(message):
        match block:
            case str(text) | {"type": "text" | "input_text", "text": str(text)}:
                yield text


def _documents(message: BaseMessage, about: Mapping[str, Any]) -> Iterator[Message]:
    """Attached text documents, search results and JSON. Images and binary files cannot be read."""
    for block in blocks_of(message):
        if isinstance(block, str):
            continue
        match block:
            case {"type": "text-plain", "text": str(text)} | {
                "type": "document",
                "source": {"type": "text", "data": str(text)},
            }:
                pass
            case {"type": "search_result", "content": list(parts)}:
                text = "\n\n".join(part.get("text", "") for part in parts)
            case {"type": "json", "json": data}:
                text = json.dumps(data, ensure_ascii=False, default=str)
            case _:
                continue
        named = {key: value for key in ("title", "source") if isinstance(value := block.get(key), str)}
        yield Message("document", text, {**about, **named})
