"""A record's keys and values, written as a person would say them."""

import re
from calendar import month_name
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

from halluguard.text.spelling import respelled
from halluguard.values.amounts import MONEY_KEY, TIME_KEY

_WORD_BREAK = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_")
_CENTS = re.compile(r"(?: in)? ?\b(?:cents|pence|minor(?: units)?)\b", re.I)
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d+)?")
_MOMENT = re.compile(
    r"((?:19|20)\d\d)-(0[1-9]|1[0-2])(?:-([0-3]\d)(?:[T ](\d\d:\d\d)(?::\d\d(?:\.\d+)?)?(Z|[-+][\d:]+)?)?)?"
)
_DURATION = re.compile(
    r"P(?=.*\d)(?:(?P<year>\d+)Y)?(?:(?P<month>\d+)M)?(?:(?P<week>\d+)W)?(?:(?P<day>\d+)D)?"
    r"(?:T(?:(?P<hour>\d+)H)?(?:(?P<minute>\d+)M)?(?:(?P<second>\d+)S)?)?"
)
_CONSTANT = re.compile(r"[A-Z][A-Z_]{3,}")
_STATE_KEY = re.compile(r"(?:status|state|reason|type|result)$", re.I)
_MONTH_KEY = re.compile(r"(?:exp|birth)\w* month$", re.I)
_OPENING_HOURS = re.compile(r"(?:(?:open\w*|business|store|regular) )?(?:hours|times)", re.I)
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK_RANGE = re.compile(r"\d\d?:\d\d?(?: ?[AP]M)? ?[-–] ?\d\d?:\d\d?(?: ?[AP]M)?", re.I)
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}


@lru_cache(maxsize=4096)
def key_words(key: str) -> str:
    """A key in snake case or camel case, as words."""
    return _WORD_BREAK.sub(" ", respelled(key)).strip()


def spoken(key: str, value: str, currency: str = "") -> tuple[str, str]:
    """The field with its cents, dates, durations and constants spelled out. `currency` is a code."""
    value = " ".join(respelled(value).split())
    if _NUMBER.fullmatch(value):
        return _amount(key, value, currency)
    if moment := _MOMENT.fullmatch(value):
        return key, _moment(*moment.groups())
    if duration := _DURATION.fullmatch(value):
        parts = ((int(count), unit) for unit, count in duration.groupdict().items() if count)
        return key, " ".join(f"{count} {unit}{'s' * (count != 1)}" for count, unit in parts)
    if _CONSTANT.fullmatch(value) and _STATE_KEY.search(key):
        return key, value.lower().replace("_", " ")
    return key, value


def timetable(key: str, cells: Mapping[str, str]) -> str:
    """Opening hours by weekday, with like days together and the missing ones named. Empty for other data."""
    if not _OPENING_HOURS.fullmatch(key):  # "weekend hours" says nothing of Monday
        return ""
    hours = {day.lower(): re.sub(r":(\d)\b", r":0\1", cell) for day, cell in cells.items()}
    if not set(_DAYS).issuperset(hours) or not any(map(_CLOCK_RANGE.fullmatch, hours.values())):
        return ""
    days: dict[str, list[str]] = {}
    for day in _DAYS:
        days.setdefault(hours.get(day, "no hours (closed)"), []).append(day.title())
    parts = [f"{', '.join(names)}: {cell}" for cell, names in days.items()]
    if all(map(_CLOCK_RANGE.fullmatch, days)):  # midnight to midnight may mean all day, or closed
        return ";\n".join(parts if "0:00-0:00" in days else [*parts, "open daily, all week"])
    return ";\n".join([*parts, "not daily"])


def _amount(key: str, value: str, currency: str) -> tuple[str, str]:
    if _MONTH_KEY.search(key) and value.isdigit() and 1 <= int(value) <= 12:
        return key, f"{value} (in {month_name[int(value)]})"
    if len(value) in (10, 13) and value[0] in "12" and value.isdigit() and TIME_KEY.search(key.lower()):
        moment = datetime.fromtimestamp(int(value[:10]), UTC)
        return key, _moment(*f"{moment:%Y %m %d %H:%M} Z".split())
    if in_cents := bool(_CENTS.search(key)) and "." not in value:
        key, value = _CENTS.sub("", key).strip() or "amount", f"{int(value) / 100:.2f}"
    if currency and (in_cents or ("." in value and MONEY_KEY.search(key.lower()))):
        sign = _SIGNS.get(currency, f"{currency} ")
        value = f"-{sign}{value[1:]}" if value[0] == "-" else sign + value
    return key, value


def _moment(year: str, month: str, day: str | None, clock: str | None, zone: str | None) -> str:
    date = f"{month_name[int(month)]} {f'{int(day)}, ' if day else ''}{year}"
    return f"{date} at {clock}{' UTC' * (zone == 'Z')}" if clock else date
