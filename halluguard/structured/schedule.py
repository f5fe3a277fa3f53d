"""Whether the date and the time in a call's argument are those of the conversation."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property

from halluguard.structured.fields import Field
from halluguard.structured.moments import Moments, today_in
from halluguard.structured.sources import Place, Sources
from halluguard.text.language import is_foreign
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities

RANGE_END = re.compile(r"\b(?:start|end|from|to|since|until|after|before|min|max)\b")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_IN_UTC = ("Z", "+00:00")
_ZONE = re.compile(r"\b(?:[ECMP][SD]?T|UTC|GMT|BST|CES?T|IST|Pacific|Eastern|Central|[A-Z][a-z]+ time)\b")
_PART_OF_DAY = re.compile(
    r"\b(?:dawn|morning|lunch|afternoon|evening|(?:to)?night|end of \w*\W?day|eod)\b", re.I
)
_HOLIDAY = re.compile(
    r"\b(?:[A-Z][\w'’]+ (?:Day|Eve)|(?:Black|Good) Friday|(?i:christmas|new year|easter|thanksgiving"
    r"|halloween|diwali|eid|hanukkah|passover))\b"
)
_DAY_ENDS, _OFFICE_HOURS = {0, 1439}, {9 * 60, 17 * 60}  # in minutes


class Schedule:
    """The days and times of one conversation. A call that `acts` has less freedom than a search."""

    def __init__(self, fields: Sequence[Field], sources: Sources, *, acts: bool) -> None:
        self._fields, self._sources, self._acts = fields, sources, acts

    @cached_property
    def today(self) -> date:
        return today_in(source.text for source in self._sources.all)

    @cached_property
    def meant(self) -> Moments:
        """By the user."""
        known = set()
        for source in self._sources.all:
            for written in (day for day in set(_ISO_DAY.findall(source.text)) if not source.echoes(day)):
                with suppress(ValueError):
                    known.add(date.fromisoformat(written))
        return Moments(self._sources.user_words, self.today, known - {self.today})

    @cached_property
    def offered(self) -> Moments:
        """A time that the model proposed is the user's to accept."""
        return Moments(self._sources.exchanges[-1].offer, self.today)

    @cached_property
    def is_unread(self) -> bool:
        """Whether the user's last message may give a day in words that no rule reads."""
        reply = self._sources.exchanges[-1].reply
        if any(as_date(quantity, self.today.year) for quantity in find_quantities(reply)):
            return False
        return bool(Moments(reply, self.today).is_partly_read or _HOLIDAY.search(reply) or is_foreign(reply))

    def has_day(self, field: Field, stated: Quantity) -> bool | None:
        """Whether the user's words give it. None if they leave it open."""
        days, starts, minute = self.meant.days, self._starts(field), _minute(field)
        if not (day := as_date(stated, self.today.year)):
            is_meant = any((meant.year, meant.month, None) in stated.readings for meant in days)
            return is_meant or (False if self._acts else None)  # a search may go through the months between
        near = {(day - meant).days for meant in days}
        if not self._acts and RANGE_END.search(field.key):  # a search may end today, or after its last day
            return day == self.today or 0 in near or (1 in near and bool(starts)) if days else None
        is_all_day = any(other.key.endswith("all day") and other.value for other in field.siblings)
        if 0 in near or (1 in near and starts and (is_all_day or minute < starts[-1])):
            return True
        gaps = (1440 * off + minute - own for off in near & {1, -1} for own in self.meant.minutes)
        return field.wording.endswith(_IN_UTC) and any(abs(gap) <= 720 for gap in gaps)

    def has_time(self, field: Field, time: Quantity) -> bool | None:
        """Whether it was given. None if it is left open, or would be right in some time zone."""
        meant, own, starts = self.meant, {minute or 0 for (minute,) in time.readings}, self._starts(field)
        words = self._sources.user_words
        is_default = own & _OFFICE_HOURS or (_ISO_DAY.match(field.wording) and not self._times)
        is_open = is_default or _PART_OF_DAY.search(words) or self._sources.leaves_choice
        if not meant.minutes and (is_open or not self._acts):
            return not own.isdisjoint(_DAY_ENDS) or None
        if starts and not meant.lengths and len({minute % 720 for minute in meant.minutes}) < 2:
            return None  # nobody said when it ends
        given = {*_DAY_ENDS, *self._times, *meant.minutes, *self.offered.minutes}
        for length in meant.lengths[-2:]:
            given |= {minute + sign * length for minute in (*self._times, *starts) for sign in (1, -1)}
        if not own.isdisjoint(minute % 1440 for minute in given):
            return True
        is_zoned = field.wording.endswith(_IN_UTC) or _ZONE.search(words)
        return None if is_zoned and {minute % 60 for minute in own} & {m % 60 for m in given} else False

    def places(self, written: str) -> list[Place]:
        """Where a date stands, as it is written or in another form."""
        found = ((s, s.text.find(written)) for s in self._sources.all if _ISO_DAY.fullmatch(written))
        if not (places := [Place(source, at, at + len(written)) for source, at in found if at >= 0]):
            findings = (finding for finding in self._sources.findings(written) if finding.status == "same")
            places = self._sources.places(span[0] for finding in findings for span in finding.sources)
        return [place for place in places if not place.source.echoes(written)]

    @cached_property
    def _times(self) -> set[int]:
        return {minute or 0 for q in self._sources.quantities if q.kind == "time" for (minute,) in q.readings}

    def _starts(self, field: Field) -> list[int]:
        """For the end of a period, the time of day at which it starts. Each may be an object of its own."""
        is_nested = field.record.label == "end"
        if not (is_nested or re.search(r"\b(?:end|to\b|until|before|max)", field.key)):
            return []
        near = (f for f in self._fields[:100] if f.record.label == "start") if is_nested else field.siblings
        earlier = (other for other in near if other.start < field.start)
        return [_minute(other) for other in earlier if other.quantity and other.quantity.readings]


def _minute(field: Field) -> int:
    """A date alone stands for midnight."""
    times = (quantity for quantity in find_quantities(field.wording) if quantity.kind == "time")
    return next((time.readings[0][0] or 0 for time in times), 0)
