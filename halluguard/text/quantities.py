"""Find the numbers, amounts, dates, times and versions in a text, and read each by value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from halluguard.text.dates import MONTHS, NAMED_TIMES, dates_at, either_half, time_at
from halluguard.text.numerals import AND_A_HALF, NUMBER_WORDS, SCALES, VAGUE, number_at
from halluguard.text.quantity import Hedge, Kind, Quantity
from halluguard.text.references import Reference, find_references
from halluguard.text.units import UNITS, Unit, is_currency, unit_at, unit_named

__all__ = ["Quantity", "find_quantities"]

_MONTH_WORDS = {*MONTHS, *(name[:3] for name in MONTHS), "sept"}
_STARTERS = NUMBER_WORDS | _MONTH_WORDS | set(NAMED_TIMES)
_AFTER_A = "|".join(
    [*SCALES, "minute|hour|day|week|fortnight|month|year|decade|century|mile|third|quarter|fifth"]
)
_TOKEN = re.compile(
    rf"(?P<a>[Aa]n?)(?= (?:{_AFTER_A})\b)|[A-Za-z]+|(?P<digit>(?:(?<![\w.)])\.)?[0-9]+|[¼-¾⅐-⅞])"
)
_VERSION = re.compile(r"\d{1,9}(?:\.\d{1,9}){0,5}(?!\d)")
_VERSION_WORD = re.compile(r"(?:\b[vV]\.?|\b[vV]ersions?:? )$")
_PRODUCT = re.compile(
    r"\b(?!(?:The|An?|At|In|Of|On|With|Only|Just|Rated|Its?)\b)[a-z]{0,3}[A-Z][A-Za-z.+#]* $"
)
_SIGN = re.compile(r"(?:(?:\b[A-Z]{1,2})?\$|[€£¥₹₩₽]|\b[A-Z]{3}|\bRs\.?)\s?$")
_MINUS = re.compile(r"(?:(?:(?<=[^\d\s%] )|(?<=[(=])|^)[-−]|\b(?:minus|negative) )$")
_GAP = re.compile(
    r"[*_]{0,2}\+?[ \u00a0\u202f-]?"
    r"(?:(?:business|working|calendar|full|more|additional|extra|consecutive|straight|whole|paid|vacation)[ -]){0,2}",
    re.I,
)
_PERIODS = {"hourly": "hour", "daily": "day", "nightly": "day", "weekly": "week", "monthly": "month"}
_PERIODS |= {"yearly": "year", "annually": "year"}
_RATE = re.compile(
    r"(?P<noun>(?: (?!(?:and|or|but|for|to|in|on|at|with|is|are|was|per|a|an|billed|paid|once|twice)\b)[a-z]+){0,2}?)"
    r"(?:(?: per |/)[a-z]+)??"
    rf"(?:(?: ?/ ?|[ -](?:per|an?|each|every)[ -])(?P<period>[a-z]+)\b(?! (?:ago|later|earlier|after|before))"
    rf"| (?P<adverb>{'|'.join(_PERIODS)})\b)",
    re.I,
)
_PLURAL = re.compile(
    r"[ -]((?!(?:was|has|its|his|this|does|plus|across|says|yes|versus|includes|is|as|us)\b)"
    r"[a-z]+s|people|children|men|women|staff)\b"
)
_HEDGES: dict[Hedge, str] = {
    "about": r"about|around|roughly|approximately|approx\.?|circa|some|estimated|close to|or so|~|≈",
    "nearly": "nearly|almost|just under",
    "over": "no less than|no fewer than|over|more than|greater than|above|at least|upwards of|exceed(?:s|ed|ing)?|>",
    "under": "no more than|under|less than|fewer than|below|up to|at most|<",
}
_HEDGE = re.compile(
    r"(?<![a-z])(?:" + "|".join(f"(?P<{name}>{words})" for name, words in _HEDGES.items()) + r") ?\**$", re.I
)
_RANGE = re.compile(r" ?(?:[-–—]|-to-|to|through|until|(?P<loose>and|or)) ?")
_JOIN = re.compile(r",? ?(?:and )?")
_KEY = re.compile(r"^([^\n:]{1,120}): $", re.M)
_LABEL = re.compile(r"\b(?:steps?|option|method|tip|point|question|example|figure|table) #?$", re.I)
_KINDS: dict[str, Kind] = {"time": "duration", "percent": "percent"}


def _before(pattern: re.Pattern[str], text: str, position: int, reach: int = 16) -> re.Match[str] | None:
    return pattern.search(text, max(0, position - reach), position)


def _set_unit(quantity: Quantity, unit: Unit) -> None:
    quantity.unit = unit
    quantity.kind = "money" if is_currency(unit) else _KINDS.get(unit.dimension, "measure")


def _read_key(text: str, number: Quantity) -> None:
    """Take the unit of a record's value from the end of its key: "price eur: 129", "requests per minute: 60"."""
    if not (key := _before(_KEY, text, number.start, 124)):
        return
    words = key[1].lower().replace("_", " ").replace("(", " ").replace(")", " ").split()
    if len(words) > 1 and words[-2] == "per":
        period = unit_named(words[-1])
        number.per, words = period if period and period.dimension == "time" else None, words[:-2]
    elif periods := [_PERIODS[word] for word in words[-3:] if word in _PERIODS]:
        number.per = UNITS[periods[-1]]
    # "price min" is a minimum, and "year: 2020" no duration.
    if words and words[-1] not in ("min", "year", "month", "day", "hour") and (unit := unit_named(words[-1])):
        _set_unit(number, unit)


def _read_unit(text: str, number: Quantity) -> None:
    """Extend a number over the unit and the period that follow it, and note what it counts."""
    gap = _GAP.match(text, number.end)
    after = gap.end() if gap else number.end
    if found := unit_at(text, after):
        unit, end = found
        if number.unit is None:
            _set_unit(number, unit)
            number.end = end
            if half := AND_A_HALF.match(text, end):
                number.value, number.end, number.place = number.value + 0.5, half.end(), 0.1
        elif is_currency(unit):  # "$20 CAD"
            number.unit, number.end = unit, end
    if number.unit is None and (plural := _PLURAL.match(text, number.end)):
        number.noun = plural[1]
    if rate := _RATE.match(text, number.end):
        period = unit_named(rate["period"] or _PERIODS[rate["adverb"].lower()])
        if period and period.dimension == "time":
            number.per, number.end = period, rate.end()
    if number.unit is None and text[number.end : number.end + 1] in ("", "\n"):
        _read_key(text, number)


def _as_version(text: str, start: int) -> Quantity | None:
    """A version that says so: "v2", "version 2.1" or "2.1.3"."""
    match = _VERSION.match(text, start)
    if not match or (match[0].count(".") < 2 and not _before(_VERSION_WORD, text, start, 10)):
        return None
    reading = tuple(map(int, match[0].split(".")))
    value = float(match[0]) if len(reading) < 3 else 0.0
    return Quantity(start, match.end(), "version", value, match.span(), readings=(reading,))


def _read_bare(text: str, number: Quantity) -> None:
    """Tell a year, or the version in "Python 3.10", from other numbers without a unit."""
    written = text[number.start : number.end]
    if len(written) == 4 and written.isdecimal() and 1000 < number.value <= 2100 and not number.noun:
        number.kind = "year"
    elif "." in written[1:] and _VERSION.fullmatch(written) and not (number.noun or number.hedge):
        if _before(_PRODUCT, text, number.start, 24):
            number.kind, number.readings = "version", (tuple(map(int, written.split("."))),)


def _amount_at(text: str, start: int, word: str) -> Quantity | None:
    sign = _before(_SIGN, text, start, 5)
    currency = unit_named(sign[0].rstrip().rstrip(".")) if sign else None
    if sign and currency is None and "$" in sign[0]:
        currency = UNITS["$"]
    number = number_at(text, start, word, priced=is_currency(currency))
    if number is None or number.kind == "ordinal":
        return number
    if sign and currency and is_currency(currency):
        _set_unit(number, currency)
        number.start = sign.start()
    if not word and (minus := _before(_MINUS, text, number.start, 9)):
        number.start, number.value = minus.start(), -number.value
    if hedge := _before(_HEDGE, text, number.start):
        number.hedge = next(name for name in _HEDGES if hedge[name])
    if not word and number.value % 10 == 0 and re.match(r"['’]?s\b", text[number.end : number.end + 3]):
        if number.value > 1000 or _before(
            re.compile(r"(?:the|his|her|their|early|late|mid)[ -]['’]?$"), text, start
        ):
            number.kind, number.place, number.end = "year", 10, text.index("s", number.end) + 1  # "the 1990s"
            return number
    if text[number.end : number.end + 1] == "+":
        number.hedge = "over"
    _read_unit(text, number)
    if number.kind == "number":
        _read_bare(text, number)
    return number


def _read_at(text: str, start: int, word: str) -> list[Quantity]:
    if word in NAMED_TIMES:
        span = (start, start + len(word))
        return [Quantity(*span, "time", numeral=span, worded=True, readings=((NAMED_TIMES[word],),))]
    if word in _MONTH_WORDS:
        return dates_at(text, start)
    if not word:
        if dates := dates_at(text, start):
            return dates
        if special := time_at(text, start) or _as_version(text, start):
            return [special]
    number = _amount_at(text, start, word)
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


def _share_range(low: Quantity, high: Quantity, *, loose: bool) -> None:
    """Give each end of a range what only the other spells out: "$5-10", "2 to 3 million", "9-11 am"."""
    bare = low.kind == "number" and not low.per
    if high.kind == "time":
        if bare and low.value in range(1, 13):
            low.kind, low.readings = "time", either_half(int(low.value) * 60)
        elif low.kind == "time" and len(low.readings) == 2 and len(high.readings) == 1:
            earlier = [r for r in low.readings if (r[0] or 0) < (high.readings[0][0] or 1440)]
            low.readings = tuple(earlier[-1:]) or low.readings
    elif low.kind == "year" and high.kind == "number" and high.end - high.start == 2 and not loose:
        if high.value > low.value % 100 and not high.noun:  # "2014-15"
            high.kind, high.value = "year", low.value // 100 * 100 + high.value
    elif not (low.readings or high.readings) and "ordinal" not in (low.kind, high.kind):
        rising = low.value < high.value
        if low.scale == 1 and low.value * high.scale < high.value and (bare or low.kind == "money"):
            low.value, low.scale, low.place = low.value * high.scale, high.scale, low.place * high.scale
        if high.unit and ((bare and (rising or not loose)) or (low.kind == "year" and rising)):
            _set_unit(low, high.unit)
        elif low.kind == "money" and low.unit and high.kind == "number" and rising and not high.noun:
            _set_unit(high, low.unit)
        if low.unit == high.unit and not loose:
            low.per, low.noun = low.per or high.per, low.noun or high.noun


def _compound(big: Quantity, small: Quantity) -> Quantity | None:
    """One quantity for "1 hour 30 minutes" or "5 feet 10 inches"."""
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


def _is_stated(text: str, quantity: Quantity) -> bool:
    """False for list markers, "step 3", pronoun "one", "first, ..." and the like."""
    if quantity.kind not in ("number", "ordinal") or quantity.per:
        return True
    written = text[quantity.start : quantity.end].lower()
    if written in VAGUE or written.endswith((" a", " an")) or _before(_LABEL, text, quantity.start):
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
            _share_range(low, high, loose=bool(link["loose"]))
    joined: list[Quantity] = []
    for quantity in found:
        adjacent = joined and _JOIN.fullmatch(text, joined[-1].end, quantity.start)
        if adjacent and (compound := _compound(joined[-1], quantity)):
            joined[-1] = compound
        else:
            joined.append(quantity)
    return joined if vague else [quantity for quantity in joined if _is_stated(text, quantity)]
