"""Count the verdicts that change when passages are reordered, or when irrelevant ones are added.

    python -m benchmarks.stability FILE [ANSWERS]

The added passages are those of other sources in FILE that share most words and numbers with the answer.
"""

import sys
from collections.abc import Sequence
from random import Random

import numpy as np

from benchmarks.distractors import Distractors
from halluguard import Guard
from halluguard.evaluation.resampling import Bootstrap
from halluguard.evidence.passages import Passage
from halluguard.rows import Row, read_rows

ADDED = 10


def main(file: str, count: str = "150") -> None:
    every = [row for row in read_rows(file) if isinstance(row, Row)]
    random, guard = Random(0), Guard()
    rows = random.sample(every, min(int(count), len(every)))
    pool = Distractors((row.group, passage) for row in every for passage in row.context)

    def verdicts(contexts: Sequence[Sequence[Passage]]) -> np.ndarray:
        """A row for each sentence: its answer, and whether it passed."""
        reports = guard.check_many(
            {"response": row.response, "context": context, "prompt": row.prompt}
            for row, context in zip(rows, contexts, strict=True)
        )
        return np.array([(number, s.ok) for number, report in enumerate(reports) for s in report.sentences])

    answers, before = verdicts([row.context for row in rows]).T
    crowded = [[*row.context, *pool.nearest(row.response, row.group, ADDED)] for row in rows]
    changes = {
        "reordered": [list(row.context[::-1]) for row in rows],
        f"{ADDED} added": [random.sample(context, len(context)) for context in crowded],
    }
    draw = Bootstrap([row.group for row in rows])
    for name, contexts in changes.items():
        after = verdicts(contexts)[:, 1]
        if share := draw.share(after != before, answers):
            print(
                f"{name}: {share.value:.1%} ({share.low:.1%} to {share.high:.1%}) of {len(before)} verdicts "
                f"changed; {(after > before).sum()} now pass and {(after < before).sum()} no longer do"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
