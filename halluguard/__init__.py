"""Check each sentence an LLM writes against its sources, before the user sees it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from halluguard.errors import HallucinationError, HalluguardError, InputError, ModelError
from halluguard.report import Claim, Excerpt, Report, Usage, Verdict

if TYPE_CHECKING:
    from halluguard.guard import Guard
    from halluguard.policy import Repair

__all__ = [
    "Claim",
    "Excerpt",
    "Guard",
    "HallucinationError",
    "HalluguardError",
    "InputError",
    "ModelError",
    "Repair",
    "Report",
    "Usage",
    "Verdict",
]
_LAZY = {"Guard": "guard", "Repair": "policy"}


def __getattr__(name: str) -> Any:
    # Every submodule imports this one, `halluguard --help` too, so the guard loads only when it is named.
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
