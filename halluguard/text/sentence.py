"""The unit that is checked."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["prose", "heading", "item", "table_header", "table_row", "verbatim"]


@dataclass(frozen=True, slots=True)
class Token:
    """A token that a generator wrote, with how sure it was, in nats and before temperature."""

    text: str
    logprob: float
    entropy: float  # of the position; from a server, of the likeliest tokens and the rest as one


@dataclass(frozen=True, slots=True)
class Sentence:
    """A span of an answer, `answer[start:end] == text`, with what a reader needs to understand it.

    The span leaves out surrounding white space and block markers (`- `, `1. `, `## `, `> `), and keeps
    inline Markdown. A table row spans its whole line. `verbatim` is fenced code, a reasoning block or
    structured output, which no detector sees.
    """

    start: int
    end: int
    text: str
    kind: Kind = "prose"
    lead_in: str = ""  # the nearest lead-in, parent item or heading that this sentence sits under
    columns: tuple[str, ...] = ()  # for a table row, the cells of its header
    previous: tuple[str, ...] = ()  # up to four sentences before it, as written, oldest first
    tokens: tuple[Token, ...] = ()  # that it was written in, for a detector that `needs_logprobs`
