"""`halluguard demo`: the default guard, live, on a scripted answer or on a real model's."""

import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from halluguard.cli.options import AsJson, load_model
from halluguard.cli.terminal import console, plain, print_json, say
from halluguard.errors import InputError, ModelError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from halluguard.guard import Guard
    from halluguard.report import Report

SOURCES = [
    "Northwind Cycles gives a two-year warranty on every bicycle frame.",
    "Unused bicycles can be returned within 30 days of delivery. Refunds go to the original payment card.",
    "The workshop is open from Monday to Friday.",
]
QUESTION = "What is the warranty on a bicycle, and can I return one?"
ANSWER = (
    "Happy to help! Every bicycle frame has a two-year warranty. "
    "You can return an unused bicycle within 90 days of delivery. "
    "Refunds go to the original payment card."
)
SECONDS_A_WORD = 0.09

WRITER = "HuggingFaceTB/SmolLM2-360M-Instruct"
# The sources answer only part of it, which is when a model is most apt to make things up.
HARDER_QUESTION = "What is the warranty on a bicycle, how do I return one, and what does that cost?"
TEMPERATURE, DRAFT_TOKENS = 0.7, 120
STRICT = 0.15  # the threshold that suits a small writer


def demo(
    shars: Annotated[
        bool, typer.Option("--shars", help="Have a real small model answer, without and with repair.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME_OR_URL", help=f"For --shars: a writer other than {WRITER}.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For --shars: draws another answer.")] = None,
    as_json: AsJson = False,
) -> None:
    """Watch the guard hold back a wrong sentence. The verdicts are real, and with --shars the answer too."""
    from halluguard import Guard, Repair

    if not shars and (model, seed) != (None, None):
        raise InputError("--model and --seed are for the demo with a real model. Add --shars.")
    strict = STRICT if shars and model is None else None
    guard = Guard(reviewer=False, threshold=strict, repair=Repair(max_tokens=3 * DRAFT_TOKENS))
    with console(stderr=True).status("Loading the checker. The first run downloads and prepares it."):
        report = guard.check(ANSWER, context=SOURCES, prompt=QUESTION)
    if report.error:
        raise ModelError(report.error)
    if shars:
        _compare(guard, WRITER if model is None else model, seed or 0, as_json)
    elif as_json:
        print_json(report.to_dict())
    else:
        _scripted(guard)


def _scripted(guard: "Guard") -> None:
    from rich.console import Group
    from rich.live import Live

    screen = console()
    written: list[str] = []
    shown: list[str] = []

    def tokens() -> Iterator[str]:
        for token in re.findall(r"\S+\s*", ANSWER):
            time.sleep(SECONDS_A_WORD if screen.is_terminal else 0)
            written.append(token)
            yield token

    def panels() -> Group:
        return Group(
            _panel("The model writes", "".join(written)), _panel("The user sees", "".join(shown), "green")
        )

    _introduce(QUESTION)
    stream = guard.stream(tokens(), context=SOURCES, prompt=QUESTION)
    with Live(console=screen, get_renderable=panels, refresh_per_second=20):
        for text in stream:
            shown.append(text)
    _conclude(stream.report, "Try it on your own answers: halluguard check FILE")


def _compare(guard: "Guard", name: str, seed: int, as_json: bool) -> None:
    """SHARS starts from the plain answer, so the two sides differ only by what it did."""
    from rich.live import Live
    from rich.table import Table

    from halluguard.evidence.passages import read_evidence
    from halluguard.models.generators import Chunk, Prompt
    from halluguard.models.generators.replay import SameStart
    from halluguard.repair.prompting import answering

    with console(stderr=True).status("Loading the writer. The first run downloads it."):
        writer = load_model(name, None, flags=("--model", ""), temperature=TEMPERATURE, seed=seed)
    draft: list[Chunk] = []
    shown: list[str] = []

    def sides() -> Table:
        table = Table.grid(expand=True)
        table.add_column(ratio=1)
        table.add_column(ratio=1)
        table.add_row(
            _panel("Without SHARS", Chunk.joined(draft).text), _panel("With SHARS", "".join(shown), "green")
        )
        return table

    screen = console()
    screen.quiet = as_json
    if not as_json:
        _introduce(HARDER_QUESTION)
    messages = answering(read_evidence(SOURCES, HARDER_QUESTION))
    with Live(console=screen, get_renderable=sides, refresh_per_second=20):
        for chunk in writer.stream(Prompt(messages, max_tokens=DRAFT_TOKENS)):
            draft.append(chunk)
        with guard.generate(HARDER_QUESTION, generator=SameStart(writer, draft), context=SOURCES) as stream:
            for text in stream:
                shown.append(text)
    if stream.report.error:
        raise ModelError(stream.report.error)
    if as_json:
        print_json({"plain": Chunk.joined(draft).text, **stream.report.to_dict()})
    else:
        say("The guard flagged nothing, so both sides are the same." * stream.report.ok)
        _conclude(
            stream.report, f"For another answer, add --seed {seed + 1}. For your own: halluguard generate"
        )


def _panel(title: str, text: str, style: str = "none") -> "RenderableType":
    from rich.panel import Panel

    return Panel(plain(text), title=title, title_align="left", border_style=style)


def _introduce(question: str) -> None:
    console().print(_panel("Sources", "\n".join(SOURCES), "blue"), _panel("Question", question, "blue"))


def _conclude(report: "Report", advice: str) -> None:
    from halluguard.cli.verdicts import draw_verdicts

    console().line()
    console().print(draw_verdicts(report))
    say(f"\n{advice}")
