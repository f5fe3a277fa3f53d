"""Timing that is fair on a machine whose speed drifts."""

import re
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from statistics import mean

from halluguard import Guard
from halluguard.evidence.index import cut_once
from halluguard.models.embedder import embedder
from halluguard.rows import Row, read_rows

Work = Callable[[Row], object]

_TOKEN = re.compile(r"\s*(?:\w{1,7}|\S)|\s+")  # about as many pieces as an LLM's tokenizer makes


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def shuffled(file: str) -> list[Row]:
    rows = [row for row in read_rows(file) if isinstance(row, Row)]
    return Random(1).sample(rows, len(rows))


def seconds(work: Callable[[], object]) -> float:
    embedder().vector.cache_clear()  # no passage has been seen before
    cut_once.cache_clear()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def per_answer(works: dict[str, Work], rows: Sequence[Row]) -> dict[str, float]:
    """The works take turns on each answer, so that a machine's changing speed falls on all alike."""
    times = [[seconds(partial(work, row)) for work in works.values()] for row in rows]
    return dict(zip(works, map(mean, zip(*times, strict=True)), strict=True))


def check(guard: Guard, row: Row) -> None:
    if error := guard.check(row.response, context=row.evidence).error:
        sys.exit(error)  # a guard that fails is very fast


def stream(guard: Guard, row: Row) -> None:
    """With every token ready at once."""
    list(guard.stream(tokens(row.response), context=row.evidence))


def check_many(guard: Guard, rows: Sequence[Row]) -> None:
    guard.check_many({"response": row.response, "context": row.evidence} for row in rows)


def table(header: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    for cells in (header, ["---"] * len(header), *lines):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)
