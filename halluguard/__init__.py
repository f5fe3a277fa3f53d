"""Check each sentence an LLM writes against its sources, before the user sees it."""

from typing import TYPE_CHECKING

from halluguard.errors import HallucinationError, HalluguardError, InputError, ModelError
from halluguard.imports import lazy_names
from halluguard.report import Claim, Excerpt, Report, Usage, Verdict

if TYPE_CHECKING:
    from halluguard.guard import Guard
    from halluguard.policy import Repair, ReviewLimits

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
    "ReviewLimits",
    "Usage",
    "Verdict",
]

# Every submodule imports this one, `halluguard --help` too, so the guard loads only when it is named.
__getattr__ = lazy_names(__name__, {"Guard": "guard", "Repair": "policy", "ReviewLimits": "policy"})
