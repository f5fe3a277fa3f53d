"""Recognise sentences that claim nothing, so that no detector needs to see them.

A mistake here shows an unchecked claim. So every clause must be a stock phrase, at most followed by a topic
in the user's own words; whatever is in doubt goes to the detector.
"""

import re
from functools import lru_cache

from halluguard.text import phrases
from halluguard.text.sentence import Sentence

_LONGEST = 400  # characters; small talk is short
_CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "let's": "let us",
    "n't": " not",
}
_CONTRACTIONS |= {"'m": " am", "'re": " are", "'d": " would", "'ll": " will", "'ve": " have"}
_CONTRACTION = re.compile("|".join(_CONTRACTIONS))
_IS = re.compile(r"\b(here|there|that|it|what)'s")
# Numbers that are about the answer or its sources, not about the world.
_LENGTH = re.compile(r"\b\d+(?:(?: ?- ?| to )\d+)?(?=[ -](?:words?|sentences?|bullet points?|paragraphs?)\b)")
_LABEL = re.compile(
    r"\b(?:passages?|steps?|method|option|part|source|document) \d\d?(?:(?:,| and|, and) \d\b){0,3}"
)
_TOKEN = re.compile(r"[^\W_]+(?:'s)?|[#$€£¥%✓✔✅✗✘❌👍👎]")
_CLAUSE_BREAK = re.compile(
    r"[,;:!?.…()—–]|\s-\s|\b(?:but|so(?= i\b)|(?:and|as|because)(?= (?:i|the|there|it|have)\b))\b"
)
_GREETED = re.compile(r"(?:hello|hi|hey|dear) (\w+)")
_YES_OR_NO = re.compile(
    r"(?:^|[.!?,\n] ?)(?!(?:can|could|would|will) you (?:please )?(?:help|tell|explain|summari[sz]e|"
    r"give|list|write|"
    r"show|check|find|describe|look))(?:is|are|was|were|am|do|does|did|can|could|will|would|may|has|"
    r"have|should)\b"
    r"(?! not\b(?! (?:i|it|you|we|there)\b))"
    r"|\b(?:right|correct|true)\?"
)


def _plain(text: str) -> str:
    text = _IS.sub(r"\1 is", text.lower().replace("’", "'"))
    return _CONTRACTION.sub(lambda match: _CONTRACTIONS[match[0]], text)


def _forms(word: str) -> set[str]:
    """The word and what it may be an inflection of."""
    word = word.removesuffix("'s")
    bases = {word.removesuffix(ending) for ending in ("s", "es", "ed", "ing")}
    return {word, *bases, *(base + "e" for base in bases if base != word), re.sub("ies$", "y", word)}


@lru_cache(maxsize=8)
def _read_prompt(prompt: str) -> tuple[frozenset[str], bool]:
    """The prompt's words, and whether it asks a question that "Sure!" would answer."""
    plain = _plain(prompt)
    words = frozenset(form for word in set(_TOKEN.findall(plain)) for form in _forms(word))
    return words, _YES_OR_NO.search(plain) is not None


def _among(word: str, vocabulary: frozenset[str]) -> bool:
    return not vocabulary.isdisjoint(_forms(word))


def _is_topic(text: str, asked: frozenset[str], allowed: frozenset[str], *, new_words: int = 0) -> bool:
    """Whether `text` only names a subject: it has no statement inside it, and few words of its own."""
    asking = False
    words = text.split()
    for word in words:
        asking = asking or word in phrases.ASKING
        if word in phrases.REASONS or (word in phrases.VERBS and not asking and word not in ("that", "have")):
            return False
        if word in phrases.LINKS or word in phrases.VERBS or word in phrases.ASKING or word == "#":
            continue
        if not (_among(word, allowed) or _among(word, asked)):
            new_words -= 1
            if new_words < 0 or not word.removesuffix("'s").isalpha() or _among(word, phrases.PROMISES):
                return False
    return not re.search(
        r"\bthat (?!(?:in|from|based|for|with|right|at|question|information|topic)\b)\w", text
    )


def _takes_nothing_for_granted(text: str) -> bool:
    return all(
        word.removesuffix("'s").isalpha() and not _among(word, phrases.PROMISES) for word in text.split()
    )


def _is_empty_clause(clause: str, asked: frozenset[str], *, question: bool) -> bool:
    if phrases.COURTESY.fullmatch(clause):
        return True
    if start := phrases.REFUSAL.match(clause):
        # Saying what the sources lack is itself a statement about them, so it gets less room than "I can't".
        return _is_topic(
            clause[start.end() :], asked, phrases.GENERIC, new_words=2 if clause[:2] == "i " else 0
        )
    if end := phrases.NOT_COVERED.search(clause):
        return _is_topic(clause[: end.start()], asked, phrases.GENERIC)
    if greeted := _GREETED.fullmatch(clause):
        return greeted[1] in asked
    if start := phrases.LEAD_IN.match(clause):
        topic = clause[start.end() :]
        names_itself = any(
            _among(word, phrases.PARTS) or word in ("how", "what") for word in topic.split()[:6]
        )
        return names_itself and " why " not in topic and _is_topic(topic, asked, phrases.GENERIC)
    if (start := phrases.REQUEST.match(clause)) and (question or clause.startswith("please")):
        return _takes_nothing_for_granted(clause) and _is_topic(
            f"what {clause[start.end() :]}", asked, phrases.ASKABLE, new_words=2 if question else 0
        )
    if start := phrases.INTENT.match(clause):
        topic = re.sub(r"\bthat(?= (?:out|up)\b|$)", "it", clause[start.end() :])
        promises = any(_among(word, phrases.PROMISES) for word in topic.split())
        return not promises and _is_topic(topic, asked, phrases.CONSULTED)
    if start := phrases.OFFER.match(clause):
        topic = clause[start.end() :]
        return _takes_nothing_for_granted(topic) and _is_topic(topic, asked, phrases.ASKABLE)
    return False


def _is_generic_heading(clauses: list[str], asked: frozenset[str]) -> bool:
    """True of "Key takeaways" and "Return policy"; not of "Free returns" or "No fees"."""
    for clause in clauses:
        words = [word for word in clause.split() if word != "#"]
        named = any(_among(word, phrases.SECTIONS) for word in words[-1:]) or words[:2] == ["how", "to"]
        if not (named and _takes_nothing_for_granted(" ".join(words))):
            return False
        if not _is_topic(clause, asked, phrases.SECTIONS | phrases.GENERIC) or {"available", "only"} & set(
            words
        ):
            return False
    return True


def _clauses(text: str) -> list[str]:
    text = _LABEL.sub(
        lambda label: re.sub(r"\d+", "#", label[0].replace(",", "")), _LENGTH.sub("", _plain(text))
    )
    parts = (part for cell in text.split("|") for part in _CLAUSE_BREAK.split(cell))
    return [clause for part in parts if (clause := " ".join(_TOKEN.findall(part)).removeprefix("and "))]


def makes_no_claim(sentence: Sentence, prompt: str) -> bool:
    """Whether the sentence is surely small talk, a refusal, a lead-in or a heading that states nothing."""
    if len(sentence.text) > _LONGEST or sentence.kind == "table_row":
        return False
    text = sentence.text.strip()
    clauses = _clauses(text.lstrip("# "))
    if not clauses:
        return True
    asked, yes_or_no = _read_prompt(prompt)
    is_label = text.rstrip("*_").endswith(":") or (sentence.kind == "prose" and text[:2] == "**" == text[-2:])
    # "Price: rating" would be a label and its value; only a table's header has several names.
    names = sentence.kind == "table_header" or (
        len(clauses) == 1 and (is_label or sentence.kind == "heading")
    )
    if names and _is_generic_heading(clauses, asked):
        return True
    spoken = [clause for clause in clauses if not phrases.FILLER.fullmatch(clause)]
    rest = [clause for clause in spoken if not phrases.ASSENT.fullmatch(clause)]
    if not rest:
        return not yes_or_no if spoken else is_label
    return all(_is_empty_clause(clause, asked, question="?" in text) for clause in rest)
