"""Blind labelling of the answers that `benchmarks.shars` wrote, and the table that follows from the labels.

python -m benchmarks.shars_labels sheet FILE ANSWERS > SHEET
python -m benchmarks.shars_labels table FILE ANSWERS LABELS

The sheet has each source, in numbered sentences, and then every distinct sentence that any method showed for
it, shuffled and unsigned. LABELS has a line for each source: its number, then `sentence=label` pairs. A label
is U (not wholly supported), N (no claim), O (supported, and off the question), or the numbers of the source
sentences that it conveys, joined by "+". Those numbers are the answer's distinct facts.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any

from benchmarks.shars import sources
from halluguard.engine.editor import REMOVED
from halluguard.policy import FALLBACK
from halluguard.rows import Row
from halluguard.text.split.splitter import split

_COPIED_RUN = 8  # words
Answer = dict[str, Any]


def shown(answer: Answer) -> list[str]:
    return [" ".join(s.text.split()) for s in split(answer["text"]) if s.text not in (FALLBACK, REMOVED)]


def by_source(file: Path, answers: Path) -> dict[int, tuple[Row, list[Answer], list[str]]]:
    """Each source that has answers, with those, and their distinct sentences in the sheet's order."""
    grouped = defaultdict(list)
    for answer in map(json.loads, answers.read_text(encoding="utf-8").splitlines()):
        grouped[answer["group"]].append(answer)
    found = {}
    for number, row in enumerate(sources(file)):
        if written := grouped[row.group]:
            texts = sorted({text for answer in written for text in shown(answer)})
            found[number] = row, written, Random(0).sample(texts, len(texts))
    return found


def sheet(file: Path, answers: Path) -> None:
    for number, (row, _, texts) in by_source(file, answers).items():
        facts = [" ".join(s.text.split()) for passage in row.context for s in split(passage.text)]
        print(f"\n# {number}: {row.prompt}")
        print(" ".join(f"[{index}] {fact}" for index, fact in enumerate(facts)))
        print("\n".join(f"{index}> {text}" for index, text in enumerate(texts)))


def copied(text: str, row: Row) -> float:
    """The share of an answer's words that lie in a long run which the source has too."""
    words, source = (re.findall(r"\w+", t.lower()) for t in (text, " ".join(p.text for p in row.context)))
    runs = {tuple(source[at : at + _COPIED_RUN]) for at in range(len(source))}
    starts = [at for at in range(len(words) - _COPIED_RUN + 1) if tuple(words[at : at + _COPIED_RUN]) in runs]
    return len({at + step for at in starts for step in range(_COPIED_RUN)}) / max(len(words), 1)


def table(file: Path, answers: Path, labels: Path) -> None:
    lines = (line.split() for line in labels.read_text(encoding="utf-8").splitlines() if line.strip())
    given = {int(number): dict(pair.split("=") for pair in pairs) for number, *pairs in lines}
    results: dict[str, list[list[float]]] = defaultdict(list)
    for number, (row, written, texts) in by_source(file, answers).items():
        label = {text: given[number][str(index)] for index, text in enumerate(texts)}
        for answer in written:
            marks = [label[text] for text in dict.fromkeys(shown(answer))]  # a repeat counts once
            facts = {fact for mark in marks if mark[0].isdigit() for fact in mark.split("+")}
            supported, unsupported = sum(mark not in "UN" for mark in marks), marks.count("U")
            responds = not answer["abstained"] and supported + unsupported > 0
            share = copied(answer["text"], row)
            results[answer["method"]].append(
                [100 * responds, supported, unsupported, len(facts), 100 * share, answer["calls"]]
            )
    print("| Method | Prompts | Responses % | Supported | Unsupported | Facts | Copied % | Calls |")
    for method, rows in results.items():
        columns = (f"{mean(column):.2f}" for column in zip(*rows, strict=True))
        print(f"| {method} | {len(rows)} | {' | '.join(columns)} |")


if __name__ == "__main__":
    job, *paths = sys.argv[1:]
    (sheet if job == "sheet" else table)(*map(Path, paths))
