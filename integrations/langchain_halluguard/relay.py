"""Taking the text out of a model's chunks, and building chunks again around the text that passed."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata, add_ai_message_chunks, add_usage

from halluguard.errors import InputError
from halluguard.hooks import TEXT_FREE
from langchain_halluguard.messages import FINISH_FIELDS, WRAP_FIRST, blocks_of, calls_tool

Block = dict[str, Any]
Part = (
    AIMessageChunk | str
)  # plain text stays a string, as a chunk for each token would cost more than the rest

_TOOL_CALL = "tool_call"
_TEXT_TYPES = ("text", "text_delta", "output_text")
_BLOCK_IDENTITY = ("type", "index", "id")


@dataclass(slots=True)
class _Text:
    """Text that awaits its verdict, and the content block it came in. None stands for plain text."""

    text: str
    block: Block | None
    listed: bool  # the content was a list

    def whole(self) -> Part:
        return self._chunk(self.text, self.block)

    def part(self, text: str) -> Part:
        """Other text in the same block. Annotations and the like describe the original, so they stay out."""
        return self._chunk(text, self.block and {k: v for k, v in self.block.items() if k in _BLOCK_IDENTITY})

    def _chunk(self, text: str, block: Block | None) -> Part:
        if block is None:
            return AIMessageChunk(content=[text]) if self.listed else text
        return AIMessageChunk(content=[{**block, "text": text} if text or "text" in block else block])


class Relay:
    """The state of one reply. `take` may run in one thread while the rest runs in another.

    While the guard passes text on unchanged, blocks come out as they went in, in order. From the first
    change, the remaining text goes into the block where that change fell.
    """

    def __init__(self) -> None:
        self.untouched: dict[str, None] = {}  # the kinds of content other than text, in order
        self._waiting: deque[_Text | AIMessageChunk] = deque()
        self._held: list[AIMessageChunk] = []
        self._current = _Text("", None, listed=False)
        self._changed = False
        self._usages: list[UsageMetadata] = []
        self._ending: dict[str, Any] = {}  # why the latest attempt ended
        self._identity: dict[str, str | None] = {"id": None, "name": None}

    @property
    def calls_tool(self) -> bool:
        return _TOOL_CALL in self.untouched

    def take(self, message: BaseMessage) -> str:
        """Queue a chunk, or a whole message, and return its text for the guard."""
        chunk = as_chunk(message)
        listed = isinstance(chunk.content, list)
        parts = [_part(block, listed) for block in blocks_of(chunk) if block]
        text = "".join(part.text for part in parts if isinstance(part, _Text))
        self.untouched.update(dict.fromkeys(_other_kinds(chunk)))
        self._identity = {key: known or getattr(chunk, key) for key, known in self._identity.items()}
        self.count(chunk)
        self._note_ending(chunk)
        self._waiting.extend(parts)
        empty: Any = [] if listed else ""
        about = {k: v for k, v in chunk.response_metadata.items() if k not in FINISH_FIELDS}
        free: dict[str, Any] = {}
        held: dict[str, Any] = {}
        for name, fields in (("response_metadata", about), ("additional_kwargs", chunk.additional_kwargs)):
            free[name], held[name] = _sort_fields(fields)
        if any(held.values()):
            self._held.append(AIMessageChunk(content=empty, **held))
        if not text or any(free.values()) or calls_tool(chunk):
            emptied = {"content": empty, "chunk_position": None, "usage_metadata": None}
            self._waiting.append(chunk.model_copy(update=emptied | free))
        return text

    def take_later(self, message: BaseMessage) -> None:
        """Note a chunk of a later attempt. Its blocks would collide with the first's, so they stay out."""
        chunk = as_chunk(message)
        self.count(chunk)
        self._note_ending(chunk)
        if calls_tool(chunk):
            self.untouched[_TOOL_CALL] = None
            fields = {
                k: v for k, v in chunk.additional_kwargs.items() if "tool_call" in k or "function_call" in k
            }
            calls = AIMessageChunk(
                content="", tool_call_chunks=chunk.tool_call_chunks, additional_kwargs=fields
            )
            self._waiting.append(calls)

    def count(self, message: BaseMessage) -> None:
        """Add a request's usage to that of the reply, which its last chunk reports."""
        if usage := getattr(message, "usage_metadata", None):
            self._usages.append(usage)

    def _note_ending(self, chunk: AIMessageChunk) -> None:
        about = chunk.response_metadata
        self._ending |= {k: about[k] or self._ending.get(k) for k in FINISH_FIELDS if k in about}

    def release(self, shown: str = "") -> AIMessageChunk:
        """A chunk with text that the guard has passed, and with all else that need wait no longer."""
        return self._merge(self._advance(shown))

    def finish(self, shown: str, metadata: dict[str, Any]) -> AIMessageChunk:
        """The last chunk."""
        parts = self._advance(shown)
        self._changed |= bool(self._waiting)
        parts += self._advance("") if self._changed else self._held
        empty: Any = [] if self._current.listed or any(map(_is_listed, parts)) else ""
        last = self._merge([*parts, AIMessageChunk(content=empty, chunk_position="last")])
        usage = reduce(add_usage, self._usages) if self._usages else None
        about = {**last.response_metadata, **self._ending, **metadata}
        return last.model_copy(update={"response_metadata": about, "usage_metadata": usage})

    def _advance(self, shown: str) -> list[Part]:
        parts: list[Part] = []
        done = 0
        while self._waiting and not self._changed:
            head = self._waiting[0]
            if isinstance(head, AIMessageChunk):
                parts.append(head)
            elif shown.startswith(head.text, done):
                self._current, done = head, done + len(head.text)
                parts.append(head.whole())
            else:
                self._current = head
                self._changed = not head.text.startswith(shown[done:])
                if not self._changed and done < len(shown):
                    parts.append(head.part(shown[done:]))
                    head.text, done = head.text[len(shown) - done :], len(shown)
                break
            self._waiting.popleft()
        if done < len(shown):
            self._changed = True
            parts.append(self._current.part(shown[done:]))
        while self._changed and self._waiting:
            if isinstance(head := self._waiting.popleft(), AIMessageChunk):
                parts.append(head)
        return parts

    def _merge(self, parts: list[Part]) -> AIMessageChunk:
        if any(map(_is_listed, parts)):  # order matters, and merging would add "" as a block
            chunks = [AIMessageChunk(content=part) if isinstance(part, str) else part for part in parts]
            chunks = [
                chunk if chunk.content else chunk.model_copy(update={"content": []}) for chunk in chunks
            ]
        else:
            text = "".join(part for part in parts if isinstance(part, str))
            chunks = [AIMessageChunk(content=text), *(part for part in parts if not isinstance(part, str))]
        return add_ai_message_chunks(*chunks).model_copy(update=self._identity)


def as_chunk(message: BaseMessage) -> AIMessageChunk:
    """A model that does not stream yields one whole message."""
    if isinstance(message, AIMessageChunk):
        return message
    if not isinstance(message, BaseMessage):
        raise InputError(f"The inner model gave a {type(message).__name__}, not a message. {WRAP_FIRST}")
    return AIMessageChunk(**{name: value for name, value in message if name not in ("type", "role")})


def _is_listed(part: Part) -> bool:
    return not isinstance(part, str) and isinstance(part.content, list)


def _part(block: str | Block, listed: bool) -> _Text | AIMessageChunk:
    if isinstance(block, str):
        return _Text(block, None, listed)
    if block.get("type", "text") in _TEXT_TYPES:
        return _Text(block.get("text") or "", block, listed)
    return AIMessageChunk(content=[block])


def _other_kinds(chunk: AIMessageChunk) -> Iterator[str]:
    for block in blocks_of(chunk):
        if isinstance(block, dict) and block.get("type", "text") not in _TEXT_TYPES:
            yield block["type"]
    if calls_tool(chunk):
        yield _TOOL_CALL


def _sort_fields(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that cannot hold the answer's text, and those that might."""
    free = {k: v for k, v in fields.items() if isinstance(v, int | float | None) or TEXT_FREE.search(k)}
    return free, {k: v for k, v in fields.items() if k not in free}
