"""Whether a user's message hands over a document, or only asserts something.

A text earns a point for each sign of a document: its size, a frame around it, words that introduce it. It
needs more points the more the application has to answer from, and loses them if it is the user speaking.
"""

import re
from collections.abc import Sequence

from halluguard.evidence.clashes import Statements
from halluguard.evidence.pasted import Parts, take_apart
from halluguard.evidence.voice import (
    MAX_REMARK,
    NAMES_TEXT,
    POINTS_AT_TEXT,
    TASK,
    asks,
    is_personal,
    sentences,
    states_facts,
    unquoted,
)

# The points that a text needs.
_ANY = 0  # the user is the only source, and is expected to be one
_SOME = 1  # under a general system prompt
_CLEAR = 2  # the application has sources of its own, or speaks for a business

_LONG = re.compile(r"(?:\W*+\w++){30}")  # more words than anyone types in passing
_HEADER = re.compile(r"\W*\w[^\n:.,]{0,30}: ")  # of an e-mail, or a speaker's name
_DATA = re.compile(r"""\W{0,8}[{\[]\s*["'{\[(\d]""")
_DETAIL = re.compile(r"\d[\d,.:/]*|[,;] ")
_YOURS = re.compile(
    r"\b[Yy]our\b(?! (?:answer|re(?:spon|pl|ason)|knowledge|task|job|own|summar|output|help|best|opinion))"
)
_SPEAKS = re.compile(r"\b(?:I|[Mm]y|me|[Pp]lease|[Tt]hanks|[Cc](?:an|ould) you)\b")
_BUSINESS = re.compile(
    r"\b(?:[Cc]ustomers?|[Ss]upport|guests?|members|chatbot|desk|orders|bookings|tools)\b"
    r"|\b[A-Z]\w+['’]s |You are [A-Z]"
    r"|(?<!['’]s )\b(?:[Aa]ssistant|[Aa]gent|bot|concierge|advis[eo]r|questions) (?:for|at|of|about) [A-Z]"
)
_HEARSAY = re.compile(
    r"\b(?:told (?:me|us)|w(?:as|ere) told|you confirm|please confirm)\b|(?:right|correct|true)\?\Z", re.I
)
_READ_THIS = re.compile(r"\b(?:read|look at|explain|check) th(?:is|ese)\b", re.I)
_READS_TEXTS = re.compile(
    rf"\b(?:analy[sz]\w+|draft\w*|writes?|edit\w*|scribe|past(?:e|es|ed)|uploads?)\b|{NAMES_TEXT.pattern}",
    re.I,
)


class Handover:
    """Reads the user's messages of one conversation, given the system prompt and the other sources."""

    def __init__(self, system: str, sources: Sequence[str]) -> None:
        opening = " ".join(sentences(system[:1000])[:3])  # further down, "summarise" is a step of a procedure
        is_business = _BUSINESS.search(system) is not None
        self._has_sources = bool(sources) or states_facts(system)
        self._has_task = TASK.search(opening) is not None and not (is_business and self._has_sources)
        self._reads_texts = bool(TASK.search(opening) or _READS_TEXTS.search(opening))
        self._expects_texts = self._reads_texts and not is_business and not self._has_sources
        self._statements = Statements([system, *sources])
        self.overruled = False  # whether a statement was left out because a source says otherwise
        if self._has_sources:
            self._needed = _CLEAR
        elif self._has_task or not system:
            self._needed = _ANY
        elif is_business and not POINTS_AT_TEXT.search(system):
            self._needed = _CLEAR
        else:
            self._needed = _SOME

    def read(self, text: str) -> tuple[str, str]:
        """What counts as evidence in the next message, and the user's own words."""
        parts = take_apart(text, has_task=self._has_task)
        points = self._points(parts, text) if parts.documents else -1
        counts = points >= (_SOME if self._expects_texts and not parts.words else self._needed)
        if not self._has_task:  # what the user says after a document is about that document
            self._needed = max(self._needed, _CLEAR if counts and points else _SOME)
        if not counts:
            return "", text
        if not points and not self._has_task:  # bare statements, with nothing else to answer from
            return " ".join(part for part in sentences(parts.documents) if not asks(part)), text
        self._has_sources |= not self._has_task
        if _asks_for_work(parts) or (self._reads_texts and _LONG.match(parts.documents)):
            return parts.documents, parts.words  # the answer tells what the text says, be that true or not
        documents = self._statements.without_clashes(parts.documents)
        self.overruled |= documents != parts.documents
        return documents, parts.words

    def _points(self, parts: Parts, message: str) -> int:
        text, is_strict = parts.documents, self._needed == _CLEAR
        is_long, is_named = _LONG.match(text) is not None, _is_named(parts)
        size = 2 * is_long + (_lines(text) > 1 or _DATA.match(text) is not None)
        is_welcome = is_named and (self._reads_texts or not self._has_sources)
        if is_welcome or self._expects_texts or not is_strict:
            size = size or _is_detailed(text, self._expects_texts)
        points = size + parts.framed
        if points and (_asks_for_work(parts) or (self._reads_texts and is_long)):
            return points + 2
        is_named &= bool(size or (parts.framed and not is_strict))  # a mere mention hands over nothing
        points += is_named or _is_introduced(parts)
        points += "\n\n" in text and not self._has_sources  # as retrieved passages are joined
        if self._has_task or is_named or not self._is_spoken(parts, message):
            return points
        return min(points - 2, _SOME)

    def _is_spoken(self, parts: Parts, message: str) -> bool:
        """Whether the text is in the user's own voice, and is not laid out as somebody else's."""
        text, is_strict = parts.documents, self._needed == _CLEAR
        is_remark = not _LONG.match(text) and not _HEADER.match(text)
        if len(text) <= MAX_REMARK:
            is_plain = _lines(text) <= 2 or (is_remark and ":" not in text)
            if is_personal(text) and is_plain and (is_strict or not _LONG.match(text) or parts.framed):
                return bool(parts.words) or not self._expects_texts
            if (is_strict or is_remark) and _YOURS.search(parts.lead):  # "Your website says:"
                return True
            if not parts.framed and not _HEADER.match(text) and _HEARSAY.search(message):
                return True
        if parts.framed or _HEADER.match(text) or len(text) > 3 * MAX_REMARK:
            return False
        if is_remark and _lines(text) <= 2 and _YOURS.search(text) and not _is_detailed(text, False):
            return True
        said = sentences(unquoted(message))
        speaks = sum(bool(_SPEAKS.search(part)) for part in said) >= len(said) / 4
        return speaks and ("\n" not in message or (is_strict and _SPEAKS.search(text) is not None))


def _asks_for_work(parts: Parts) -> bool:
    """Whether the user wants something done to the text. "Summarise your policy" is about another."""
    return any(TASK.search(part) and not _YOURS.search(part) for part in sentences(parts.words))


def _is_named(parts: Parts) -> bool:
    """Whether the user's words, or a heading, call it a text: "Read this", "Notes:"."""
    heading = _HEADER.match(parts.documents)
    words = f"{parts.words} {heading[0] if heading else ''}"
    return bool(NAMES_TEXT.search(words) or _READ_THIS.search(words)) and not _YOURS.search(words)


def _is_introduced(parts: Parts) -> bool:
    """Whether a template's words stand around the text."""
    lead = [line for line in sentences(parts.lead) if len(line.split()) > 3 or "SQL" in line]
    return parts.cued or any(POINTS_AT_TEXT.search(line) and not is_personal(line) for line in lead)


def _is_detailed(text: str, is_expected: bool) -> bool:
    """Whether a short text holds more than the thing or two that a person would assert."""
    start = text[:MAX_REMARK]
    statements = len(sentences(start)) + is_expected
    return len(re.findall(r"\w+", start)) >= 10 and (statements > 2 or len(_DETAIL.findall(start)) > 2)


def _lines(text: str) -> int:
    """A line of one word, such as a greeting, is not counted."""
    return sum(len(re.findall(r"\w+", line)) > 1 for line in text[:5000].splitlines())
