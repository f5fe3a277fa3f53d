"""Finding what a user's text says against the application's sources, which it must never outrank."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from halluguard.evidence.voice import sentences, states_facts
from halluguard.text.words import stems

_SAME_SUBJECT = 0.4  # the share of the shorter statement's content words that the other has too
_MAX_RIVALS = 50  # statements looked at for each word, so that time stays linear
_DENIES = re.compile(r"\b(?:no|not|never|cannot|non)\b|n['’]t\b", re.I)


class _Gist(NamedTuple):
    words: frozenset[str]
    numbers: frozenset[str]
    denies: bool


class Statements:
    """What some sources state. They are read only if a text is held against them."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = sources

    def without_clashes(self, text: str) -> str:
        """Less each sentence on a source's subject that has other numbers, or the opposite sense."""
        kept, end, at = [], 0, 0
        for sentence in sentences(text) if self._by_word else ():
            start = text.index(sentence, at)
            at = start + len(sentence)
            if self._clashes(_gist(sentence)):
                kept.append(text[end:start])
                end = at
        return "".join([*kept, text[end:]]).strip()

    def _clashes(self, ours: _Gist) -> bool:
        shared = Counter(rival for word in ours.words for rival in self._by_word.get(word, [])[:_MAX_RIVALS])
        return any(
            count >= max(2, _SAME_SUBJECT * min(len(ours.words), len(theirs.words)))
            and (ours.denies != theirs.denies or bool(theirs.numbers and ours.numbers - theirs.numbers))
            for theirs, count in shared.items()
        )

    @cached_property
    def _by_word(self) -> dict[str, list[_Gist]]:
        found = defaultdict(list)
        parts = (part for source in self._sources for part in sentences(source.replace("}", "}\n")))
        for gist in dict.fromkeys(_gist(part) for part in parts if states_facts(part)):
            for word in gist.words:
                found[word].append(gist)
        return found


def _gist(sentence: str) -> _Gist:
    found = frozenset(stems(sentence)) - {"within"}  # any two deadlines share it, and their unit
    numbers = frozenset(stem for stem in found if stem[0].isdigit())
    return _Gist(found - numbers, numbers, _DENIES.search(sentence) is not None)
