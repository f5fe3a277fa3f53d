"""Compare plain generation, dropping and SHARS on RAGTruth's QA and summary prompts.

python -m benchmarks.shars write FILE ANSWERS [--prompts 100] [--method NAME]...  # resumes where it stopped
python -m benchmarks.shars time FILE [--prompts 12]
python -m benchmarks.shars_labels sheet|table ...  # blind labelling, and the table
"""

import argparse
import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

from halluguard import Guard, Repair
from halluguard.cli.options import load_model
from halluguard.models.generators import Chunk, Generator, Prompt
from halluguard.models.generators.replay import SameStart
from halluguard.repair.prompting import answering
from halluguard.rows import Row, read_rows

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TEMPERATURE, MAX_TOKENS, SLOTS = 0.7, 250, 8
_REPAIR = partial(Repair, max_tokens=MAX_TOKENS)
METHODS: dict[str, dict[str, Any] | None] = {
    "plain": None,
    "drop": {"on_flag": "drop", "repair": _REPAIR()},
    "following": {"repair": _REPAIR()},
    "following, no rewriting": {"repair": _REPAIR(rewrite=False)},
    "temperature": {"repair": _REPAIR(strategy="temperature")},
    "temperature, no rewriting": {"repair": _REPAIR(strategy="temperature", rewrite=False)},
    "following at 0.5": {"threshold": 0.5, "repair": _REPAIR()},
}


def sources(file: Path) -> list[Row]:
    """One row for each source, in a fixed shuffle."""
    rows = {r.group: r for r in read_rows(file) if isinstance(r, Row) and r.task in ("qa", "summary")}
    return Random(0).sample(list(rows.values()), len(rows))


def prompts(file: Path) -> Iterator[tuple[Row, int]]:
    """Each source with seed 0, then each with seed 1, and so on."""
    rows = sources(file)
    return ((row, seed) for seed in count() for row in rows)


@cache
def writer(model: str, seed: int) -> Generator:
    return load_model(model, None, flags=("--model", ""), temperature=TEMPERATURE, seed=seed)


def plain(model: Generator, row: Row) -> list[Chunk]:
    return list(model.stream(Prompt(answering(row.evidence), max_tokens=MAX_TOKENS)))


def answer(model: Generator, row: Row, method: str) -> dict[str, Any]:
    if (settings := METHODS[method]) is None:
        return {"text": Chunk.joined(plain(model, row)).text, "abstained": False, "calls": 1}
    guard = Guard(reviewer=False, **settings)  # so small a writer is not trusted to review
    stream = guard.generate(row.prompt or "", generator=model, context=row.context)
    text, report = "".join(stream), stream.report
    return {
        "text": text,
        "abstained": report.abstained,
        "calls": report.usage.calls,
        "report": report.to_dict(),
    }


def write(file: Path, out: Path, wanted: int, name: str, methods: Sequence[str]) -> None:
    lines = out.read_text(encoding="utf-8").splitlines() if out.exists() else []
    done = {(found["group"], found["seed"]) for found in map(json.loads, lines)}
    left = [(row, seed) for row, seed in islice(prompts(file), wanted) if (row.group, seed) not in done]

    def every_method(row: Row, seed: int, model: Generator) -> list[dict[str, Any]]:
        model = SameStart(model, plain(model, row))
        return [{"group": row.group, "seed": seed, "method": m} | answer(model, row, m) for m in methods]

    with ThreadPoolExecutor(SLOTS) as pool, out.open("a", encoding="utf-8") as answers:
        jobs = [pool.submit(every_method, row, seed, writer(name, seed)) for row, seed in left]
        for job in as_completed(jobs):
            answers.writelines(json.dumps(one) + "\n" for one in job.result())
            answers.flush()


def timed(file: Path, wanted: int, name: str, methods: Sequence[str]) -> None:
    """One answer at a time. The model reads each prompt once, and that time counts for every method."""
    totals = dict.fromkeys(["plain", *methods], 0.0)
    Guard().detector.load()
    for row, seed in islice(prompts(file), wanted):
        model, start = writer(name, seed), time.perf_counter()
        model.sample([Prompt(answering(row.evidence), max_tokens=1)])
        reading = time.perf_counter() - start
        for method in Random(row.group).sample(list(totals), len(totals)):
            start = time.perf_counter()
            answer(model, row, method)
            totals[method] += reading + time.perf_counter() - start
    for method, total in totals.items():
        print(f"| {method} | {total / wanted:.1f} s | {total / totals['plain']:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["write", "time"])
    parser.add_argument("file", type=Path)
    parser.add_argument("answers", type=Path, nargs="?")
    parser.add_argument("--prompts", type=int)
    parser.add_argument("--model", default=MODEL, help="a hub name, or a server's URL")
    parser.add_argument("--method", action="append", choices=METHODS, help="by default, all of them")
    given = parser.parse_args()
    chosen = given.method or list(METHODS)
    if given.job == "write":
        write(given.file, given.answers, given.prompts or 100, given.model, chosen)
    else:
        timed(given.file, given.prompts or 12, given.model, chosen)
