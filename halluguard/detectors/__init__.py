"""Detectors give each sentence a risk."""

from collections.abc import Callable

from halluguard.detectors.base import Call, Detector, Score, Scorer, Steps
from halluguard.detectors.entropy import TokenEntropy
from halluguard.detectors.focus import Focus
from halluguard.detectors.halluse import HalluSE
from halluguard.detectors.remote import Remote
from halluguard.detectors.support import Support
from halluguard.errors import InputError

__all__ = [
    "Call",
    "Detector",
    "Focus",
    "HalluSE",
    "Remote",
    "Score",
    "Scorer",
    "Steps",
    "Support",
    "TokenEntropy",
    "by_name",
]

_BY_NAME: dict[str, Callable[[], Detector]] = {
    Support.name: Support,
    Focus.name: Focus,
    HalluSE.name: HalluSE,
    TokenEntropy.name: TokenEntropy,
}


def by_name(name: str) -> Detector:
    """A built-in detector with its default settings."""
    if name not in _BY_NAME:
        raise InputError(f'There is no detector "{name}". Choose from: {", ".join(_BY_NAME)}.')
    return _BY_NAME[name]()
