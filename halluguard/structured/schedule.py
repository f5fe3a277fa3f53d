"""Whether the date and the time in a call's argument are those of the conversation."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

from halluguard.structured.fields import Field
from halluguard.structured.moments import Moments, today_in
from halluguard.structured.sources import Place, Sources
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities

RANGE_END = re.compile(r"\b(?:start|end|from|to|since|until|after|before|min|max)\b")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_OFFSET = re.compile(r"(?:UTC|GMT|T\d\d:[\d:.]{2,12})([-+])(\d\d?)(?::?(\d\d))?|\dZ\b")
_ZONE_NAMES = {"ET EST EDT": "New York", "CT CST CDT": "Chicago", "MT MST MDT": "Denver", "BST UK": "London"}
_ZONE_NAMES |= {"PT PST PDT": "Los Angeles", "CEST": "Paris", "IST India": "Kolkata", "JST": "Tokyo"}
_HOURS = {"dawn|morning": (4, 12), "lunch": (11, 15), "afternoon": (12, 18), "evening|(?:to)?night": (17, 24)}
_HOURS |= {r"end of \w*\W?day|eod": (16, 24)}
_DAY_ENDS, _OFFICE_HOURS = {0, 1439}, {9 * 60, 17 * 60}  # in minutes


class Schedule:
    """The days and times of one conversation. A call that `acts` has less freedom than a search."""

    def __init__(self, fields: Sequence[Field], sources: Sources, *, acts: bool) -> None:
        self._fields, self._sources, self._acts = fields, sources, acts
        self._meant = cache(self._counted_from)

    @cached_property
    def today(self) -> date:
        return today_in(source.text for source in self._sources.all) or date.today()

    @cached_property
    def meant(self) -> Moments:
        """By the user."""
        found = ((s, day) for s in self._sources.all for day in set(_ISO_DAY.findall(s.text)))
        return self._meant(frozenset(day for source, day in found if not source.echoes(day)))

    @cached_property
    def offered(self) -> Moments:
        """A time that the model proposed is the user's to accept."""
        return Moments(self._sources.exchanges[-1].offer, self.today)

    def has_day(self, field: Field, stated: Quantity, on_record: frozenset[str]) -> bool | None:
        """Whether the user's words give it. None if they leave it open.

        What has a day `on_record` is looked up under a day that counts from that one, and from no other.
        """
        is_pinned = on_record and not self._acts
        meant = self._meant(on_record) if is_pinned else self.meant
        days = meant.days if is_pinned else meant.days | meant.edges
        starts, minute = self._starts(field), _minute(field)
        if not (day := as_date(stated, self.today.year)):
            is_meant = any((each.year, each.month, None) in stated.readings for each in days)
            return is_meant or (False if self._acts else None)  # a search may go through the months between
        near = {(day - each).days for each in days}
        is_window = not self._acts and RANGE_END.search(field.key)  # it may end today, or after its last day
        is_all_day = any(other.key.endswith("all day") and other.value for other in field.siblings)
        if 0 in near or (1 in near and starts and (is_window or is_all_day or minute < starts[-1])):
            return True
        if is_window:
            return day == self.today if days else None
        gaps = [1440 * off + minute - own for off in near & {1, -1} for own in meant.minutes]
        if ":" in field.wording and gaps and not self._zone_gaps.isdisjoint(gaps):
            return True
        is_between = field.is_item and min(near, default=0) < 0 < max(near, default=0)  # "Monday to Friday"
        return None if is_between or (not on_record and meant.leaves_open(day)) else False

    def has_time(self, field: Field, time: Quantity) -> bool | None:
        """Whether it was given. None if it is left open."""
        meant, own, starts = self.meant, {minute or 0 for (minute,) in time.readings}, self._starts(field)
        given = {*self._times, *meant.minutes, *self.offered.minutes}
        for length in meant.lengths[-2:]:
            given |= {minute + sign * length for minute in (*self._times, *starts) for sign in (1, -1)}
        gaps = {(minute - each) % 1440 for minute in own for each in given}
        if 0 in gaps or own & _DAY_ENDS or gaps & {gap % 1440 for gap in self._zone_gaps}:
            return True
        if starts and not meant.lengths and len({minute % 720 for minute in meant.minutes}) < 2:
            return None  # nobody said when it ends
        words = self._sources.user_words
        parts = [hours for part, hours in _HOURS.items() if re.search(rf"\b(?:{part})\b", words, re.I)]
        is_default = own & _OFFICE_HOURS or (_ISO_DAY.match(field.wording) and not self._times)
        is_open = any(first <= minute / 60 <= last for first, last in parts for minute in own)
        is_open = is_open if parts else bool(is_default or self._sources.leaves_choice)
        return None if not meant.minutes and (is_open or not self._acts) else False

    def places(self, written: str) -> list[Place]:
        """Where a date stands, as it is written or in another form."""
        found = ((s, s.text.find(written)) for s in self._sources.all if _ISO_DAY.fullmatch(written))
        if not (places := [Place(source, at, at + len(written)) for source, at in found if at >= 0]):
            findings = (finding for finding in self._sources.findings(written) if finding.status == "same")
            places = self._sources.places(span[0] for finding in findings for span in finding.sources)
        return [place for place in places if not place.source.echoes(written)]

    def _counted_from(self, known: Iterable[str]) -> Moments:
        days = {as_date(quantity) for written in known for quantity in find_quantities(written)}
        return Moments(self._sources.user_words, self.today, {day for day in days if day} - {self.today})

    @cached_property
    def _times(self) -> set[int]:
        return {minute or 0 for q in self._sources.quantities if q.kind == "time" for (minute,) in q.readings}

    @cached_property
    def _zone_gaps(self) -> set[float]:
        """In minutes, how far apart the time zones are that the call or the conversation names."""
        texts = [*(s.text for s in self._sources.all), *(field.wording for field in self._fields)]
        text = " ".join(texts).replace("_", " ")
        found = {float(f"{sign}1") * (60 * int(h or 0) + int(m or 0)) for sign, h, m in _OFFSET.findall(text)}
        pairs = re.findall(r"\b(?=(([A-Z]\w+)(?: [A-Z]\w+)?))", text)
        for name in _zones().keys() & {name for pair in pairs for name in pair}:
            seasons = (ZoneInfo(_zones()[name]).utcoffset(datetime(self.today.year, m, 1)) for m in (1, 7))
            found |= {offset / timedelta(minutes=1) for offset in seasons if offset is not None}
        return {one - other for one in found for other in found}

    def _starts(self, field: Field) -> list[int]:
        """For the end of a period, the time of day at which it starts. Each may be an object of its own."""
        is_nested = field.record.label == "end"
        if not (is_nested or re.search(r"\b(?:end|to\b|until|before|max)", field.key)):
            return []
        near = (f for f in self._fields[:100] if f.record.label == "start") if is_nested else field.siblings
        earlier = (other for other in near if other.start < field.start)
        return [_minute(other) for other in earlier if other.quantity and other.quantity.readings]


@cache
def _zones() -> dict[str, str]:
    """The time zones by the names that people use: "Madrid", "Pacific", "ET"."""
    found = {zone.rpartition("/")[2].replace("_", " "): zone for zone in sorted(available_timezones())}
    short = ((name, city) for names, city in _ZONE_NAMES.items() for name in names.split() if city in found)
    return found | {name: found[city] for name, city in short}


def _minute(field: Field) -> int:
    """A date alone stands for midnight."""
    times = (quantity for quantity in find_quantities(field.wording) if quantity.kind == "time")
    return next((time.readings[0][0] or 0 for time in times), 0)
