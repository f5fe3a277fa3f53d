"""The Focus paper's table, which `halluguard eval` adds for rows whose sentences have a severity."""

from collections.abc import Sequence
from dataclasses import astuple

from rich import box
from rich.table import Column, Table

from halluguard.cli.terminal import console, plain, track
from halluguard.detectors.base import Detector
from halluguard.detectors.focus import Focus
from halluguard.evaluation.wikibio import WikiBio, evaluate_wikibio, has_severities
from halluguard.rows import Row

_TITLES = ("NonFact", "NonFact*", "Factual", "Pearson", "Spearman", "Early", "Late")
_LEGEND = (
    "The first three are AUC-PR. Early and Late: of the accurate sentences in a passage's first two, and "
    "from its sixth on, the share that a threshold at the median score would flag."
)


def measure_wikibio(detector: Detector, rows: Sequence[Row]) -> WikiBio | None:
    """None for another detector, or for other data."""
    if not isinstance(detector, Focus) or not all(map(has_severities, rows)):
        return None
    return evaluate_wikibio(detector, track(rows, "Ablation", len(rows)))


def print_wikibio(found: WikiBio) -> None:
    counts = f"{found.passages:,} passages, {found.sentences:,} sentences, proxy {found.proxy}"
    console().print(plain("WikiBio measures, closed-book", "bold") + plain(f": {counts}"))
    columns = (Column(title, justify="right", no_wrap=True) for title in _TITLES)
    table = Table("Score", *columns, box=box.SIMPLE_HEAD, padding=0)
    for name, measures in found.rows.items():
        table.add_row(name, *("" if value is None else f"{100 * value:.1f}" for value in astuple(measures)))
    console().print(table, _LEGEND)
    if not found.propagation:
        console().print("This proxy gives no attention, so propagation is off in every row.", style="yellow")
