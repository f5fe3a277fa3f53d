"""One answer as the templates draw it."""

from collections.abc import Sequence
from dataclasses import dataclass

from halluguard.evaluation.outcomes import risk_of
from halluguard.evidence.passages import Passage
from halluguard.pages.runs import Run, changes, marked
from halluguard.report import Report, Verdict
from halluguard.rows import Span

MAX_SOURCE_TEXT = 10_000  # characters of an answer's whole sources; excerpts are never cut


@dataclass(frozen=True, slots=True)
class Line:
    """A sentence in its answer."""

    gap: str  # the white space and Markdown before it
    verdict: Verdict
    tone: str
    path: str  # shown before it, where it starts the line of a field
    runs: list[Run]  # as it stands in the answer; for a rewritten sentence, its changes
    original: list[Run]


@dataclass(frozen=True, slots=True)
class Card:
    report: Report
    id: str | int = ""
    prompt: str = ""
    passages: Sequence[Passage] = ()
    labels: tuple[str, ...] = ()  # how the verdict compares with the row's labels
    spans: Sequence[Span] = ()  # labelled as bad
    task: str = ""

    @property
    def outcomes(self) -> list[str]:
        """All that is true of the answer, worst first. Without a threshold, nothing has passed."""
        report = self.report
        found = {
            "failed": report.error is not None,
            "flagged": any(s.status == "flagged" for s in report.sentences),
            "unchecked": any(s.status == "unchecked" for s in report.sentences),
            "rewritten": any(s.action == "rewrite" for s in report.sentences),
            "passed" if self.is_decided else "scored": report.ok,
        }
        return [name for name, holds in found.items() if holds]

    @property
    def tags(self) -> list[str]:
        """What the answer can be filtered by."""
        found = {
            "reviewed": any(s.reviewed for s in self.report.sentences),
            "fields": any(s.path is not None for s in self.report.sentences),
        }
        return [*self.outcomes, *self.labels, *(name for name, holds in found.items() if holds)]

    @property
    def is_value(self) -> bool:
        """Structured output and the arguments of a call are drawn a field to a line."""
        verdicts = self.report.sentences
        return bool(verdicts) and all(verdict.path is not None for verdict in verdicts)

    @property
    def is_decided(self) -> bool:
        """Fields may need no detector, and so no threshold."""
        return self.report.threshold is not None or self.is_value

    @property
    def badness(self) -> tuple[bool, bool, float]:
        report = self.report
        return report.error is not None, not report.ok, max(map(risk_of, report.sentences), default=0.0)

    @property
    def worst(self) -> Verdict | None:
        """The sentence whose evidence is open at first."""
        return max((s for s in self.report.sentences if not s.ok), key=lambda s: s.risk or 0, default=None)

    @property
    def lines(self) -> list[Line]:
        lines: list[Line] = []
        done, threshold, is_value = 0, self.report.threshold, self.is_value
        for verdict in self.report.sentences:
            original = marked(verdict, threshold, self.spans)
            runs = changes(verdict.text, verdict.shown) if verdict.action == "rewrite" else original
            # A hook's report leaves out an answer that had text withheld.
            gap = self.report.answer[done : verdict.start] or " " * (done < verdict.start)
            done, path = verdict.end, ""
            if is_value and lines and lines[-1].verdict.path == verdict.path:  # a field's next sentence
                gap = " "
            elif is_value:
                gap, path = "\n" * bool(lines), verdict.path or ""
            lines.append(Line(gap, verdict, _tone(verdict, threshold), path, runs, original))
        return lines

    @property
    def tail(self) -> str:
        """What follows the last verdict. After a failure, that may be the whole answer."""
        if self.is_value:
            return ""
        return self.report.answer[self.report.sentences[-1].end if self.report.sentences else 0 :]

    @property
    def sources(self) -> list[tuple[Passage, int]]:
        """The passages that fit on the page, each with the number of characters that there is room for."""
        sources, room = [], MAX_SOURCE_TEXT
        for passage in self.passages:
            if room <= 0:
                break
            sources.append((passage, room))
            room -= max(len(passage.text), 100)
        return sources

    @property
    def searched(self) -> str:
        """What the search box looks through."""
        rewrites = (s.shown for s in self.report.sentences if s.action == "rewrite")
        paths = (s.path for s in self.report.sentences)
        parts = (str(self.id), self.task, self.prompt[:MAX_SOURCE_TEXT], self.report.answer, *rewrites)
        return " ".join(filter(None, (*parts, *paths, self.report.error)))


def _tone(verdict: Verdict, threshold: float | None) -> str:
    """How a sentence is coloured. Risks are banded around the threshold, as detectors' scales differ."""
    if verdict.action == "rewrite":
        return "rewritten"
    if verdict.status == "unchecked":
        return "unchecked"
    if verdict.ok and verdict.action == "drop":
        return "knock-on"
    if verdict.status in ("no_claim", "passed_through"):
        return verdict.status.replace("_", "-")
    if verdict.reviewed:  # its risk is still the detector's
        return "low" if verdict.ok else "high"
    middle, risk = 0.5 if threshold is None else threshold, verdict.risk or 0.0
    if verdict.status == "flagged" or (threshold is None and risk >= middle):
        return "severe" if risk >= (1 + middle) / 2 else "high"
    return "raised" if risk >= middle / 2 else "low"
