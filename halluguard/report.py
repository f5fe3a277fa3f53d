"""Verdicts and reports: what a check found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A piece of evidence that a verdict rests on: `passages[passage].text[start:end] == text`."""

    passage: int
    start: int
    end: int
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Claim:
    """A span of the answer with its own risk: `answer[start:end] == text`."""

    start: int
    end: int
    text: str
    risk: float
    wording: str | None = None  # the claim as a standalone sentence, where the detector has one
