"""Keeps the report in `get_final_completion()`. The SDK takes unknown fields from the first chunk alone."""

from functools import wraps
from typing import Any

from openai.lib.streaming.chat import AsyncChatCompletionStreamManager, ChatCompletionStreamManager

from halluguard.hooks import KEY


def keep_reports(completions: Any) -> None:
    """Change the `stream` method of one client's `chat.completions`."""
    plain = completions.stream

    @wraps(plain)
    def stream(**request: Any) -> Any:
        manager = plain(**request)
        manager.__class__ = _Manager if isinstance(manager, ChatCompletionStreamManager) else _AsyncManager
        return manager

    completions.stream = stream


class _Manager(ChatCompletionStreamManager[Any]):
    def __enter__(self) -> Any:
        return _copying_reports(super().__enter__())


class _AsyncManager(AsyncChatCompletionStreamManager[Any]):
    async def __aenter__(self) -> Any:
        return _copying_reports(await super().__aenter__())


def _copying_reports(stream: Any) -> Any:
    state, plain = stream._state, stream._state.handle_chunk

    def handle_chunk(chunk: Any) -> Any:
        events, whole = plain(chunk), state.current_completion_snapshot
        for piece, target in [(chunk, whole), *((each, whole.choices[each.index]) for each in chunk.choices)]:
            if report := getattr(piece, KEY, None):
                setattr(target, KEY, report)
        return events

    state.handle_chunk = handle_chunk
    return stream
