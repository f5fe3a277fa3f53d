"""Passages from other sources that share an answer's words and numbers, but say nothing about it."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from halluguard.evidence.passages import Passage
from halluguard.text.words import stems

_CHARACTERS = 1500  # a longer text is a document, and not what a retriever returns


class Distractors:
    """A pool of passages, each with the group that it belongs to."""

    def __init__(self, passages: Iterable[tuple[str, Passage]]) -> None:
        self._groups: dict[str, set[str]] = defaultdict(set)
        for group, passage in passages:
            if len(passage.text) <= _CHARACTERS:
                self._groups[passage.text].add(group)
        self._holders = defaultdict(list)
        for text in self._groups:
            for stem in stems(text):
                self._holders[stem].append(text)

    def nearest(self, answer: str, group: str, count: int) -> tuple[Passage, ...]:
        """The passages outside `group` that share the most, and the rarest, of the answer's words."""
        shared: Counter[str] = Counter()
        for stem, weight in stems(answer).items():
            shared.update(dict.fromkeys(self._holders.get(stem, ()), round(10 * weight)))
        foreign = [text for text, _ in shared.most_common() if group not in self._groups[text]]
        return tuple(map(Passage, foreign[:count]))
