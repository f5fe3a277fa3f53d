"""What the exact checks find about one value."""

from dataclasses import dataclass
from typing import Literal

from halluguard.values.compare import Span
from halluguard.values.quantity import Quantity
from halluguard.values.references import Reference

Status = Literal["same", "derived", "user", "conflict", "absent"]


@dataclass(frozen=True, slots=True)
class Finding:
    """What the evidence says about one value in a sentence."""

    start: int
    end: int
    kind: str  # that of the Quantity or the Reference
    status: Status
    sources: tuple[Span, ...]  # the matching values, the operands, or for a conflict the values that clash
    decisive: bool  # the rule alone is precise enough to flag the sentence
    reason: str
    text: str
    value: Quantity | Reference
    said_in: tuple[str, ...] = ()  # the earlier sentences that a calculation took operands from
    tentative: bool = False  # the calculation could be a coincidence
