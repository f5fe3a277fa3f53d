"""Chats and answers inside the records that other tools log. Each tool wraps them in its own way.

OpenAI      `messages`; a request beside its response; a batch's `response.body`; an eval's `sample`
Azure       `messages` or `conversation.messages`; `query` and `response`, as text or as messages
LangSmith   `inputs` and `outputs`, with messages as OpenAI or LangChain serialise them
Langfuse    `input` and `output`, often as JSON inside a string
DeepEval    `turns`
promptfoo   `prompt.raw`, `vars` and `response.output`
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from halluguard.rows.cells import read_literal

_SIDES = ("inputs", "input", "vars", "outputs", "output", "sample")  # their fields are as good as columns
_PARENT_KEYS = ("parent_run_id", "parentObservationId", "parent_observation_id")
USED_KEYS = (*_SIDES, *_PARENT_KEYS, "run_type", "type", "traceId", "trace_id", "system", "instructions")

# Where an object may hold messages or an answer, the likeliest first.
_CHAT_KEYS = ("messages", "turns", "choices", "generations", "message", "body", "kwargs", "output", "input")
_ANSWER_KEYS = ("output", "response", "answer", "result", "text", "content")
_REQUEST_KEYS = ("system", "instructions", "messages", "input")
_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "model", "tool", "function")
_TYPES = ("system", "human", "ai", "tool", "AIMessageChunk", "message", "reasoning")
_BODY_KEYS = ("content", "parts", "data", "summary", "tool_calls", "function_call")
_STEPS_WITHOUT_ANSWER = ("tool", "retriever", "embedding", "prompt", "parser", "event")
_MAX_DEPTH = 8


def with_inner_columns(record: Mapping[Any, Any]) -> dict[Any, Any]:
    """The record, with the fields of its inputs and outputs also under names such as `inputs.question`."""
    sides = {side: _decoded(record[side], quotes=True) for side in _SIDES if side in record}
    inner = {
        f"{side}.{name}": value
        for side, fields in sides.items()
        if isinstance(fields, Mapping)
        for name, value in fields.items()
    }
    if "vars" in record and isinstance(prompt := _decoded(record.get("prompt")), Mapping):  # promptfoo
        messages = find_chat(prompt.get("raw")) or [_asked(prompt.get("raw"))]
        sides |= {"prompt": None, "messages": messages, "response": _decoded(record.get("response"))}
    elif record.keys() >= {"system", "messages"} or record.keys() >= {"instructions", "input"}:  # a request
        sides["messages"] = find_chat({key: record[key] for key in _REQUEST_KEYS if key in record})
    return {**inner, **record, **sides}


def is_inner_step(record: Mapping[Any, Any]) -> bool:
    """Whether this is a part of a trace other than its root and its calls to a model."""
    kind = record.get("run_type") or (record.keys() & {"traceId", "trace_id"} and record.get("type"))
    if not kind or (kind := str(kind).lower()) in ("llm", "generation"):
        return False
    return any(map(record.get, _PARENT_KEYS)) or kind in _STEPS_WITHOUT_ANSWER


def find_answer(value: Any, name: str, depth: int = 0) -> Any:
    """The text or the messages of the reply in the column `name`."""
    if chat := find_chat(value):
        return chat
    if isinstance(value, str):
        return value
    keys = [key for key in _ANSWER_KEYS if value.get(key)] if isinstance(value, Mapping) else []
    if keys and depth < _MAX_DEPTH:
        return find_answer(value[keys[0]], keys[0], depth + 1)
    is_structured = name == "output" and value and isinstance(value, Mapping | list)
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True) if is_structured else None


def find_chat(value: Any, depth: int = 0) -> list[Any]:
    """The messages that a value holds, however it wraps them. Empty if it holds none."""
    if depth > _MAX_DEPTH:
        return []
    match _decoded(value):
        case [*items] if any(map(is_message, items)):
            return list(map(_unwrapped, items))
        case [[*inner]] | [{**inner}, *_]:  # a batch of one, or the first of several choices
            return find_chat(inner, depth + 1)
        case {**fields} if is_message(fields):
            return [_unwrapped(fields)]
        case {**fields}:
            return _chat_in(fields, depth)
    return []


def _chat_in(fields: Mapping[Any, Any], depth: int) -> list[Any]:
    chat = next(filter(None, (find_chat(fields[key], depth + 1) for key in _CHAT_KEYS if key in fields)), [])
    system = fields.get("system") or fields.get(
        "instructions"
    )  # of Anthropic's API, and of OpenAI's Responses
    if not system or "output" in fields:  # a response repeats its request's instructions
        return chat
    if not chat and isinstance(fields.get("input"), str):
        chat = [_asked(fields["input"])]
    return chat and [{"role": "system", "content": system}, *chat]


def is_message(value: Any) -> bool:
    match _unwrapped(value):
        case [str(role), _]:  # LangChain's short form
            return role in _ROLES
        case {"role": str(role), **rest}:
            return role.lower() in _ROLES and any(key in rest for key in _BODY_KEYS)
        case {"type": str(kind), **rest}:
            has_body = any(key in rest for key in _BODY_KEYS)
            return (kind in _TYPES and has_body) or kind.endswith(("_call", "_call_output"))
    return False


def _asked(text: Any) -> dict[str, Any]:
    return {"role": "user", "content": text}


def _unwrapped(message: Any) -> Any:
    """LangChain serialises a message as its class and the arguments of its constructor."""
    match message:
        case {"lc": _, "id": [*_, str(name)], "kwargs": {**fields}} if "Message" in name:
            return {"type": name.partition("Message")[0].lower(), **fields}
    return message


def _decoded(value: Any, *, quotes: bool = False) -> Any:
    """What was written into a string or a cell as JSON. With `quotes`, that may be another string."""
    if quotes and isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            value = json.loads(value)
    return (read_literal(value.strip()) or value) if isinstance(value, str) else value
