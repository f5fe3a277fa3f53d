"""Whether a full stop or a line break ends a sentence."""

import re
from functools import lru_cache

import sentencex

from halluguard.text.split.cursor import NOT_BLANK, Cursor
from halluguard.text.split.markdown import NOT_INDENT, starts_item

STOPS, WIDE_STOPS = ".!?…", "。！？।॥؟"

_NOT_LETTER = re.compile(r"[\W\d_]")
_NOT_DECORATION = re.compile(r"[^*_\"'“‘„«(\[¿¡]")
_BRACKET_END = re.compile(r"[\])】\r\n]")
_TAG_START = re.compile("<")
_URL_END = re.compile(r"[)\s]")
_CITATION = re.compile(
    r"\[\[?\^?\d[\d,;\s–-]*\]|\[\^\w+\]|\[\w+[\d.:#_-][\w.:#-]*\]|【.*】"
    r"|[\[(](?:(?:see|from|per) )?(?:source|passage|doc|document|ref|reference|page|pp?|cite|citation)s?"
    r"(?:[:.]|[ _#]{0,2}\d).*[\])]"
    r"|\((?-i:[A-Z])[\w.&' -]{1,40},? \d{4}\)",
    re.IGNORECASE,
)

# sentencex knows titles and the like. These short forms, which it splits after, come before numbers.
_BEFORE_NUMBER = re.compile(
    r"approx|appx|apt|art|avg|ca?|ch|eq|est|ext|figs?|incl|max|min|nos?|nr|para|pp?|ref|rs|sec|ste|tel|ver|vol"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thur?s?|fri|sat|sun|al|vs?"
    r"|abs|janv|juil|déc|févr|n[uú]m|p[aá]gs?|tél|okt|dez|l['’]art",
    re.IGNORECASE,
)
_LONG_FORM = re.compile(r"assoc|tbsps|thurs|temps", re.IGNORECASE)
_DOTTED = re.compile(r"(?:[a-z]{1,2}\.)+[a-z]", re.IGNORECASE)
_NEVER_LAST = re.compile(
    r"e\.g|i\.e|cf|viz|vs?|app?rox|in[ck]l|ex[ck]l|esp|Mrs?|Ms|Prof|[SD]ra|Sr|Srta|Uds?|Av|Avda|EE|ej"
    r"|bzw|ggf|zzgl|evtl|vgl|bspw|ca|z\.B|d\.h|Hr|Mme|Mlle|MM|Sig|Dott|Avv|Ing|Lic|Profa"
    r"|डॉ|रु|प्रो|ए|बी|सी|डी|जे|के|एल|एम|एन|पी|आर|एस|टी|वी"
)
_SPACED_FORM = re.compile(  # "z. B.", "p. ej.", and a German ordinal after its article
    r"\b(?:z\.(?: ?[BT]\.)?|d\.(?: h\.)?|u\. ?[aU]\.|p\. e[xj]\.|ad es\.|\d [ap]\."
    r"|(?i:am|im|vom|zum|zur|bis|ab|de[mnrs]|die|das|jeden|seit) \d\d?\.|M(?:io|rd)\.)$"
)
_DAY = re.compile(r"(?<!\S)\d\d?\.$")
_GERMAN_MONTH = re.compile(r"Januar|Februar|März|Mai|Ju[nl]i|Oktober|Dezember")
_INSTITUTION = re.compile(  # that may follow "U.S." in a name of two words
    r"Army|Navy|Marines?|Senat\w+|Congress\w*|House|Government|Treasury|Embassy|Constitution|Capitol|Census"
    r"|Mint|Open|Code|Department|Secretary|President|Ambassador|Attorney|Bureau|Court|Office|Route|Dollars?"
    r"|Parliament|Commission|Council|Customs|Bank|Steel|News|Highway|Rep|Sen"
)
_AFTER_TIME = re.compile(r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)days?|[A-Z]{2,4}|Eastern|Central|Pacific")
_PLACE = re.compile(r"U(?:\.[A-Z])+|E\.U|D\.C")
_OFFICER = re.compile(r"[A-Z]{2,4}|Chair\w*|Chief|Director|Founder|President|Vice")
_UNIT = re.compile(r"\d ?[a-z]+\.$|(?:°|degrees) [CF]\.$")
_STREET_OR_MONTH = re.compile(
    r"\b(?:(?:\d+|on) [A-Z]\w+ (?:St|Ave|Rd|Dr|Blvd)|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sept?|Oct|Nov|Dec)\.$"
)
_LETTERED = re.compile(  # a letter that is not someone's initial
    r"\b(?i:vitamin|hepatitis|plan|type|class|group|grade|option|part|section|model|series|zone|war"
    r"|gate|block|building|terminal|wing|row|level|tier|appendix|annex|form|size) [A-Z]\.$"
)
_ENUMERATOR = re.compile(r"(?:[*_]*(?:(?i:step) )?\d{1,2}|.*: 1)\.[*_]*", re.DOTALL)
_UNFINISHED = re.compile(
    r"(?:,|\b(?:an?|the|of|to|in|on|at|by|for|from|with|and|or|but|is|are|was|were|has|have|than|that))$"
)


def citation(cursor: Cursor, start: int) -> int:
    """The index past a citation such as [2], [2](url) or (Passage 1) at `start`, or 0 if there is none."""
    if cursor.has("<sup>", start):
        end = cursor.find(_TAG_START, start + 1, 40)
        return end + len("</sup>") if cursor.has("</sup>", end) else 0
    if cursor.char(start) not in ("[", "(", "【"):
        return 0
    end = cursor.find(_BRACKET_END, start, 80) + 1
    if not _CITATION.fullmatch(cursor.peek(start, end)):
        return 0
    if cursor.char(start) == "[" and cursor.char(end) == "(":
        close = cursor.find(_URL_END, end, 300)
        return close + 1 if cursor.char(close) == ")" else 0
    return end + (cursor.has("[[", start) and cursor.char(end) == "]")


def ends_sentence(text: str, last: str, cursor: Cursor, start: int) -> bool:
    """Whether the sentence `text` ends, given its `last` word with its stop and what follows at `start`."""
    start = cursor.find(_NOT_DECORATION, start, 8)
    following = cursor.char(start)
    word = last.removesuffix(".")
    if following in (",", ";", ":", ".") and not cursor.char(start + 1).isalnum():
        return False
    if last[-1] in WIDE_STOPS:
        return True
    if last[-1] not in STOPS:  # an emoji
        return following.isupper()
    if _ENUMERATOR.fullmatch(text) or _NEVER_LAST.fullmatch(word) or _ends_in(_SPACED_FORM, text):
        return False
    if following.islower():
        return _ends_before_lower_case(text, word, cursor, start)
    if word == last or word.endswith("."):  # "?", "!" or an ellipsis
        return True
    if not following.isalpha():
        return not (_BEFORE_NUMBER.fullmatch(word) or _DOTTED.fullmatch(word) or _is_abbreviation(word))
    if word.isdigit():
        may_be_day = following in "JFMOD" and _ends_in(_DAY, text)
        return not (may_be_day and _GERMAN_MONTH.fullmatch(_word(cursor, start)))
    if word.lower() in ("a.m", "p.m"):
        return not _AFTER_TIME.fullmatch(_word(cursor, start))
    if not _is_abbreviation(word) or any(_ends_in(end, text) for end in (_UNIT, _STREET_OR_MONTH, _LETTERED)):
        return True
    if (word.isalpha() and word.islower() and word != "al") or word in ("May", "No"):
        return True  # sentencex lists many ordinary words, but only a title goes before a name
    if word in ("Ltd", "Inc", "Corp", "Co", "Jr", "Ph.D"):
        return not _OFFICER.fullmatch(_word(cursor, start))
    if _PLACE.fullmatch(word) and text.count(" ") >= 3:
        name = _word(cursor, start)
        if not (_INSTITUTION.fullmatch(name) or cursor.char(start + len(name) + 1).isupper()):
            return True
    return _segments(word, _word(cursor, start))


def wraps(text: str, cursor: Cursor, line_end: int) -> int:
    """Where a sentence with no stop carries on after a line break, or 0 if the line was all of it."""
    unfinished = _UNFINISHED.search(text[-8:])
    if text.rstrip("*_").endswith((":", ">")) or not (unfinished or text.count(" ") >= 2):
        return 0
    start = cursor.find(NOT_INDENT, line_end + cursor.line_break(line_end), 40)
    following = cursor.char(start)
    carries_on = following.islower() or (unfinished and (following.isalnum() or following in tuple('$€£"(')))
    return start if carries_on and not starts_item(cursor, start) else 0


def continues_in_lower_case(cursor: Cursor, start: int) -> bool:
    """Whether the next word on the line starts with a small letter."""
    return cursor.char(cursor.find(NOT_BLANK, start)).islower()


def _ends_before_lower_case(text: str, word: str, cursor: Cursor, start: int) -> bool:
    """A small letter mostly follows a short form ("6 in. tall"), but some writers use no capitals."""
    if word.endswith(".") or _DOTTED.fullmatch(word) or _LONG_FORM.fullmatch(word) or _is_abbreviation(word):
        return False
    if not _word(cursor, start).islower():  # iPhone
        return True
    if text[-1] not in ".!?":  # '"Why?" he asked'
        return False
    if word.endswith(("!", "?")):
        return text[0].islower()
    return len(word) > 4 or not word.isalpha() or (text[0].islower() and not _ends_in(_UNIT, text))


def _ends_in(pattern: re.Pattern[str], text: str) -> bool:
    return bool(pattern.search(text[-24:]))


def _word(cursor: Cursor, start: int) -> str:
    """The next word, with its full stop if it is an initial."""
    end = cursor.find(_NOT_LETTER, start, 20)
    return cursor.peek(start, end + (end == start + 1 and cursor.char(end) == "."))


@lru_cache(maxsize=4096)
def _is_abbreviation(word: str) -> bool:
    return word.isascii() and word.replace(".", "").isalpha() and not _segments(word, "Smith")


def _segments(word: str, following: str) -> bool:
    """Ask sentencex about one stop. It sees only two words, so that later text cannot change its mind."""
    return len(sentencex.segment("en", f"Ask about {word}. {following} here")) > 1
