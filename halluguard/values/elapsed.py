"""Verify a date, a time or a duration as the result of counting on a calendar or a clock."""

import re
from calendar import monthrange
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import permutations

import numpy as np

from halluguard.values.arithmetic import MOMENTS, Derivation, Pool, Results, first_unlikely
from halluguard.values.quantity import Quantity
from halluguard.values.units import DAY, YEAR

_ANY_YEAR = 2001  # for dates that give none
_WORKING = ("business", "working")
_DAYS_ON = {
    "day after tomorrow": 2,
    "tomorrow": 1,
    "next day": 1,
    "yesterday": -1,
    "day before yesterday": -2,
}
_NEAR_DAY = re.compile(rf"\b(?:{'|'.join(_DAYS_ON).replace(' ', '[ -]')})\b", re.I | re.A)


def derive_elapsed(claim: Quantity, pools: Sequence[Pool]) -> Derivation | None:
    """The time between two moments of a pool, or the moment some time before or after another."""
    if claim.kind == "duration":
        size, step = claim.value, claim.place
        slack = (
            max(step / 2, 0.1 * size * bool(claim.hedge)) if claim.unit and claim.unit.factor > DAY else 0.01
        )
    elif claim.kind not in MOMENTS or (position := _position(claim, claim)) is None:
        return None
    else:
        size, step, slack = position, 5 if claim.kind == "time" else 1, 0.01
    attempts = (Results.listing(list(_results(claim, pool))) for pool in pools)
    return first_unlikely(attempts, size - slack, size + slack, max(step, 2 * slack))


def as_date(quantity: Quantity, year: int | None = None) -> date | None:
    """A date that names its day. `year` stands in if it names none."""
    with suppress(ValueError):
        if quantity.kind == "date" and (reading := quantity.readings[0])[2] and (year := reading[0] or year):
            return date(year, reading[1] or 1, reading[2])
    return None


def near_days(text: str) -> dict[str, int]:
    """Each word such as "yesterday", with the days that it counts on or, if negative, back."""
    return {words: _DAYS_ON[words.lower().replace("-", " ")] for words in _NEAR_DAY.findall(text)}


def months_on(day: date, months: int) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def days_on(day: date, seconds: float, written: str) -> list[date]:
    """Where a length of time leads from a day. The way it is `written` may say to skip weekends."""
    months = 12 * seconds / YEAR
    if any(word in written for word in _WORKING):
        return [date.fromisoformat(str(np.busday_offset(day, int(seconds / DAY), roll="forward")))]
    if abs(months - round(months)) > 1e-6:
        return [day + timedelta(seconds=seconds)]
    later = months_on(day, round(months))
    return [later, later - timedelta(days=1)]  # a term of a year ends on the day before


def _position(claim: Quantity, moment: Quantity | date) -> float | None:
    """As a number of years, days or minutes. The year counts only if the claim gives one."""
    if isinstance(moment, Quantity) and moment.kind != "date":
        return moment.value if moment.kind == "year" else moment.readings[0][0]
    day = moment if isinstance(moment, date) else as_date(moment, _ANY_YEAR)
    if day is None:
        return None
    return (day if claim.readings[0][0] else day.replace(year=2000)).toordinal()


def _results(claim: Quantity, pool: Pool) -> Iterator[tuple[float, Derivation]]:
    years = [o.quantity.readings[0][0] for o in pool if o.quantity.kind == "date"]
    year = next(filter(None, [*years, claim.kind == "date" and claim.readings[0][0]]), _ANY_YEAR)
    for a, b in permutations(pool, 2):
        first, second = a.quantity, b.quantity
        if claim.kind == "duration" and claim.unit and first.kind == second.kind in MOMENTS:
            formula = f"the time from {a.written} to {b.written}"
            for seconds in _between(first, second, year):
                yield seconds / claim.unit.factor, Derivation(formula, (a, b))
        elif (
            first.kind == claim.kind in MOMENTS
            and second.kind == "duration"
            and 0 < second.amount < 200 * YEAR
        ):
            for sign in [b.direction] if b.direction else (1, -1):
                word = "after" if sign > 0 else "before"
                for moment in _moved(first, sign * second.amount, year, b.written):
                    position = _position(claim, moment) if isinstance(moment, date) else moment
                    yield position or 0, Derivation(f"{b.written} {word} {a.written}", (a, b))


def _between(first: Quantity, second: Quantity, year: int) -> Iterator[float]:
    if first.kind == "year":
        yield (second.value - first.value) * YEAR
    elif first.kind == "time":
        yield ((second.readings[-1][0] or 0) - (first.readings[0][0] or 0)) % 720 * 60.0
        if len(first.readings) == len(second.readings) == 1:
            yield ((second.readings[0][0] or 0) - (first.readings[0][0] or 0)) % 1440 * 60.0
    elif (start := as_date(first, year)) and (end := as_date(second, year)):
        yield (end - start).days * DAY


def _moved(moment: Quantity, seconds: float, year: int, written: str) -> Iterator[date | float]:
    if moment.kind == "year":
        yield moment.value + seconds / YEAR
    elif moment.kind == "time":
        yield from (
            ((minute or 0) + seconds / 60) % 1440 for (minute,) in moment.readings if abs(seconds) < DAY
        )
    elif (day := as_date(moment, year)) and abs(seconds) >= DAY:
        yield from days_on(day, seconds, written)
