"""A reply that the parser or the callback is handed. Neither can ask the model again."""

from collections.abc import Sequence
from typing import Any

from halluguard import Report
from halluguard.hooks import CallSettings, Hook, Released, Text
from halluguard.models.generators import Generator, Prompt
from langchain_halluguard.messages import MessageExchange


class Observed(MessageExchange[str]):
    """Gives the checked text alone. `replies` are the model's chunks, or its one message."""

    resends = False

    def __init__(
        self, hook: Hook, messages: Sequence[Any], call: CallSettings, model: Generator | None, replies: Any
    ) -> None:
        super().__init__(hook, messages, call, model)
        self._replies = replies

    def send(self, prompt: Prompt) -> Any:
        return self._replies

    asend = send

    def release(self, parts: list[Released]) -> str:
        return "".join(part.text for part in parts if isinstance(part, Text))

    def finish(self, parts: list[Released], report: Report) -> str:
        return self.release(parts)
