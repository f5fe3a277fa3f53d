"""Dates and clock times. They are matched by pattern because dateutil parses a date but cannot find one."""

import re
from dataclasses import replace

from halluguard.values.quantity import Quantity, Reading
from halluguard.values.units import unit_at

MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
MONTH = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept)"
_MONTH_NUMBER = {name[:3]: number for number, name in enumerate(MONTHS, 1)}

_NAME = rf"(?P<month>{MONTH})(?![a-z])"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?(?![\w%]|[:.]\d|,\d{3}\b)"
_DAYS = rf"(?P<day>{_DAY})(?:(?: ?[-–] ?| to | and | through )(?P<last>{_DAY}))?"
_YEAR = r"(?:\.?(?: ?, ?| of |[ -])(?P<year>[12]\d{3})(?!\w))?"
_MONTH_FIRST = re.compile(rf"{_NAME}(?:\.? (?:the )?{_DAYS})?{_YEAR}", re.I)
_DAY_FIRST = re.compile(rf"{_DAYS}(?: of |[ -]){_NAME}{_YEAR}", re.I)
_ISO = re.compile(r"([12]\d{3})([-/.])(\d\d?)\2(\d\d?)(?!\d|\.\d)")
_ISO_MONTH = re.compile(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])(?![\d-])")
_NUMERIC = re.compile(r"(\d\d?)(?:/(\d\d?)/(\d{4}|\d\d)|[-.](\d\d?)[-.]([12]\d{3}))(?!\d)")
_BEFORE_MONTH = re.compile(
    r"\b(?:in|of|by|since|until|till|from|to|through|last|next|this|early|late|mid|during|between|and|before|after)"
    r"[ -]$",
    re.I,
)
_CLOCK = re.compile(
    r"(?P<hour>2[0-4]|[01]?\d)(?:(?P<mark>[:.])(?P<minute>[0-5]?\d)(?::[0-5]\d(?:\.\d{1,9})?)?)?(?!\d)"
    r"(?:\s?(?P<half>[ap])(?:\. ?m\b\.?|m\b)|(?P<clock> o['’]clock))?",
    re.I,
)
_PART_OF_DAY = re.compile(r" (?:in the (?:(morning)|afternoon|evening)|at night)\b", re.I)
NAMED_TIMES = {"noon": 720, "midday": 720, "midnight": 0}


def _dated(start: int, end: int, *readings: Reading) -> list[Quantity]:
    valid = [
        r for r in dict.fromkeys(readings) if 1 <= (r[1] or 0) <= 12 and (r[2] is None or 1 <= r[2] <= 31)
    ]
    return [Quantity(start, end, "date", numeral=(start, end), readings=tuple(valid))] if valid else []


def _written(text: str, match: re.Match[str]) -> list[Quantity]:
    """The date in "May 3, 2024", or both of those in "3-5 May"."""
    name, (start, end) = match["month"], match.span()
    month = _MONTH_NUMBER.get(name[:3].lower())
    year = int(match["year"]) if match["year"] else None
    placed = _BEFORE_MONTH.search(text, max(0, start - 9), start) is not None
    if name in ("may", "march", "mar") and placed + bool(year) + bool(match["day"]) < 2:  # "2 may apply"
        return []
    if not match["day"]:
        return _dated(start, end, (year, month, None)) if year or (placed and name.lower() in MONTHS) else []
    day, last = (int(match[part].lower().rstrip("stndrh")) if match[part] else 0 for part in ("day", "last"))
    if not last:
        return _dated(start, end, (year, month, day))
    first_end = match.end("day")
    if match.re is _MONTH_FIRST and (
        last <= day or unit_at(text, end + 1) or (not year and _DAY_FIRST.match(text, match.start("last")))
    ):
        return _dated(start, first_end, (None, month, day))
    if last <= day:
        return []
    return _dated(start, first_end, (year, month, day)) + _dated(
        match.start("last"), end, (year, month, last)
    )


def dates_at(text: str, start: int) -> list[Quantity]:
    """The date that starts at `start`, or the two ends of a range of days, or nothing."""
    if not text[start].isdigit():
        return _written(text, match) if (match := _MONTH_FIRST.match(text, start)) else []
    if match := _ISO.match(text, start):
        return _dated(start, match.end(), (int(match[1]), int(match[3]), int(match[4])))
    if (match := _ISO_MONTH.match(text, start)) and int(match[2]) != (int(match[1]) + 1) % 100:  # not 2010-11
        return _dated(start, match.end(), (int(match[1]), int(match[2]), None))
    if match := _NUMERIC.match(text, start):
        first, second, year = int(match[1]), int(match[2] or match[4]), int(match[3] or match[5])
        year += 0 if year > 99 else 2000 if year < 50 else 1900
        return _dated(start, match.end(), (year, first, second), (year, second, first))
    return _written(text, match) if (match := _DAY_FIRST.match(text, start)) else []


def either_half(minute: int) -> tuple[Reading, ...]:
    """The readings of a time that does not say am or pm."""
    return (minute % 720,), (minute % 720 + 720,)


def time_at(text: str, start: int) -> Quantity | None:
    """The clock time that starts at `start`: "5 pm", "5.30pm", "17:00", and the "17:0" of some records."""
    match = _CLOCK.match(text, start)
    if not match:
        return None
    hour, end, half = int(match["hour"]), match.end(), (match["half"] or "").lower()
    if not half and (part := _PART_OF_DAY.match(text, end)):
        half, end = "a" if part[1] else "p", part.end()
    short_minute = len(match["minute"] or "00") == 1
    if not (half or match["clock"]) and (match["mark"] != ":" or (short_minute and match["minute"] != "0")):
        return None
    minute = hour % 24 * 60 + int(match["minute"] or 0)
    if half and 1 <= hour <= 12:
        readings = (either_half(minute)[half == "p"],)
    elif hour > 12 or match["hour"][0] == "0" or short_minute or text[start - 1 : start] == "T":
        readings = ((minute,),)
    else:
        return Quantity(start, end, "time", numeral=match.span("hour"), readings=either_half(minute))
    return Quantity(start, end, "time", numeral=match.span("hour"), readings=readings)


def spoken_time(text: str, hour: Quantity) -> Quantity | None:
    """The time that starts with a number in words: "five pm", "nine in the morning"."""
    digits = f"{hour.value:.0f}"
    time = time_at(digits + text[hour.end : hour.end + 20], 0) if hour.kind == "number" else None
    if time is None:
        return None
    return replace(
        time, start=hour.start, end=hour.end + time.end - len(digits), numeral=hour.numeral, worded=True
    )


def settle_range(text: str, low: Quantity, high: Quantity) -> None:
    """Where one end of a range is on the 24-hour clock, so is the other: "8:30-21:30"."""
    for known, other in ((low, high), (high, low)):
        if len(known.readings) < len(other.readings) and text[known.end - 1].isdigit() and not other.worded:
            other.readings = (other.readings[text[slice(*other.numeral)] == "12"],)
