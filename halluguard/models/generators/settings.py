"""What the built-in generators share: their settings, their seeds, and checks on what they are given."""

import hashlib
import math
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from halluguard.errors import InputError
from halluguard.models.generators.base import Prompt

_DAY = 86_400  # seconds


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float | None = None  # for prompts that name none
    seed: int | None = None

    def __post_init__(self) -> None:
        heat = self.temperature
        if heat is not None and not (isinstance(heat, int | float) and 0 <= heat < math.inf):
            raise InputError(f"`temperature` is {heat!r}. Pass a number from 0 up, such as 0.7.")
        if self.seed is not None and not isinstance(self.seed, int):
            raise InputError(f"`seed` is {self.seed!r}. Pass a whole number.")

    def temperature_of(self, prompt: Prompt) -> float | None:
        return self.temperature if prompt.temperature is None else prompt.temperature

    def seeds(self, prompts: Sequence[Prompt]) -> list[int]:
        """A seed for each prompt, drawn from its content, so that the order of calls does not matter.

        Equal prompts are numbered. The limit on tokens is left out, as it may depend on how far a stream
        was read ahead. 31 bits suit every server.
        """
        if self.seed is None:
            return [secrets.randbits(31) for _ in prompts]
        seen, seeds = Counter[str](), []
        for prompt in prompts:
            key = ascii((self.seed, list(prompt.messages), prompt.prefix, prompt.temperature, prompt.attempt))
            seen[key] += 1
            seeds.append(int.from_bytes(hashlib.sha256(f"{key}{seen[key]}".encode()).digest()[:4]) >> 1)
        return seeds


def require_count(name: str, value: object, least: int = 1) -> None:
    if type(value) is not int or value < least:
        raise InputError(f"`{name}` is {value!r}. Pass a whole number from {least} up.")


def require_timeout(value: object) -> None:
    if isinstance(value, bool) or not (isinstance(value, int | float) and 0 < value <= _DAY):
        raise InputError(f"`timeout` is {value!r}. Pass a number of seconds, above 0 and at most a day.")
