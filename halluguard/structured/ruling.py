"""What the exact rules make of a field, before any model is asked."""

from dataclasses import dataclass
from typing import Literal

from halluguard.report import Excerpt


@dataclass(frozen=True, slots=True)
class Ruling:
    """The first three outcomes are verdicts. "unread" passes, unchecked, unless a reviewer objects.

    "ask" takes the detector's verdict on the field's statement, and "prose" on each sentence. "presumed"
    passes, unless the detector rejects the statement and accepts one of the `rivals`.
    """

    outcome: Literal["supported", "flagged", "no_claim", "unread", "ask", "presumed", "prose"]
    reason: str = ""
    evidence: tuple[Excerpt, ...] = ()
    doubt: bool = False  # a reviewer should see it even if it passes
    final: bool = False  # no reviewer need see it even if it fails
    subject: str = ""  # the statement of the sibling that says which record this is
    rivals: tuple[str, ...] = ()  # statements of what the sources might give instead
    unattested: bool = False  # they may be silent on it, so a sure rejection needs no rival
    unfound: bool = False  # no rule found it in them, so only the detector can call it supported


FREE = Ruling("no_claim")
UNSURE = Ruling("unread", doubt=True)
