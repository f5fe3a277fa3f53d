"""Chats and answers inside the records that other tools log. Each tool wraps them in its own way.

OpenAI      `messages`; a request beside its response; a batch's `response.body`; an eval's `sample`
Azure       `messages` or `conversation.messages`; `query` and `response`, also in an `item`
LangSmith   `inputs` and `outputs`, with messages as OpenAI or LangChain serialise them
Langfuse    `input` and `output`, often as JSON inside a string
DeepEval    `turns` and `toolsCalled`
promptfoo   `prompt.raw`, `vars` and `response.output`
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from halluguard.rows.cells import read_literal
from halluguard.rows.dialects import plain_message, plain_messages

_SIDES = ("inputs", "input", "vars", "item", "outputs", "output", "sample")  # their fields count as columns
_OFFERED = ("tools", "functions", "tool_definitions")
_CALLED = ("toolsCalled", "tools_called")
LOG_KEYS = (*_SIDES, *_OFFERED, *_CALLED, "system", "instructions", "extra")

# Where an object may hold messages or an answer, the likeliest first.
_CHAT_KEYS = ("messages", "turns", "choices", "generations", "message", "body", "kwargs", "output", "input")
_ANSWER_KEYS = ("output", "response", "answer", "result", "text", "content", "generations", "choices")
_REQUEST_KEYS = ("system", "instructions", "messages", "input")
_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "model", "tool", "function")
_TYPES = ("system", "human", "ai", "tool", "AIMessageChunk", "message", "reasoning")
_BODY_KEYS = ("content", "parts", "data", "summary", "tool_calls", "function_call")
_MAX_DEPTH = 8


def with_inner_columns(record: Mapping[Any, Any]) -> dict[Any, Any]:
    """The record, with the fields of its inputs and outputs also under names such as `inputs.question`."""
    sides = {side: _unquoted(record[side]) for side in _SIDES if side in record}
    inner = {
        f"{side}.{name}": value
        for side, fields in sides.items()
        if isinstance(fields, Mapping)
        for name, value in _with_arguments(fields).items()
    }
    if isinstance(prompt := _decoded(record.get("prompt")), Mapping) and "raw" in prompt:  # promptfoo
        messages = find_chat(prompt["raw"]) or [_asked(prompt["raw"])]
        sides |= {"prompt": None, "messages": messages, "response": _decoded(record.get("response"))}
    elif record.keys() >= {"system", "messages"} or record.keys() >= {"instructions", "input"}:  # a request
        sides["messages"] = find_chat({key: record[key] for key in _REQUEST_KEYS if key in record})
    return {**inner, **record, **sides}


def _with_arguments(fields: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Langfuse's decorator logs a function's arguments as `args` and `kwargs`."""
    match fields:
        case {"args": [str(text)], "kwargs": {**named}}:
            return {"input": text, **named}
        case {"args": _, "kwargs": {**named}}:
            return named
    return fields


def offered_tools(record: Mapping[Any, Any]) -> list[Any]:
    """The descriptions of the tools that the model could call, wherever the request is kept."""
    places = [record, *(_decoded(record.get(key)) for key in ("request", "body", "inputs", "input"))]
    match _decoded(record.get("extra")):
        case {"invocation_params": request}:  # LangSmith
            places.append(request)
    return [_decoded(place.get(key)) for place in places if isinstance(place, Mapping) for key in _OFFERED]


def called_tools(fields: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """DeepEval's calls with their results, as items of a chat."""
    calls = _decoded(next(filter(None, map(fields.get, _CALLED)), None))
    return [
        {
            "type": "tool_call",
            "name": call.get("name"),
            "arguments": call.get("inputParameters") or call.get("input_parameters"),
            "output": call.get("output"),
        }
        for call in (calls if isinstance(calls, list) else ())
        if isinstance(call, Mapping)
    ]


def find_answer(value: Any, name: str, depth: int = 0) -> Any:
    """The text or the messages of the reply in the column `name`."""
    if chat := find_chat(value):
        return chat
    if isinstance(value, str):
        return value
    match value:  # of a model that completes text
        case [dict() | list() as first, *_] if name in ("generations", "choices") and depth < _MAX_DEPTH:
            return find_answer(first, name, depth + 1)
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
            return plain_messages(items)
        case [[*inner]] | [{**inner}, *_]:  # a batch of one, or the first of several choices
            return find_chat(inner, depth + 1)
        case {**fields} if is_message(fields):
            return [plain_message(fields)]
        case {"prompts": [str(text)]}:  # of a model that completes text, in LangSmith
            return [_asked(text)]
        case {**fields}:
            return _chat_in(fields, depth)
    return []


def _chat_in(fields: Mapping[Any, Any], depth: int) -> list[Any]:
    chat = next(filter(None, (find_chat(fields[key], depth + 1) for key in _CHAT_KEYS if key in fields)), [])
    if chat and "messages" in fields and fields.get("context"):  # Azure's, for the whole conversation
        chat = [{"role": "system", "content": None, "context": fields["context"]}, *chat]
    system = fields.get("system") or fields.get("instructions")  # Anthropic's, and the Responses API's
    if not system or "output" in fields:  # a response repeats its request's instructions
        return chat
    if not chat and isinstance(fields.get("input"), str):
        chat = [_asked(fields["input"])]
    return chat and [{"role": "system", "content": system}, *chat]


def is_message(value: Any) -> bool:
    match plain_message(value):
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


def _unquoted(value: Any) -> Any:
    """Langfuse stores text as JSON, and its older CSV files encode that once more."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith('"'):
            with suppress(ValueError):
                value = json.loads(value)
    return _decoded(value)


def _decoded(value: Any) -> Any:
    """A list or a record that was written into a string or a cell."""
    return (read_literal(value.strip()) or value) if isinstance(value, str) else value
