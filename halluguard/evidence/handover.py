"""Whether a user's message hands over a document, or only asserts something.

Signs of a document are added up. The more the application has to answer from, the more it takes.
"""

import re
from collections.abc import Sequence

from halluguard.evidence.clashes import Statements
from halluguard.evidence.pasted import Parts, take_apart
from halluguard.evidence.voice import (
    MAX_REMARK,
    POINTS_AT_TEXT,
    TASK,
    asks,
    is_personal,
    sentences,
    states_facts,
    unquoted,
)

_LONG = re.compile(r"(?:\W*+\w++){30}")  # more words than anyone types in passing
_HEADER = re.compile(r"\W*\w[^\n:.,]{0,30}: ")  # of an e-mail, or a speaker's name
_DATA = re.compile(r"\W{0,8}[{\[]")
_YOURS = re.compile(r"\b[Yy]our\b(?! (?:answer|respon|knowledge|task))")
_SPEAKS = re.compile(r"\b(?:I|[Mm]y|me|[Pp]lease|[Tt]hanks|[Cc](?:an|ould) you)\b")
_BUSINESS = re.compile(r"\b(?:[Cc]ustomers?|[Ss]upport|guests?|members)\b|\b(?:for|at|of) [A-Z]|\w['’]s ")
_READS_TEXTS = re.compile(r"\b(?:analy[sz]\w+|review\w*|draft\w*|editor|past(?:e|es|ed)|uploads?)\b", re.I)


class Handover:
    """Reads the user's messages of one conversation, given the system prompt and the other sources."""

    def __init__(self, system: str, sources: Sequence[str]) -> None:
        opening = " ".join(sentences(system[:1000])[:3])  # further down, "summarise" is a step of a procedure
        self._has_task = TASK.search(opening) is not None
        self._reads_texts = self._has_task or _READS_TEXTS.search(opening) is not None
        self._statements = Statements([system, *sources])
        self.overruled = False  # whether a statement was left out because a source says otherwise
        self._has_sources = bool(sources) or states_facts(system)
        if self._has_sources:
            self._needed = 2
        elif self._has_task or not system:
            self._needed = 0
        else:
            self._needed = 2 if _BUSINESS.search(system) and not POINTS_AT_TEXT.search(system) else 1

    def read(self, text: str) -> tuple[str, str]:
        """What counts as evidence in the next message, and the user's own words."""
        parts = take_apart(text, has_task=self._has_task)
        signs = self._signs(parts, text)
        counts = bool(parts.documents) and signs >= self._needed
        if not self._has_task:
            self._needed = max(self._needed, 2 if counts and signs else 1)
        if not counts:
            return "", text
        if not signs and not self._has_task:  # bare statements, with nothing else to answer from
            return " ".join(part for part in sentences(parts.documents) if not asks(part)), text
        self._has_sources |= not self._has_task
        if TASK.search(parts.words) or (self._reads_texts and _LONG.match(parts.documents)):
            return parts.documents, parts.words  # the answer tells what the text says, be that true or not
        documents = self._statements.without_clashes(parts.documents)
        self.overruled |= documents != parts.documents
        return documents, parts.words

    def _signs(self, parts: Parts, message: str) -> int:
        text = parts.documents
        is_long, lines = bool(_LONG.match(text)), len(re.findall(r"\w.*", text[:5000]))
        signs = 2 * is_long + (lines > 1 or bool(_DATA.match(text))) + parts.framed
        if signs and (TASK.search(parts.words) or (self._reads_texts and is_long)):
            return signs + 2
        lead = [line for line in sentences(parts.lead) if len(line.split()) > 3 or "SQL" in line]
        signs += parts.cued or any(POINTS_AT_TEXT.search(line) and not is_personal(line) for line in lead)
        signs += "\n\n" in text and not self._has_sources  # as retrieved passages are joined
        return signs if self._has_task or not self._is_spoken(parts, message, lines) else min(signs - 2, 1)

    def _is_spoken(self, parts: Parts, message: str, lines: int) -> bool:
        """Whether the text is in the user's own voice, and is not laid out as somebody else's."""
        text, to_business = parts.documents, self._needed == 2
        is_short = len(text) <= MAX_REMARK
        if is_short and ((lines <= 2 and is_personal(text)) or (to_business and _YOURS.search(parts.lead))):
            return True
        if parts.framed or _HEADER.match(text) or not to_business or len(text) > 3 * MAX_REMARK:
            return False
        said = sentences(unquoted(message))
        return sum(bool(_SPEAKS.search(part)) for part in said) >= len(said) / 4 and (
            "\n" not in message or _SPEAKS.search(text) is not None
        )
