"""Tell text in another language from English, which may be a fragment and may hold foreign names.

General identifiers guess wildly on a few words. This compares how common each word is in English and in
other languages, leaves names out, and says "foreign" only on a clear margin.
"""

import re
from functools import cache
from unicodedata import normalize

from halluguard.text.spelling import respelled

_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv nb nl pl pt ro sh sk sl sv tr vi".split()  # noqa: SIM905
# Common in English and in none of the above: "a", "in", "to", "was" and "is" are all words elsewhere.
_ENGLISH = frozenset(
    "the and with that this you your from they their there which would should were been has does "  # noqa: SIM905
    "not its it's she his when what about our than these those".split()
)
# These join the parts of a name or a dish as often as those of a sentence.
_JOINERS = frozenset(
    "de del della di da do dos du van von der la al alla au aux à a con com y e et en".split()  # noqa: SIM905
)
_NOT_PROSE = re.compile(r"`[^`]*`|(?<!\S)\S*?(?:[\d@_/\\=][A-Za-z]|[a-z]\.[a-z])[!-~]*|&\w{2,8};")
_QUOTED = re.compile(r"[\"“][^\"“”]{1,400}[\"”]|\([^()]{1,400}\)")
_WORD = re.compile(r"[^\W\d_]+(?:['’](?:s|t|re|ve|ll|d|m)\b)?")
_LATIN = re.compile(r"[A-Za-zÀ-ɏḀ-ỿ]")
_OTHER_SCRIPT = re.compile(r"[^\W\d_A-Za-zª-˿Ḁ-⯿\U0001d400-\U0001d7ff]")
_WHOLE_SYLLABLE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]")
_SENTENCE_END = re.compile(r"[.!?][\W_]{0,4}$")

_RAREST = 3.6  # Zipf frequency (log10 of uses per billion words) down to which words are kept
_UNKNOWN = 2.6  # stands in for anything rarer
_COMMONEST = 5.4
_MOST_WORDS = 200


@cache
def _frequencies(language: str) -> dict[str, float]:
    from wordfreq import available_languages, read_cBpack

    # wordfreq's own look-ups would keep every list in memory whole.
    bands = read_cBpack(available_languages("small")[language])
    rarest = 3.0 if language == "en" else _RAREST
    return {word: zipf for i, band in enumerate(bands) if (zipf := 9 - i / 100) >= rarest for word in band}


def _in_other_script(text: str) -> bool:
    other = len(_OTHER_SCRIPT.findall(text)) + 2 * len(_WHOLE_SYLLABLE.findall(text))
    if other < 2:  # π, Ω
        return False
    words = _WORD.findall(text)
    # Names and terms stay in Latin letters in any language, so only common English words weigh against.
    english = sum(len(word) for word in words if _frequencies("en").get(word.lower(), 0) >= 5.5)
    return other > 4 * english and 2 * other > len(_LATIN.findall(text))


def _unaccented(word: str) -> str:
    """English drops the accents of the longer words that it borrows: creme, cafe."""
    return normalize("NFD", word).encode("ascii", "ignore").decode() if len(word) > 3 else word


def _margin(words: list[str], language: str) -> float:
    """The log odds of `language` against English, with no one word deciding."""
    theirs, ours = _frequencies(language), _frequencies("en")
    return sum(
        max(-3, min(3, theirs.get(word, _UNKNOWN) - ours.get(_unaccented(word), _UNKNOWN))) for word in words
    )


def _has_grammar(words: list[str], language: str) -> bool:
    """Whether there is more to the words than a name or a dish: one of the language's commonest, or many."""
    return len(words) > 5 or any(_frequencies(language).get(word, 0) >= _COMMONEST for word in words)


def is_foreign(text: str) -> bool:
    """Whether `text` is clearly not English. Names, dishes and quotations in English text do not count."""
    text = _NOT_PROSE.sub(" ", respelled(text[: 20 * _MOST_WORDS]))
    ends_sentence = _SENTENCE_END.search(text.rstrip()[-5:]) is not None
    if len(_WORD.findall(outside := _QUOTED.sub(" ", text))) >= 2:
        text = outside
    if not text.isascii() and _in_other_script(text):
        return True
    written = _WORD.findall(text)[:_MOST_WORDS]
    if (
        len(written) > 1
        and all(word[0].isupper() or word in _JOINERS for word in written)
        and not text.isupper()
    ):
        return False
    if not text.isupper():  # the first word has its capital anyway
        written = [word for i, word in enumerate(written) if word.islower() or (i == 0 and word.istitle())]
    words = [word.casefold().replace("’", "'") for word in written]
    if not words or 8 * sum(word in _ENGLISH for word in words) >= len(words):
        return False
    # Most English stops here, and the other languages' lists are never loaded.
    if sum(_frequencies("en").get(word, 0) >= 4.2 and len(word) > 3 for word in words) * 2 > len(words):
        return False
    bare = [word for word in words[1:] if word not in _JOINERS]
    name_like = any(word in _JOINERS for word in words[1:]) or not ends_sentence
    needed = (2.5 if ends_sentence else 5.0) + 0.1 * len(words)
    return any(
        _margin(words, language) >= needed and (not name_like or _has_grammar([words[0], *bare], language))
        for language in _LANGUAGES
    )
