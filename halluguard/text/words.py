"""The content words of a text, and how much each one tells."""

import re
import unicodedata
from functools import lru_cache
from math import log10
from typing import NamedTuple

import Stemmer
from wordfreq import get_frequency_dict, zipf_frequency

_WORD = re.compile(r"[^\W\d_](?:[^\W\d_]|[\u0300-\u036f])*+(?:['’][a-z]{1,2}\b)?|\d++(?:[.,]\d++)*+")
_FUNCTION_WORDS = frozenset(
    """a about additionally after all also although am an and any are as at be because been before being
    both but by can could did do does each either for from furthermore had has have having he her here hers
    him his how however i if in including into is it its just may me might more moreover most much must my
    neither no nor not of on one or other our ours out overall shall she should so some such than that the
    their theirs them then there these they this those to too up us very was we were what when where whether
    which while who whom whose why will with would yes you your yours cannot""".split()  # noqa: SIM905
)
_LEANING = re.compile(
    r"\b(?:it(?!(?: is|['’]s)(?: also)? (?:important|worth|essential|best|recommended|possible))"
    r"|its|he|his|him|she|her|they|their|them|this|these|those|both|there(?!['’]s| (?:is|are|was|were))"
    r"|former|latter|the same|the other|that one)\b|^\W*+that\b|\b(?:after|before|of|for|with|on) that\b",
    re.IGNORECASE,
)
_OPENING = 40  # characters in which a pronoun is taken to point at an earlier sentence


class Term(NamedTuple):
    start: int
    end: int
    stem: str
    weight: float  # about 1 for "time", 5.5 for an invented name


def terms(text: str) -> list[Term]:
    """The content words of `text`, in order."""
    found = ((match, _entry(match[0])) for match in _WORD.finditer(text))
    return [Term(*match.span(), *entry) for match, entry in found if entry]


def stems(text: str) -> dict[str, float]:
    """The weight of each distinct content word."""
    return {term.stem: term.weight for term in terms(text)}


def leans(text: str) -> bool:
    """Whether the text opens with a word that probably points at an earlier sentence."""
    match = _LEANING.search(text)
    return match is not None and match.start() < _OPENING


def is_name(word: str) -> bool:
    """Whether a capitalised word is too rare to be an ordinary one that opens a sentence."""
    return word[:1].isupper() and zipf_frequency(word, "en", "small") == 0


@lru_cache(maxsize=50_000)
def _entry(word: str) -> tuple[str, float] | None:
    """Weights come from English at large, not from the evidence, so more passages cannot shift them."""
    letters = unicodedata.normalize("NFKD", word.casefold().replace("’", "'"))
    word = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if word.endswith("n't") or (word := word.partition("'")[0]) in _FUNCTION_WORDS:
        return None
    if word[:1].isdigit():
        digits = word.replace(",", "")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits, 3.0
    per_billion = get_frequency_dict("en", "small").get(word, 0.0) * 1e9
    # A stemmer must not be shared between threads, and costs a microsecond to make.
    return Stemmer.Stemmer("english", 0).stemWord(word), max(1.0, 7.5 - log10(per_billion + 100))
