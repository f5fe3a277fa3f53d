"""Writing to a terminal. Users' text goes through `plain`, so that it is never markup or an escape code."""

import json
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from rich.console import Console
from rich.text import Text

from halluguard.text.visible import visible

T = TypeVar("T")

WITHHELD = 1
COULD_NOT_RUN = 2


def console(*, stderr: bool = False) -> Console:
    """A console that prints strings as they are. Results go to stdout, and all else to stderr."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Text with its control characters, and any that the terminal cannot encode, spelled out."""
    safe = visible(str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return Text(safe.encode(encoding, "backslashreplace").decode(encoding), style)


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


@contextmanager
def stopping_like_ctrl_c() -> Iterator[None]:
    """Schedulers and `timeout` stop a run with SIGTERM, which would else skip its clearing up."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
