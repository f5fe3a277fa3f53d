"""Running the guard again over recorded risks, to see what another threshold would have done."""

from collections.abc import Sequence
from dataclasses import replace

from halluguard import tracing
from halluguard.calibration import Calibration
from halluguard.detectors.base import Detector, Score, Scorer
from halluguard.evidence.passages import Evidence
from halluguard.guard import Guard
from halluguard.report import Report
from halluguard.rows import Row
from halluguard.text.sentence import Sentence


class Replay(Detector, Scorer):
    """One answer's scores, as a detector. The real loop decides, so knock-on drops are counted."""

    name = "replay"
    identity = "replay"
    needs_evidence = english_only = sequential = False

    def __init__(self, row: Row, report: Report, calibration: Calibration) -> None:
        self.row, self.report = row, report
        self._scores = {
            s.start: Score(calibration.apply(s.risk), has_claim=s.status != "no_claim")
            for s in report.sentences
            if s.risk is not None and s.status != "unchecked"
        }
        self._reports: dict[int, Report] = {}

    def start(self, evidence: Evidence) -> Scorer:
        return self

    def score(self, sentences: Sequence[Sentence]) -> list[Score]:
        return [self._scores.get(s.start, Score(None, "It was not checked.")) for s in sentences]

    def at(self, threshold: float) -> Report:
        """The verdicts at a threshold. Thresholds that flag the same sentences share one run."""
        flagged = sum((score.risk or 0) >= threshold for score in self._scores.values())
        if flagged not in self._reports:
            guard = Guard(detector=self, threshold=threshold)
            with tracing.muted():  # the answer had its span when it was scored
                self._reports[flagged] = guard.check(
                    self.row.response, context=self.row.context, prompt=self.row.prompt
                )
        return self._reports[flagged]


def with_drops(row: Row, report: Report) -> Report:
    """What a report made under `on_flag="report"` would have been under "drop", with the same scores."""
    if report.ok or report.threshold is None:
        return report
    dropped = Replay(row, report, Calibration(report.detector, 1)).at(report.threshold)
    sentences = tuple(
        replace(scored, action=edited.action, reason=scored.reason or edited.reason)
        for scored, edited in zip(report.sentences, dropped.sentences, strict=True)
    )
    return replace(report, text=dropped.text, abstained=dropped.abstained, sentences=sentences)
