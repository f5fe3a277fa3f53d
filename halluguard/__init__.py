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


def _as_html(report: Report) -> str:
    from halluguard.pages import fragment

    return fragment(report)


# A notebook asks the report for its HTML. The method is given here, since the pages import the report.
Report._repr_html_ = _as_html  # type: ignore[attr-defined]

# Every submodule imports this one, `halluguard --help` too, so the guard loads only when it is named.
__getattr__ = lazy_names(__name__, {"Guard": "guard", "Repair": "policy", "ReviewLimits": "policy"})
