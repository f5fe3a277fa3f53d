"""Numbers in digits or in words, before any unit is read."""

import re
import unicodedata

from text_to_num import text2num

from halluguard.values.quantity import Quantity

SCALES = {"dozen": 12, "hundred": 1e2, "thousand": 1e3, "lakh": 1e5, "million": 1e6, "crore": 1e7}
SCALES |= {"billion": 1e9, "trillion": 1e12}
_SHORT_SCALES = {
    "k": 1e3,
    "m": 1e6,
    "mm": 1e6,
    "mn": 1e6,
    "mln": 1e6,
    "b": 1e9,
    "bn": 1e9,
    "t": 1e12,
    "tn": 1e12,
}
_CARDINAL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|"
    "seventeen|eighteen|nineteen|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand"
)
_ORDINAL = (
    "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|eleventh|twelfth|thirteenth|fourteenth|"
    "fifteenth|sixteenth|seventeenth|eighteenth|nineteenth|twentieth"
)
_ORDINALS = {word: value for value, word in enumerate(_ORDINAL.split("|"), 1)} | {"thirtieth": 30}
_OTHERS = {"once": 1, "twice": 2, "thrice": 3, "single": 1, "both": 2, "pair": 2, "couple": 2}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
NUMBER_WORDS = frozenset([*_CARDINAL.split("|"), *_ORDINALS, *_OTHERS, "half", "dozen"])
VAGUE = frozenset([*_OTHERS, "one", "first", "second", "half", "a", "an"]) - {"twice", "thrice"}
"""Words that more often serve the grammar than state a number."""

_DIGITS = re.compile(
    r"(?:(?P<whole>\d{1,3})[ -](?:and )?)?(?P<top>\d\d?)[/⁄](?P<bottom>[2-68]|16|32)(?![\d/]|\.\d)"
    r"|(?:(?P<before>\d{1,3}) ?)?(?P<vulgar>[¼-¾⅐-⅞])"
    r"|(?P<comma>\d{1,3}(?:\.\d{3}){0,4},\d\d?(?!\d))(?= ?(?:€|%|EUR|[Ee]uro))"  # a decimal comma
    r"|(?P<plain>\d{1,3}(?:(?:,\d\d){0,3}(?:[,\u202f\u2009]\d{3}){1,8}|(?: \d{3}){2,4}| 000)(?!\d)"
    r"(?:\.\d{1,30})?"
    r"|\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?P<nth>(?:st|nd|rd|th)\b)?"
)
_WORD = rf"(?:{_CARDINAL}|million|billion)\b"
_WORDS = re.compile(rf"{_WORD}(?:(?:[ -]|(?<=[dn]) and ){_WORD}){{0,12}}", re.I | re.A)
_LAST_WORD = re.compile(r"(?: and)?[ -]\w+$")
_POINT = re.compile(rf" point((?: (?:{'|'.join(_CARDINAL.split('|')[:10])})\b){{1,6}})", re.I | re.A)
# "twenty-second" is an ordinal; "twenty second pause" and "twenty-second-long" are not.
_NTH = re.compile(rf"(?! second|-second-)[ -]({'|'.join(_ORDINAL.split('|')[:9])})\b", re.I | re.A)
_PART = re.compile(
    rf"[ -]({'|'.join(_PARTS)})(?:(?<=f)\b|s\b|(?= of\b)|(?<=-third)\b|(?<=-quarter)\b)", re.I | re.A
)
_OF_A = re.compile(r"(?: of)?[ -]an?\b", re.I | re.A)
_SCALE = re.compile(rf"[ -]?({'|'.join(SCALES)})\b|( ?)({'|'.join(_SHORT_SCALES)})\b", re.I | re.A)
_POWER = re.compile(r" ?[×x*] ?10(?:\^\(?([-−+]?\d\d?)(?!\d)\)?|(⁻?[⁰¹²³⁴-⁹]{1,2}))")
AND_A_HALF = re.compile(r"[ -]and[ -](?:a|one)[ -]half\b", re.I | re.A)


def _in_digits(match: re.Match[str]) -> Quantity:
    number = Quantity(*match.span(), "ordinal" if match["nth"] else "number")
    if written := match["plain"] or (match["comma"] or "").translate(str.maketrans(",.", ".,")):
        digits = "".join(written.replace(",", "").split())
        number.value, number.place = float(digits), 10.0 ** -len(digits.partition(".")[2])
    elif match["vulgar"]:
        number.value, number.place = int(match["before"] or 0) + unicodedata.numeric(match["vulgar"]), 0.01
    else:
        number.value, number.place = int(match["whole"] or 0) + int(match["top"]) / int(match["bottom"]), 0.01
    return number


def _cardinal(words: str) -> tuple[str, int]:
    """The longest start of `words` that is one number: "two" in "two and three"."""
    while True:
        try:
            return words, text2num(words.lower(), "en")
        except ValueError:
            words = _LAST_WORD.sub("", words)


def _in_words(text: str, start: int, word: str) -> Quantity:
    number = Quantity(start, start + len(word), "number", 1, worded=True)
    if word in _ORDINALS:
        number.kind, number.value = "ordinal", _ORDINALS[word]
        return number
    if match := _WORDS.match(text, start):
        words, number.value = _cardinal(match[0])
        number.end = start + len(words)
        number.scale = number.place = SCALES.get(words.rpartition(" ")[2].lower(), 1)
        if point := _POINT.match(text, number.end):
            digits = "".join(str(text2num(digit, "en")) for digit in point[1].lower().split())
            number.value += float(f".{digits}")
            number.end, number.place = point.end(), 10.0 ** -len(digits)
        elif number.value in range(20, 100, 10) and (nth := _NTH.match(text, number.end)):
            number.kind, number.end = "ordinal", nth.end()
            number.value += _ORDINALS[nth[1].lower()]
    else:
        number.value = 0.5 if word == "half" else _OTHERS.get(word) or SCALES.get(word, 1)
    part = _PART.match(text, number.end)
    if part and number.value < _PARTS[part[1].lower()]:
        number.value, number.end = number.value / _PARTS[part[1].lower()], part.end()
    if 0 < number.value < 1:
        number.place = 0.01
        if article := _OF_A.match(text, number.end):  # "half an hour", "a quarter of a million"
            number.end = article.end()
    return number


def number_at(text: str, start: int, word: str, *, priced: bool) -> Quantity | None:
    """The number that starts at `start` with `word` (blank for digits). "5m" is five million if `priced`."""
    if word:
        number = _in_words(text, start, word)
    elif match := _DIGITS.match(text, start):
        number = _in_digits(match)
    else:
        return None
    if half := AND_A_HALF.match(text, number.end):
        number.value, number.end, number.place = number.value + 0.5, half.end(), 0.1
    if not word and (power := _POWER.match(text, number.end)):  # "3 x 10^6"
        factor = 10.0 ** int(unicodedata.normalize("NFKC", power[1] or power[2]).replace("−", "-"))
        number.value, number.place = float(f"{number.value * factor:.15g}"), number.place * factor
        number.end = power.end()
    number.numeral = (start, number.end)
    if number.kind == "number" and (scale := _SCALE.match(text, number.end)):
        short = scale[3] or ""
        if scale[1] or (short in ("k", "K", "M", "B", "bn") and not scale[2]) or (priced and not word):
            number.scale = SCALES[scale[1].lower()] if scale[1] else _SHORT_SCALES[short.lower()]
            number.value = round(number.value * number.scale, 6)
            number.place *= number.scale
            number.end = scale.end()
    return number
