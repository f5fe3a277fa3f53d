"""The checker alone on labelled answers, and how much of them it would send to a reviewer.

    python -m benchmarks.accuracy FOLDER FILE... [--rows N] [--show]

Answers in other languages are left out. A file of whole conversations with `solved`, such as tau-bench, gives
the prose replies of its solved tasks, which are taken to be correct. Scores are kept in FOLDER.
"""

import argparse
import gzip
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.recorded import RememberingSupport
from benchmarks.review import figures, show_mistakes
from benchmarks.timing import shuffled, table
from halluguard import Guard
from halluguard.evaluation import evaluate
from halluguard.evaluation.figures import MEASURES
from halluguard.evaluation.outcomes import Pair
from halluguard.rows import Row
from halluguard.testing import ScriptedReviewer
from halluguard.text.language import is_foreign


def answers(file: str) -> list[Row]:
    rows = [row for row in shuffled(file) if row.task != "multilingual" and not is_foreign(row.response)]
    if any(row.label is not None or row.must_flag or row.must_keep for row in rows):
        return rows
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        solved = {task["id"] for task in map(json.loads, lines) if task["solved"]}
    replies = (row for row in rows if str(row.id).partition("#")[0] in solved and not row.calls_tool)
    return [replace(row, label=0) for row in replies if row.response.strip()]


def checked(guard: Guard, rows: Sequence[Row]) -> list[Pair]:
    return [(row, guard.check(row.response, context=row.evidence)) for row in rows]


def estimates(pairs: Sequence[Pair]) -> dict[str, str]:
    """What `halluguard eval` gives, with its intervals."""
    found = evaluate(*zip(*pairs, strict=True))
    named = {label.strip(): getattr(found.overall, name, None) for name, label in MEASURES.items()}
    named |= (
        {"Must flag, caught": found.cases.caught, "Must keep, kept": found.cases.kept} if found.cases else {}
    )
    return {name: f"{e.value:.1%} ({e.low:.1%} to {e.high:.1%})" for name, e in named.items() if e}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rows", type=int, help="take this many of each file, by a fixed shuffle")
    parser.add_argument("--show", action="store_true", help="list the sentences on the wrong side")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    detector = RememberingSupport(options.folder)
    for file in options.files:
        rows = answers(file)[: options.rows]
        alone = checked(Guard(detector=detector, reviewer=False), rows)
        routed = figures(checked(Guard(detector=detector, reviewer=ScriptedReviewer()), rows))
        detector.save()
        lines = figures(alone) | {name: value for name, value in routed.items() if "review" in name}
        table([Path(file).name, f"{len(rows)} answers"], list((lines | estimates(alone)).items()))
        if options.show:
            show_mistakes(alone)


if __name__ == "__main__":
    main()
