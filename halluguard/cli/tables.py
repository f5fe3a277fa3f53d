"""Figures, drawn for a person."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from halluguard.cli.terminal import console, plain, say
from halluguard.evaluation import Estimate, Evaluation, Figures
from halluguard.evaluation.cases import CaseFigures
from halluguard.evaluation.figures import MEASURES
from halluguard.evaluation.fitting import MIN_OF_EACH_CLASS

MAX_IDS, MAX_NOTES = 20, 5

_NO_THRESHOLD = "no default threshold. For what is caught and lost, add --threshold or --calibration."
_TOO_FEW = (
    f"With under {MIN_OF_EACH_CLASS} good or bad answers, the intervals may be too narrow. Add answers."
)


def print_evaluation(found: Evaluation) -> None:
    setting = _NO_THRESHOLD if found.threshold is None else f"threshold {found.threshold}"
    say(f"Detector {found.detector}, {setting}\n")
    if overall := found.overall:
        for name, figures in found.tasks.items() if len(found.tasks) > 1 else ():
            print_figures(name, figures)
        print_figures("all", overall)
        if not overall.sentences:
            say("Only whole answers are labelled. Give `spans` to measure sentences.")
        if 0 < min(overall.bad_answers, overall.answers - overall.bad_answers) < MIN_OF_EACH_CLASS:
            say(_TOO_FEW, style="yellow")
        if unchecked := overall.unchecked_sentences:
            say(f"Unchecked sentences, counted as flagged with risk 1: {unchecked:,}", style="yellow")
    if found.cases:
        _print_cases(found.cases, found.kinds)
    print_reviews(found)


def print_figures(name: str, figures: Figures) -> None:
    """One table for a set of answers, without the figures that its labels do not allow."""
    counts = f"{figures.answers:,} answers ({figures.bad_answers:,} bad)"
    if figures.sentences:
        counts += f", {figures.sentences:,} labelled sentences ({figures.bad_sentences:,} bad)"
    console().print(plain(name, "bold") + plain(f": {counts}"))
    table = _table("Measure", "Value", f"95% interval, by {figures.resampled_by}")
    for key, title in MEASURES.items():
        if found := getattr(figures, key):
            form = "{:.2f}" if key == "brier_skill" else "{:.1%}"
            table.add_row(title, Text(form.format(found.value), "cyan"), _interval(found, form))
    console().print(table)


def _print_cases(total: CaseFigures, kinds: Mapping[str, CaseFigures]) -> None:
    """One line for each kind of user case, then the total."""
    table = _table("User cases", "Cases", "Caught (95% interval)", "Kept (95% interval)")
    for name, found in [*kinds.items(), ("all", total)]:
        shares = [
            f"{s.value:.0%} ({_interval(s, '{:.0%}')})" if s else "" for s in (found.caught, found.kept)
        ]
        table.add_row(plain(name), str(found.cases), *shares, style="bold" if found is total else "")
    console().print(table)
    if total.failed:
        more = f" and {len(total.failed) - MAX_IDS} more" * (len(total.failed) > MAX_IDS)
        console().print(plain(f"Failed: {', '.join(map(str, total.failed[:MAX_IDS]))}{more}"))


def print_reviews(found: Evaluation) -> None:
    """What the reviewer did, and the commonest notes, which say where it did nothing."""
    if found.reviews:
        console().print(str(found.reviews), highlight=False)
    for note, answers in list(found.notes.items())[:MAX_NOTES]:
        console().print(plain(f"In {answers:,} of the answers: {note}", "yellow"))


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for title in others:
        table.add_column(title, justify="right")
    return table


def _interval(found: Estimate, form: str) -> str:
    return f"{form.format(found.low)} to {form.format(found.high)}"
