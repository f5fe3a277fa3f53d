"""The parts of a model's reply, whatever the framework. Each is released by a rule of its own."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

TOOL_CALL = "tool_call"  # the `kind` of a call that the application is to run


@dataclass(frozen=True, slots=True)
class Text:
    """Text of the answer. `block` names the content block or item that it is in, by any key."""

    text: str
    block: Hashable = None


@dataclass(frozen=True, slots=True)
class Citation:
    """Says something of a block's text, and is released only if that text is.

    With a `span` of characters in the block, all of those must be shown as they were written, and the
    released citation has their new span. An empty span stands for the text that ends there.
    """

    data: Any
    block: Hashable = None
    span: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Other:
    """Holds none of the answer's text: reasoning, a tool call, an id. It waits only for the text before it.

    Content has a `kind`, which the report lists as passed through. No sentence runs across content, or
    across a part that `ends_text`, into another block.
    """

    data: Any
    kind: str = ""
    ends_text: bool = False


@dataclass(frozen=True, slots=True)
class Copy:
    """May hold a copy of the text, as log-probabilities do. It is released last, if no text was changed."""

    data: Any


@dataclass(frozen=True, slots=True)
class Source:
    """A message or an item that may hold results of tools that the provider ran. Those become evidence."""

    item: Any


Released = Text | Citation | Other | Copy
