"""A chain often has the model that answers condense the conversation into a search query first."""

import re
from collections.abc import Sequence

from halluguard.evidence.messages import Message

_ASKS = re.compile(
    r"\b(?:re(?:phrase|formulate|write)|formulate|condense|convert|turn|generate|write|create|produce)\b"
    r"[^.\n]{0,120}?\b(?:stand-?\s?alone (?:\w+ )?(?:question|query)|search query)",
    re.I,
)
_QUERY = re.compile(r"\s*[^\n]{1,300}\s*")
_ENDS_STATEMENT = re.compile(r"[.!。][\"')]*(?:\s|$)")
_WORD = re.compile(r"\w+")


def asks_for_query(messages: Sequence[Message]) -> bool:
    """Whether the instructions ask for a query, in a conversation that has retrieved nothing."""
    if any(message.role not in ("system", "user", "assistant") for message in messages):
        return False
    return any(_ASKS.search(m.text) for m in messages if m.role == "system" or m is messages[-1])


def is_query(reply: str, messages: Sequence[Message]) -> bool:
    """Whether a reply is one question or a few search terms, whose names and numbers were all said before."""
    if not _QUERY.fullmatch(reply) or _ENDS_STATEMENT.search(reply):
        return False
    first, *rest = _WORD.findall(reply) or [""]
    specific = [word for word in rest if not word.islower()] + ([] if first.isalpha() else [first])
    said = {word for message in messages for word in _WORD.findall(message.text.lower())}
    return all(word.lower() in said or word == "I" for word in specific)
