"""Options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

from halluguard.errors import InputError

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE",
        help="Rows as JSON Lines, JSON, CSV or Parquet. - is standard input.",
        exists=True,
        dir_okay=False,
        allow_dash=True,
    ),
]
DetectorName = Annotated[str, typer.Option("--detector", metavar="NAME", help="support, focus or halluse.")]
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
ColumnNames = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="FIELD=NAME", help="Where a field is, as in response=reply. May be repeated."
    ),
]
Html = Annotated[
    Path | None,
    typer.Option("--html", metavar="OUT", dir_okay=False, help="Also write a self-contained page."),
]


def column_mapping(pairs: list[str] | None) -> dict[str, str]:
    mapping = {field.strip(): name for field, _, name in (pair.partition("=") for pair in pairs or ())}
    if len(mapping) != len(pairs or ()) or not all(mapping.values()):
        raise InputError("Give --column once for each field, as FIELD=NAME: --column response=reply.")
    return mapping
