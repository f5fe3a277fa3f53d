"""Verify a date, a time or a duration as the result of counting on a calendar or a clock."""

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
            working = any(word in b.written for word in _WORKING)
            for sign, word in ((1, "after"), (-1, "before")):
                for moment in _moved(first, sign * second.amount, year, working=working):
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


def _moved(moment: Quantity, seconds: float, year: int, *, working: bool) -> Iterator[date | float]:
    if moment.kind == "year":
        yield moment.value + seconds / YEAR
    elif moment.kind == "time":
        yield from (
            ((minute or 0) + seconds / 60) % 1440 for (minute,) in moment.readings if abs(seconds) < DAY
        )
    elif (day := as_date(moment, year)) and abs(seconds) >= DAY:
        months = 12 * seconds / YEAR
        if working:
            yield date.fromisoformat(str(np.busday_offset(day, int(seconds / DAY), roll="forward")))
        elif abs(months - round(months)) > 1e-6:
            yield day + timedelta(seconds=seconds)
        else:
            year, month = divmod(12 * day.year + day.month - 1 + round(months), 12)
            later = date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
            yield from (later, later - timedelta(days=1))  # a term of a year ends on the day before
