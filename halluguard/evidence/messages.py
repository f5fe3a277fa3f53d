"""Which messages of a conversation are evidence. Integrations translate their messages into these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from halluguard.evidence.passages import Evidence, Passage, read_evidence
from halluguard.evidence.pasted import Layout, Parts, is_personal, only_instructs, take_apart

Role = Literal["system", "user", "assistant", "tool", "document"]


@dataclass(frozen=True, slots=True)
class Message:
    """One message that the model was given, or a document attached to one."""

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
    parts = {index: take_apart(m.text) for index, m in enumerate(messages) if m.role == "user"}
    needed = _layout_needed(messages, list(parts.values()), named=context is not None)
    passages: list[Passage] = []
    words = []
    for index, message in enumerate(messages):
        if message.role == "assistant":
            if verified := _verified(message):
                passages.append(Passage(verified))
                needed = max(needed, Layout.PARAGRAPHS)
        elif message.role != "user":
            passages.append(Passage(message.text, message.metadata))
        elif _counts(part := parts[index], needed, alone=not passages):
            passages.append(Passage(part.documents))
            words.append(part.words)
        else:
            words.append(message.text)
    return read_evidence(
        passages if context is None else context, "\n".join(words) if prompt is None else prompt
    )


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


def _verified(message: Message) -> str:
    """The sentences of an earlier answer that the guard found supported, and that are still in it."""
    sentences = (message.report or {}).get("sentences")
    found, end = [], 0
    for sentence in sentences if isinstance(sentences, list) else ():
        match sentence:
            case {"status": "supported", "action": "keep", "text": str(text)}:
                if (start := message.text.find(text, end)) < 0:
                    break
                found.append(text)
                end = start + len(text)
    return "\n".join(found)
