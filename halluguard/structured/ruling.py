"""What the exact rules make of a field, before any model is asked."""

from dataclasses import dataclass
from typing import Literal

from halluguard.report import Excerpt


@dataclass(frozen=True, slots=True)
class Ruling:
    """The first four outcomes are verdicts. "unchecked" is for sources in a language that no rule reads.

    "ask" takes the detector's verdict on the field's statement, and "prose" on each sentence. "presumed"
    passes, unless the detector rejects the statement and accepts one of the `rivals`.
    """

    outcome: Literal["supported", "flagged", "no_claim", "unchecked", "ask", "presumed", "prose"]
    reason: str = ""
    evidence: tuple[Excerpt, ...] = ()
    doubt: bool = False  # a reviewer should see it even if it passes
    final: bool = False  # no reviewer need see it even if it fails
    subject: str = ""  # the statement of the sibling that says which record this is
    rivals: tuple[str, ...] = ()  # statements of what the sources might give instead
    unattested: bool = False  # they may be silent on it, so a sure rejection needs no rival


FREE = Ruling("no_claim")
OPEN = Ruling("no_claim", doubt=True)  # the sources leave it to the model, though a reviewer may object
FOREIGN = Ruling("unchecked")
