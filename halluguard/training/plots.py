"""Descent-ascent can oscillate, or do nothing. This picture shows which."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

_PANELS = {"loss": "Loss", "violation": "Violation, g - eps", "multiplier": "Multiplier"}


def plot_training(log: Sequence[dict[str, float]], path: Path) -> None:
    """Draw the loss and, where there were constraints, each view's violations and multipliers."""
    names = sorted({name for entry in log for name in entry if name.split()[0] in _PANELS})
    panels = [panel for panel in _PANELS if any(name.startswith(panel) for name in names)]
    figure = Figure(figsize=(7, 2.4 * max(len(panels), 1)), layout="constrained")
    for position, panel in enumerate(panels, 1):
        axes = figure.add_subplot(len(panels), 1, position, xlabel="Step", ylabel=_PANELS[panel])
        axes.axhline(0, color="grey", linewidth=0.5)
        for name in (name for name in names if name.startswith(panel)):
            points = [(entry["step"], entry[name]) for entry in log if name in entry]
            axes.plot(*zip(*points, strict=True), label=", view ".join(name.split()[1:]))
        if panel != "loss":
            axes.legend()
    figure.savefig(path, dpi=110)
