"""The Focus detector against the plain transcription of its formulas that the tests use.

python -m benchmarks.focus speed WIKIBIO_FILE [PASSAGES]
python -m benchmarks.focus memory WIKIBIO_FILE [TOKENS]
python -m benchmarks.focus stream WIKIBIO_FILE

Times are of the CPU, with the sides taking turns. Memory is read from Linux's /proc.
"""

import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from halluguard import Guard
from halluguard.detectors.focus import DEFAULT_PROXY, Focus
from halluguard.detectors.focus.method import Method
from halluguard.detectors.focus.text import encode
from halluguard.evaluation.wikibio import sentences_of
from halluguard.models.causal import load_causal
from halluguard.models.proxies import LocalProxy
from halluguard.models.proxies.idf import idf_table
from halluguard.models.proxies.vocabulary import Vocabulary
from halluguard.rows import Row, read_rows
from halluguard.text.split.splitter import split
from tests.focus_reference import Reference

PROMPT = "These are Wikipedia passages:"

Side = Callable[[list[str], str], list[float]]  # from sentences and a prompt, their scores


def fast(dtype: torch.dtype | None = None) -> Side:
    focus = Focus(LocalProxy(DEFAULT_PROXY, device="cpu", dtype=dtype), method=Method())
    return lambda texts, prompt: [
        s.score or 0 for s in focus.scores(" ".join(texts), prompt=prompt).sentences
    ]


def plain() -> Side:
    model, tokenizer = load_causal(DEFAULT_PROXY, "cpu", torch.float32, attn_implementation="eager")
    reference = Reference(model, tokenizer, idf_table(Vocabulary(tokenizer)))
    return lambda texts, prompt: [float(np.mean(own)) for own in reference(texts, prompt, Method())]


def speed(rows: list[Row], passages: int = 20) -> None:
    sides = {"plain": plain(), "fast": fast(), "fast in float32": fast(torch.float32)}
    seconds, scores = dict.fromkeys(sides, 0.0), {name: list[float]() for name in sides}
    for number, row in enumerate(rows[: passages + 1]):
        texts = [sentence.text for sentence in split(" ".join(s.text for s in sentences_of(row)))]
        for name, side in sides.items():
            took, found = _timed(partial(side, texts, row.prompt))
            seconds[name] += took * (number > 0)  # the first passage warms up
            scores[name] += found
    for name, total in seconds.items():
        error = np.median(abs(np.divide(scores[name], scores["plain"]) - 1))
        print(
            f"{name}: {total / passages:.3f} s a passage, {seconds['plain'] / total:.1f} times as fast, ",
            end="",
        )
        print(f"median difference in sentence scores {error:.2%}")


def memory(rows: list[Row], tokens: int = 4000) -> None:
    texts = _long_answer(rows, tokens)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        theirs, ours = (pool.apply(_peak, (side, texts)) for side in (plain, fast))
    print(f"Peak MB beyond the weights: plain {theirs:.0f}, fast {ours:.0f}, share {ours / theirs:.2f}")


def stream(rows: list[Row]) -> None:
    guard = Guard(detector=Focus(method=Method()), on_flag="report", threshold=1)
    guard.check(rows[0].response)
    for tokens in (500, 1000, 2000, 4000):
        answer = " ".join(_long_answer(rows, tokens))
        whole, _ = _timed(partial(guard.check, answer, prompt=PROMPT))
        streamed, _ = _timed(partial(list, guard.stream(re.findall(r"\s*\S+", answer), prompt=PROMPT)))
        print(f"{tokens} tokens: whole {whole:.2f} s, stream {streamed:.2f} s, ratio {streamed / whole:.2f}")


def _long_answer(rows: list[Row], tokens: int) -> list[str]:
    """Sentences that come to about this many tokens, tags included."""
    sentences = list(islice((sentence for row in rows for sentence in sentences_of(row)), tokens // 10))
    encoded = encode(sentences, Focus().proxy.vocabulary, tags=True, first=True)
    ends = np.cumsum([len(sentence.ids) for sentence in encoded])
    return [sentence.text for sentence in sentences[: np.searchsorted(ends, tokens) + 1]]


def _peak(make: Callable[[], Side], texts: list[str]) -> float:
    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    side = make()
    side(texts[:1], PROMPT)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    side(texts, PROMPT)
    return megabytes("VmHWM") - before


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


if __name__ == "__main__":
    measures: dict[str, Callable[..., None]] = {"speed": speed, "memory": memory, "stream": stream}
    name, path, *size = sys.argv[1:]
    measures[name]([row for row in read_rows(path) if isinstance(row, Row)], *map(int, size))
