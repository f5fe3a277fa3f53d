"""The unit that is checked."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["prose", "heading", "item", "table_header", "table_row", "verbatim"]
Block = Literal["code", "reasoning", "tool_call", "json"]


@dataclass(frozen=True, slots=True)
class Token:
    """A token that a generator wrote, with how sure it was, in nats and before temperature."""

    text: str
    logprob: float
    entropy: float  # of the position; from a server, of the likeliest tokens and the rest as one
    # Only on a reply's first token: the likeliest texts for its position, each with its logprob.
    likely: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Sentence:
    """A span of an answer, `answer[start:end] == text`, with what a reader needs to understand it.

    The span leaves out surrounding white space and block markers (`- `, `1. `, `## `, `> `), and keeps
    inline Markdown. A table row spans its whole line. A `verbatim` one is a whole `block`, which is not read
    as prose. Code includes its fences. JSON does not, so its text can be parsed.
    """

    start: int
    end: int
    text: str
    kind: Kind = "prose"
    lead_in: str = ""  # the nearest lead-in, parent item or heading that this sentence sits under
    columns: tuple[str, ...] = ()  # for a table row, the cells of its header
    previous: tuple[str, ...] = ()  # up to four sentences before it, as written, oldest first
    tokens: tuple[Token, ...] = ()  # that it was written in, for a detector that `needs_logprobs`
    block: Block | None = None  # what it is, if its kind is "verbatim"
