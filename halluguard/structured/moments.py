"""The days and times that a text gives in other words: "tomorrow", "the 27th", "a week later", "at 3"."""

import re
from calendar import day_name, monthrange
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from itertools import product

from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import DAY

_NOW = re.compile(r"\b(?:today|now|current (?:date|time|day)|the date|date:|sent:)", re.I)
_FROM_TODAY = {
    r"today|tonight|(?:right|from|until) now|this (?:morning|afternoon|evening)|asap": 0,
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
_RESPELLINGS = {
    r"christmas eve": "December 24",
    r"christmas": "December 25",
    r"new year['’]?s eve": "December 31",
    r"new year['’]?s day": "January 1",
    r"(year|month|quarter)[ -]to[ -]date": r"this \1",
    r"net[ -]?(\d{1,3})": r"in \1 days",
    r"(\d\d?)[ -]nights?": r"\1 days later",
    r"(\w+) ['’]([4-9]\d)": r"\1 19\2",
    r"(\w+) ['’]([0-3]\d)": r"\1 20\2",
}
_FORWARD = re.compile(r"\b(?:in|for|by|within|next) \||\| (?:later|after|from|back)\b", re.I)
_BACKWARD = re.compile(r"\b(?:by|last|past) \||\| (?:earlier|before|ago|back|sooner)\b", re.I)
_FROM_NOW = re.compile(r"\b(?:(?:in|within|last|past|next) (?:\w+ )?(?:day|week|month|year)|ago\b)", re.I)
_PAST = re.compile(r"\b(?:last|past|previous|since|was|were|did|had|\w{3,}ed)\b", re.I)
_WEEKDAY = re.compile(rf"\b({'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in day_name)}|weekend)s?\b", re.I)
_PERIOD = re.compile(r"\b(this|last|previous|next|the) (week|month|quarter|year)\b", re.I)
_QUARTER = re.compile(r"\bQ([1-4])\b")
_SLASHED = re.compile(r"(?<![\w/.])(\d\d?)/(\d\d?)(?![\w/])")  # either part may be the month
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_OFF_THE_HOUR = {"half past ": 30, "quarter past ": 15, "quarter to ": -15}


class Moments:
    """What some words may mean. They may count from a day that is `known`: "the day after my flight"."""

    def __init__(self, words: str, today: date, known: Iterable[date] = ()) -> None:
        for written, plain in _RESPELLINGS.items():
            words = re.sub(rf"\b{written}\b", plain, words, flags=re.I)
        self._words, self._today, self._known = words, today, known
        self._quantities = find_quantities(words, vague=True)

    @cached_property
    def days(self) -> set[date]:
        text, today = self._words, self._today
        slashed = [
            Quantity(0, 0, "date", readings=((None, month, day),))
            for pair in _SLASHED.findall(text)
            for month, day in (map(int, pair), map(int, pair[::-1]))
            if 0 < month <= 12 and day
        ]
        named = {day for quantity in self._quantities + slashed for day in _named(quantity, today)}
        bases = {*named, *self._known}
        months = {(day.year, day.month) for day in (today, _months_on(today, 1), *bases)}
        found = {*named, *_weekdays(text, today), *_ends_of_periods(text, today)}
        for quarter, year in product(_QUARTER.findall(text), {day.year for day in named} or {today.year}):
            last = 3 * int(quarter)
            found |= {date(year, last - 2, 1), date(year, last, monthrange(year, last)[1])}
        for quantity in self._quantities:
            if quantity.kind == "ordinal" and not quantity.worded:
                found.update(*(_valid(year, month, int(quantity.value)) for year, month in months))
        found |= {today + timedelta(days) for words, days in _FROM_TODAY.items() if _says(words, text)}
        shifts = {*(days for words, days in _FROM_ANY_DAY.items() if _says(words, text)), *self._shifts()}
        starts = {*bases, *found} | ({today} if not found or _FROM_NOW.search(text) else set())
        for day, days in product(starts, shifts):
            with suppress(OverflowError, ValueError):
                found.add(_moved(day, days))
        return found

    @cached_property
    def minutes(self) -> set[float]:
        """Times of day. A bare hour may be before noon or after it."""
        found: set[float] = {m or 0 for q in self._quantities if q.kind == "time" for (m,) in q.readings}
        for hour in self._quantities:
            if hour.kind == "number" and not hour.noun and hour.value in range(25):
                lead = self._words[max(0, hour.start - 13) : hour.start].lower()
                off = sum(minutes for words, minutes in _OFF_THE_HOUR.items() if lead.endswith(words))
                found |= {(60 * hour.value + off + half) % 1440 for half in (0, 720)}
        return found

    @cached_property
    def lengths(self) -> list[float]:
        """In minutes, the lengths of time that are shorter than a day."""
        return [q.amount / 60 for q in self._quantities if q.kind == "duration" and q.amount < DAY]

    def _shifts(self) -> Iterator[float]:
        """In days, each length of time that is added or taken away."""
        for span in (q for q in self._quantities if q.kind == "duration" and q.amount >= DAY):
            around = (
                f"{self._words[max(0, span.start - 10) : span.start]}|{self._words[span.end : span.end + 10]}"
            )
            signs = ((1, _FORWARD), (-1, _BACKWARD))
            yield from (sign * span.amount / DAY for sign, cue in signs if cue.search(around))
            if re.search(r"\|(?: off)? (?:from|starting)\b", around):  # the first day may be one of them
                yield from (span.amount / DAY, span.amount / DAY - 1)


def today_in(texts: Iterable[str]) -> date:
    """The date that a system prompt or a tool gives as today's, or else the clock's."""
    for text in texts:
        for cue in _NOW.finditer(text):
            days = map(as_date, find_quantities(text[cue.end() : cue.end() + 50])[:1])
            if day := next(days, None):
                return day
    return date.today()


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
    """People disagree on which Friday is "next Friday", so the two to come both count."""
    named = {name[:3].lower() for name in _WEEKDAY.findall(text)}
    named |= {"sat", "sun"} if "wee" in named else set()
    first = -7 if _PAST.search(text) else int(_says(r"next \w+day", text))
    last = 14 if _says("next|following|after|week", text) else 7
    days = (today + timedelta(offset) for offset in range(first, last + 1))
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


def _moved(day: date, days: float) -> date:
    """Only months and years come to a broken number of days."""
    return day + timedelta(days) if days == int(days) else _months_on(day, round(days / 30.44))


def _months_on(day: date, months: int) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
