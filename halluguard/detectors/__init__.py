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


def __getattr__(name: str):  # temporary, while the detectors are being written
    from importlib import import_module

    modules = {"Focus": "focus", "HalluSE": "halluse", "TokenEntropy": "entropy", "Remote": "remote"}
    if name not in modules:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{modules[name]}"), name)


for _key, _name in (("focus", "Focus"), ("halluse", "HalluSE"), ("entropy", "TokenEntropy")):
    _BY_NAME[_key] = lambda _name=_name: __getattr__(_name)()
