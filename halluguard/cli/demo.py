"""`halluguard demo`: the default guard, live, on a scripted answer."""

import re
import time
from collections.abc import Iterator

from halluguard.cli.options import AsJson
from halluguard.cli.terminal import console, plain, print_json
from halluguard.errors import ModelError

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


def demo(as_json: AsJson = False) -> None:
    """Watch the guard hold back a wrong sentence. The answer is scripted, and the verdicts are real."""
    from rich.console import Group
    from rich.live import Live
    from rich.panel import Panel

    from halluguard.cli.verdicts import draw_verdicts
    from halluguard.guard import Guard

    guard, screen = Guard(), console()
    with console(stderr=True).status("Loading the checker. The first run downloads and prepares it."):
        report = guard.check(ANSWER, context=SOURCES, prompt=QUESTION)
    if report.error:
        raise ModelError(report.error)
    if as_json:
        print_json(report.to_dict())
        return

    written: list[str] = []
    shown: list[str] = []

    def tokens() -> Iterator[str]:
        for token in re.findall(r"\S+\s*", ANSWER):
            time.sleep(SECONDS_A_WORD if screen.is_terminal else 0)
            written.append(token)
            yield token

    def panel(title: str, text: str, style: str = "none") -> Panel:
        return Panel(plain(text), title=title, title_align="left", border_style=style)

    def panels() -> Group:
        return Group(
            panel("The model writes", "".join(written)), panel("The user sees", "".join(shown), "green")
        )

    screen.print(panel("Sources", "\n".join(SOURCES), "blue"), panel("Question", QUESTION, "blue"))
    stream = guard.stream(tokens(), context=SOURCES, prompt=QUESTION)
    with Live(console=screen, get_renderable=panels, refresh_per_second=20):
        for text in stream:
            shown.append(text)
    screen.print()
    screen.print(draw_verdicts(stream.report))
    screen.print("\nTry it on your own answers: halluguard check FILE")
