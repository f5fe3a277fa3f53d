"""The answers in a chat, each with the messages that came before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.chat import translate
from halluguard.evidence.messages import Message
from halluguard.evidence.passages import read_evidence

_SOURCE_KEYS = ("context", "retrievalContext", "retrieval_context")  # of Azure, and of DeepEval
_OWN = ("assistant", "call")
_BOUNDARY = Message("unread", "")


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    after: tuple[Message, ...] | None = None
    calls_tool: bool = False


def read_answers(messages: Sequence[Any], first: int = 0) -> Iterator[Answer]:
    """Each assistant's turn with text, from `messages[first]` on."""
    chat: list[Message] = []
    turns = _translate_each(messages)
    for index, parts in enumerate(turns):
        # Results of tools that the provider ran are inside the reply, and are evidence for it.
        chat += [*_sources(messages[index]), *(part for part in parts if part.role not in _OWN)]
        text = "\n\n".join(part.text for part in parts if part.role == "assistant")
        if index >= first and text.strip():
            # OpenAI's Responses API lists a call as an item of its own, after the text.
            following = [turn[0] for turn in turns[index + 1 : index + 2] if turn]
            yield Answer(text, tuple(chat), any(part.role == "call" for part in [*parts, *following]))
        # An empty report keeps the guard from recalling earlier rows, whose order must not matter.
        chat += [replace(part, report=part.report or {}) for part in parts if part.role in _OWN]


def roles(messages: Sequence[Any]) -> list[str]:
    """Who has the last word in each message, in our terms."""
    return [parts[-1].role if parts else "" for parts in _translate_each(messages)]


def _translate_each(messages: Sequence[Any]) -> list[list[Message]]:
    """In one pass, since a tool's result is known by an earlier call."""
    try:
        parts = iter(translate([part for message in messages for part in (message, _BOUNDARY)]))
    except InputError:
        translate(messages)  # for an error that gives the right index
        raise
    return [list(takewhile(lambda part: part is not _BOUNDARY, parts)) for _ in messages]


def _sources(message: Any) -> list[Message]:
    """What was retrieved for a turn, where the log keeps it on the message."""
    if not isinstance(message, Mapping):
        return []
    context = next(filter(None, map(message.get, _SOURCE_KEYS)), None)
    if isinstance(context, Mapping) and "citations" in context:
        context = context["citations"]
    return [Message("document", found.text, found.metadata) for found in read_evidence(context).passages]
