"""A report, drawn for a person."""

from collections.abc import Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from halluguard.cli.terminal import console, plain, say
from halluguard.pages.runs import marked
from halluguard.report import Excerpt, Report, Verdict
from halluguard.text.words import stems

EXCERPT_LENGTH = 200

_NO_EVIDENCE = "There is no evidence to check it against. Give the row a `context`, or add --context FILE."
_STYLES = {"supported": "green", "flagged": "red", "unchecked": "yellow"}
_OUTCOMES = {"ok": "bold green", "withheld": "bold red", "failed": "bold yellow"}


def print_report(name: str | int, report: Report, outcome: str, files: Sequence[Path]) -> None:
    console().print(plain(name, "bold") + plain(f"  {outcome}", _OUTCOMES[outcome]))
    if not report.error:
        console().print(draw_verdicts(report, files))
        say(*(f"  Note: {note}" for note in report.notes), style="yellow")
        say(f"  The user sees: {report.text}" * report.abstained)
    console().print()


def draw_verdicts(report: Report, files: Sequence[Path] = ()) -> Table:
    """Each sentence with its status and risk, and for one that is held back, why.

    `files` are those that the first passages were read from.
    """
    table = Table.grid(padding=(0, 2), pad_edge=True)
    table.add_column(no_wrap=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for verdict in report.sentences:
        knock_on = verdict.ok and verdict.action == "drop"
        style = "yellow" if knock_on else _STYLES.get(verdict.status, "dim")
        status = "dropped too" if knock_on else verdict.status.replace("_", " ")
        risk = "" if verdict.risk is None else f"{verdict.risk:.2f}"
        place = plain(f"{verdict.path}: " if verdict.path else "", "dim")
        sentence = place + _sentence(verdict, report.threshold, style)
        table.add_row(Text(status + ", reviewed" * verdict.reviewed, style), risk, sentence)
        if knock_on or not verdict.ok:
            reason = _NO_EVIDENCE if verdict.cause == "no_evidence" else verdict.reason
            table.add_row("", "", plain(reason, "italic"))
        if verdict.status == "flagged" and verdict.evidence:
            nearest = _likest(verdict)
            text = nearest.text[:EXCERPT_LENGTH] + "..." * (len(nearest.text) > EXCERPT_LENGTH)
            own = nearest.passage - len(files)
            source = files[nearest.passage] if own < 0 else f"context[{own}]"
            table.add_row("", "", plain(f"{source}: {text}", "dim"))
        if verdict.action == "rewrite":
            table.add_row(Text("rewritten", "green"), "", plain(verdict.rewrites[-1].text))
    return table


def _likest(verdict: Verdict) -> Excerpt:
    """There is room for one excerpt, and the first may have been chosen for a heading or the question."""
    wanted = stems(verdict.text)
    return max(verdict.evidence, key=lambda found: sum(wanted.get(stem, 0) for stem in stems(found.text)))


def _sentence(verdict: Verdict, threshold: float | None, style: str) -> Text:
    """A flagged sentence has its unsupported spans underlined."""
    if verdict.status != "flagged":
        return plain(verdict.text)
    runs = (plain(run.text, "bold underline" if run.element else "") for run in marked(verdict, threshold))
    return Text(style=style).join(runs)
