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
from statistics import mean
from tempfile import TemporaryDirectory

from halluguard import Guard
from halluguard.evidence.passages import Passage
from halluguard.models.embedder import embedder
from halluguard.rows import Row, read_rows

TOKENS_A_SECOND = 50
PACED_ANSWERS = 5
_TOKEN = re.compile(r"\s*(?:\w{1,7}|\S)|\s+")  # about as many pieces as an LLM's tokenizer makes


def seconds(work: Callable[[], object]) -> float:
    embedder().vector.cache_clear()  # no passage has been seen before
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def per_answer(works: dict[str, Callable[[Row], object]], rows: Sequence[Row]) -> dict[str, float]:
    """The works take turns on each answer, so that a machine's changing speed falls on all alike."""
    for work in works.values():
        work(rows[0])
    times = [[seconds(partial(work, row)) for work in works.values()] for row in rows]
    return dict(zip(works, map(mean, zip(*times, strict=True)), strict=True))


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


def baseline() -> Callable[[Row], None]:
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

    return run


def lengthened(row: Row, others: Sequence[Row], words: int) -> Row:
    """The row with other rows' passages added, until it has so many more words or they run out."""
    extra: list[Passage] = []
    for text in dict.fromkeys(passage.text for other in others for passage in other.context):
        if (words := words - len(text.split())) < 0:
            break
        extra.append(Passage(text))
    return replace(row, context=(*extra, *row.context))


def main(file: str, count: str = "50") -> None:
    every = [row for row in read_rows(file) if isinstance(row, Row)]
    rows, guard = Random(0).sample(every, min(int(count), len(every))), Guard()
    many = [{"response": row.response, "context": row.evidence} for row in rows]
    check(guard, rows[0])
    batched = seconds(lambda: guard.check_many(many)) / len(rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    works: dict[str, Callable[[Row], object]] = {
        "baseline": baseline(),
        "check": partial(check, guard),
        "GuardedChatModel.invoke": partial(langchain, guard),
        "stream": lambda row: list(guard.stream(_TOKEN.findall(row.response), context=row.evidence)),
    }
    times = per_answer(works, rows) | {"check_many": batched, "halluguard check": command_line(rows)}
    few = rows[:PACED_ANSWERS]
    unguarded = sum(len(_TOKEN.findall(row.response)) for row in few) / TOKENS_A_SECOND
    slowdown = seconds(lambda: [list(guard.stream(paced(r), context=r.evidence)) for r in few]) / unguarded
    longer = [lengthened(rows[0], every, words) for words in (1000, 10_000, 100_000)]
    long = {sum(len(p.text.split()) for p in r.context): seconds(partial(check, guard, r)) for r in longer}

    print(f"| {len(rows)} answers | ms an answer | Times faster than the baseline |")
    for name, taken in times.items():
        print(f"| {name} | {taken * 1000:.0f} | {times['baseline'] / taken:.1f} |")
    print(f"Peak memory after check_many: {peak:.0f} MB")
    print(f"Behind {TOKENS_A_SECOND} tokens a second, a guarded stream takes {slowdown:.3f} times as long")
    print("One answer with more evidence:", ", ".join(f"{n:,} words {t:.2f} s" for n, t in long.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
