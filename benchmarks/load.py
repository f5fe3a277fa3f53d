"""The default guard under load: long evidence, and many streams at once."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median

from benchmarks.timing import check_many, seconds, table, tokens
from halluguard import Guard
from halluguard.engine.drivers import run_steps
from halluguard.evidence.passages import Passage
from halluguard.rows import Row
from halluguard.text.split.splitter import split

STREAMS = 32


def long_evidence(guard: Guard, rows: Sequence[Row]) -> None:
    """Other answers' passages are added to an answer's own."""
    answers, lines = [row for row in rows if row.task == "qa"][:4] or rows[:4], []
    spent: dict[int, list[float]] = {times: [0.0, 0.0] for times in (1, 10, 100)}
    for row in answers:
        for times, totals in spent.items():
            evidence, scorers = _lengthened(row, rows, times).evidence, []
            totals[0] += seconds(lambda: scorers.append(guard.detector.start(evidence)))  # noqa: B023
            for sentence in split(row.response):
                totals[1] += seconds(partial(run_steps, scorers[0].score_claims([sentence])))
    for times, (indexing, scoring) in spent.items():
        first = spent[1]
        lines.append(
            (
                times,
                f"{indexing / len(answers):.2f}",
                f"{indexing / first[0]:.0f}",
                f"{scoring / first[1]:.2f}",
            )
        )
    table(["Evidence, times as long", "Indexing, s", "Indexing, times", "A sentence, times"], lines)


def _lengthened(row: Row, others: Sequence[Row], times: int) -> Row:
    extra, room = [], (times - 1) * sum(len(passage.text) for passage in row.context)
    for text in dict.fromkeys(p.text for other in others if other.group != row.group for p in other.context):
        if len(text) <= room:
            extra.append(Passage(text))
            room -= len(text)
    return replace(row, context=(*extra, *row.context))


def concurrent(guard: Guard, rows: Sequence[Row]) -> None:
    rows, gaps = rows[:STREAMS], list[float]()

    async def one(row: Row) -> None:
        times = [time.perf_counter()]
        async for _ in guard.replace(on_flag="report").astream(tokens(row.response), context=row.evidence):
            times.append(time.perf_counter())
        gaps.append(max(later - earlier for earlier, later in pairwise(times)))

    async def together() -> None:
        await asyncio.gather(*map(one, rows))

    works = partial(check_many, guard, rows), lambda: asyncio.run(together())
    first, second, third, fourth = (seconds(works[side]) for side in (0, 1, 1, 0))
    lines = [
        ("Throughput, against `check_many`", f"{(first + fourth) / (second + third):.0%}"),
        ("Longest pause of the worst stream, against the median one's", f"{max(gaps) / median(gaps):.1f}"),
    ]
    table([f"{STREAMS} streams on one guard", "Result"], lines)
