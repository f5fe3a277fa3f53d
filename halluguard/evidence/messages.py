"""Which messages of a conversation are evidence. Integrations translate their messages into these."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from halluguard.evidence.passages import Evidence, Passage, Turn, read_evidence
from halluguard.evidence.pasted import Layout, Parts, is_personal, only_instructs, take_apart

Role = Literal["system", "user", "assistant", "call", "tool", "document", "unread"]

_LEAST_CUT = 20  # characters; a shorter result, such as "ok", may be part of the user's own words
_BETWEEN_WORDS = re.compile(r"(?:\\[nrt]|[\W_])+")  # escapes too, as a template may print a list
_ERROR = re.compile(r"\s*(?:error|failed)\s*:", re.I)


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

    System prompts, tool results, documents and verified earlier sentences are evidence. A user's statements
    are evidence only where they look pasted, or where there is nothing else. The rest of the user's words
    become the prompt, oldest first.
    """
    skipped = tuple(dict.fromkeys(m.text for m in messages if m.role == "unread"))
    messages = [m for m in messages if m.role != "unread"]
    parts = {index: take_apart(m.text) for index, m in enumerate(messages) if m.role == "user"}
    needed = _layout_needed(messages, list(parts.values()), named=context is not None)
    passages: list[Passage] = []
    words, turns, outdated = [], [], _outdated(messages)
    for index, message in enumerate(messages):
        before, about = len(passages), _about(message)
        if message.role == "assistant":
            if index not in outdated and (verified := _verified(message)):
                passages.append(Passage(verified))
                needed = max(needed, Layout.PARAGRAPHS)
        elif message.role in ("system", "tool", "document"):
            passages.append(Passage(message.text, about))
        elif message.role == "user" and _counts(part := parts[index], needed, alone=not passages):
            passages.append(Passage(part.documents))
            words.append(part.words)
        elif message.role == "user":
            words.append(message.text)
        call = about.get("tool", ""), about.get("arguments", {}), about.get("status") == "failed"
        held = before if len(passages) > before and context is None else None
        turns.append(Turn(message.role, message.text, *call, held))
    evidence = read_evidence(
        passages if context is None else context, "\n".join(words) if prompt is None else prompt
    )
    return replace(evidence, turns=tuple(turns), skipped=skipped if context is None else evidence.skipped)


def _about(message: Message) -> dict[str, Any]:
    """The metadata. That of a call or a result has `tool`, `arguments` and, after a failure, `status`."""
    about = dict(message.metadata)
    if message.role in ("call", "tool"):
        about.pop("status", None)
        about |= {"tool": about.get("tool") or "tool", "arguments": _arguments(about.get("arguments"))}
    return about | {"status": "failed"} if message.role == "tool" and _failed(message) else about


def _arguments(given: object) -> dict[str, Any]:
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, Mapping):
        return dict(given)
    return {"input": given} if given else {}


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
    cuts = sorted({part.text for part in found if len(part.text) >= _LEAST_CUT}, key=len, reverse=True)

    def without_results(message: Message) -> Message:
        """A mark stays in the place of each, since the layout tells the user's words from the rest."""
        text = message.text
        for cut in cuts if message.role in ("system", "user") else ():
            text = text.replace(cut, "...")
        return replace(message, text=text)

    distinct = {(part.text, repr(part.metadata)): part for part in found}
    return [*distinct.values(), *map(without_results, messages)]


def _bare(text: str) -> str:
    return _BETWEEN_WORDS.sub(" ", f" {text.lower()} ")


def _layout_needed(messages: Sequence[Message], parts: list[Parts], *, named: bool) -> Layout:
    """The more there is to answer from, the more clearly a user's text must be set apart to count."""
    if not named and any(
        m.role in ("tool", "document") or (m.role == "system" and not only_instructs(m.text))
        for m in messages
    ):
        return Layout.LABELLED
    return max((part.layout for part in parts), default=Layout.PLAIN)


def _counts(part: Parts, needed: Layout, *, alone: bool) -> bool:
    if part.layout is Layout.PLAIN and (not part.documents or (is_personal(part.documents) and not alone)):
        return False
    return part.layout >= needed


def _failed(result: Message) -> bool:
    """Whether the call itself failed. A status of "failed" in its result may be what it was asked to find."""
    try:
        match json.loads(result.text):
            case {"success": False} | {"ok": False}:
                return True
            case {"error": error} if error:
                return True
    except (ValueError, RecursionError):
        pass
    return result.metadata.get("status") == "error" or _ERROR.match(result.text) is not None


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


def _verified(message: Message) -> str:
    """The sentences of an earlier answer that the guard found supported, and that are still in it."""
    sentences = (message.report or {}).get("sentences")
    found, end = [], 0
    for sentence in sentences if isinstance(sentences, list) else ():
        match sentence:
            case {"status": "supported", "action": "keep", "text": str(text)} | {
                "action": "rewrite",
                "rewrites": [*_, {"status": "supported", "text": str(text)}],
            }:
                if (start := message.text.find(text, end)) < 0:
                    break
                found.append(text)
                end = start + len(text)
    return "\n".join(found)
