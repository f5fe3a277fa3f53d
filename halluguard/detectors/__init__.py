"""Detectors give each sentence a risk."""

from halluguard.detectors.base import Call, Detector, Score, Scorer, Steps
from halluguard.detectors.support import Support
from halluguard.errors import InputError

__all__ = ["Call", "Detector", "Score", "Scorer", "Steps", "Support", "by_name"]

_BY_NAME = {Support.name: Support}


def by_name(name: str) -> Detector:
    """A built-in detector with its default settings."""
    if name not in _BY_NAME:
        raise InputError(f'There is no detector "{name}". Choose from: {", ".join(_BY_NAME)}.')
    return _BY_NAME[name]()
