"""Building a model's replies again around the text that passed."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from llama_index.core.base.llms.types import TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse, MessageRole
from pydantic import BaseModel

from halluguard.hooks import KEY, TEXT_FREE
from llama_index_halluguard.generator import Reply, text_of

_THINKING = "thinking_delta"


class Relay:
    """The state of one reply. `take` may run in one thread while the rest runs in another.

    A part of a stream has the text in `delta`, in `message` and in `raw`, and may have it in any other
    field, so each is built anew from what is known to be free of it.
    """

    def __init__(self, *, chat: bool, streaming: bool) -> None:
        empty = ChatMessage(role=MessageRole.ASSISTANT)
        self._latest: Reply = ChatResponse(message=empty) if chat else CompletionResponse(text="")
        self._chat, self._streaming = chat, streaming
        self._thinking: deque[str] = deque()
        self._shown = ""

    @property
    def calls_tool(self) -> bool:
        return "tool_call" in self.untouched

    @property
    def untouched(self) -> list[str]:
        """The kinds of content other than text."""
        if not isinstance(reply := self._latest, ChatResponse):
            return []
        kinds = [block.block_type for block in reply.message.blocks if not isinstance(block, TextBlock)]
        if any(reply.message.additional_kwargs.get(name) for name in ("tool_calls", "function_call")):
            kinds.append("tool_call")
        return list(dict.fromkeys(kinds))

    def take(self, reply: Reply) -> None:
        self._latest = reply
        if thinking := reply.additional_kwargs.get(_THINKING):
            self._thinking.append(thinking)

    def release(self, text: str = "") -> Reply:
        """A part with text that may be shown, and with the reasoning and tool calls so far."""
        self._shown += text
        reply = self._latest
        extra = _without_thinking(without_text(reply.additional_kwargs))
        if self._thinking:
            extra[_THINKING] = "".join(self._thinking.popleft() for _ in range(len(self._thinking)))
        shared: dict[str, Any] = {
            "delta": text if self._streaming else None,
            "raw": without_text(reply.raw),
            "additional_kwargs": extra,
        }
        if self._chat and isinstance(reply, ChatResponse):
            return ChatResponse(message=self._message(reply.message), **shared)
        return CompletionResponse(text=self._shown, **shared)

    def finish(self, text: str, report: dict[str, Any], summary: dict[str, Any]) -> Reply:
        """The last part. If the text came through as it was, so do its citations and log-probabilities."""
        last, original = self.release(text), self._latest
        unchanged = text_of(original) == self._shown
        if unchanged:
            last.logprobs = original.logprobs
            last.additional_kwargs.update(_without_thinking(original.additional_kwargs))
        last.additional_kwargs[KEY] = report
        if isinstance(last, ChatResponse) and isinstance(original, ChatResponse):
            message = original.message if unchanged else last.message
            fields = {**message.additional_kwargs, KEY: summary}
            last.message = message.model_copy(update={"additional_kwargs": fields})
        return last

    def _message(self, message: ChatMessage) -> ChatMessage:
        """Other blocks, such as citations and audio, may repeat the text."""
        thinking = [block for block in message.blocks if isinstance(block, ThinkingBlock)]
        calls = [block for block in message.blocks if isinstance(block, ToolCallBlock)]
        text = [TextBlock(text=self._shown)] if self._shown else []
        fields = without_text(message.additional_kwargs)
        return message.model_copy(update={"blocks": [*thinking, *text, *calls], "additional_kwargs": fields})


def _without_thinking(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != _THINKING}


def without_text(value: Any) -> Any:
    """A copy of the same shape and types, with usage, ids, reasoning and tool calls, and no other text."""
    if isinstance(value, BaseModel):
        return value.model_copy(update=without_text(dict(value)))
    if isinstance(value, Mapping):
        return {name: _field(str(name), item) for name, item in value.items()}
    if isinstance(value, list | tuple):  # a list of numbers may be the text, as tokens or bytes
        return [without_text(item) for item in value if isinstance(item, BaseModel | Mapping)]
    if isinstance(value, str):
        return ""
    return value if isinstance(value, int | float) else None


def _field(name: str, value: Any) -> Any:
    if "logprob" in name:
        return None
    return value if TEXT_FREE.search(name) else without_text(value)
