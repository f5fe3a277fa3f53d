"""The days and times that a text gives in other words: "tomorrow", "the 27th", "a week later", "at 3"."""

import re
from calendar import day_name, monthrange
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise, product

from halluguard.values.dates import MONTH
from halluguard.values.elapsed import as_date, days_on, months_on, near_days
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import DAY, UNITS

_NOW = re.compile(r"\b(?:today|now|current (?:date|time|day)|the date|date:|sent:)", re.I)
_DAY_NAME = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in day_name)
_RESPELLINGS = {
    r"tonight|this (?:morning|afternoon|evening)|asap": "today",
    r"(right|from|until) now": r"\1 today",
    r"last night": "yesterday",
    r"(the )?(week|month) after next": r"subsequent \2",
    r"(?:next|following) (?:day|morning)|day after(?! tomorrow)|overnight": "1 day later",
    r"previous day|(?:day|night) before(?! yesterday)": "1 day earlier",
    r"((?:next|following) week)": r"\1, 1 week later",
    r"((?:last|previous) (week|month|year))": r"\1, 1 \2 ago",
    r"(year|month|quarter)[ -]to[ -]date": r"this \1",
    r"(year|month|quarter|week)[ -]end": r"end of this \1",
    r"(?:for|over|throughout) ((?-i:[A-Z])[a-z]+)": r"during \1",
    r"net[ -]?(\d{1,3})": r"in \1 days",
    r"(\d\d?)[ -]nights?": r"\1 days later",
    r"(\w+) ['’]([4-9]\d)": r"\1 19\2",
    r"(\w+) ['’]([0-3]\d)": r"\1 20\2",
    rf"(?:{_DAY_NAME}),? ((?:the )?\d\d?(?:st|nd|rd|th|/\d+|(?: of)? {MONTH})|{MONTH} \d\d?)": r"\1",
    r"christmas eve": "December 24",
    r"christmas(?: day)?": "December 25",
    r"new year['’]?s eve": "December 31",
    r"new year['’]?s(?: day)?": "January 1",
    r"valentine['’]?s(?: day)?": "February 14",
    r"halloween": "October 31",
    r"thanksgiving": "fourth Thursday of November",
}
_FORWARD = re.compile(r"\b(?:in|for|by|within|next) \||\| (?:later|after|from|back)\b", re.I)
_BACKWARD = re.compile(r"\b(?:by|last|past) \||\| (?:earlier|before|ago|back|sooner)\b", re.I)
_FROM_NOW = re.compile(r"\b(?:in|within|last|past|next) \|(?! of\b)|\| ago\b", re.I)
_RECURRING = re.compile(
    r"\b(?:(?:every|each) (?:other )?(week|month|quarter|\w+day)|(week|month|quarter)ly)\b"
)
_PAST = re.compile(
    r"\b(?:last|past|previous|since|was|were|did|had|ran|went|drove|took|paid|got|came|spent|\w{3,}ed)\b",
    re.I,
)
_NTH = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
_WEEKDAY = re.compile(rf"\b(?:(next|{'|'.join(_NTH)}) )?({_DAY_NAME}|weekend)s?\b( (?:of|in)\b)?", re.I)
_OF_MONTH = re.compile(rf" (?:day )?of (?:{MONTH}|(?:the|this|next|last|each|every) month)", re.I)
_STEPS = {"last": -1, "previous": -1, "this": 0, "the": 0, "next": 1, "subsequent": 2}
_PERIOD = re.compile(rf"\b({'|'.join(_STEPS)}) (week|month|quarter|year)\b", re.I)
_EDGE = re.compile(r"\b(?:end|start|beginning|last day|whole|all) of\b", re.I)
_RANGE = re.compile(r"\| through \||between \| and \|", re.I)
_QUARTER = re.compile(r"\bQ([1-4])\b")
_SLASHED = re.compile(r"(?<![\w/.])(\d\d?)/(\d\d?)(?![\w/])")  # either part may be the month
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_OFF_THE_HOUR = {"half past ": 30, "half ": 30, "quarter past ": 15, "quarter to ": -15}
_MOST_REPEATS = 12

Period = tuple[date, date]  # its first day and its last


class Moments:
    """What some words may mean. They may count from a day that is `known`: "the day after my flight"."""

    def __init__(self, words: str, today: date, known: Iterable[date] = ()) -> None:
        for written, plain in _RESPELLINGS.items():
            words = re.sub(rf"\b(?:{written})\b", plain, words, flags=re.I)
        self._words, self._today, self._known = words, today, known
        self._quantities = find_quantities(words, vague=True)

    @cached_property
    def named(self) -> set[date]:
        """The days that it picks out with no counting."""
        text, today = self._words, self._today
        dates = [reading for q in self._quantities if q.kind == "date" for reading in q.readings]
        dates += [(None, *map(int, pair[::way])) for pair in _SLASHED.findall(text) for way in (1, -1)]
        found = {
            day for y, m, d in dates if m and d for year in self._years(y, m) for day in _valid(year, m, d)
        }
        near = (today, months_on(today, 1), *found, *self._known)
        for nth in (q for q in self._quantities if q.kind == "ordinal"):
            is_placed = _OF_MONTH.match(text, nth.end) and self._periods
            for day in [first for first, _ in self._periods] if is_placed else near * (not nth.worded):
                found.update(_valid(day.year, day.month, int(nth.value)))
        found |= {*self._weekdays(), *(today + timedelta(days) for days in near_days(text).values())}
        return found | ({today} if re.search(r"\btoday\b", text, re.I) else set())

    @cached_property
    def days(self) -> set[date]:
        found = set(self.named)
        for seconds, written, starts in self._shifts():
            for day in starts:
                with suppress(OverflowError, ValueError):
                    found.update(days_on(day, seconds, written))
        return found

    @cached_property
    def edges(self) -> set[date]:
        """Where its periods begin and end. A week may end on Friday, and this one runs into the next."""
        found = {day for period in self._periods for day in period}
        found |= {first + timedelta(4) for first, last in self._periods if (last - first).days == 6}
        return found | {last + timedelta(1) for first, last in self._periods if first <= self._today <= last}

    def leaves_open(self, day: date) -> bool:
        """Whether a day is in a range of days, or in a week or a month of which it picks none."""
        for low, high in pairwise(self._quantities):
            first, last = (as_date(end, self._today.year) for end in (low, high))
            around = f"{self._words[: low.start][-8:]}|{self._words[low.end : high.start]}|"
            if first and last and first < day < last and _RANGE.search(around):
                return True
        short = (p for p in self._periods if p[0] <= day <= p[1] and (p[1] - p[0]).days <= 31)
        is_open = any(all(not first <= each <= last for each in self.named) for first, last in short)
        return is_open and not _EDGE.search(self._words)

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
    def _periods(self) -> list[Period]:
        """The weeks, months, quarters and years that it names."""
        today, years = self._today, {int(q.value) for q in self._quantities if q.kind == "year"}
        dates = [reading for q in self._quantities if q.kind == "date" for reading in q.readings]
        spans = [(year, 1, 12) for year in years]  # each is a year, a first month and a number of months
        spans += [(year, m, 1) for y, m, day in dates if m and not day for year in self._years(y, m)]
        quarters = product(years or [today.year], map(int, _QUARTER.findall(self._words)))
        spans += [(year, 3 * quarter - 2, 3) for year, quarter in quarters]
        found = []
        for which, name in _PERIOD.findall(self._words.lower()):
            if months := _MONTHS_IN.get(name):
                first = months_on(today, _STEPS[which] * months - (today.month - 1) % months)
                spans.append((first.year, first.month, months))
            else:
                first = today + timedelta(7 * _STEPS[which] - today.weekday())
                found.append((first, first + timedelta(6)))
        for year, month, months in spans:
            last = month + months - 1
            found.append((date(year, month, 1), date(year, last, monthrange(year, last)[1])))
        return found

    def _years(self, year: int | None, month: int) -> list[int]:
        """A date without a year is in this one, or is the nearest such day."""
        today = self._today
        is_far = abs(month - today.month) > 2
        return [year] if year else [today.year, today.year + is_far * (1 if month < today.month else -1)]

    def _weekdays(self) -> Iterator[date]:
        """People disagree on which Friday is "next Friday", so the two to come both count."""
        text, today = self._words.lower(), self._today
        usual = -7 * bool(_PAST.search(text)), 14 if re.search("next|following|after|week", text) else 7
        for which, name, is_placed in set(_WEEKDAY.findall(text)):
            names = ("fri", "sat", "sun") if name == "weekend" else (name[:3],)
            low, high = {"last": (-13, -1), "next": (1, 14)}.get(which, usual)
            is_nth = is_placed and which in _NTH  # "the first Monday in August"
            weeks = [
                (first, last) for first, last in self._periods if ((last - first).days > 6) == bool(is_nth)
            ]
            for first, last in weeks + [(today + timedelta(low), today + timedelta(high))] * (not is_nth):
                within = (first + timedelta(offset) for offset in range((last - first).days + 1))
                days = [day for day in within if day_name[day.weekday()].lower().startswith(names)]
                yield from [days[_NTH[which]]] if is_nth else days

    def _shifts(self) -> Iterator[tuple[float, str, set[date]]]:
        """Each length of time, in seconds and as written, with the days that it may count from.

        It counts forward unless its words say not.
        """
        words, said, today = self._words, self.named, {self._today}
        for span in (q for q in self._quantities if q.kind == "duration" and q.amount >= DAY):
            around = f"{words[max(0, span.start - 10) : span.start]}|{words[span.end : span.end + 10]}"
            signs = [sign for sign, cue in ((1, _FORWARD), (-1, _BACKWARD)) if cue.search(around)]
            shifts = [sign * span.amount for sign in signs or [1] * (span.unit != UNITS["hour"])]
            if re.search(r"\|(?: off)? (?:from|starting)\b", around):  # the first day may be one of them
                shifts.append(span.amount - DAY)
            starts = said | today if _FROM_NOW.search(around) else {*self._known, *(said or today)}
            starts |= self.edges if span.amount > 7 * DAY else set()  # "the same quarter a year before"
            yield from ((shift, words[span.start : span.end], starts) for shift in shifts)
        for name in set(map("".join, _RECURRING.findall(words.lower()))):
            seconds = UNITS["month"].factor * _MONTHS_IN[name] if name in _MONTHS_IN else 7 * DAY
            yield from ((times * seconds, "", said) for times in range(1, _MOST_REPEATS + 1))


def today_in(texts: Iterable[str]) -> date | None:
    """The date that a system prompt or a tool gives as today's."""
    after = (text[cue.end() : cue.end() + 50] for text in texts for cue in _NOW.finditer(text))
    return first_date(quantity for words in after for quantity in find_quantities(words)[:1])


def first_date(quantities: Iterable[Quantity]) -> date | None:
    return next(filter(None, map(as_date, quantities)), None)


def _valid(year: int, month: int, day: int) -> list[date]:
    with suppress(ValueError):
        return [date(year, month, day)]
    return []
