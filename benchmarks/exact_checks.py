"""What the rules decide with no model: exact checks, small talk and the language gate.

    python -m benchmarks.exact_checks FILE...

Sentences are counted where rows have spans, and whole answers where they have only a label.
"""

import sys
from collections import Counter

import numpy as np

from halluguard.detectors.support.briefing import PairBuilder
from halluguard.rows import Row, read_rows
from halluguard.text.language import is_foreign
from halluguard.text.smalltalk import makes_no_claim
from halluguard.text.split.splitter import split

RULES = ("flagged by an exact check", "passed as small talk", "taken for another language")


def _units(row: Row) -> list[tuple[bool, tuple[bool, ...]]]:
    """For each sentence or the whole answer: whether it is bad, and which of the rules apply."""
    briefer = PairBuilder(
        row.evidence, lambda texts: np.zeros((len(texts), 1))
    )  # findings need no embeddings
    units = []
    for sentence in split(row.response):
        if sentence.kind != "verbatim":
            foreign = is_foreign(sentence.text)
            talk = not foreign and makes_no_claim(sentence, row.prompt)
            flagged = not (foreign or talk) and any(f.decisive for f in briefer.brief(sentence).findings)
            units.append((bool(row.is_bad(sentence.start, sentence.end)), flagged, talk, foreign))
    if row.spans is None and units:
        _, flags, talks, foreigns = zip(*units, strict=True)
        return [(bool(row.label), (any(flags), all(talks), any(foreigns)))]
    return [(bad, tuple(rules)) for bad, *rules in units]


def main(*files: str) -> None:
    for file in files:
        rows = (row for row in read_rows(file) if isinstance(row, Row) and row.label is not None)
        units = [unit for row in rows for unit in _units(row)]
        totals = Counter(bad for bad, _ in units)
        print(f"{file}: {totals[True]:,} bad, {totals[False]:,} good")
        for index, rule in enumerate(RULES):
            hits = Counter(bad for bad, rules in units if rules[index])
            print(f"  {rule}: {hits[True]:,} bad, {hits[False]:,} good")


if __name__ == "__main__":
    main(*sys.argv[1:])
