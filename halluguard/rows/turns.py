"""The answers in a chat, each with the messages that came before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.chat import translate
from halluguard.evidence.messages import Message
from halluguard.evidence.passages import read_evidence
from halluguard.hooks import Call
from halluguard.rows.logs import called_tools

_SOURCE_KEYS = ("context", "retrievalContext", "retrieval_context")  # of Azure, and of DeepEval
_OWN = ("assistant", "call")
_BOUNDARY = Message("unread", "")


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    after: tuple[Message, ...] | None = None
    calls: tuple[Call, ...] = ()


def read_answers(messages: Sequence[Any], first: int = 0) -> Iterator[Answer]:
    """Each assistant's turn that has text or calls a tool, from `messages[first]` on."""
    chat: list[Message] = []
    answer: Answer | None = None  # is held back, as more of its calls may follow
    for index, parts in enumerate(_translate_each(messages)):
        # Results of tools that the provider ran are inside the reply, and are evidence for it.
        chat += [*_sources(messages[index]), *(part for part in parts if part.role not in _OWN)]
        text = "\n\n".join(part.text for part in parts if part.role == "assistant")
        calls = _calls(messages[index], parts)
        if answer and calls and not text.strip():  # the Responses API lists each call as an item of its own
            answer = replace(answer, calls=answer.calls + calls)
        elif parts:
            yield from [answer] if answer else ()
            answer = Answer(text, tuple(chat), calls) if index >= first and (text.strip() or calls) else None
        # An empty report keeps the guard from recalling earlier rows, whose order must not matter.
        chat += [replace(part, report=part.report or {}) for part in parts if part.role in _OWN]
    yield from [answer] if answer else ()


def _calls(message: Any, parts: list[Message]) -> tuple[Call, ...]:
    """Those of the application's own functions. A tool that the provider ran has its result beside it."""
    kind = str(message.get("type")) if isinstance(message, Mapping) else ""
    if kind.endswith("_call") and kind != "function_call":
        return ()
    return tuple(
        Call("", str(part.metadata["tool"]), part.metadata["arguments"])
        for part, following in pairwise([*parts, None])
        if part and part.role == "call" and not (following and following.role in ("tool", "unread"))
    )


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
    """What was retrieved or looked up for a turn, where the log keeps it on the message."""
    if not isinstance(message, Mapping):
        return []
    context = next(filter(None, map(message.get, _SOURCE_KEYS)), None)
    if isinstance(context, Mapping) and "citations" in context:
        context = context["citations"]
    documents = [Message("document", found.text, found.metadata) for found in read_evidence(context).passages]
    return documents + translate(called_tools(message))
