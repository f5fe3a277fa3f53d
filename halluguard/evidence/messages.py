"""Which messages of a conversation are evidence. Integrations translate their messages into these."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from halluguard.evidence.handover import Handover
from halluguard.evidence.history import verified_text
from halluguard.evidence.passages import Evidence, Passage, Turn, read_evidence
from halluguard.evidence.results import about_call, read_result

Role = Literal["system", "user", "assistant", "call", "tool", "document", "unread"]

_LEAST_CUT = 20  # characters; a shorter result, such as "ok", may be part of the user's own words
_BETWEEN_WORDS = re.compile(r"(?:\\[nrt]|[\W_])+")  # escapes too, as a template may print a list
_LEFT_OUT = (
    "A statement in the user's message was not used as evidence: it reads as their own assertion, or the "
    "application's sources say otherwise. If the application put it there, pass it as `context`."
)


@dataclass(frozen=True, slots=True)
class Message:
    """One message that the model was given, a document attached to one, or a tool call.

    An "unread" message stands for an attachment or a result that cannot be read. Its text says why.
    """

    role: Role
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)  # a tool call's name and arguments, a title
    report: Mapping[str, Any] | None = None  # for an earlier answer that was guarded, `Report.to_dict()`


def read_messages(messages: Sequence[Message], context: object = None, prompt: str | None = None) -> Evidence:
    """Gather what the next answer may rest on. A `context` or `prompt` that is given is used instead.

    System prompts, tool results, documents, what the user hands over and verified earlier sentences are
    evidence. The rest of the user's words become the prompt, oldest first.
    """
    skipped = [message.text for message in messages if message.role == "unread"]
    messages = [message for message in messages if message.role != "unread"]
    own = messages if context is None else ()
    handover = Handover(
        "\n".join(message.text for message in own if message.role == "system"),
        [message.text for message in own if message.role in ("tool", "document")],
        is_one_turn=sum(message.role == "user" for message in messages) == 1,
    )
    passages: list[Passage] = []
    turns, outdated = [], _outdated(messages)
    for index, message in enumerate(messages):
        counts = context is None and index not in outdated
        turn, passage = _read(message, handover, counts)
        if passage and counts:
            turn = replace(turn, passage=len(passages))
            passages.append(passage)
        turns.append(turn)
    words = "\n".join(turn.words for turn in turns if turn.words)
    evidence = read_evidence(passages if context is None else context, words if prompt is None else prompt)
    if context is None:
        notes = [*skipped, _LEFT_OUT] if handover.left_out else skipped
        evidence = replace(evidence, skipped=tuple(dict.fromkeys(notes)))
    return replace(evidence, turns=tuple(turns))


def _read(message: Message, handover: Handover, counts: bool) -> tuple[Turn, Passage | None]:
    """The message as a turn, and what of it is evidence."""
    role, text = message.role, message.text
    if role == "user":
        documents, words = handover.read(text)
        return Turn(role, text, words=words), Passage(documents) if documents else None
    if role == "assistant":
        verified = verified_text(text, message.report or {})
        turn = Turn(role, text, lacks_report=counts and message.report is None)
        return turn, Passage(verified) if verified else None
    if role == "call":
        about = about_call(message.metadata)
        return Turn(role, text, about["tool"], about["arguments"]), None
    if role == "tool":
        result = read_result(text, message.metadata)
        call = result.metadata
        return Turn(role, result.text, call["tool"], call["arguments"], "status" in call), result
    return Turn("system" if role == "system" else "document", text), Passage(text, message.metadata)


def with_results(messages: Sequence[Message], results: Sequence[Sequence[Message]]) -> list[Message]:
    """The messages, with what retrievers and tools returned lifted out of the templates it was pasted into.

    One run may ask many questions, so only results that are in these messages count. If none is, and there
    is just one, the template has reworded it.
    """
    sent = {message.text for message in messages if message.role == "tool"}
    fresh = [part for result in results for part in result if part.text not in sent]
    if not fresh:
        return list(messages)
    pasted = _bare("\n".join(m.text for m in messages if m.role in ("system", "user")))
    found = [part for part in fresh if (words := _bare(part.text)).strip() and words in pasted]
    if not found and len(results) == 1:
        found = fresh
    cuts = sorted({text for part in found for text in _as_printed(part.text)}, key=len, reverse=True)

    def without_results(message: Message) -> Message:
        """A mark stays in the place of each, since the layout tells the user's words from the rest."""
        text = message.text
        for cut in cuts if message.role in ("system", "user") else ():
            text = text.replace(cut, "...")
        return replace(message, text=text)

    distinct = {(part.text, repr(part.metadata)): part for part in found}
    return [*distinct.values(), *map(without_results, messages)]


def _as_printed(result: str) -> list[str]:
    """The ways in which a template may hold a result: as it is, and data also as Python prints it."""
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(result), dict | list):
            return [result, repr(data)]
    return [result] if len(result) >= _LEAST_CUT else []


def _bare(text: str) -> str:
    return _BETWEEN_WORDS.sub(" ", f" {text.lower()} ")


def _outdated(messages: Sequence[Message]) -> set[int]:
    """The answers about a tool's result that another tool has run after.

    That tool may have changed what they state, and the result that they rest on is still there to be read.
    """
    results = [index for index, message in enumerate(messages) if message.role == "tool"]
    found, after_result = set(), False
    for index, message in enumerate(messages[: max(results, default=0)]):
        if message.role not in ("assistant", "call"):
            after_result = message.role == "tool"
        elif after_result:
            found.add(index)
    return found
