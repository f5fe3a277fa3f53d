"""What one generated answer has used up, and the limit that ends it."""

from dataclasses import dataclass

from halluguard.meter import Meter
from halluguard.policy import Repair
from halluguard.report import Stop

_TEMPERATURES = (0.7, 0.8, 0.9, 1.0)
_FRUITLESS = 3  # attempts in a row that may end, or be cut, with nothing new to show


@dataclass(slots=True)
class Limits:
    repair: Repair
    meter: Meter
    # In the whole answer:
    retries: int = 0
    tokens: int = 0  # of the attempts before this one
    words: int = 0  # each is a token or more, which bounds a generator that ignores its budget
    # In a row:
    drops: int = 0
    repeats: int = 0
    fruitless: int = 0

    @property
    def temperature(self) -> float:
        """For writing a rejected sentence anew."""
        return _TEMPERATURES[min(max(self.drops - 1, 0), len(_TEMPERATURES) - 1)]

    @property
    def tokens_left(self) -> int | None:
        return None if self.repair.max_tokens is None else self.repair.max_tokens - self.tokens

    def reached(self) -> Stop | None:
        """Why the answer must end at the sentence just read."""
        repair = self.repair
        if self.meter.exhausted:
            return "max_calls"
        if self.drops >= repair.max_drops:
            return "max_drops"
        if self.repeats >= repair.max_repeats:
            return "max_repeats"
        return "max_tokens" if repair.max_tokens is not None and self.words > repair.max_tokens else None

    def against_restart(self, written: int) -> Stop | None:
        """Why the generator cannot be asked again, after an attempt of this many tokens."""
        if self.tokens_left is not None and written >= self.tokens_left:
            return "max_tokens"
        if self.retries >= self.repair.max_retries:
            return "max_retries"
        return "max_calls" if self.meter.usage.calls >= self.repair.max_calls else None

    def against_another_try(self, written: int) -> Stop | None:
        """The same, after an attempt that ended with the answer still incomplete. It counts that attempt."""
        self.fruitless += 1
        return "max_retries" if self.fruitless > _FRUITLESS else self.against_restart(written)
