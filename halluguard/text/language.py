"""Tell text in another language from English, which may be a fragment and may hold foreign names.

General identifiers guess wildly on a few words. This compares how common each word is in English and in
other languages, and leaves names out. Words that could be either take the language of the text around them.
"""

import re
from collections.abc import Iterable
from functools import cache
from unicodedata import normalize

from halluguard.text.sentence import Sentence
from halluguard.text.spelling import respelled

_LANGUAGES = "es de fr pt it ca cs da fi fil hu id is lt lv nb nl pl ro sh sk sl sv tr vi".split()  # noqa: SIM905
# Japanese uses Chinese characters too, so it is looked for first.
_SCRIPTS = {"ja": "[\u3040-\u30fa]", "zh": "[\u4e00-\u9fff]", "hi": "[\u0900-\u097f]"}
# Common in English and in none of the above: "a", "in", "to", "was" and "is" are all words elsewhere.
_ENGLISH = frozenset(
    "the and with that this you your from they their there which would should were been has does "  # noqa: SIM905
    "not its it's she his when what about our than these those".split()
)
# These join the parts of a name or a dish as often as those of a sentence.
_JOINERS = frozenset(
    "de del della di da do dos du van von der la al alla alle au aux à a con com y e et en".split()  # noqa: SIM905
)
_NOT_PROSE = re.compile(
    r"`[^`]*`|</?\w[^<>]*>|(?<!\S)[!-~]*?(?:[\d@_/\\=][A-Za-z]|[a-z]\.[a-z])[!-~]*|&\w{2,8};"
)
_QUOTED = re.compile(r"[\"“][^\"“”]{1,400}[\"”]|\([^()]{1,400}\)|「[^「」]{1,400}」")
_WORD = re.compile(r"[^\W\d_]+(?:['’](?:s|t|re|ve|ll|d|m)\b)?")
_OTHER_SCRIPT = re.compile(r"[\u0370-\u1dff\u3040-\u9fff\uac00-\ud7af]{2,}")  # one letter is a symbol
_SENTENCE_END = re.compile(r"[.!?。！？।؟][\W\d_]{0,6}$")
_NATIVE_STOP = re.compile("[。।؟¿¡]")
_LIST_SIGN = re.compile(r"[,;:|、]")

_RAREST = 3.6  # Zipf frequency (log10 of uses per billion words) down to which words are kept
_UNKNOWN = 2.6  # stands in for anything rarer
_COMMONEST = 5.4
_LONGEST = 2000  # characters that are read


def is_foreign(text: str) -> bool:
    """Whether `text` is clearly not English. Names, dishes, formulas and quotations do not count."""
    text = _prose(text)
    if _in_other_script(text):
        return bool(_NATIVE_STOP.search(text)) or (_other_letters(text) >= 8 and not _is_list(text))
    words = _common_words(text)
    if len(words) < 2 or _is_english(words) or _is_list(text):
        return False
    stopped = _SENTENCE_END.search(text.rstrip()[-8:]) is not None
    # A name or a dish has few words, and none of a language's commonest except those that join it.
    bare = [words[0], *(word for word in words[1:] if word not in _JOINERS)]
    may_be_name = len(bare) <= 5 and (not stopped or bare != words)
    return any(
        _margin(words, language) >= (2.5 if stopped else 5.0) + 0.1 * len(words)
        and (not may_be_name or any(_frequencies(language).get(word, 0) >= _COMMONEST for word in bare))
        for language in _LANGUAGES
    )


def language_of(text: str) -> str | None:
    """The code of the text's language, such as "es". It is "en" unless the text is clearly foreign."""
    if not is_foreign(text):
        return "en"
    if _in_other_script(text := _prose(text)):
        return next((name for name, script in _SCRIPTS.items() if re.search(script, text)), None)
    words = _WORD.findall(text.casefold())
    return max(_LANGUAGES, key=lambda language: _margin(words, language))


class LanguageGate:
    """Follows one answer, in which "Sí." or "Total: 18 €" is as foreign as what came before it."""

    def __init__(self) -> None:
        self._balance = 0  # foreign sentences so far, less English ones

    def is_foreign(self, sentence: Sentence, prompt: str, sources: Iterable[str]) -> bool:
        """Whether the answer's next sentence is foreign. English may list titles, and quote its `sources`."""
        words = _common_words(text := _prose(sentence.text))
        if is_foreign(sentence.text):
            is_short = len(words) < 8 and _other_letters(text) < 30
            is_title = is_short and sentence.kind != "prose" and not _SENTENCE_END.search(text[-8:])
            is_copied = any(sentence.text.rstrip(".") in source for source in sources)
            if self._balance < 0 and (is_title or is_copied):
                return False
            may_be_name = is_short and (is_copied or (is_title and sentence.kind == "table_row"))
            if may_be_name and not (self._balance or is_foreign(prompt[-_LONGEST:])):
                return False
            self._balance += 1
            return True
        if not _in_other_script(text) and _is_english(words) and (len(words) > 1 or self._balance <= 0):
            self._balance -= 1
            return False
        if self._balance < 0 or not (self._balance or is_foreign(prompt[-_LONGEST:])):
            return False
        if not (written := _WORD.findall(text.casefold())) or _in_other_script(text):
            return bool(written)
        return max(_margin(written, language) for language in _LANGUAGES) > (-1 if self._balance else 1)


def _prose(text: str) -> str:
    text = re.sub("[！？]", "。", text[:_LONGEST])  # respelled, they would no longer show the language
    text = _NOT_PROSE.sub(" ", respelled(text))
    outside = _QUOTED.sub(" ", text)
    return outside if len(_WORD.findall(outside)) >= 2 or (outside != text and outside[0].isalpha()) else text


def _common_words(text: str) -> list[str]:
    """The words that are not names, in lower case. The first has its capital anyway."""
    words = _WORD.findall(text)
    if not text.isupper():
        if len(words) > 1 and all(word[0].isupper() or word in _JOINERS for word in words):
            return []
        words = [word for i, word in enumerate(words) if word.islower() or (i == 0 and word.istitle())]
    return [word.casefold().replace("’", "'") for word in words if not _OTHER_SCRIPT.match(word * 2)]


def _is_english(words: list[str]) -> bool:
    """Most English stops here, and the other languages' lists are never loaded."""
    common = sum(_frequencies("en").get(word, 0) >= 4.2 and len(word) > 3 for word in words)
    return bool(words) and (8 * sum(w in _ENGLISH for w in words) >= len(words) or 2 * common > len(words))


def _is_list(text: str) -> bool:
    """Whether it only names things, as "Sides: queso fresco, arroz rojo" and "Address: 東京都港区" do."""
    parts = _LIST_SIGN.split(text)
    if len(parts) == 2 and not text.isascii() and _in_other_script(parts[1]):
        return _is_english(_common_words(parts[0]))
    sizes = [sum(word not in _JOINERS for word in _WORD.findall(part.replace("'", ""))) for part in parts]
    return sum(map(bool, sizes)) >= 3 and max(sizes) <= 2


def _other_letters(text: str) -> int:
    """How many letters are in another script, outside names. A Korean one is a whole syllable."""
    words = [word for word in _OTHER_SCRIPT.findall(text) if not word[0].isupper()]
    return sum(len(word) * (2 if word >= "\uac00" else 1) for word in words)


def _in_other_script(text: str) -> bool:
    if text.isascii() or not (other := _other_letters(text)):
        return False
    # Names and terms stay in Latin letters in any language, so only common English words weigh against.
    words = re.findall("[A-Za-z]+", text)
    english = sum(len(word) for word in words if word.islower() and _frequencies("en").get(word, 0) >= 4.5)
    return other > 4 * english or (other > english and bool(_NATIVE_STOP.search(text)))


def _margin(words: list[str], language: str) -> float:
    """The log odds of `language` against English, with no one word deciding."""
    theirs, ours = _frequencies(language), _frequencies("en")
    return sum(
        max(-3, min(3, theirs.get(word, _UNKNOWN) - ours.get(_unaccented(word), _UNKNOWN))) for word in words
    )


def _unaccented(word: str) -> str:
    """English drops the accents of the longer words that it borrows: creme, cafe."""
    return normalize("NFD", word).encode("ascii", "ignore").decode() if len(word) > 3 else word


@cache
def _frequencies(language: str) -> dict[str, float]:
    from wordfreq import available_languages, read_cBpack

    # wordfreq's own look-ups would keep every list in memory whole.
    bands = read_cBpack(available_languages("small")[language])
    rarest = 3.0 if language == "en" else _RAREST
    return {word: zipf for i, band in enumerate(bands) if (zipf := 9 - i / 100) >= rarest for word in band}
