"""Check each sentence an LLM writes against its sources, before the user sees it."""

from typing import TYPE_CHECKING, Any

from halluguard.errors import HallucinationError, HalluguardError, InputError, ModelError
from halluguard.report import Claim, Excerpt, Report, Verdict

if TYPE_CHECKING:
    from halluguard.guard import Guard

__all__ = [
    "Claim",
    "Excerpt",
    "Guard",
    "HallucinationError",
    "HalluguardError",
    "InputError",
    "ModelError",
    "Report",
    "Verdict",
]


def __getattr__(name: str) -> Any:
    # Every submodule imports this one, `halluguard --help` too, so the guard loads only when it is named.
    if name != "Guard":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from halluguard.guard import Guard

    return Guard
