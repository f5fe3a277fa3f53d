"""The `halluguard` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
import signal
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from halluguard.cli.calibrate import calibrate
from halluguard.cli.check import check
from halluguard.cli.demo import demo
from halluguard.cli.evaluate import evaluate
from halluguard.cli.generate import generate
from halluguard.cli.prepare import prepare
from halluguard.cli.serve import serve
from halluguard.cli.terminal import COULD_NOT_RUN, complain
from halluguard.cli.train import train
from halluguard.errors import HalluguardError


class _Commands(TyperGroup):
    """Gives every failure status 2. Python's own status for a crash, 1, means "withheld" here."""

    def invoke(self, ctx: Any) -> Any:
        # Schedulers and `timeout` stop a run with SIGTERM, which would else skip its clearing up.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except (HalluguardError, OSError) as error:
            if not isinstance(error, BrokenPipeError):
                complain(str(error))
        except Exception as error:
            if isinstance(error, typer.Exit | typer.Abort) or hasattr(error, "exit_code"):
                raise
            traceback.print_exc()
        finally:
            signal.signal(signal.SIGTERM, before)
        raise typer.Exit(COULD_NOT_RUN)


class _WithContextFiles(TyperCommand):
    """Lets one `--context` take several files, as a shell gives them for `--context docs/*.md`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for arg in args:
            follows = spread[-2:-1] == ["--context"] and os.path.exists(arg)
            spread += ["--context", arg] if follows else [arg]
        return super().parse_args(ctx, spread)


app = typer.Typer(
    cls=_Commands,
    help="Check each sentence an LLM writes against its sources, before the user sees it.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"halluguard {version('halluguard')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(demo)
app.command(cls=_WithContextFiles)(check)
app.command(cls=_WithContextFiles)(generate)
app.command("eval")(evaluate)
app.command()(calibrate)
app.command()(train)
app.command()(prepare)
app.command()(serve)


def main() -> None:
    """Run the command line."""
    # The commands print each failure in full, so the guard's own warning of it would only be noise.
    logging.getLogger("halluguard").addFilter(lambda record: record.module != "judge")
    app(prog_name="halluguard")
