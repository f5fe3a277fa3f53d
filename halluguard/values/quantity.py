"""A value that a text states."""

from dataclasses import dataclass
from typing import Literal

from halluguard.values.units import Unit

Kind = Literal[
    "number", "ordinal", "year", "money", "percent", "duration", "measure", "date", "time", "version"
]
Hedge = Literal["", "about", "nearly", "over", "under"]
Reading = tuple[int | None, ...]


@dataclass(slots=True)
class Quantity:
    """`text[start:end]`, with its currency sign, scale, unit and period, and without its hedge."""

    start: int
    end: int
    kind: Kind
    value: float = 0.0  # in `unit`, scale applied: 1500000.0 for "1.5 million"
    numeral: tuple[int, int] = (0, 0)  # the span of the number alone, "1.5"
    unit: Unit | None = None
    per: Unit | None = None  # the period of a rate
    noun: str = ""  # the plural that a number without a unit counts, in lower case
    key: str = ""  # the name of the record's field that holds the number, in lower case
    hedge: Hedge = ""
    scale: float = 1.0  # 1e6 for "1.5 million"
    place: float = 1.0  # the worth of the last written digit: 1e5 for "1.5 million"
    worded: bool = False  # written without digits
    # What a date (year, month, day), a time (minute of the day,) or a version (2, 1, 3) may mean. None stands
    # for a part that is left out. "5/6/2024" and "5:30" have two readings.
    readings: tuple[Reading, ...] = ()
    parts: tuple["Quantity", ...] = ()  # of a compound such as "1 hour 30 minutes"

    @property
    def amount(self) -> float:
        """The value in the base unit of its dimension."""
        return self.value * self.unit.factor + self.unit.offset if self.unit else self.value

    @property
    def dimension(self) -> str:
        return self.unit.dimension if self.unit else ""
