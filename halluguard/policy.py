"""A guard's settings."""

from dataclasses import dataclass
from typing import Literal, get_args

from halluguard.calibration import Calibration
from halluguard.detectors.base import Detector
from halluguard.errors import InputError

OnFlag = Literal["drop", "mark", "raise", "report"]

FALLBACK = "I can't answer that from the sources."
FAILURE_FALLBACK = "I couldn't check this answer, so I can't show it."


@dataclass(frozen=True, slots=True)
class Policy:
    """What every answer of one guard is checked with. It holds nothing about any one answer."""

    detector: Detector
    threshold: float
    on_flag: OnFlag
    calibration: Calibration | None
    fallback: str

    def __post_init__(self) -> None:
        choices = ", ".join(f'"{choice}"' for choice in get_args(OnFlag))
        if self.on_flag not in get_args(OnFlag):
            raise InputError(f"on_flag={self.on_flag!r} is not available. Choose one of {choices}.")
        if isinstance(self.threshold, bool) or not _is_share(self.threshold):
            raise InputError(
                "`threshold` must be a number from 0 to 1. Sentences at or above it are flagged."
            )
        if not isinstance(self.fallback, str):
            raise InputError('`fallback` must be a string. Pass "" to show nothing in place of an answer.')


def _is_share(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1
