"""Detectors give each sentence a risk. Each is imported when it is first named."""

from typing import TYPE_CHECKING

from halluguard.detectors.base import Call, Detector, Score, Scorer, Steps
from halluguard.errors import InputError
from halluguard.imports import lazy_names

if TYPE_CHECKING:
    from halluguard.detectors.entropy import TokenEntropy
    from halluguard.detectors.focus import Focus
    from halluguard.detectors.halluse import HalluSE
    from halluguard.detectors.remote import Remote
    from halluguard.detectors.support import Support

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

_BY_NAME = {"support": "Support", "focus": "Focus", "halluse": "HalluSE", "entropy": "TokenEntropy"}
__getattr__ = lazy_names(__name__, {kind: name for name, kind in _BY_NAME.items()} | {"Remote": "remote"})


def by_name(name: str) -> Detector:
    """A built-in detector with its default settings."""
    if name not in _BY_NAME:
        raise InputError(f'There is no detector "{name}". Choose from: {", ".join(_BY_NAME)}.')
    return __getattr__(_BY_NAME[name])()
