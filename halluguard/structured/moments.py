"""The dates and times that a conversation gives in other words: "tomorrow", "the 27th", "a week later"."""

import re
from calendar import day_name, monthrange
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import product

from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import DAY

_NOW = re.compile(r"\b(?:today|now|current (?:date|time|day)|the date|date:|sent:)", re.I)
_FROM_TODAY = {
    r"today|tonight|now|this (?:morning|afternoon|evening)|asap": 0,
    r"(?<!after )tomorrow": 1,
    r"day after tomorrow": 2,
    r"(?<!before )yesterday|last night": -1,
    r"day before yesterday": -2,
}
_FROM_ANY_DAY = {
    r"(?:next|following) (?:day|morning)|day after(?! tomorrow)|overnight": 1,
    r"previous day|(?:day|night) before(?! yesterday)": -1,
    r"(?:next|following) week": 7,
}
_SHIFT = re.compile(
    r"\b(?:in|for|by|within|last|past|next) $|^ ?(?:later|earlier|after|before|ago|from|back|sooner)\b", re.I
)
_WEEKDAY = re.compile(rf"\b({'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in day_name)}|weekend)s?\b", re.I)
_PERIOD = re.compile(r"\b(this|last|previous|next|the) (week|month|quarter|year)\b", re.I)
_QUARTER = re.compile(r"\bQ([1-4])\b")
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def today_in(texts: Iterable[str]) -> date:
    """The date that a system prompt or a tool gives as today's, or else the clock's."""
    for text in texts:
        for cue in _NOW.finditer(text):
            days = map(as_date, find_quantities(text[cue.end() : cue.end() + 50])[:1])
            if day := next(days, None):
                return day
    return date.today()


def days_meant(text: str, today: date, known: Iterable[date]) -> set[date]:
    """The days that a user's words name or imply. They may count from a day that is `known`."""
    quantities = find_quantities(text, vague=True)
    named = {day for quantity in quantities for day in _named(quantity, today)}
    bases = {*named, *known}
    months = {(day.year, day.month) for day in (today, _months_on(today, 1), *bases)}
    found = {*named, *_weekdays(text, today), *_ends_of_periods(text, today)}
    for quarter, year in product(_QUARTER.findall(text), {day.year for day in named} or {today.year}):
        last = 3 * int(quarter)
        found |= {date(year, last - 2, 1), date(year, last, monthrange(year, last)[1])}
    for quantity in quantities:
        if quantity.kind == "ordinal" and not quantity.worded:
            found.update(*(_valid(year, month, int(quantity.value)) for year, month in months))
    found |= {today + timedelta(days) for words, days in _FROM_TODAY.items() if _says(words, text)}
    shifts: set[float] = {days for words, days in _FROM_ANY_DAY.items() if _says(words, text)}
    shifts |= {sign * days for days in _durations(text, quantities) for sign in (1, -1)}
    for day in {today, *bases, *found}:
        with suppress(OverflowError, ValueError):
            found |= {_moved(day, days) for days in shifts}
    return found


def _says(words: str, text: str) -> bool:
    return re.search(rf"\b(?:{words})\b", text, re.I) is not None


def _valid(year: int, month: int, day: int) -> list[date]:
    with suppress(ValueError):
        return [date(year, month, day)]
    return []


def _named(quantity: Quantity, today: date) -> Iterator[date]:
    """A date without a year is in this one, or is the nearest such day. A month gives its first and last."""
    if quantity.kind == "year":
        yield from _valid(int(quantity.value), 1, 1) + _valid(int(quantity.value), 12, 31)
    for year, month, day in quantity.readings if quantity.kind == "date" else ():
        assert month
        years = [year or today.year]
        if not year and abs(month - today.month) > 2:
            years.append(today.year + (1 if month < today.month else -1))
        for each in years:
            for number in [day] if day else [1, monthrange(each, month)[1]]:
                yield from _valid(each, month, number)


def _weekdays(text: str, today: date) -> Iterator[date]:
    """People disagree on which Friday is "next Friday", so the last one and the two to come all count."""
    named = {name[:3].lower() for name in _WEEKDAY.findall(text)}
    named |= {"sat", "sun"} if "wee" in named else set()
    days = (today + timedelta(offset) for offset in range(-7, 15))
    return (day for day in days if day_name[day.weekday()][:3].lower() in named)


def _ends_of_periods(text: str, today: date) -> Iterator[date]:
    """The first and last day of "last month", as a calendar has it and as counted back from today."""
    for which, period in _PERIOD.findall(text.lower()):
        step = {"last": -1, "previous": -1, "next": 1}.get(which, 0)
        if months := _MONTHS_IN.get(period):
            first = _months_on(today.replace(day=1), step * months - (today.month - 1) % months)
            after, counted = _months_on(first, months), _months_on(today, step * months)
        else:
            first = today + timedelta(7 * step - today.weekday())
            after, counted = first + timedelta(7), today + timedelta(7 * step)
            yield first + timedelta(4)  # a working week ends on Friday
        yield from (first, after - timedelta(1), after, today, counted)


def _durations(text: str, quantities: Iterable[Quantity]) -> Iterator[float]:
    """In days, each length of time that is added or taken away."""
    for nights in re.findall(r"\b(\d{1,2})[ -]nights?\b", text):
        yield int(nights)
    for quantity in quantities:
        if quantity.noun == "nights":
            yield quantity.value
        around = text[max(0, quantity.start - 10) : quantity.start], text[quantity.end : quantity.end + 10]
        if quantity.kind == "duration" and quantity.amount >= DAY and any(map(_SHIFT.search, around)):
            yield quantity.amount / DAY


def _moved(day: date, days: float) -> date:
    """Only months and years come to a broken number of days."""
    return day + timedelta(days) if days == int(days) else _months_on(day, round(days / 30.44))


def _months_on(day: date, months: int) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
