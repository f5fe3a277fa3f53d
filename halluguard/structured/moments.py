"""The days and times that a text gives in other words: "tomorrow", "the 27th", "a week later", "at 3"."""

import re
from calendar import day_name, monthrange
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from itertools import product

from halluguard.values.elapsed import as_date, days_on, months_on, near_days
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import DAY, UNITS

_NOW = re.compile(r"\b(?:today|now|current (?:date|time|day)|the date|date:|sent:)", re.I)
_RESPELLINGS = {
    r"tonight|this (?:morning|afternoon|evening)|asap": "today",
    r"(right|from|until) now": r"\1 today",
    r"last night": "yesterday",
    r"(?:next|following) (?:day|morning)|day after(?! tomorrow)|overnight": "1 day later",
    r"previous day|(?:day|night) before(?! yesterday)": "1 day earlier",
    r"((?:next|following) week)": r"\1, 1 week later",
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
_DAY_NAME = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in day_name)
_WEEKDAY = re.compile(rf"\b(?:(last|next) )?({_DAY_NAME}|weekend)s?\b", re.I)
_PERIOD = re.compile(r"\b(this|last|previous|next|the) (week|month|quarter|year)\b", re.I)
_QUARTER = re.compile(r"\bQ([1-4])\b")
_SLASHED = re.compile(r"(?<![\w/.])(\d\d?)/(\d\d?)(?![\w/])")  # either part may be the month
_OF_TIME = re.compile(
    r"\b(?:(?:week|month|quarter|year|season)(?:s|ly)?|(?:working|business) day|spring|summer|winter"
    rf"|(?:mid|early|late|half of|after|before|every other)[ -](?:the )?(?:next|last|{_DAY_NAME}|weekend)"
    rf"|(?:first|second|third|fourth|last) (?:{_DAY_NAME}) (?:of|in))\b",
    re.I,
)
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_OFF_THE_HOUR = {"half past ": 30, "half ": 30, "quarter past ": 15, "quarter to ": -15}


class Moments:
    """What some words may mean. They may count from a day that is `known`: "the day after my flight"."""

    def __init__(self, words: str, today: date, known: Iterable[date] = ()) -> None:
        for written, plain in _RESPELLINGS.items():
            words = re.sub(rf"\b(?:{written})\b", plain, words, flags=re.I)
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
        months = {(day.year, day.month) for day in (today, months_on(today, 1), *bases)}
        found = {*named, *_weekdays(text, today), *_ends_of_periods(text, today)}
        for quarter, year in product(_QUARTER.findall(text), {day.year for day in named} or {today.year}):
            last = 3 * int(quarter)
            found |= {date(year, last - 2, 1), date(year, last, monthrange(year, last)[1])}
        for quantity in self._quantities:
            if quantity.kind == "ordinal" and not quantity.worded:
                found.update(*(_valid(year, month, int(quantity.value)) for year, month in months))
        found |= {today + timedelta(days) for days in near_days(text).values()}
        found |= {today} if _says("today", text) else set()
        starts = {*bases, *found} | ({today} if not found or _FROM_NOW.search(text) else set())
        for day, (seconds, written) in product(starts, set(self._shifts())):
            with suppress(OverflowError, ValueError):
                found.update(days_on(day, seconds, written))
        return found

    @cached_property
    def minutes(self) -> set[float]:
        """Times of day. A bare hour may be before noon or after it."""
        found: set[float] = {m or 0 for q in self._quantities if q.kind == "time" for (m,) in q.readings}
        for hour in self._quantities:
            if hour.kind in ("number", "version") and not hour.noun and 0 <= hour.value <= 24:
                lead = self._words[max(0, hour.start - 13) : hour.start].lower()
                off = sum(minutes for words, minutes in _OFF_THE_HOUR.items() if lead.endswith(words))
                minute = 60 * int(hour.value) + round(hour.value % 1 * 100) + off  # as in "10.20"
                found |= {(minute + half) % 1440 for half in (0, 720)}
        return found

    @cached_property
    def lengths(self) -> list[float]:
        """In minutes, the lengths of time that are shorter than a day."""
        return [q.amount / 60 for q in self._quantities if q.kind == "duration" and q.amount < DAY]

    @cached_property
    def is_partly_read(self) -> bool:
        """Whether a word of the calendar is left over: "mid next week", "the whole week", "monthly"."""
        read = [(q.start, q.end) for q in self._quantities if q.unit]
        read += [match.span() for match in _PERIOD.finditer(self._words)]
        found = (match.start() for match in _OF_TIME.finditer(self._words))
        return any(all(at not in range(*span) for span in read) for at in found)

    def _shifts(self) -> Iterator[tuple[float, str]]:
        """In seconds and as written, each length of time. It counts forward unless its words say not."""
        words = self._words
        for span in (q for q in self._quantities if q.kind == "duration" and q.amount >= DAY):
            around = f"{words[max(0, span.start - 10) : span.start]}|{words[span.end : span.end + 10]}"
            signs = [sign for sign, cue in ((1, _FORWARD), (-1, _BACKWARD)) if cue.search(around)]
            shifts = [sign * span.amount for sign in signs or [1] * (span.unit != UNITS["hour"])]
            if re.search(r"\|(?: off)? (?:from|starting)\b", around):  # the first day may be one of them
                shifts.append(span.amount - DAY)
            yield from ((shift, words[span.start : span.end]) for shift in shifts)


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
    first, last = -7 * bool(_PAST.search(text)), 14 if _says("next|following|after|week", text) else 7
    for which, name in set(_WEEKDAY.findall(text.lower())):
        low, high = {"last": (-13, -1), "next": (1, 14)}.get(which, (first, last))
        days = (today + timedelta(offset) for offset in range(low, high + 1))
        names = ("fri", "sat", "sun") if name == "weekend" else (name[:3],)
        yield from (day for day in days if day_name[day.weekday()].lower().startswith(names))


def _ends_of_periods(text: str, today: date) -> Iterator[date]:
    """The first and last day of "last month", as a calendar has it and as counted back from today."""
    for which, period in _PERIOD.findall(text.lower()):
        step = {"last": -1, "previous": -1, "next": 1}.get(which, 0)
        if months := _MONTHS_IN.get(period):
            first = months_on(today.replace(day=1), step * months - (today.month - 1) % months)
            after, counted = months_on(first, months), months_on(today, step * months)
        else:
            first = today + timedelta(7 * step - today.weekday())
            after, counted = first + timedelta(7), today + timedelta(7 * step)
            yield first + timedelta(4)  # a working week ends on Friday
        yield from (first, after - timedelta(1), after, today, counted)
