"""What the reviewer did to a set of answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from halluguard.report import Report, Verdict


@dataclass(frozen=True, slots=True)
class Reviews:
    calls: int
    sentences: int  # all of them, reviewed or not
    reviewed: int
    cleared: int  # the detector alone would have withheld them
    caught: int  # the detector alone would have shown them

    @classmethod
    def of(cls, reports: Sequence[Report]) -> Self | None:
        """None if no reviewer was asked."""
        reviewed = [
            (verdict.ok, _passes_alone(verdict, report.threshold))
            for report in reports
            for verdict in report.sentences
            if verdict.reviewed
        ]
        calls = sum(report.usage.reviews for report in reports)
        if not calls and not reviewed:
            return None
        return cls(
            calls,
            sentences=sum(len(report.sentences) for report in reports),
            reviewed=len(reviewed),
            cleared=reviewed.count((True, False)),
            caught=reviewed.count((False, True)),
        )

    def __str__(self) -> str:
        return (
            f"Reviewed: {self.reviewed:,} of {self.sentences:,} sentences, in {self.calls:,} "
            f"{'call' if self.calls == 1 else 'calls'}. The reviewer cleared {self.cleared:,} that the "
            f"detector would have withheld, and flagged {self.caught:,} that it would have shown."
        )


def _passes_alone(verdict: Verdict, threshold: float | None) -> bool:
    if verdict.risk is None:  # a field that the rules found, or a sentence that the detector cannot check
        return verdict.path is not None
    return verdict.risk < (1 if threshold is None else threshold)


def unreviewed(report: Report) -> Report:
    """The report as the detector scored it, at no threshold. A verdict with no risk stays the reviewer's."""
    verdicts = tuple(
        replace(v, reviewed=False, status="supported") if v.reviewed and v.risk is not None else v
        for v in report.sentences
    )
    return replace(report, sentences=verdicts, usage=replace(report.usage, reviews=0))
