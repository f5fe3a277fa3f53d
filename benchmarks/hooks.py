"""Time each framework's hooks against the same call with `Guard` used directly.

python -m benchmarks.hooks FILE [ANSWERS]
"""

import sys
from collections.abc import Sequence
from functools import partial
from statistics import median

from benchmarks import langchain_hooks, llama_index_hooks
from benchmarks.timing import Work, check, seconds, shuffled, table
from halluguard import Guard
from halluguard.rows import Row
from halluguard.testing import ScriptedDetector


def pairs(guard: Guard) -> dict[str, tuple[Work, Work]]:
    return langchain_hooks.pairs(guard) | llama_index_hooks.pairs(guard)


def timed(works: tuple[Work, Work], rows: Sequence[Row]) -> list[tuple[float, float]]:
    """For each row, the seconds through the hook and directly. They take turns at going first."""
    for work in works:
        work(rows[0])
    times = []
    for number, row in enumerate(rows):
        taken = {side: seconds(partial(works[side], row)) for side in (number % 2, 1 - number % 2)}
        times.append((taken[0], taken[1]))
    return times


def main(file: str, count: str = "40") -> None:
    rows, guard, lines = shuffled(file)[: int(count)], Guard(), []
    check(guard, rows[0])
    # The checker's time varies by more than a hook costs, so that cost is also taken with no checker.
    free = pairs(Guard(detector=ScriptedDetector()))
    for name, works in pairs(guard).items():
        times = timed(works, rows)
        direct, added = median(b for _, b in times), median(a / b - 1 for a, b in times)
        own = median(a - b for a, b in timed(free[name], rows * 3))
        figures = f"{direct * 1000:.0f}", f"{added:+.1%}", f"{own * 1000:.1f}", f"{own / direct:.1%}"
        lines.append((f"`{name}`", *figures))
    table(("Hook", "Directly, ms", "Added, end to end", "The hook's own ms", "As a share"), lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
