"""What the guard would have done with recorded verdicts, or with recorded risks at another threshold."""

from collections.abc import Sequence
from dataclasses import replace

from halluguard import tracing
from halluguard.detectors.base import Detector, Score, Scorer
from halluguard.evidence.passages import Evidence
from halluguard.guard import Guard
from halluguard.report import Report, Verdict
from halluguard.rows import Row
from halluguard.text.sentence import Sentence


class Replay:
    """One answer at any threshold. A reviewed verdict stands at all of them, as does one with no risk."""

    def __init__(self, row: Row, report: Report) -> None:
        self.row, self.report = row, report
        self._risks = [verdict.risk or 0 for verdict in report.sentences if _follows_threshold(verdict)]
        self._reports: dict[int, Report] = {}

    def at(self, threshold: float) -> Report:
        """Thresholds that flag the same sentences share one report."""
        flagged = sum(risk >= threshold for risk in self._risks)
        if flagged not in self._reports:
            verdicts = tuple(_at(verdict, threshold) for verdict in self.report.sentences)
            report = replace(self.report, text=self.row.response, sentences=verdicts, threshold=threshold)
            self._reports[flagged] = with_drops(self.row, report)
        return self._reports[flagged]


def _follows_threshold(verdict: Verdict) -> bool:
    return verdict.risk is not None and verdict.status != "unchecked" and not verdict.reviewed


def _at(verdict: Verdict, threshold: float) -> Verdict:
    status = verdict.status
    if _follows_threshold(verdict) and (verdict.risk or 0) >= threshold:
        status = "flagged"
    elif _follows_threshold(verdict) and status == "flagged":
        status = "supported"
    return replace(verdict, status=status, action="keep")


def with_drops(row: Row, report: Report) -> Report:
    """What a report made under `on_flag="report"` would have been under "drop".

    The real guard edits the answer, so that sentences which go with a flagged one are counted.
    """
    if report.ok or report.threshold is None:
        return report
    with tracing.muted():  # the answer had its span when it was scored
        guard = Guard(detector=_Recorded(report))
        dropped = guard.check(row.response, context=row.evidence, tool_call=row.calls_tool)
    edits = {verdict.start: verdict for verdict in dropped.sentences if verdict.path is None}
    report = replace(report, sentences=tuple(_edited(v, edits.get(v.start)) for v in report.sentences))
    if any(verdict.path is not None for verdict in report.sentences):
        return report  # JSON was not mended by these verdicts, so its new text would mislead
    return replace(report, text=dropped.text, abstained=dropped.abstained)


def _edited(verdict: Verdict, edit: Verdict | None) -> Verdict:
    if not verdict.ok:
        return replace(verdict, action="drop")
    return replace(verdict, action=edit.action, cause=edit.cause, reason=edit.reason) if edit else verdict


class _Recorded(Detector, Scorer):
    """Gives each sentence of a report the status that it has there."""

    name, threshold = "recorded", 0.5
    reads_code = True
    needs_evidence = english_only = sequential = False

    def __init__(self, report: Report) -> None:
        self._scores = {
            (verdict.start, verdict.text): Score(
                None if verdict.cause in ("failure", "language") else float(not verdict.ok),
                has_claim=verdict.status != "no_claim",
            )
            for verdict in report.sentences
        }

    def start(self, evidence: Evidence) -> Scorer:
        return self

    def score(self, sentences: Sequence[Sentence]) -> list[Score]:
        return [self._scores.get((sentence.start, sentence.text), Score(0.0)) for sentence in sentences]
