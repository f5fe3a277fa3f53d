"""Content blocks of OpenAI, Anthropic, Bedrock, Gemini, MCP, LangChain and LlamaIndex, read as messages."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from halluguard.evidence.attachments import read_attachment
from halluguard.evidence.messages import Message, Role

_TEXTS = {"text", "input_text", "output_text", "guard_content"}
_FILES = {"document", "file", "input_file", "text-plain", "inline_data", "file_data", "media", "resource"}
_SEARCH_RESULTS = {"search_result", "citable"}
_MEDIA = re.compile(r"image|audio|video|screenshot")
_CALL = re.compile(r"(?:_call|tool_use|executable_code)\Z")
_RESULT = re.compile(r"(?:tool_result|_call_output|function_response|code_execution_result)\Z")
# Bedrock's and Gemini's blocks have no type, but one of these keys.
_UNTYPED = (
    *("text", "json", "document", "image", "video", "audio", "search_result", "guard_content", "tool_use"),
    *("tool_result", "inline_data", "file_data", "function_call", "function_response", "executable_code"),
    "code_execution_result",
)
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "tool_id", "id")
_NAME_KEYS = ("name", "tool_name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "tool_kwargs", "action")
_OUTPUT_KEYS = ("content", "output", "outputs", "results", "response", "error")
_FAILED = {"error", "failed", "OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED"}


class BlockReader:
    """Reads the blocks of one conversation, and pairs each result with its call."""

    def __init__(self) -> None:
        self._calls: dict[str, dict[str, Any]] = {}
        self._unanswered: list[dict[str, Any]] = []  # for providers whose calls have no ids

    def read(self, content: Any, role: Role) -> Iterator[Message]:
        """The messages in some content. Texts that follow one another are joined."""
        blocks = content if isinstance(content, list) else [] if content is None else [content]
        found = (message for block in blocks for message in self._block(block, role))
        for is_text, run in groupby(found, lambda message: message.role == role and not message.metadata):
            if is_text:
                yield Message(role, ("" if role == "assistant" else "\n\n").join(m.text for m in run))
            else:
                yield from run

    def call(self, block: Mapping[str, Any], kind: str = "") -> Iterator[Message]:
        """A call, and its result if the provider ran the tool and put both in one block."""
        fields = {**block, **(block.get("function") or block.get("custom") or {})}
        arguments = _first(fields, _ARGUMENT_KEYS) or {
            k: fields[k] for k in ("queries", "code") if k in fields
        }
        about = {"tool": _first(fields, _NAME_KEYS) or kind.removesuffix("_call"), "arguments": arguments}
        id_ = _first(fields, _ID_KEYS)
        if id_ is None or self._calls.get(id_) not in self._unanswered:  # frameworks list a call twice
            self._unanswered.append(about)
            yield Message("call", "", about)
        if id_ is not None:
            self._calls[id_] = about
        if kind == "file_search_call" and fields.get("results"):
            fields["results"] = [{**found, "type": "text-plain"} for found in fields["results"]]
        if _first(fields, _OUTPUT_KEYS) is not None:
            yield from self.result(fields)
        elif kind in ("file_search_call", "web_search_call", "code_interpreter_call"):
            yield Message("unread", f"The provider did not send the results of {about['tool']}.")

    def result(self, block: Mapping[str, Any]) -> Iterator[Message]:
        """A tool's result. Each document in it is a message of its own, and all carry the call."""
        name = _first(block, _NAME_KEYS)
        waiting = (call for call in self._unanswered if name in (None, call["tool"]))
        about = self._calls.get(_first(block, _ID_KEYS)) or next(waiting, {"tool": name})
        if about in self._unanswered:
            self._unanswered.remove(about)
        output = _first(block, _OUTPUT_KEYS)
        if _reports_failure(block) or (isinstance(output, Mapping) and _ends_in_error(output)):
            about = {**about, "status": "error"}
        is_blocks = all(map(_is_block, output if isinstance(output, list) else [output]))
        found = self.read(output, "tool") if is_blocks else [Message("tool", _as_text(output))]
        for message in list(found) or [Message("tool", "")]:
            unread = message.role == "unread"
            yield message if unread else replace(message, role="tool", metadata={**message.metadata, **about})

    def _block(self, block: Any, role: Role) -> Iterator[Message]:
        kind, fields = _open(block)
        if kind in _TEXTS:
            if not fields.get("thought"):
                yield from _cited(fields)
                yield Message(role, fields["text"])
        elif kind in _SEARCH_RESULTS:
            named = {key: fields[key] for key in ("title", "source") if fields.get(key)}
            for message in self.read(fields.get("content"), "document"):
                yield replace(message, metadata=named)
        elif kind in _FILES and role != "assistant":
            yield from read_attachment(fields)
        elif _MEDIA.search(kind):
            if role != "assistant":
                yield Message(
                    "unread", "An image or a recording was not used as evidence: only text is read."
                )
        elif _RESULT.search(kind) and (role != "tool" or kind == "tool_result"):
            yield from self.result(fields)
        elif _CALL.search(kind):
            yield from self.call(fields, kind)
        elif kind == "web_fetch_result":
            yield from self.read(fields["content"], role)
        elif kind == "web_search_result":
            yield Message("unread", "Web search results came encrypted. Only their cited parts are evidence.")
        elif kind == "json":
            yield Message(role, _as_text(fields["json"]))
        elif kind == "item_reference":
            yield Message("unread", "An item that the provider stores was not used as evidence.")


def _open(block: Any) -> tuple[str, dict[str, Any]]:
    """The kind of a block, and its fields in snake case. The kind is empty for mere data."""
    if not isinstance(block, Mapping):
        return ("text", {"text": block}) if isinstance(block, str) else ("", {})
    fields = snake_case(block)
    kind = fields.get("type") or fields.get("block_type") or next((k for k in _UNTYPED if k in fields), "")
    if kind == "non_standard":
        return _open(fields["value"])
    if not isinstance(kind, str):
        return "", {}
    if kind == "logs" and "logs" in fields:  # of OpenAI's code interpreter
        return "text", {"type": "text", "text": fields["logs"]}
    if kind != "json" and isinstance(inner := fields.get(kind), Mapping):
        fields |= snake_case(inner)
    if kind == "guard_content" and isinstance(fields.get("text"), Mapping):
        fields |= fields["text"]
    return kind, fields


def snake_case(fields: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)).lower(): value for key, value in fields.items()}


def _is_block(item: Any) -> bool:
    """Whether a part of a result is a content block. A record that has a `type` or a `text` may be none."""
    kind, fields = _open(item)
    if kind in ("text", "input_text", "output_text"):
        typed = "type" in fields or "block_type" in fields
        return isinstance(fields.get("text"), str) and (typed or len(fields) == 1)
    if kind != "text-plain" and (kind in _FILES or _MEDIA.search(kind)):
        return not fields.keys().isdisjoint(
            {"source", "data", "base64", "file_data", "file_id", "image_url", "resource", "block_type"}
        )
    return kind in (*_SEARCH_RESULTS, "json", "text-plain", "web_fetch_result", "web_search_result")


def _cited(text: Mapping[str, Any]) -> Iterator[Message]:
    """What Anthropic quotes from a web page. The provider copies it, so the model cannot have made it up."""
    for citation in text.get("citations") or ():
        match citation:
            case {"type": "web_search_result_location", "cited_text": str(quote), "url": url}:
                yield Message("document", quote, {"title": citation.get("title"), "source": url})


def _reports_failure(block: Mapping[str, Any]) -> bool:
    return (
        bool(block.get("is_error") or block.get("error")) or _first(block, ("status", "outcome")) in _FAILED
    )


def _ends_in_error(output: Mapping[str, Any]) -> bool:
    return str(output.get("type")).endswith("_error") or bool(output.get("return_code"))


def _as_text(data: Any) -> str:
    return "" if data is None else json.dumps(data, ensure_ascii=False, default=str)


def _first(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
