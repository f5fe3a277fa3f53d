"""Chat messages of any provider or framework. They are known by their fields, so no SDK is imported."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.blocks import BlockReader, snake_case
from halluguard.evidence.messages import Message, Role, read_messages
from halluguard.evidence.passages import Evidence, read_evidence

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CONTENT_KEYS = ("content", "blocks", "parts")
_FIX = 'Pass dicts such as {"role": "user", "content": "..."}, or the messages of an SDK or a framework.'


def read_chat(messages: Sequence[Any] | None, context: object = None, prompt: str | None = None) -> Evidence:
    """What a reply to these messages may rest on. A `context` or a `prompt` that is given is used instead.

    A `context` that is itself a list of messages is read as one.
    """
    items = context if isinstance(context, list | tuple) else [context]
    if any(map(_is_message, items)):
        given = read_messages(translate(list(map(_as_message, items))), prompt=prompt)
        if messages is None:
            return given
        context = given.passages
    if messages is None or isinstance(context, Evidence):
        return read_evidence(context, prompt)
    return read_messages(translate(messages), context, prompt)


def translate(messages: Sequence[Any]) -> list[Message]:
    """All that the model can read in the messages, in order. A `Message` among them is kept as it is."""
    if not isinstance(messages, Sequence) or isinstance(messages, str | bytes):
        raise InputError(f"`messages` is of type {type(messages).__name__}, not a list. {_FIX}")
    reader, found = BlockReader(), list[Message]()
    for index, message in enumerate(messages):
        try:
            found += [message] if isinstance(message, Message) else _read(_plain(message), reader)
        except (AttributeError, KeyError, TypeError, RecursionError):
            raise InputError(f"`messages[{index}]` is not a chat message. {_FIX}") from None
    return found


def provider_results(reply: Sequence[Any]) -> list[Message]:
    """What tools that the provider ran put inside a reply: one message, or the items of a response."""
    return [message for message in translate(reply) if message.role in ("tool", "document", "unread")]


def _read(message: Any, reader: BlockReader) -> Iterator[Message]:
    match message:
        case [str(name), content]:  # LangChain's short form
            message = {"role": name, "content": content}
        case {"type": name, "data": {"content": _} as data}:  # its stored form
            message = {"type": name, **data}
    fields = snake_case({**message.get("additional_kwargs", {}), **message.get("response_metadata", {})})
    fields |= snake_case({key: value for key, value in message.items() if value not in (None, [])})
    role = _role(fields)
    content = next((fields[key] for key in _CONTENT_KEYS if key in fields), None)
    if role is None:  # an item of OpenAI's Responses API
        yield from reader.read(message, "assistant")
    elif role == "tool" and "parts" not in fields:
        yield from reader.result({**fields, "content": content})
    elif role != "assistant":
        yield from reader.read(content, role)
    else:
        yield from _grounding(fields.get("grounding_metadata") or {})
        yield from reader.read(fields.get("tool_outputs"), role)
        report = fields["halluguard"] if isinstance(fields.get("halluguard"), Mapping) else None
        for part in reader.read(content, role):
            yield replace(part, report=report) if part.role == role else part
        for call in fields.get("tool_calls") or filter(None, [fields.get("function_call")]):
            yield from reader.call(call)


def _role(fields: Mapping[str, Any]) -> Role | None:
    if "role" not in fields and "parts" in fields:
        return "user"
    name = (fields.get("role") or fields["type"]).lower().removesuffix("messagechunk")
    if fields.get("type") in ("chat", "ChatMessageChunk"):  # LangChain lets this have any role
        return _ROLES.get(name, "user")
    is_item = "role" not in fields and ("_" in name or name in ("reasoning", "compaction"))
    return None if is_item else _ROLES[name]


def _grounding(metadata: Mapping[str, Any]) -> Iterator[Message]:
    """Gemini's sources. Its `grounding_supports` quote the answer itself, so they are no evidence."""
    for chunk in snake_case(metadata).get("grounding_chunks") or ():
        match snake_case(chunk):
            case {"retrieved_context": {"text": str(text)} as source} | {
                "maps": {"text": str(text)} as source
            }:
                yield Message("document", text, {k: source[k] for k in ("title", "uri") if source.get(k)})
            case _:
                yield Message("unread", "Gemini named web pages as sources, and did not send their text.")


def _is_message(item: Any) -> bool:
    """Records may have a `role` too, such as "manager"."""
    match item:
        case Message() | ("user" | "human" | "assistant" | "ai" | "system", str()):
            return True
        case {"type": role, "data": {"content": _}} | {"role": role, "tool_calls": _}:
            return str(role) in _ROLES
        case Mapping():
            role, has_content = (
                item.get("role") or item.get("type"),
                any(key in item for key in _CONTENT_KEYS),
            )
        case _:
            role = getattr(item, "role", None) or getattr(item, "type", None)
            has_content = any(hasattr(item, key) for key in _CONTENT_KEYS)
    return has_content and isinstance(role, str) and role in _ROLES


def _as_message(item: Any) -> Any:
    """A document that stands among the messages of a `context` stays a document."""
    kind = item.get("type") if isinstance(item, Mapping) else getattr(item, "type", None)
    if _is_message(item) or (isinstance(kind, str) and kind.endswith(("_call", "_call_output", "reasoning"))):
        return item
    (passage,) = read_evidence([item]).passages
    return Message("document", passage.text, passage.metadata)


def _plain(value: Any) -> Any:
    """SDK objects as dicts. A tool's `artifact` is not sent to the model, so it is left out."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "model_dump"):
        return {key: _plain(item) for key, item in value if item is not None and key != "artifact"}
    return value
