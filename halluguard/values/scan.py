"""Find the numbers, amounts, dates, times and versions in a text, and read each by value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from halluguard.values.amounts import amount_at, before, set_unit, version_at
from halluguard.values.dates import (
    MONTHS,
    NAMED_TIMES,
    dates_at,
    either_half,
    settle_range,
    spoken_time,
    time_at,
)
from halluguard.values.numerals import NUMBER_WORDS, SCALES, VAGUE
from halluguard.values.quantity import Quantity
from halluguard.values.references import Reference, find_references
from halluguard.values.units import UNITS

__all__ = ["Quantity", "find_quantities"]

_MONTH_WORDS = {*MONTHS, *(name[:3] for name in MONTHS), "sept"}
_STARTERS = NUMBER_WORDS | _MONTH_WORDS | set(NAMED_TIMES)
_AFTER_A = "|".join(
    [*SCALES, "minute|hour|day|week|fortnight|month|year|decade|century|mile|third|quarter|fifth"]
)
_TOKEN = re.compile(
    rf"(?P<a>[Aa]n?)(?= (?:{_AFTER_A})\b)|(?P<quarter>Q[1-4]\b)|[A-Za-z]+|(?P<digit>(?:(?<![\w.)])"
    r"\.)?[0-9]+|[¼-¾⅐-⅞])"
)
_RANGE = re.compile(r" ?(?:[-–—]|-to-|to|through|until|(?P<loose>and|or)) ?")
_JOIN = re.compile(r",? ?(?:and )?")
_LABEL = re.compile(
    r"\b(?:steps?|option|method|tip|question|example|figure|table) #?(?:\d\d?(?:-| and | to ))?$", re.I
)
_OUT_OF = re.compile(r"\b(?:rating|rated|stars)\b.*(?: out of |\d/)$")
_SEVERAL = re.compile(r"\b(?:several|few|many|couple|couple of) $")
_NO_COUNT = re.compile(r"\b(?:[Aa]|between the|of the) $")  # "a third reviewer", "between the two"


def _read_at(text: str, start: int, word: str) -> list[Quantity]:
    if word in NAMED_TIMES:
        span = (start, start + len(word))
        return [Quantity(*span, "time", numeral=span, worded=True, readings=((NAMED_TIMES[word],),))]
    if word[1:].isdigit():  # "Q3" is the third quarter
        return [Quantity(start, start + 2, "ordinal", int(word[1]), (start + 1, start + 2))]
    if word in _MONTH_WORDS:
        return dates_at(text, start)
    if not word:
        if text.startswith("24/7", start) and not text[start + 4 : start + 6].strip("/")[:1].isdigit():
            return [
                Quantity(start, start + 4, "duration", 24, (start, start + 2), UNITS["hour"], UNITS["day"])
            ]
        if dates := dates_at(text, start):
            return dates
        if special := time_at(text, start) or version_at(text, start):
            return [special]
    number = amount_at(text, start, word)
    if number and word and (time := spoken_time(text, number)):
        return [time]
    return [number] if number else []


def _scan(text: str, references: Sequence[Reference]) -> Iterator[Quantity]:
    skips = iter(references)
    skip = next(skips, None)
    done = 0
    for token in _TOKEN.finditer(text):
        word = "" if token.lastgroup == "digit" else token[0].lower()
        if (word and word not in _STARTERS and not token.lastgroup) or token.start() < done:
            continue
        while skip and skip.end <= token.start():
            skip = next(skips, None)
        if (skip and skip.start <= token.start()) or (word and text[token.end() : token.end() + 1].isalpha()):
            continue
        for quantity in _read_at(text, token.start(), word):
            quantity.start = max(quantity.start, done)
            quantity.end = min(quantity.end, skip.start) if skip else quantity.end
            done = quantity.end
            yield quantity


def _share_range(text: str, low: Quantity, high: Quantity, *, loose: bool) -> None:
    """Give each end of a range what only the other spells out: "$5-10", "2 to 3 million", "9-11 am"."""
    bare = low.kind == "number" and not low.per
    if high.kind == "time":
        if bare and low.value in range(1, 13):
            low.kind, low.readings = "time", either_half(int(low.value) * 60)
        elif low.kind == "time" and not loose:
            settle_range(text, low, high)
    elif low.kind == "year" and high.kind == "number" and high.end - high.start == 2 and not loose:
        if high.value > low.value % 100 and not high.noun:  # "2014-15"
            high.kind, high.value = "year", low.value // 100 * 100 + high.value
    elif not (low.readings or high.readings) and "ordinal" not in (low.kind, high.kind):
        rising = low.value < high.value
        if low.scale == 1 and low.value * high.scale < high.value and (bare or low.kind == "money"):
            low.value, low.scale, low.place = low.value * high.scale, high.scale, low.place * high.scale
        if high.unit and ((bare and (rising or not loose)) or (low.kind == "year" and rising)):
            set_unit(low, high.unit)
        elif low.kind == "money" and low.unit and high.kind == "number" and rising and not high.noun:
            set_unit(high, low.unit)
        if low.unit == high.unit and not loose:
            low.per, low.noun = low.per or high.per, low.noun or high.noun


def _compound(big: Quantity, small: Quantity) -> Quantity | None:
    """One quantity for "1 hour 30 minutes" or "5 feet 10 inches"."""
    if big.unit == UNITS["foot"] and small.start == big.end + 1 and not (small.unit or small.noun):
        small = replace(small, kind="measure", unit=UNITS["inch"])  # "5 feet 3"
    if not (big.unit and small.unit) or big.dimension != small.dimension or big.per or big.place != 1:
        return None
    if not (
        small.unit.factor < big.unit.factor <= 100 * small.unit.factor and 0 < small.amount < big.unit.factor
    ):
        return None
    value = round((big.amount + small.amount) / small.unit.factor, 6)
    return replace(
        small, start=big.start, value=value, hedge=big.hedge, parts=(*(big.parts or (big,)), small)
    )


def _is_rating_scale(text: str, quantity: Quantity) -> bool:
    return bool(
        before(_OUT_OF, text, quantity.start, 40)
        or (quantity.noun == "stars" and text.endswith("out of ", 0, quantity.start))
    )


def _is_stated(text: str, quantity: Quantity) -> bool:
    """False for list markers, "step 3", pronoun "one", "first, ..." and the like."""
    if quantity.worded and quantity.value == quantity.scale > 1 and before(_SEVERAL, text, quantity.start):
        return False
    if quantity.kind not in ("number", "ordinal") or quantity.per:
        return True
    written = text[quantity.start : quantity.end].lower()
    if (
        (written in VAGUE and not (written == "half" and quantity.hedge))
        or written.endswith((" a", " an"))
        or before(_LABEL, text, quantity.start)
    ):
        return False
    if quantity.value in (5, 10, 100) and _is_rating_scale(text, quantity):
        return False
    if quantity.worded and quantity.value <= 3 and before(_NO_COUNT, text, quantity.start):
        return False
    opens_line = text[max(0, quantity.start - 1) : quantity.start] in ("", "\n")
    return not (
        opens_line and len(written) < 3 and re.match(r"[.)] \S", text[quantity.end : quantity.end + 3])
    )


def find_quantities(
    text: str, *, vague: bool = False, references: Sequence[Reference] | None = None
) -> list[Quantity]:
    """The quantities in `text`, in order and without overlap. Each end of a range is one.

    Digits inside a URL, an identifier or a citation are none; pass `references` if you have them already.
    With `vague`, words such as "one", "both" and "first" count too: they can support a number, though
    they seldom claim one.
    """
    found = list(_scan(text, find_references(text) if references is None else references))
    for low, high in reversed(list(pairwise(found))):
        if link := _RANGE.fullmatch(text, low.end, high.start):
            _share_range(text, low, high, loose=bool(link["loose"]))
    joined: list[Quantity] = []
    for quantity in found:
        adjacent = joined and _JOIN.fullmatch(text, joined[-1].end, quantity.start)
        if adjacent and (compound := _compound(joined[-1], quantity)):
            joined[-1] = compound
        else:
            joined.append(quantity)
    return joined if vague else [quantity for quantity in joined if _is_stated(text, quantity)]
