"""Passages: the texts that an answer is checked against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Passage:
    """One text that the model was given. Structured data is held as JSON text."""

    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)  # evidence too: a title, a source, a tool call


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that one answer is checked against."""

    passages: tuple[Passage, ...] = ()  # in the caller's order, blank ones included, so that indices match
    prompt: str = ""  # the user's words: they explain the answer, and support only what is said of the user
