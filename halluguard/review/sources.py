"""Choosing the parts of long evidence that bear on some sentences."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from halluguard.evidence.passages import Passage
from halluguard.report import Excerpt, Verdict

_PART = re.compile(r"\S(?:.{200,1000}(?:\n|[.!?}\]],? )|.{0,1000}(?!\S)|.{1000})", re.DOTALL)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Chinese and Japanese go by the character


def parts_of(number: int, passage: Passage) -> list[Excerpt]:
    """A passage in pieces of up to about a thousand characters."""
    return [Excerpt(number, *part.span(), part[0], passage.metadata) for part in _PART.finditer(passage.text)]


def ranked(parts: Sequence[Excerpt], verdicts: Sequence[Verdict], question: str = "") -> list[Excerpt]:
    """The parts, best first. Every sentence gets its best part before any gets its second best."""
    wanted = [_words(verdict.text) for verdict in verdicts]
    asked = _words(question)
    known = asked.union(*wanted)
    held = [_words(part.text) & known for part in parts]
    counts = Counter(word for words in held for word in words)
    weights = {word: math.log(1 + len(parts) / count) for word, count in counts.items()}
    topical = [sum(weights[word] for word in words & asked) / 4 for words in held]
    places = [len(parts)] * len(parts)
    for verdict, words in zip(verdicts, wanted, strict=True):
        merits = [
            (_is_cited(part, verdict), bonus + sum(weights[word] for word in words & has))
            for part, has, bonus in zip(parts, held, topical, strict=True)
        ]
        for place, index in enumerate(sorted(range(len(parts)), key=merits.__getitem__, reverse=True)):
            places[index] = min(places[index], place)
    return [parts[index] for index in sorted(range(len(parts)), key=places.__getitem__)]


def _is_cited(part: Excerpt, verdict: Verdict) -> bool:
    """Whether the detector's own search found something in this part."""
    return any(e.passage == part.passage and part.start <= e.start < part.end for e in verdict.evidence)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
