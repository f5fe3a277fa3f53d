"""Hold a sentence to the sources that it cites, where the sources are numbered or named."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from halluguard.evidence.index import Index
from halluguard.text.citations import Citation, source_numbers
from halluguard.text.words import stems

_NUMBER_KEYS = ("id", "index", "number", "source_id", "doc_id", "citation", "ref")
_MARGIN = 0.15  # how much more of a sentence, by the weight of its words, another source must hold


class CitedSources:
    def __init__(self, index: Index) -> None:
        self._index = index

    @cached_property
    def numbers(self) -> list[int | None]:
        """Each snippet's source, by the number that its passage's text or metadata gives it."""
        labels = []
        for passage in self._index.passages:
            given = (str(passage.metadata.get(key, "")) for key in _NUMBER_KEYS)
            number = next((int(text) for text in given if text.isdecimal() and len(text) < 4), None)
            labels.append([(-1, number), *source_numbers(passage.text)])
        return [
            labels[owner][bisect_right(labels[owner], snippet.start, key=lambda label: label[0]) - 1][1]
            for owner, snippet in zip(self._index.owners, self._index.snippets, strict=True)
        ]

    @cached_property
    def count(self) -> int:
        """How many sources there may be. One string may hold several, as paragraphs or records."""
        passages = self._index.passages
        rows = max((len(snippet.table.rows) for snippet in self._index.snippets if snippet.table), default=0)
        return max(rows, sum(passage.text.strip().count("\n\n") + 1 for passage in passages))

    def unknown(self, citations: Sequence[Citation]) -> list[Citation]:
        """The citations of sources that are not there."""
        return [c for c in citations if not self._snippets(c) and not self._may_exist(c)]

    def others(self, citations: Sequence[Citation], claim: str) -> set[int]:
        """The snippets of all other sources, if the claim plainly rests on one of those. Else none."""
        cited = {number for citation in citations for number in self._snippets(citation)}
        if not cited or not all(map(self._snippets, citations)):
            return set()
        wanted, held = stems(claim), self._index.stems
        others = set(range(len(held))) - cited

        def share(numbers: set[int]) -> float:
            best = max(
                numbers, key=lambda n: sum(w for stem, w in wanted.items() if stem in held[n]), default=0
            )
            near = [held[n] for n in (best - 1, best, best + 1) if n in numbers]
            return sum(w for stem, w in wanted.items() if any(stem in found for found in near))

        return others if share(others) > share(cited) + _MARGIN * sum(wanted.values()) else set()

    def _snippets(self, citation: Citation) -> list[int]:
        if citation.numbers:
            return [n for n, number in enumerate(self.numbers) if number in citation.numbers]
        named = {
            n
            for n, p in enumerate(self._index.passages)
            if citation.name and citation.name in p.about + p.text
        }
        return [n for n, owner in enumerate(self._index.owners) if owner in named]

    def _may_exist(self, citation: Citation) -> bool:
        if not citation.numbers:
            return not citation.name
        if any(f"[{citation.numbers[0]}]" in passage.text for passage in self._index.passages):
            return True  # the source's own footnote, copied
        return not any(self.numbers) and max(citation.numbers) <= self.count
