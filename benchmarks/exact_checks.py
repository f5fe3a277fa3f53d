"""How often the exact checks find a worked-out value, and how often a wrong one passes by coincidence.

    python -m benchmarks.exact_checks [EVERY]

It reads the correct sentences of every so many of the answers in recipe/production. In each sentence, the
first value that no source states is looked at as written, and again with one of its leading digits changed.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from random import Random

from benchmarks.timing import table
from halluguard.detectors.exact.finding import Finding
from halluguard.detectors.support.briefing import PairBuilder
from halluguard.models.embedder import embedder
from halluguard.text.split.splitter import split
from recipe.written import production_answers, unmarked

OUTCOMES = ("derived", "tentative", "same", "absent")


def _outcome(finding: Finding) -> str:
    status = {"user": "same", "conflict": "absent"}.get(finding.status, finding.status)
    return "tentative" if finding.tentative else status


def _altered(value: str, random: Random) -> str:
    digit = random.choice(list(re.finditer(r"[1-9]", value))[:2])
    return value[: digit.start()] + random.choice("123456789".replace(digit[0], "")) + value[digit.end() :]


def _outcomes(every: int) -> Iterator[tuple[str, str]]:
    random = Random(0)
    for marked, evidence, _, _ in islice(production_answers(), 0, None, every):
        builder = PairBuilder(evidence, embedder())
        for sentence in (each for each in split(unmarked(marked)[0]) if each.kind != "verbatim"):
            worked_out = (f for f in builder.brief(sentence).findings if _outcome(f) != "same")
            right = next((f for f in worked_out if re.search(r"[1-9]", f.text)), None)
            if right and right.text in sentence.text:
                yield "right", _outcome(right)
                wrong = _altered(right.text, random)
                twin = replace(sentence, text=sentence.text.replace(right.text, wrong, 1))
                found = [f for f in builder.brief(twin).findings if f.text == wrong]
                yield from (("altered", _outcome(finding)) for finding in found[:1])


def main(every: str = "4") -> None:
    counts, lines = Counter(_outcomes(int(every))), []
    for kind in ("right", "altered"):
        total = sum(counts[kind, outcome] for outcome in OUTCOMES)
        lines.append([kind, total, *(f"{counts[kind, outcome] / total:.0%}" for outcome in OUTCOMES)])
    table(["Values", "Count", *OUTCOMES], lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
