"""Time the default guard through each interface, beside a LettuceDetect-base-sized encoder in the same run.

python -m benchmarks.speed FILE [ANSWERS]
"""

import json
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from halluguard import Guard
from halluguard.evidence.passages import Passage
from halluguard.rows import Row, read_rows

TOKENS_A_SECOND = 50
PACED_ANSWERS = 8
_TOKEN = re.compile(r"\s*(?:\w{1,7}|\S)|\s+")  # about as many pieces as an LLM's tokenizer makes


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def per_answer(work: Callable[[Row], object], rows: Sequence[Row]) -> float:
    work(rows[0])
    return sum(seconds(partial(work, row)) for row in rows) / len(rows)


def check(guard: Guard, row: Row) -> None:
    if error := guard.check(row.response, context=row.evidence).error:
        sys.exit(error)  # a guard that fails is very fast


def paced(row: Row) -> Iterator[str]:
    start = time.perf_counter()
    for number, token in enumerate(_TOKEN.findall(row.response), 1):
        time.sleep(max(0, start + number / TOKENS_A_SECOND - time.perf_counter()))
        yield token


def command_line(rows: Sequence[Row]) -> float:
    """One whole process, start-up included."""
    fields = (
        {"response": r.response, "context": [p.text for p in r.context], "prompt": r.prompt} for r in rows
    )
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.jsonl")
        file.write_text("\n".join(map(json.dumps, fields)), encoding="utf-8")
        command = [sys.executable, "-m", "halluguard.cli", "check", str(file), "--json"]
        return seconds(lambda: subprocess.run(command, capture_output=True)) / len(rows)


def langchain(guard: Guard, row: Row) -> None:
    from langchain_core.language_models import FakeListChatModel

    from langchain_halluguard import GuardedChatModel

    model = GuardedChatModel(FakeListChatModel(responses=[row.response]), guard=guard)
    model.invoke(row.prompt, {"configurable": {"halluguard": {"context": row.evidence}}})


def baseline(rows: Sequence[Row]) -> float:
    """One fp32 pass of ModernBERT-base, with random weights, over the prompt, the evidence and the answer."""
    import torch
    from transformers import AutoTokenizer, ModernBertConfig, ModernBertForTokenClassification

    model = ModernBertForTokenClassification(ModernBertConfig()).eval()
    tokenizer = AutoTokenizer.from_pretrained(
        "openai-community/gpt2", model_max_length=8192
    )  # as large a BPE

    @torch.inference_mode()
    def run(row: Row) -> None:
        text = "\n".join([row.prompt, *(passage.text for passage in row.context), row.response])
        model(tokenizer(text, return_tensors="pt")["input_ids"])

    return per_answer(run, rows)


def lengthened(row: Row, others: Sequence[Row], words: int) -> Row:
    """The row with other rows' passages added, until its evidence has so many words."""
    extra: list[Passage] = []
    for passage in (passage for other in list(others) * 50 for passage in other.context):
        if (words := words - len(passage.text.split())) < 0:
            break
        extra.append(passage)
    return replace(row, context=(*extra, *row.context))


def main(file: str, count: str = "60") -> None:
    every = [row for row in read_rows(file) if isinstance(row, Row)]
    rows, guard = Random(0).sample(every, min(int(count), len(every))), Guard()
    many = [{"response": row.response, "context": row.evidence} for row in rows]
    times = {
        "check": per_answer(partial(check, guard), rows),
        "check_many": seconds(lambda: guard.check_many(many)) / len(rows),
        "stream": per_answer(
            lambda r: list(guard.stream(_TOKEN.findall(r.response), context=r.evidence)), rows
        ),
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    few = rows[:PACED_ANSWERS]
    unguarded = sum(len(_TOKEN.findall(row.response)) for row in few) / len(few) / TOKENS_A_SECOND
    slowdown = per_answer(lambda row: list(guard.stream(paced(row), context=row.evidence)), few) / unguarded
    long = {n: seconds(partial(check, guard, lengthened(rows[0], every, n))) for n in (1000, 10_000, 100_000)}
    times["halluguard check"] = command_line(rows)
    times["GuardedChatModel.invoke"] = per_answer(partial(langchain, guard), rows)
    times["baseline"] = baseline(rows)

    print(f"| {len(rows)} answers | ms an answer | Times faster than the baseline |")
    for name, taken in times.items():
        print(f"| {name} | {taken * 1000:.0f} | {times['baseline'] / taken:.1f} |")
    print(f"Peak memory of the first three: {peak:.0f} MB")
    print(f"Behind {TOKENS_A_SECOND} tokens a second, a guarded stream takes {slowdown:.3f} times as long")
    print("One answer with more evidence:", ", ".join(f"{n:,} words {t:.2f} s" for n, t in long.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
