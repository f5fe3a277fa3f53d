"""Options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE",
        help="JSON Lines, gzipped or not. - is standard input.",
        exists=True,
        dir_okay=False,
        allow_dash=True,
    ),
]
DetectorName = Annotated[str, typer.Option("--detector", metavar="NAME", help="The detector to use.")]
Checker = Annotated[
    Path | None,
    typer.Option(
        "--checker", metavar="FOLDER", help="Weights from `halluguard train`, for the support detector."
    ),
]
Threshold = Annotated[
    float | None, typer.Option("--threshold", metavar="RISK", help="Flag a sentence at this risk or above.")
]
CalibrationFile = Annotated[
    Path | None, typer.Option("--calibration", metavar="FILE", help="A file from `halluguard calibrate`.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Proxy = Annotated[
    str | None,
    typer.Option("--proxy", metavar="MODEL", help="The causal model that the focus detector reads with."),
]
Model = Annotated[
    str | None,
    typer.Option("--model", metavar="NAME_OR_URL", help="The model that the halluse detector probes."),
]
ContextFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--context",
        metavar="FILE...",
        exists=True,
        help="Evidence: text or Markdown files, or folders.",
    ),
]
NoContext = Annotated[
    bool, typer.Option("--no-context", help="Leave the rows' evidence out, for closed-book figures.")
]
