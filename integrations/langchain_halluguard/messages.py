"""LangChain's messages, translated for `halluguard.evidence.messages`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from halluguard.errors import InputError
from halluguard.evidence.messages import Message, Role
from halluguard.hooks import KEY
from halluguard.models.generators import Chunk
from halluguard.models.generators.logprobs import TokenReader

WRAP_FIRST = "Wrap the chat model itself, and add parsers and `with_structured_output` after that."
FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")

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


def chunk_of(message: BaseMessage | str, tokens: TokenReader | None = None) -> Chunk:
    """A reply as the guard reads it. The parts of one reply share their `tokens`."""
    if isinstance(message, str):
        return Chunk(message)
    if not isinstance(message, BaseMessage):
        raise InputError(
            f"Expected a model's message or text, and got a {type(message).__name__}. {WRAP_FIRST}"
        )
    about, usage = message.response_metadata, getattr(message, "usage_metadata", None) or {}
    logprobs = about.get("logprobs")  # only OpenAI's format is known
    listed = logprobs.get("content") if isinstance(logprobs, Mapping) else None
    finish = next((str(about[field]).lower() for field in FINISH_FIELDS if about.get(field)), None)
    return Chunk(
        str(message.text),
        (tokens or TokenReader()).read(entry for entry in listed or () if "logprob" in entry),
        usage.get("input_tokens", 0),
        usage.get("output_tokens", 0),
        "length" if finish in ("length", "max_tokens") else "stop" if finish else None,
    )


class Reader:
    """Reads the parts of one reply."""

    def __init__(self) -> None:
        self.calls_tool = False
        self._tokens = TokenReader()

    def read(self, message: BaseMessage | str) -> Chunk:
        chunk = chunk_of(message, self._tokens)
        self.calls_tool |= calls_tool(message)
        return chunk


def calls_tool(message: BaseMessage | str) -> bool:
    calls = ("tool_calls", "tool_call_chunks", "invalid_tool_calls")
    return not isinstance(message, str) and bool(
        any(getattr(message, name, None) for name in calls) or message.additional_kwargs.get("function_call")
    )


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
