"""The default guard beside the baselines: whole answers, and streams."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median, quantiles

from benchmarks.timing import Work, check, check_many, per_answer, seconds, stream, table, tokens
from halluguard import Guard
from halluguard.rows import Row

TOKENS_A_SECOND = 50


def whole(guard: Guard, rows: Sequence[Row]) -> None:
    import torch

    from benchmarks.baselines import token_classifier

    works: dict[str, Work] = {
        "A, fp32": token_classifier(torch.float32),
        "A, bf16": token_classifier(torch.bfloat16),
        "`check`": partial(check, guard),
        "`stream`": partial(stream, guard),
    }
    per_answer(works, rows[-1:])
    times = per_answer(works, rows[:40]) | {
        "`check_many`": seconds(lambda: check_many(guard, rows[:40])) / 40
    }
    lines = [(name, f"{t * 1000:.0f}", f"{times['A, fp32'] / t:.1f}") for name, t in times.items()]
    table(["Whole answer", "ms", "Times faster than A"], lines)


def streamed(guard: Guard, rows: Sequence[Row]) -> None:
    import torch

    from benchmarks.baselines import entailment, token_classifier

    works = {"A": token_classifier(torch.float32, streamed=True), "B": entailment()}
    times = per_answer(works | {"`stream`": partial(stream, guard)}, rows[:10])
    lines = [(name, f"{t * 1000:.0f}", f"{t / times['`stream`']:.1f}") for name, t in times.items()]
    table(["A verdict for each sentence", "ms an answer", "Times as long as `stream`"], lines)


def paced(guard: Guard, rows: Sequence[Row]) -> None:
    """A sentence waits from when the model writes its last token until the user has it."""
    waits, taken, unguarded = list[float](), 0.0, 0.0
    for row in rows[:15]:
        written: list[float] = []  # for each character

        def model(row: Row = row, written: list[float] = written) -> Iterator[str]:
            start = time.perf_counter()
            for number, token in enumerate(tokens(row.response), 1):
                time.sleep(max(0, (due := start + number / TOKENS_A_SECOND) - time.perf_counter()))
                written += [due] * len(token)
                yield token

        def read(row: Row = row, written: list[float] = written) -> None:
            shown = 0
            for text in guard.replace(on_flag="report").stream(model(), context=row.evidence):
                shown += len(text)
                waits.extend([time.perf_counter() - written[shown - 1]] * bool(text.strip()))

        taken += seconds(read)
        unguarded += len(tokens(row.response)) / TOKENS_A_SECOND
    lines = [
        ("Time, against an unguarded stream", f"{taken / unguarded:.2f}"),
        ("A sentence's wait, median, in tokens", f"{median(waits) * TOKENS_A_SECOND:.1f}"),
        ("A sentence's wait, p95, in tokens", f"{quantiles(waits, n=20)[-1] * TOKENS_A_SECOND:.1f}"),
    ]
    table([f"Behind {TOKENS_A_SECOND} tokens a second", "Result"], lines)
