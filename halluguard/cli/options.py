"""Options that commands share."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from halluguard.errors import InputError

if TYPE_CHECKING:
    from halluguard.detectors.base import Detector
    from halluguard.guard import Guard

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE",
        help="Rows as JSON Lines, JSON, CSV, Excel or Parquet. - is standard input.",
        exists=True,
        dir_okay=False,
        allow_dash=True,
    ),
]
Threshold = Annotated[
    float | None, typer.Option("--threshold", metavar="RISK", help="Flag a sentence at this risk or above.")
]
CalibrationFile = Annotated[
    Path | None,
    typer.Option(
        "--calibration", metavar="FILE", resolve_path=True, help="A file from `halluguard calibrate`."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ContextFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--context",
        metavar="FILE...",
        exists=True,
        help="Evidence: documents (text, Markdown, PDF, Word, HTML, CSV, JSON), or folders of them.",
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


def _option(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Detector and reviewer", **settings)


@dataclass(frozen=True)
class DetectorOptions:
    """Paths are made absolute, since a cluster's workers start elsewhere."""

    name: Annotated[str, _option("--detector", "NAME", "support, focus or halluse.")] = "support"
    checker: Annotated[
        Path | None,
        _option("--checker", "FOLDER", "For support: weights from `halluguard train`.", resolve_path=True),
    ] = None
    proxy: Annotated[str | None, _option("--proxy", "MODEL", "For focus: the model that it reads with.")] = (
        None
    )
    model: Annotated[
        str | None, _option("--model", "NAME_OR_URL", "For halluse: the model that it probes.")
    ] = None

    def load(self) -> "Detector":
        """An option of another detector is refused, not ignored."""
        from halluguard import detectors

        for option, owner in (("checker", "support"), ("proxy", "focus"), ("model", "halluse")):
            if getattr(self, option) is not None and self.name != owner:
                raise InputError(f"--{option} is for the {owner} detector. Add --detector {owner}.")
        if self.checker is not None:
            return detectors.Support(checker=self.checker)
        if self.proxy is not None:
            return detectors.Focus(proxy=self.proxy)
        if self.model is not None:
            return detectors.HalluSE(model=self.model)
        return detectors.by_name(self.name)


@dataclass(frozen=True)
class ReviewerOptions:
    name: Annotated[
        str | None,
        _option(
            "--reviewer",
            "NAME_OR_URL",
            "The LLM that decides doubtful sentences: an OpenAI-compatible server, a hub name or a folder.",
        ),
    ] = None
    served_as: Annotated[
        str | None, _option("--reviewer-model", "NAME", "The reviewer's name on a server that has several.")
    ] = None
    off: Annotated[bool, _option("--no-reviewer", "", "Do not have the answer's own model review it.")] = (
        False
    )

    def load(self) -> object:
        """What `Guard` takes as `reviewer`."""
        if self.name is not None and self.off:
            raise InputError("--reviewer and --no-reviewer contradict each other. Give one of them.")
        if self.name is None and self.served_as is None:
            return not self.off
        return load_model(self.name or "", self.served_as, flags=("--reviewer", "--reviewer-model"))


@dataclass(frozen=True)
class GuardOptions:
    detector: DetectorOptions
    reviewer: ReviewerOptions
    threshold: Threshold = None
    calibration: CalibrationFile = None
    on_flag: Annotated[
        Literal["drop", "block", "mark", "repair", "report"] | None,
        typer.Option(
            "--on-flag",
            help="What becomes of a flagged sentence. block withholds its whole answer. By default it is "
            "dropped, or in generate repaired.",
        ),
    ] = None

    def load(self, **overrides: Any) -> "Guard":
        from halluguard.guard import Guard

        settings = {"threshold": self.threshold, "calibration": self.calibration, "on_flag": self.on_flag}
        overrides = settings | overrides
        return Guard(detector=self.detector.load(), reviewer=self.reviewer.load(), **overrides)


def load_model(name: str, served_as: str | None, *, flags: tuple[str, str], **sampling: Any) -> Any:
    """The generator that two options name. `flags` are how they are written."""
    from halluguard.models import generators

    if generators.is_url(name):
        return generators.OpenAIGenerator(name, served_as, **sampling)
    if served_as is not None:
        raise InputError(f"{flags[1]} is for a server. Give its URL as {flags[0]}.")
    return generators.TransformersGenerator(name, **sampling) if sampling else generators.as_generator(name)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as an option, and pass it the dataclasses.

    A field keeps its default if the command has a parameter of the same name, as `generate` has `model`.
    """
    own = inspect.signature(command).parameters

    def options(function: Callable[..., Any], prefix: str = "") -> Iterator[inspect.Parameter]:
        for name, parameter in inspect.signature(function).parameters.items():
            if _is_group(parameter):
                yield from options(parameter.annotation, f"{prefix}{name}_")
            elif not prefix or name not in own:
                yield parameter.replace(name=prefix + name, kind=parameter.KEYWORD_ONLY)

    def call(function: Callable[..., Any], values: dict[str, Any], prefix: str = "") -> Any:
        arguments = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if _is_group(parameter):
                arguments[name] = call(parameter.annotation, values, f"{prefix}{name}_")
            else:
                arguments[name] = values.get(prefix + name, parameter.default)
        return function(**arguments)

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**values: Any) -> None:
        call(command, values)

    run.__signature__ = inspect.Signature(list(options(command)))  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options(command)}
    return run


def _is_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)


def column_mapping(pairs: list[str] | None) -> dict[str, str]:
    mapping = {field.strip(): name for field, _, name in (pair.partition("=") for pair in pairs or ())}
    if len(mapping) != len(pairs or ()) or not all(mapping.values()):
        raise InputError("Give --column once for each field, as FIELD=NAME: --column response=reply.")
    return mapping
