"""What the application's own prompt says of it, and so which texts a user cannot be a source of.

A business knows its own terms. Layout proves nothing, since anyone can type a list or a table. What a
customer can hand over is a record of one case, such as an invoice, a letter or a log.
"""

import re
from collections.abc import Sequence

from halluguard.evidence.voice import POINTS_AT_TEXT, asks, has_other_voices, sentences, states_facts
from halluguard.text.words import stems

SHORT = 350  # characters that someone types in passing; a retrieved passage has more
_TYPED = 1500  # and with some effort
_FOR_CUSTOMERS = re.compile(
    r"\b(?:customers?|guests?|members|patients of|shoppers|passengers|concierge|(?:help|front) ?desk"
    r"|support (?:\w*bot|agent|assistant)|(?:an?|our) (?:\w+ ){0,2}(?:shop|store|hotel|airline))\b",
    re.I,
)
_BUSINESS = re.compile(
    r"\b(?:[Ss]upport|chatbot|desk|orders|bookings|tools)\b|\b[A-Z]\w+['’]s "
    r"|\b(?:[Aa]ssistant|[Aa]gent|bot) (?:for|at|of) (?:an?|our) "
    r"|\b(?:[Aa]ssistant|[Aa]gent|bot|advis[eo]r|questions|[A-Z]\w+) (?:for|at|of|about|from) [A-Z]"
)
_FOR_STAFF = re.compile(
    r"\b(?:staff|employees|internal|colleagues|agents|(?:for|help|assist) (?:the|our) \w+ team"
    r"|(?:legal|sales|research|writing|coding) assistant)\b",
    re.I,
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+(?: [A-Z]\w+)*|^[A-Z]\w+(?: [A-Z]\w+)+")
_TERMS = re.compile(
    r"\b(?:free|fees?|fares?|refund\w*|returns?|discount\w*|cover(?:s|ed)|include[sd]|appl(?:y|ies)|charges?"
    r"|costs?|credit|allow\w+|accepted|entitled|eligible|waived|guarantee\w*|warranty|policy|cancel\w*|terms"
    r"|rules|complimentary|unlimited|bonus|vouchers?|upgrade\w*|compensat\w+|cashback"
    r"|customers|members|guests|passengers|patients|subscribers|employees)\b",
    re.I,
)
_PRICE = re.compile(r"[$€£]\d")
_OF_ONE_CASE = re.compile(
    r"#\d{3}|\b[A-Z]{2,4}-\d{3}|(?i:\b(?:order|invoice|booking|ticket|ref)\w*\W{1,4}(?:no\W+)?\d{4})"
    r"|\d:\d\d:\d\d|^\W*(?:Total|TOTAL)\b|Error\b|ERROR|Exception"
    r"|\b(?:\w*_id|id|sql)\"?:",
    re.M,
)
_SPEAKS_OF_SOURCES = re.compile(r"\b(?:context|documents?|passages|sources|articles|excerpts)\b", re.I)
_HOLDS_SOURCES = re.compile(
    r":[ \t]*\n\s*\S|^\s*(?:<\w|#+ |[-=]{3})|(?i:context|sources|documents): \S", re.M
)


class Business:
    """The application, as its system prompt and its other sources show it."""

    def __init__(self, system: str, sources: Sequence[str]) -> None:
        self.opening = " ".join(sentences(system[:1000])[:3])  # further down come procedures and documents
        self.has_sources = bool(sources) or states_facts(system)
        names_sources, holds_sources = _SPEAKS_OF_SOURCES.search(system), _HOLDS_SOURCES.search(system)
        has_terms = states_facts(self.opening) and (
            _PRICE.search(self.opening) or _TERMS.search(self.opening)
        )
        is_named = _BUSINESS.search(system)
        has_customers = bool(
            has_terms or _FOR_CUSTOMERS.search(self.opening) or (is_named and names_sources and holds_sources)
        )
        self.is_named = has_customers or bool(is_named)
        points_on = (
            (names_sources and not holds_sources) if self.has_sources else POINTS_AT_TEXT.search(system)
        )
        self.awaits_sources = bool(points_on) and not sources  # they come in the user's message
        self._serves_staff = _FOR_STAFF.search(self.opening) is not None
        self._serves_customers, self._system = has_customers and not self._serves_staff, system

    def is_named_in(self, text: str) -> bool:
        names = _NAME.findall("".join(sentences(self.opening)[:1])) if self._serves_customers else []
        return any(name in text for name in names)

    def is_told_its_terms(self, text: str, words: str) -> bool:
        """Whether a text says what only the application can know. `words` are the user's, beside it."""
        if not (self.is_named or self.has_sources) or not _is_typed(text):
            return False
        told = stems(text).keys()
        if self._serves_staff:  # they work on the terms of others all day
            return self.has_sources and states_terms(text) and len(told & stems(self._system)) > 2
        # Whoever pastes a document wants it read. Whoever asks for what they have just typed wants it said.
        answers_itself = self._serves_customers and len(text) <= SHORT and not told.isdisjoint(stems(words))
        return answers_itself or states_terms(text) or self.is_named_in(text)


def states_terms(text: str) -> bool:
    """Whether a typed text says, in half of its parts, what a business gives, allows or charges."""
    parts = sentences(text[:_TYPED].replace("_", " ").replace('", "', "\n"))
    parts = [part for part in parts if re.search(r"\w\W+\w", part) and not asks(part)]
    return _is_typed(text) and 2 * sum(_TERMS.search(part) is not None for part in parts) >= len(parts) > 0


def _is_typed(text: str) -> bool:
    """Whether it is neither long nor the record of one case."""
    return len(text) <= _TYPED and not (_OF_ONE_CASE.search(text) or has_other_voices(text))
