"""Compare plain generation, dropping and SHARS on RAGTruth's QA and summary prompts.

python -m benchmarks.shars write FILE ANSWERS [--prompts 100]   # resumes where it stopped
python -m benchmarks.shars time FILE [--prompts 12]
python -m benchmarks.shars_labels sheet|table ...               # blind labelling, and the table
"""

import argparse
import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.llama_server import serve
from halluguard import Guard, Repair
from halluguard.models.generators import Chunk, Generator, OpenAIGenerator, Prompt
from halluguard.models.generators.replay import SameStart
from halluguard.repair.prompting import answering
from halluguard.rows import Row, read_rows

MODEL, QUANTISATION = "HuggingFaceTB/SmolLM2-360M-Instruct", "Q4_0"
TEMPERATURE, MAX_TOKENS, SLOTS = 0.7, 250, 4
_REPAIR = partial(Repair, max_tokens=MAX_TOKENS)
METHODS: dict[str, dict[str, Any] | None] = {
    "plain": None,
    "drop": {"on_flag": "drop", "repair": _REPAIR()},
    "following": {"repair": _REPAIR()},
    "following, no rewriting": {"repair": _REPAIR(rewrite=False)},
    "temperature": {"repair": _REPAIR(strategy="temperature")},
    "temperature, no rewriting": {"repair": _REPAIR(strategy="temperature", rewrite=False)},
    "drop at 0.15": {"on_flag": "drop", "threshold": 0.15, "repair": _REPAIR()},
    "following at 0.15": {"threshold": 0.15, "repair": _REPAIR()},
}


def sources(file: Path) -> list[Row]:
    """One row for each source, in a fixed shuffle."""
    rows = {r.group: r for r in read_rows(file) if isinstance(r, Row) and r.task in ("qa", "summary")}
    return Random(0).sample(list(rows.values()), len(rows))


def prompts(file: Path) -> Iterator[tuple[Row, int]]:
    """Each source with seed 0, then each with seed 1, and so on."""
    rows = sources(file)
    return ((row, seed) for seed in count() for row in rows)


def writer(url: str, seed: int) -> Generator:
    return OpenAIGenerator(url, MODEL, temperature=TEMPERATURE, seed=seed, timeout=600)


def plain(model: Generator, row: Row) -> list[Chunk]:
    return list(model.stream(Prompt(answering(row.evidence), max_tokens=MAX_TOKENS)))


def answer(model: Generator, row: Row, method: str) -> dict[str, Any]:
    if (settings := METHODS[method]) is None:
        return {"text": Chunk.joined(plain(model, row)).text, "abstained": False, "calls": 1}
    stream = Guard(**settings).generate(row.prompt or "", generator=model, context=row.context)
    text, report = "".join(stream), stream.report
    return {
        "text": text,
        "abstained": report.abstained,
        "calls": report.usage.calls,
        "report": report.to_dict(),
    }


def write(file: Path, out: Path, wanted: int, threads: int, seconds: float) -> None:
    lines = out.read_text(encoding="utf-8").splitlines() if out.exists() else []
    done = {(found["group"], found["seed"]) for found in map(json.loads, lines)}
    left = [(row, seed) for row, seed in islice(prompts(file), wanted) if (row.group, seed) not in done]
    left.sort(key=lambda job: job[0].group)  # so that the server reads each source once
    deadline = time.monotonic() + seconds
    with (
        serve(MODEL, slots=SLOTS, threads=threads, context=2560, quantisation=QUANTISATION) as url,
        ThreadPoolExecutor(SLOTS) as pool,
        out.open("a", encoding="utf-8") as answers,
    ):

        def every_method(job: tuple[Row, int]) -> list[dict[str, Any]]:
            (row, seed), model = job, writer(url, job[1])
            if time.monotonic() > deadline:
                return []
            model = SameStart(model, plain(model, row))
            return [{"group": row.group, "seed": seed, "method": m} | answer(model, row, m) for m in METHODS]

        for found in pool.map(every_method, left):
            answers.writelines(json.dumps(one) + "\n" for one in found)
            answers.flush()


def timed(file: Path, wanted: int, threads: int) -> None:
    """One answer at a time. The server reads each prompt once, and that time counts for every method."""
    totals = Counter[str]()
    Guard().detector.load()
    with serve(MODEL, slots=2, threads=threads, quantisation=QUANTISATION) as url:
        for row, seed in islice(prompts(file), wanted):
            start = time.perf_counter()
            writer(url, seed).sample([Prompt(answering(row.evidence), max_tokens=1)])
            reading = time.perf_counter() - start
            for method in Random(row.group).sample(list(METHODS), len(METHODS)):
                start = time.perf_counter()
                answer(writer(url, seed), row, method)
                totals[method] += reading + time.perf_counter() - start  # type: ignore[assignment]
    for method in METHODS:
        print(f"| {method} | {totals[method] / wanted:.1f} s | {totals[method] / totals['plain']:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["write", "time"])
    parser.add_argument("file", type=Path)
    parser.add_argument("answers", type=Path, nargs="?")
    parser.add_argument("--prompts", type=int)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no prompt after this long")
    given = parser.parse_args()
    if given.job == "write":
        write(given.file, given.answers, given.prompts or 100, given.threads, given.seconds)
    else:
        timed(given.file, given.prompts or 12, given.threads)
