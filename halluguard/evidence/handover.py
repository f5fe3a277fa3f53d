"""Whether a user's message hands over a document, or only asserts something.

People assert a thing or two, in their own voice. A document is longer, or is introduced as one.
"""

import re
from collections.abc import Sequence

from halluguard.evidence.business import SHORT, Business, states_terms
from halluguard.evidence.clashes import Statements
from halluguard.evidence.passages import Evidence
from halluguard.evidence.pasted import Parts, take_apart
from halluguard.evidence.voice import (
    NAMES_TEXT,
    SPEAKER,
    TASK,
    asks,
    commands,
    has_other_voices,
    is_long,
    is_personal,
    sentences,
)

# The sizes of a text: one statement, two, a short note, and more than anyone types in passing.
_SINGLE, _PAIR, _NOTE, _FULL = range(4)

_MAX_NOTE = 3000  # characters; a longer text is seldom on one person

_DATA = re.compile(r"""[{\[]\s*["'{\[(]""")
_NUMBER = re.compile(r"\d[\d,.:/]*")
_REPLY = re.compile(r"(?:Yes|OK|Okay|Sure|Perfect|Thanks|Thank you|Please)\b")
_YOURS = re.compile(
    r"\b[Yy]our\b(?! (?:answer|re(?:spon|pl|ason)|knowledge|task|job|own|summar|output|help|best|opinion))"
)
_INVOLVED = re.compile(r"\b(?:I|[Mm]y|[Yy]our?)\b")
_HEARSAY = re.compile(r"\btold (?:me|us)\b|\bw(?:as|ere) told\b")
_SEEKS_ASSENT = re.compile(r"\bconfirm|\b(?:right|correct|true|so|yes)\?", re.I)
_PREMISE = re.compile(r"(?:based on|given|assum\w+) (?:this|these|the following)[,:]", re.I)
_POINTS = re.compile(r"\b(?:this|these|below|above|following)\b", re.I)
_THIS_TEXT = re.compile(rf"\bth(?:is|ese) (?:policy|terms|{NAMES_TEXT.pattern})", re.I)
_MY_TEXT = re.compile(r"\b[Mm]y (?:\S+ ){0,3}(?:policy|receipt|bill|quote|results|config)")


class Handover:
    """Reads the user's messages of one conversation, given the system prompt and the other sources."""

    def __init__(self, system: str, sources: Sequence[str], *, is_one_turn: bool) -> None:
        self._business = business = Business(system, sources)
        self._is_wary = business.has_sources or business.is_named  # here people write of their own case
        has_own_terms = business.is_named and business.has_sources
        self._has_task = bool(TASK.search(business.opening)) and not has_own_terms
        reads_texts = bool(NAMES_TEXT.search(business.opening)) and not self._is_wary
        self._expects_texts = reads_texts or (business.awaits_sources and not business.has_sources)
        self._is_only_source, self._is_one_turn = not (system or sources), is_one_turn
        self._statements = Statements([system, *sources])
        self.left_out = False  # whether some text that is laid out as a source was not taken for one

    def read(self, text: str) -> tuple[str, str]:
        """What counts as evidence in the next message, and the user's own words."""
        parts = take_apart(text, has_task=self._has_task)
        is_only_source, self._is_only_source = self._is_only_source, False
        if not parts.documents:
            return "", text
        is_set_apart = parts.framed or _size(parts.documents) >= _NOTE
        if self._has_task or (is_set_apart and _asks_for_work(parts)):
            return parts.documents, parts.words  # the answer tells what the text says, be that true or not
        if self._is_document(parts, text) or (is_only_source and is_set_apart):
            documents = self._statements.without_clashes(parts.documents)
            self.left_out |= documents != parts.documents
            return documents, parts.words
        if is_only_source and self._is_one_turn and not (_YOURS.search(text) or _HEARSAY.search(text)):
            # Such as a sum in words: there is nothing else to answer from.
            return " ".join(part for part in sentences(parts.documents) if not asks(part)), text
        self.left_out |= parts.framed or (is_set_apart and states_terms(parts.documents))
        return "", text

    def _is_document(self, parts: Parts, message: str) -> bool:
        text, size, is_pointed_at = parts.documents, _size(parts.documents), _is_pointed_at(parts)
        if parts.templated or (parts.labelled and self._business.awaits_sources):
            return True
        if self._asserts_terms(parts, message):
            return False
        if parts.framed and size == _FULL:
            return True
        if _YOURS.search(parts.lead) and not is_long(text):  # "Your website says:"
            return False
        is_own = _is_own(text)
        is_introduced = is_pointed_at and (not (is_own and self._is_wary) or parts.lead.endswith(":"))
        if (is_introduced or self._expects_texts) and size >= (_NOTE if self._is_wary else _PAIR):
            return True
        if is_own and (self._is_wary or size < _FULL or _HEARSAY.search(message)):
            return False
        if size == _FULL and ("\n" in text or _DATA.match(text) or not self._is_wary):
            return True
        if _HEARSAY.search(message) or _SEEKS_ASSENT.search(parts.words):
            return False
        is_involved = _INVOLVED.search(message if size < _NOTE else parts.words) is not None
        if self._expects_texts:
            return parts.framed or not (is_involved or parts.words)
        if self._is_wary:
            is_apart = parts.framed or "\n" in message or not parts.words
            least = _FULL if self._business.has_sources and not parts.framed else _NOTE
            return size >= least and is_apart and not is_involved
        is_apart = parts.framed or "\n" in text or not (parts.words or states_terms(text))
        return size >= _NOTE or (is_apart and not is_involved and (size == _PAIR or is_pointed_at))

    def _asserts_terms(self, parts: Parts, message: str) -> bool:
        """Whether it tells a business its own terms. A label proves nothing if the sources are elsewhere."""
        business, text = self._business, parts.documents
        is_retrieved = len(text) > SHORT or ".\n\n" in text  # as passages are joined
        is_expected = is_retrieved or parts.labelled or (self._expects_texts and not business.is_named)
        if is_expected and not business.has_sources:
            return False
        if parts.labelled and (is_retrieved or not business.is_named):
            return False
        if _is_handed_over(parts) and (is_personal(parts.lead) or not business.is_named_in(parts.lead)):
            return False
        in_passing = "\n" not in message and any(map(asks, sentences(message)))
        return business.is_told_its_terms(text, parts.words) or (in_passing and states_terms(text))


def note_at_hand(evidence: Evidence) -> str:
    """The one short text that the user handed over or asks for work on, if there is just one."""
    numbers = [turn.passage for turn in evidence.turns if turn.role == "user" and turn.passage is not None]
    texts = [evidence.passages[number].text for number in numbers]
    if not texts and TASK.search(evidence.prompt[-_MAX_NOTE:]):
        texts = [passage.text for passage in evidence.passages]
    return texts[0] if len(texts) == 1 and len(texts[0]) <= _MAX_NOTE else ""


def _size(text: str) -> int:
    start = text[:5000]
    lines = sum(len(re.findall(r"\w+", line)) > 1 for line in start.splitlines())
    paragraphs = sum(len(part.split()) > 2 and not asks(part) for part in start.split("\n\n"))
    if is_long(start) or lines > 2 or paragraphs > 1 or _DATA.search(start, 0, 40):
        return _FULL
    statements = sum(" " in part and not asks(part) for part in sentences(start))
    if len(_NUMBER.findall(start)) > 2 or start.startswith("```"):
        return _NOTE
    return min(statements - 1, _NOTE) if statements and len(start.split()) > 9 else _SINGLE


def _is_own(text: str) -> bool:
    """Whether it is in the user's voice."""
    start = text[:5000]
    return not has_other_voices(start) and (is_personal(start) or _REPLY.match(start) is not None)


def _asks_for_work(parts: Parts) -> bool:
    """Whether the user wants something done to the text. "Summarise your policy" is about another."""
    asked = (part for part in sentences(parts.words) if TASK.search(part))
    on_text = (part for part in asked if " my " not in part.lower()[-25:] or _is_handed_over(parts))
    return any(not _YOURS.search(part) for part in on_text)


def _is_handed_over(parts: Parts) -> bool:
    """Whether the user presents it as a text to be read, and not as something to agree with."""
    if _YOURS.search(parts.lead) or _PREMISE.match(parts.lead) or _SEEKS_ASSENT.search(parts.words):
        return False
    lead = parts.lead
    is_request = any(asks(part) or commands(part) for part in sentences(lead) if _POINTS.search(part))
    is_named = len(lead.split()) > 2 and NAMES_TEXT.search(lead)  # a bare label proves nothing
    is_users = is_personal(lead) and _is_pointed_at(parts)
    return bool(is_request or is_named or is_users or _THIS_TEXT.search(parts.words))


def _is_pointed_at(parts: Parts) -> bool:
    """Whether the user's words call it a text: "Read this", "my notes", "Passage:"."""
    heading = SPEAKER.match(parts.documents)
    words = f"{parts.lead} {parts.words} {heading[0] if heading else ''}"
    if NAMES_TEXT.search(words) or _THIS_TEXT.search(words) or _MY_TEXT.search(parts.lead):
        return True
    return bool(
        _POINTS.search(parts.lead) or re.search(r"(?i)\bhere\b", parts.lead) or "above" in parts.words
    )
