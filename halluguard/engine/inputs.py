"""What a caller hands over with one answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from halluguard.evidence.chat import read_chat
from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import Generator
from halluguard.structured.schema import Schema

ToolCall = bool | Callable[[], bool]


@dataclass(frozen=True, slots=True)
class Structure:
    """What is known of an answer that is one JSON value."""

    schema: Schema = field(default_factory=lambda: Schema({}))
    tool: str | None = None  # whose arguments it is


@dataclass(frozen=True, slots=True)
class Inputs:
    context: object = None
    prompt: str | None = None
    messages: Sequence[Any] | None = None
    tool_call: ToolCall = False
    generator: Generator | None = None
    structure: Structure | None = None
    schema: Any = None  # of the JSON in an answer that may hold prose too

    @classmethod
    def of_row(cls, row: Mapping[str, Any], generator: Generator | None) -> Self:
        calls_tool = bool(row.get("tool_call"))
        return cls(row.get("context"), row.get("prompt"), row.get("messages"), calls_tool, generator)

    def evidence(self) -> Evidence:
        """A `context` or a `prompt` that is given takes the place of what the messages hold."""
        return read_chat(self.messages, self.context, self.prompt)

    def calls_tool(self) -> bool:
        return self.tool_call() if callable(self.tool_call) else self.tool_call
