"""Cutting a sentence into runs of text that are each drawn one way.

Offsets count code points, which a browser's strings do not, so all the cutting is done here.
"""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from halluguard.report import Verdict
from halluguard.rows import Span

MAX_COMPARED = 400  # words; comparing is quadratic, so a longer rewrite is shown as one change

_WORD = re.compile(r"\s*(?:[^\s,;:.!?]+(?:[,;:.][^\s,;:.!?]+)*|\S)|\s+")


class Run(NamedTuple):
    text: str
    marks: tuple[str, ...] = ()  # "unsupported", "labelled", "removed", "added"


def marked(verdict: Verdict, threshold: float | None, labelled: Iterable[Span] = ()) -> list[Run]:
    """The sentence, with its unsupported spans, and any that its row labels as bad."""
    claims = verdict.claims if verdict.status == "flagged" else ()
    unsupported = [(claim.start, claim.end) for claim in claims if claim.risk >= (threshold or 0)]
    return _cut(verdict, {"unsupported": unsupported, "labelled": labelled})


def changes(before: str, after: str) -> list[Run]:
    """A rewrite, as the words that it removed and added."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    if max(len(old), len(new)) > MAX_COMPARED:
        old, new = [before], [after]
    runs = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            runs.append(Run("".join(old[a:b])))
        else:
            runs += [Run("".join(old[a:b]), ("removed",)), Run("".join(new[c:d]), ("added",))]
    return [run for run in runs if run.text]


def _cut(verdict: Verdict, spans: Mapping[str, Iterable[Span]]) -> list[Run]:
    """Spans may overlap each other, and reach past the sentence."""
    marks: list[tuple[str, ...]] = [()] * len(verdict.text)
    for name, found in spans.items():
        for start, end in found:
            for index in range(max(start - verdict.start, 0), min(end - verdict.start, len(marks))):
                marks[index] += () if name in marks[index] else (name,)
    runs, done = [], 0
    for names, group in groupby(marks):
        length = len(list(group))
        runs.append(Run(verdict.text[done : done + length], names))
        done += length
    return runs
