"""The exchange for a hook that is handed a reply, such as a parser or a callback."""

from collections.abc import Iterable, Sequence
from typing import Any

from halluguard.hooks.exchange import Exchange, Part
from halluguard.hooks.parts import Released, Text
from halluguard.hooks.settings import CallSettings, Hook
from halluguard.models.generators import Generator, Prompt
from halluguard.report import Report


class Observed(Exchange[str]):
    """Gives the checked text alone. `replies` are strings, unless a subclass reads something else."""

    resends = False

    def __init__(
        self,
        hook: Hook,
        messages: Sequence[Any],
        settings: CallSettings | None = None,
        model: Generator | None = None,
        replies: Any = (),
    ) -> None:
        super().__init__(hook, messages, settings, model)
        self._replies = replies

    def send(self, prompt: Prompt) -> Any:
        return self._replies

    asend = send

    def read(self, reply: Any) -> Iterable[Part]:
        return [Text(reply)]

    def release(self, parts: list[Released]) -> str:
        return "".join(part.text for part in parts if isinstance(part, Text))

    def finish(self, parts: list[Released], report: Report) -> str:
        return self.release(parts)
