"""Cutting a sentence into runs of text that are each drawn one way.

Offsets count code points, which a browser's strings do not, so all the cutting is done here.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from halluguard.report import Verdict
from halluguard.rows import Span

MAX_COMPARED = 400  # words; comparing is quadratic, so a longer rewrite is shown as one change

_WORD = re.compile(r"\s*(?:[^\s,;:.!?]+(?:[,;:.][^\s,;:.!?]+)*|\S)|\s+")


class Run(NamedTuple):
    text: str
    element: str = ""  # "mark" for an unsupported span, "del" and "ins" for changes
    labelled: bool = False  # as bad, by the answer's row


def marked(verdict: Verdict, threshold: float | None, labelled: Iterable[Span] = ()) -> list[Run]:
    """The sentence, with its unsupported spans, and any that its row labels as bad."""
    claims = verdict.claims if verdict.status == "flagged" else ()
    unsupported = [(claim.start, claim.end) for claim in claims if claim.risk >= (threshold or 0)]
    runs, done = [], 0
    for (is_unsupported, is_labelled), group in groupby(
        zip(_covered(verdict, unsupported), _covered(verdict, labelled), strict=True)
    ):
        start, done = done, done + len(list(group))
        runs.append(Run(verdict.text[start:done], "mark" if is_unsupported else "", is_labelled))
    return runs


def changes(before: str, after: str) -> list[Run]:
    """A rewrite, as the words that it removed and added."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    if max(len(old), len(new)) > MAX_COMPARED:
        old, new = [before], [after]
    runs = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        removed, added = "".join(old[a:b]), "".join(new[c:d])
        same = len(removed) if kind == "equal" else int(removed[:1] == added[:1] == " ")
        runs += [Run(removed[:same]), Run(removed[same:], "del"), Run(added[same:], "ins")]
    return [run for run in runs if run.text]


def _covered(verdict: Verdict, spans: Iterable[Span]) -> list[bool]:
    """For each character, whether a span covers it. Spans may overlap, and reach past the sentence."""
    covered = [False] * len(verdict.text)
    for start, end in spans:
        for index in range(max(start - verdict.start, 0), min(end - verdict.start, len(covered))):
            covered[index] = True
    return covered
