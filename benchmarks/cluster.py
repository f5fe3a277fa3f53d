"""Time the audit and the server on a local Ray, in turn with a single process on the same cores.

python -m benchmarks.cluster FILE [ANSWERS] [ROUNDS]
"""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from benchmarks.timing import shuffled, table
from halluguard import Guard, Report
from halluguard.cluster import audit, connect, serve
from halluguard.detectors import Remote, Support

CLIENTS = 8
ANSWERS_A_DAY = 1_000_000

Fields = dict[str, Any]


class Stamped(Guard):
    """Notes when a worker begins on its rows, to tell a run's start-up from its pace."""

    def __init__(self, stamps: Path) -> None:
        super().__init__()
        self._stamps = stamps

    def check_many(self, *arguments: Any, **options: Any) -> list[Report]:
        with self._stamps.open("a") as file:
            print(os.getpid(), time.time(), file=file, flush=True)
            reports = super().check_many(*arguments, **options)
            print(os.getpid(), time.time(), file=file)
        return reports


def audited(rows: Sequence[Fields]) -> tuple[float, float, list[Fields]]:
    """Seconds that the average worker took from its first row to its last, the other seconds, and reports."""
    with TemporaryDirectory() as name:
        logs, stamps = Path(name, "logs"), Path(name, "stamps")
        logs.mkdir()
        (logs / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        whole, found = timed(lambda: audit(logs, Path(name, "out"), partial(Stamped, stamps)))
        times = defaultdict(list)
        for worker, moment in map(str.split, stamps.read_text().splitlines()):
            times[worker].append(float(moment))
        working = sum(max(moments) - min(moments) for moments in times.values()) / len(times)
        return working, whole - working, list(map(json.loads, found.reports.read_text().splitlines()))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def concurrently(check: Callable[[Fields], Report], rows: Sequence[Fields]) -> list[Report]:
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(check, rows))


def whole(guard: Guard, row: Fields) -> Report:
    return guard.check(row["response"], context=row["context"], prompt=row["prompt"])


def streamed(guard: Guard, row: Fields) -> Report:
    stream = guard.stream([row["response"]], context=row["context"], prompt=row["prompt"])
    list(stream)
    return stream.report


def samples(file: str, answers: int, count: int) -> Iterator[list[Fields]]:
    """Lists of rows, no two with the same evidence, so that no process has seen a passage before."""
    rows = [
        {"response": row.response, "context": [passage.text for passage in row.context], "prompt": row.prompt}
        for row in {row.group: row for row in shuffled(file)}.values()
    ]
    if len(rows) < answers * count:
        sys.exit(f"{file} has {len(rows)} sources, and {answers * count} are needed. Ask for fewer answers.")
    return (rows[part : answers * count : count] for part in range(count))


def main(file: str, answers: str = "64", rounds: str = "1") -> None:
    local, parts = Guard(), samples(file, int(answers), 3 * int(rounds))
    local.detector.load()
    seconds: dict[str, list[tuple[float, float]]] = defaultdict(list)  # on Ray, and in a single process

    def compare(name: str, taken: float, reports: list[Fields], alone: Callable[[], list[Report]]) -> None:
        baseline, expected = timed(alone)
        for report, other in zip(reports, expected, strict=True):
            if other.error or not other.to_dict().items() <= report.items():
                sys.exit(f"{name}: a report failed, or differs from that of a single process.")
        seconds[name].append((taken, baseline))

    start = time.perf_counter()
    with connect():
        print(f"Starting Ray: {time.perf_counter() - start:.0f} s")
        cores = ray.cluster_resources()["CPU"]
        for _ in range(int(rounds)):
            working, rest, reports = audited(rows := next(parts))
            print(f"An audit's start-up and end: {rest:.0f} s")
            compare("Audit", working, reports, partial(local.check_many, rows))
        with serve(Support, port=0) as url:
            remote = Guard(detector=Remote(url))
            for check in [whole, streamed] * int(rounds):
                taken, found = timed(partial(concurrently, partial(check, remote), rows := next(parts)))
                alone = partial(concurrently, partial(check, local), rows)
                compare(f"Server, {check.__name__}", taken, [report.to_dict() for report in found], alone)

    lines = []
    for name, pairs in seconds.items():
        pace, single = (int(answers) * len(pairs) / sum(times) for times in zip(*pairs, strict=True))
        needed = ANSWERS_A_DAY / 86_400 / pace * cores
        lines.append([name, f"{pace:.1f}", f"{single:.1f}", f"{pace / single:.2f}", f"{needed:.1f}"])
    table(
        [f"{cores:.0f} cores", "Answers a second", "One process", "Ratio", "Cores for a million a day"], lines
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
