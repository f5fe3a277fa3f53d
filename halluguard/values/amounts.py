"""Read what surrounds one number: its sign, currency, hedge, unit and period."""

import re
from itertools import pairwise

from halluguard.values.numerals import AND_A_HALF, number_at
from halluguard.values.quantity import Hedge, Kind, Quantity
from halluguard.values.units import UNITS, Unit, is_currency, unit_at, unit_named

_VERSION = re.compile(r"\d{1,9}(?:\.\d{1,9}){0,5}(?!\d)")
_VERSION_WORD = re.compile(r"(?:\b[vV]\.?|\b[vV]ersions?:? )$")
_PRODUCT = re.compile(
    r"\b(?!(?:The|An?|At|In|Of|On|With|Only|Just|Rated|Its?)\b)[a-z]{0,3}[A-Z][A-Za-z.+#]* $"
)
_OPENER = re.compile(r"(?:^|[.!?:|\n] ?)\w+ $")
_DECADE = re.compile(r"['’]?s\b")
_DECADE_LEAD = re.compile(
    r"(?:\b(?:the|(?P<age>his|her|their|my|your))(?: early| late| mid)?[ -]['’]?| ['’])$"
)
_AGE = re.compile(r"\b(?:aged?|age of) $")
_HOURS = re.compile(r"\dh ?$")
_PRICE = re.compile(r"[$€£¥₹]\d")
_FEET = re.compile(r"['′’] ?(\d\d?)(?:[\"″”]|'')")
_SIGN = re.compile(r"(?:(?:\b[A-Z]{1,2})?\$|[€£¥₹₩₽]|\b[A-Z]{3}|\bRs\.?)\s?$")
_MINUS = re.compile(r"(?:(?:(?<=[^\d\s%] )|(?<=[(=])|^)[-−]|\b(?:minus|negative) )$")
_GAP = re.compile(
    r"[*_]{0,2}\+?[ \u00a0\u202f-]?"
    r"(?:(?:business|working|calendar|full|more|additional|extra|consecutive|straight|whole|paid|"
    r"vacation)[ -]){0,2}",
    re.I | re.A,
)
_PERIODS = {"hourly": "hour", "daily": "day", "nightly": "day", "weekly": "week", "monthly": "month"}
_PERIODS |= {"yearly": "year", "annually": "year"}
_PERIOD = "|".join(name for name, unit in UNITS.items() if unit.dimension == "time")
_RATE = re.compile(
    r"(?P<noun>(?: (?!(?:and|or|but|for|to|in|on|at|with|is|are|was|per|a|an|billed|paid|once|twice)\b)"
    r"[a-z]+){0,2}?)"
    r"(?:(?: per |/)[a-z]+)??"
    rf"(?:(?: ?/ ?|[ -](?:per|an?|each|every)[ -])(?P<period>{_PERIOD})\b(?! (?:ago|later|earlier|after|"
    r"before))"
    rf"| (?P<adverb>{'|'.join(_PERIODS)})\b)",
    re.I | re.A,
)
_PLURAL = re.compile(
    r"[ -]((?!(?:was|has|its|his|this|does|plus|across|says|yes|versus|includes|is|as|us)\b)"
    r"[a-z]+s|people|children|men|women|staff)\b"
)
_HEDGES: dict[Hedge, str] = {
    "about": r"about|around|roughly|approximately|approx\.?|circa|some|estimated|close to|or so|~|≈",
    "nearly": "nearly|almost|just under",
    "over": "no (?:less|fewer) than|over|(?:more|greater) than|above|at least|upwards of|exceed(?:s|ed|"
    "ing)?|>",
    "under": "no more than|under|less than|fewer than|below|up to|at most|<",
}
_HEDGE = re.compile(
    r"(?<![a-z])(?:" + "|".join(f"(?P<{name}>{words})" for name, words in _HEDGES.items()) + r") ?\**$",
    re.I | re.A,
)
_KEY = re.compile(r"([^\n:;]{1,60}): $")
_COUNT_KEY = re.compile(r"id|number|code|zip|count|quantity|qty|rating|[a-z]+[^su]s")
MONEY_KEY = re.compile(
    r"(?:price|cost|amount|total|fee|balance|fare|refund|tax|charge|saving|sale|earning|wage|payment|"
    r"fund|due)e?s?$"
)
TIME_KEY = re.compile(r"time|date|epoch|\b(?:at|ts|dt|created|updated|expires|start|end)$")
_TAKES_TIME = re.compile(r"duration|time|wait|eta|delay|response|down|avg|average|mean")
_SPANS, _UNTIL = ("minutes", "hours", "days", "weeks", "months", "years"), ("to", "of", "since", "until")
_LIMIT = re.compile(r"up to|at |no ", re.I)
_KINDS: dict[str, Kind] = {"time": "duration", "percent": "percent"}


def before(pattern: re.Pattern[str], text: str, position: int, reach: int = 16) -> re.Match[str] | None:
    return pattern.search(text, max(0, position - reach), position)


def set_unit(quantity: Quantity, unit: Unit) -> None:
    quantity.unit = unit
    quantity.kind = "money" if is_currency(unit) else _KINDS.get(unit.dimension, "measure")


def _read_key(text: str, number: Quantity) -> None:
    """Take a record's unit from the end of its key: "price eur: 129", "calls per minute: 60"."""
    if not text.endswith(": ", 0, number.start) or not (key := before(_KEY, text, number.start, 62)):
        return
    words = re.findall(r"[^\W_]+|[%$€£]", key[1].lower())
    if len(words) > 1 and words[-2] == "per":
        period = unit_named(words[-1])
        number.per, words = period if period and period.dimension == "time" else None, words[:-2]
    elif periods := [_PERIODS[word] for word in words[-3:] if word in _PERIODS]:
        number.per = UNITS[periods[-1]]
    number.key, last = " ".join(words), "".join(words[-1:])
    last = next((word for word, after in pairwise(words) if word in _SPANS and after in _UNTIL), last)
    if last in ("year", "month", "day", "hour"):  # "year: 2020" is no duration
        return
    unit = unit_named(last.upper() if last in ("c", "f") and "temp" in number.key else last)
    if unit and (last != "min" or _TAKES_TIME.search(number.key)):  # else a minimum
        set_unit(number, unit)
    elif _COUNT_KEY.fullmatch(last) and not MONEY_KEY.search(last) and not any(map(unit_named, words[-3:])):
        number.noun = last


def _read_unit(text: str, number: Quantity) -> None:
    """Extend a number over the unit and the period that follow it, and note what it counts."""
    gap = _GAP.match(text, number.end)
    after = gap.end() if gap else number.end
    found = unit_at(text, after)
    if found and text[number.end : found[1]] == "m":
        if before(_HOURS, text, number.start):  # "1h30m"
            found = UNITS["minute"], found[1]
        elif _PLURAL.match(text, found[1]):  # "5m people"
            number.value, number.scale, number.place = round(number.value * 1e6), 1e6, number.place * 1e6
            number.end, found = found[1], None
    if inches := _FEET.match(text, number.end):
        number.value, found = number.value * 12 + int(inches[1]), (UNITS["inch"], inches.end())
    if not found and before(_AGE, text, number.start, 8):
        found = UNITS["year"], number.end
    if found and not _PRICE.match(text, after):  # "5-$9"
        unit, end = found
        if number.unit is None:
            set_unit(number, unit)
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
    if number.unit is None and text[number.end : number.end + 1] in ("", "\n", ";"):
        _read_key(text, number)


def version_at(text: str, start: int) -> Quantity | None:
    """A version that says so: "v2", "version 2.1" or "2.1.3"."""
    match = _VERSION.match(text, start)
    if not match or (match[0].count(".") < 2 and not before(_VERSION_WORD, text, start, 10)):
        return None
    reading = tuple(map(int, match[0].split(".")))
    value = float(match[0]) if len(reading) < 3 else 0.0
    return Quantity(start, match.end(), "version", value, match.span(), readings=(reading,))


def _read_bare(text: str, number: Quantity) -> None:
    """Tell a year, or the version in "Python 3.10", from other numbers without a unit."""
    written = text[number.start : number.end]
    if len(written) == 4 and written.isdecimal() and 1000 < number.value <= 2100 and not number.noun:
        number.kind = "year"
    elif not (number.noun or number.hedge or number.worded) and before(_PRODUCT, text, number.start, 24):
        if "." in written and _VERSION.fullmatch(written):
            number.kind, number.readings = "version", (tuple(map(int, written.split("."))),)
        elif not before(_OPENER, text, number.start, 26):
            number.noun = "name"  # "Route 45" supports no 45 days


def _read_decade(text: str, number: Quantity) -> bool:
    """Read "the 1990s", "the '90s", "the 1800s" and "her 30s" as the spans that they are."""
    plural = _DECADE.match(text, number.end)
    lead = before(_DECADE_LEAD, text, number.start) if plural else None
    if not plural or number.value % 10 or not (lead or 1000 < number.value <= 2100):
        return False
    number.end, number.place = plural.end(), 100 if number.value % 100 == 0 and number.value < 2000 else 10
    if lead and lead["age"]:
        number.hedge = "over"
    else:
        number.kind = "year"
        number.value += 1900 if number.value < 100 else 0
    return True


def amount_at(text: str, start: int, word: str) -> Quantity | None:
    """The amount whose number starts at `start`, with `word` or, if that is blank, with a digit."""
    sign = before(_SIGN, text, start, 5)
    currency = unit_named(sign[0].rstrip().rstrip(".")) if sign else None
    if sign and currency is None and "$" in sign[0]:
        currency = UNITS["$"]
    number = number_at(text, start, word, priced=is_currency(currency))
    if number is None or number.kind == "ordinal":
        return number
    if sign and currency and is_currency(currency):
        set_unit(number, currency)
        number.start = sign.start()
    if not word and (minus := before(_MINUS, text, number.start, 9)):
        number.start, number.value = minus.start(), -number.value
    if hedge := before(_HEDGE, text, number.start):
        number.hedge = next(name for name in _HEDGES if hedge[name])
    if not word and _read_decade(text, number):
        return number
    if text[number.end : number.end + 1] == "+":
        number.hedge = "over"
    _read_unit(text, number)
    if hedge and number.unit and _LIMIT.match(hedge[0]):  # "up to 30 days" is a rule, and rounds no 28 days
        number.hedge = ""
    if number.kind == "number":
        _read_bare(text, number)
    return number
