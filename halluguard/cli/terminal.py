"""Writing to a terminal. Users' text goes through `plain`, so that it is never markup or an escape code."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn, TypeVar

import typer
from rich.console import Console
from rich.text import Text

from halluguard.text.visible import visible

T = TypeVar("T")

COULD_NOT_RUN = 2


def exit_with(*, failed: object, withheld: object = False) -> NoReturn:
    raise typer.Exit(COULD_NOT_RUN if failed else 1 if withheld else 0)


def console(*, stderr: bool = False) -> Console:
    """A console that prints strings as they are. Results go to stdout, and all else to stderr."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Text with its control characters, and any that the terminal cannot encode, spelled out."""
    safe = visible(str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return Text(safe.encode(encoding, "backslashreplace").decode(encoding), style)


def say(*lines: str, style: str = "", stderr: bool = False) -> None:
    """Print the lines that are not empty. None is broken, so that a path in it can be copied."""
    for line in filter(None, lines):
        console(stderr=stderr).print(plain(line, style), soft_wrap=True)


def complain(message: str) -> None:
    console(stderr=True).print(Text.assemble(("error: ", "bold red"), plain(message)), soft_wrap=True)


def print_json(data: Any) -> None:
    """One line, flushed, so that a pipe gets it at once and an interrupted run keeps it."""
    print(json.dumps(data) + "\n", end="", flush=True)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, if someone is watching, and give the function that advances it."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    errors = console(stderr=True)
    clock = TimeElapsedColumn() if total is None else TimeRemainingColumn()
    with Progress(
        *(description, BarColumn(), MofNCompleteColumn(), clock),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Show a progress bar while items are consumed."""
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
