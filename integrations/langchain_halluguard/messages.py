"""Taking LangChain's messages apart for the exchange."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.utils._merge import merge_lists

from halluguard import InputError
from halluguard.hooks import (
    TOOL_CALL,
    Call,
    Copy,
    Exchange,
    Observed,
    Other,
    Part,
    Source,
    Text,
    TokenReader,
    cite,
    finish_of,
    split_fields,
)
from halluguard.models.generators import Chunk

T = TypeVar("T")

FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")

_TEXT_TYPES = ("text", "text_delta", "output_text")
_CALL_FIELD = re.compile(r"tool_call|function_call")


class Block(NamedTuple):
    """Names a block of text. Its `type` is "plain" for string content, or "str" for a string in a list."""

    type: str
    number: int | str | None  # its `index` in a stream
    place: tuple[int, int] | None  # for one with no index: its position, and how many others came before


class MessageExchange(Exchange[T]):
    """Reads a chat model's reply. The `data` of a part is a pair: a `Block` or a field, and a value."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._calls: dict[int, list[Any]] = {}  # the chunks of each attempt's tool calls
        self._tokens = TokenReader()
        self._cites_in = "citations"  # the field that this provider uses
        self._others = 0  # blocks that are not text

    def read(self, reply: BaseMessage | str) -> Iterator[Part]:
        chunk = as_chunk(reply)
        yield counts_of(chunk, self._tokens)
        yield from _sources(chunk)
        for position, block in enumerate(
            [chunk.content] if isinstance(chunk.content, str) else chunk.content
        ):
            if isinstance(block, str):
                kind = "plain" if isinstance(chunk.content, str) else "str"
                yield Text(block, Block(kind, None, (position, self._others)))
            elif (kind := block.get("type", "text")) in _TEXT_TYPES:
                place = None if "index" in block else (position, self._others)
                yield from self._text_parts(block, Block(kind, block.get("index"), place))
            else:
                self._others += 1
                yield Other(("content", [block]), kind)
        calls = {k: v for k, v in chunk.additional_kwargs.items() if v and _CALL_FIELD.search(k)}
        if chunk.tool_call_chunks:  # Gemini repeats its call as a `function_call`
            self._calls.setdefault(self.attempt, []).extend(chunk.tool_call_chunks)
        elif legacy := calls.get("function_call"):
            piece = tool_call_chunk(name=legacy.get("name"), args=legacy.get("arguments"), index=-1)
            self._calls.setdefault(self.attempt, []).append(piece)
        if chunk.tool_call_chunks or calls.get("function_call"):
            yield Other(("tool_call_chunks", chunk.tool_call_chunks), TOOL_CALL)
        if calls:
            yield Other(("additional_kwargs", calls), TOOL_CALL if chunk.tool_call_chunks else "")
        for field in ("additional_kwargs", "response_metadata"):
            rest = {k: v for k, v in getattr(chunk, field).items() if k not in (*calls, *FINISH_FIELDS)}
            yield from self._field_parts(field, rest)

    def calls(self) -> Iterator[Call]:
        for chunks in self._calls.values():
            for call in AIMessageChunk(content="", tool_call_chunks=merge_lists([], chunks) or []).tool_calls:
                yield Call(call["id"] or call["name"], call["name"], call["args"])

    def _field_parts(self, field: str, values: dict[str, Any]) -> Iterator[Part]:
        return _sorted(field, values)

    def _text_parts(self, block: dict[str, Any], name: Block) -> Iterator[Part]:
        yield Text(block.get("text") or "", name)
        self._cites_in = field = "annotations" if "annotations" in block else self._cites_in
        for item in block.get(field) or ():
            by_bytes = "google_ai_metadata" in (item.get("extras") or ())  # and it quotes the answer
            yield Copy((name, {field: [item]})) if by_bytes else cite(item, name)
        yield from _sorted(
            name, {k: v for k, v in block.items() if k not in ("type", "index", "text", field)}
        )


class ObservedMessage(MessageExchange[str], Observed):
    """A reply that the parser or the callback is handed."""


def as_chunk(reply: BaseMessage | str, *, or_text: bool = True) -> AIMessageChunk:
    """A model that does not stream yields one whole message, and a model of plain text yields strings."""
    if or_text and isinstance(reply, str):
        return AIMessageChunk(content=reply)
    if not isinstance(reply, BaseMessage):
        raise InputError(
            f"Expected a model's message, and got a {type(reply).__name__}. Wrap the chat model "
            "itself, and add parsers and `with_structured_output` after that."
        )
    if isinstance(reply, AIMessageChunk):
        return reply
    return AIMessageChunk(**{name: value for name, value in reply if name not in ("type", "role")})


def counts_of(chunk: AIMessageChunk, tokens: TokenReader, text: str = "") -> Chunk:
    """A chunk's log-probabilities, usage and finish reason. The chunks of one reply share their `tokens`."""
    about, usage = chunk.response_metadata, dict[str, Any](chunk.usage_metadata or {})
    logprobs = about.get("logprobs")  # only OpenAI's format is known
    listed = logprobs.get("content") if isinstance(logprobs, Mapping) else None
    return Chunk(
        text,
        tokens.read(entry for entry in listed or () if "logprob" in entry),
        usage.get("input_tokens", 0),
        usage.get("output_tokens", 0),
        finish_of(next(filter(None, map(about.get, FINISH_FIELDS)), None)),
    )


def _sources(chunk: AIMessageChunk) -> Iterator[Source]:
    """All that is not plain text may be the result of a tool that the provider ran."""
    blocks = [
        {**block, "text": ""} if block.get("type") in _TEXT_TYPES else block
        for block in chunk.content
        if isinstance(block, dict) and (block.get("type") not in _TEXT_TYPES or block.get("citations"))
    ]
    fields = {**chunk.additional_kwargs, **chunk.response_metadata}
    fields = {name: fields[name] for name in ("grounding_metadata", "tool_outputs") if name in fields}
    if blocks or fields:
        yield Source({"role": "assistant", "content": blocks, **fields})


def _sorted(target: Block | str, values: dict[str, Any]) -> Iterator[Part]:
    """Fields that cannot hold the answer's text go on, and the others wait. An id ends its block's text."""
    free, held = split_fields(values)
    if free:
        yield Other((target, free), ends_text=isinstance(target, Block) and "id" in free)
    if held:
        yield Copy((target, held))
