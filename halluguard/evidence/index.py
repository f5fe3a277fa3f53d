"""Find the snippets of evidence that bear on a sentence, by rare words, by value and by meaning."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from halluguard.errors import InputError
from halluguard.evidence.cells import key_words
from halluguard.evidence.passages import Passage
from halluguard.evidence.records import passage_snippets, record_snippets
from halluguard.evidence.snippets import Snippet
from halluguard.evidence.tools import only_reads
from halluguard.report import Excerpt
from halluguard.text.words import stems

MAX_CHARACTERS = 20_000_000

_CANDIDATES = 40
_EMBEDDED_WHOLE = 120  # snippets
_FOUND_BY_WORDS = 0.4  # the share of a claim's words in one snippet
_MOST_SNIPPETS = 8
_VALUE_WEIGHT = 4.0  # as much as a fairly rare word
_HEAD_CHARACTERS = 160  # of metadata or a title

_WHOLE_CHARACTERS = 240  # a passage this short is shown whole or not at all
_SLIGHT_CLAIM = 12.0  # the weight of words below which a claim needs its question to find anything
_COVERED = 0.75  # once this share of a claim's words is shown, more evidence only costs time
_ENOUGH_CHARACTERS = 320
_LONG_TABLE = 100  # rows; those of a longer table are found by their words alone
_BIBLIOGRAPHY = re.compile(r"^[#* \t]*+(?:references|bibliography|works cited)[*: \t]*+\r?$", re.I | re.M)
_CITED = "Title of another work, which is only cited"
_CITED_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_REMEMBERED, _REMEMBERED_CHARACTERS = 128, 30_000  # passages, and the longest
_NONE = np.array([], dtype=int)

Embed = Callable[[Sequence[str]], np.ndarray]
Wanted = tuple[float, np.ndarray]  # a word's weight, and the snippets that hold it


class Index:
    """One answer's evidence. Snippets are numbered from 0, passage by passage.

    Passages are held in the order of their text, so the order they came in cannot change a verdict.
    """

    def __init__(self, passages: Sequence[Passage], embed: Embed, prompt: str = "") -> None:
        if sum(len(p.text) + len(str(p.metadata or "")) for p in passages) > MAX_CHARACTERS:
            raise InputError(
                f"The evidence is over {MAX_CHARACTERS:,} characters. Pass only what the model was given."
            )
        self.passages = passages
        self.snippets: list[Snippet] = []
        self.owners: list[int] = []  # each snippet's passage, by the caller's numbering
        self._heads: dict[int, list[int]] = {}  # by passage, what is shown with any of its snippets
        self._arguments: list[int] = []
        order = sorted(range(len(passages)), key=lambda i: (passages[i].text, str(passages[i].metadata)))
        for number in order:
            self._add(number, passages[number])
        self.stems = [stems(f"{snippet.label} {snippet.text}").keys() for snippet in self.snippets]
        postings = defaultdict(list)
        for number, found in enumerate(self.stems):
            for stem in found:
                postings[stem].append(number)
        self._postings = {stem: np.array(numbers) for stem, numbers in postings.items()}
        self._owners = np.array(self.owners, dtype=int)
        self._embed = embed
        self.long_rows = {
            n for n, s in enumerate(self.snippets) if s.table and len(s.table.rows) > _LONG_TABLE
        }
        self._readable = np.array(
            [n for n in range(len(self.snippets)) if n not in self.long_rows], dtype=int
        )
        is_short = len(self._readable) <= _EMBEDDED_WHOLE
        self._vectors = self._vectors_of(self._readable) if is_short else None
        self.bibliography = {n for n, snippet in enumerate(self.snippets) if snippet.label == _CITED}
        self.invented = self._ungrounded(stems(prompt))

    def _ungrounded(self, asked: Collection[str]) -> set[int]:
        """The arguments of calls that the model made up, as neither the user nor a source has their words."""
        arguments = set(self._arguments)

        def is_given(stem: str) -> bool:
            return stem in asked or not arguments.issuperset(self._postings.get(stem, _NONE).tolist())

        values = {n: self.snippets[n].text.partition(": ")[2] or self.snippets[n].text for n in arguments}
        return {n for n, value in values.items() if len(value) > 60 or not all(map(is_given, stems(value)))}

    def _add(self, number: int, passage: Passage) -> None:
        body = [] if passage.blank else _body(passage.text, str(passage.metadata.get("arguments", "")))
        about, arguments = _metadata_snippets(passage)
        if arguments or "tool" in passage.metadata:  # or it reads as one more argument
            body = [replace(snippet, label=f"result {snippet.label}".strip()) for snippet in body]
            acted = not only_reads(str(passage.metadata.get("tool", "search")))
            body = body or [Snippet(0, 0, "empty, with no error" if acted else "nothing was found", "result")]
        first = len(self.snippets)
        self._arguments += range(first + len(about), first + len(about) + len(arguments))
        self.snippets += about + arguments + body
        self.owners += [number] * (len(self.snippets) - first)
        heads = [first] if about and len(about[0].text) <= _HEAD_CHARACTERS else []
        heads += [
            first + len(about) + n
            for n, s in enumerate(arguments[:4])
            if len(s.text) <= _HEAD_CHARACTERS // 2
        ]
        first += len(about) + len(arguments)
        if sum(len(snippet.text) for snippet in body) <= _WHOLE_CHARACTERS:
            heads += range(first, len(self.snippets))
        elif (
            not body[0].table
            and len(body[0].text) < _HEAD_CHARACTERS // 2
            and not body[0].text.endswith((".", "?", "!"))
        ):
            heads.append(first)
        self._heads[number] = heads

    def search(
        self,
        claim: str,
        *,
        around: str,
        topic: str,
        values: Sequence[Collection[int]],
        budget: int,
        hidden: Collection[int] = (),
        thorough: bool = False,
    ) -> list[int]:
        """Choose about `budget` characters of snippets, best first.

        `around` is the question and whatever the claim leans on, and `topic` is the answer so far. Each of
        `values` holds the snippets that have one of the claim's values. Each pick favours the words that
        earlier picks left uncovered. A `thorough` search fills its budget, however poor the last picks are.
        """
        if len(self.snippets) == len(hidden):
            return []
        wanted, nearby = self._holders(claim), self._holders(around)
        wanted += [(_VALUE_WEIGHT, np.array(sorted(holders), dtype=int)) for holders in values]
        overlap = self._share(wanted)
        merit = 0.3 * overlap + 0.25 * self._share(nearby)
        merit += 0.3 * self._passage_share(wanted + nearby) + 0.3 * self._passage_share(self._holders(topic))
        merit[list(hidden)] = -np.inf
        merit += 0.7 * self._meaning(claim, overlap, merit, thorough)

        candidates = np.argsort(-(merit + overlap), kind="stable")[
            : min(_CANDIDATES, len(merit) - len(hidden))
        ]
        # Covering the question too brings in the link between what was asked and what the claim names.
        slight = sum(weight for weight, _ in wanted) < _SLIGHT_CLAIM
        uncovered = np.concatenate([_shares(wanted), (1.2 if slight else 0.4) * _shares(nearby)])
        holds = np.zeros((len(uncovered), len(self.snippets)), dtype=bool)
        for row, (_, holders) in zip(holds, wanted + nearby, strict=True):
            row[holders] = True
        holds, merit = holds[:, candidates], merit[candidates]
        # The less the best snippet settles, the further down the ranking we read.
        floor = merit.max() * (0.45 + 0.35 * overlap.max()) if wanted and not thorough else 0.0
        most = _MOST_SNIPPETS * (2 if thorough else 1)
        chosen: list[int] = []
        spent = 0
        for _ in range(min(2 * most, len(candidates))):
            scores = merit + uncovered @ holds
            best = int(scores.argmax())
            number = int(candidates[best])
            # While little is chosen, a further snippet is cheap, and may hold what a paraphrase hid.
            bar = floor * min(1.0, 0.6 + spent / 600)
            if chosen and (scores[best] < bar or len(chosen) >= most):
                break
            merit[best] = -np.inf
            fresh = [n for n in self._with_context(number) if n not in chosen and n not in hidden]
            cost = sum(len(self.snippets[n].text) for n in fresh)
            if chosen and spent + cost > budget:
                continue
            chosen += fresh
            spent += cost
            uncovered = uncovered * ~holds[:, np.isin(candidates, [number, *fresh])].any(axis=1)
            if not (slight or thorough) and uncovered[: len(wanted)].sum() <= 1 - _COVERED:
                budget = min(budget, max(spent, _ENOUGH_CHARACTERS))
            merit[abs(candidates - number) == 1] += 0.05
        return chosen

    def _meaning(self, claim: str, overlap: np.ndarray, merit: np.ndarray, thorough: bool) -> np.ndarray:
        """How near each snippet is in meaning. Long evidence is embedded whole only where words fail."""
        numbers = self._readable
        if len(numbers) <= _EMBEDDED_WHOLE or thorough or overlap.max() < _FOUND_BY_WORDS:
            vectors = self._vectors = self._vectors_of(numbers) if self._vectors is None else self._vectors
        else:
            numbers = numbers[np.argsort(-(merit + overlap)[numbers], kind="stable")[:_CANDIDATES]]
            vectors = self._vectors_of(numbers)
        meaning = 0.7 * overlap
        # Not `@`: on long evidence that wakes BLAS's threads, which then spin on the checker's cores.
        meaning[numbers] = np.einsum("ij,j", vectors, self._embed([claim])[0])
        return meaning

    def _vectors_of(self, numbers: np.ndarray) -> np.ndarray:
        return self._embed([f"{self.snippets[n].label} {self.snippets[n].text}" for n in numbers])

    def _holders(self, text: str) -> list[Wanted]:
        return [(weight, self._postings.get(stem, _NONE)) for stem, weight in stems(text).items()]

    def _share(self, wanted: Sequence[Wanted]) -> np.ndarray:
        """How much of the wanted weight each snippet holds."""
        share = np.zeros(len(self.snippets))
        for part, (_, holders) in zip(_shares(wanted), wanted, strict=True):
            share[holders] += part
        return share

    def _passage_share(self, wanted: Sequence[Wanted]) -> np.ndarray:
        """The same for each snippet's whole passage, which tells a source from a chance match."""
        share = np.zeros(len(self.passages))
        for part, (_, holders) in zip(_shares(wanted), wanted, strict=True):
            share[self._owners[holders]] += part
        return share[self._owners]

    def _with_context(self, number: int) -> list[int]:
        """A snippet, the one that its pronoun points at, and its passage's title or, if short, all of it."""
        owner, before = self.owners[number], number
        while (
            number - before < 4
            and self.snippets[before].leans
            and self.owners[before - 1 : before] == [owner]
        ):
            before -= 1
        return list(dict.fromkeys([number, before, *self._heads[owner]]))

    def passage_has(self, stem: str, passages: Container[int], hidden: Container[int]) -> bool:
        """Whether a word occurs in some passages, outside the `hidden` snippets."""
        return any(
            self.owners[n] in passages and n not in hidden for n in self._postings.get(stem, _NONE).tolist()
        )

    def excerpt(self, number: int) -> Excerpt:
        snippet, owner = self.snippets[number], self.owners[number]
        passage = self.passages[owner]
        text = passage.text[snippet.start : snippet.end]
        return Excerpt(owner, snippet.start, snippet.end, text, passage.metadata)


def _shares(wanted: Sequence[Wanted]) -> np.ndarray:
    weights = np.array([weight for weight, _ in wanted])
    return weights / max(weights.sum(), 1.0)


def _body(text: str, query: str) -> list[Snippet]:
    """A system prompt or a popular passage comes back with every answer, so recent ones are cut only once."""
    return (cut_once if len(text) + len(query) <= _REMEMBERED_CHARACTERS else _cut)(text, query)


def _cut(text: str, query: str) -> list[Snippet]:
    """A bibliography's titles name other works, and are not what this passage says."""
    snippets = passage_snippets(text, query)
    heading = _BIBLIOGRAPHY.search(text)
    if heading and _CITED_YEAR.search(text, heading.end(), heading.end() + 400):
        blank_line = text.find("\n\n\n", heading.end() + 3)
        end = len(text) if blank_line < 0 else blank_line
        return [replace(s, label=_CITED) if heading.end() <= s.start < end else s for s in snippets]
    return snippets


cut_once = lru_cache(_REMEMBERED)(_cut)


def _metadata_snippets(passage: Passage) -> tuple[list[Snippet], list[Snippet]]:
    """The metadata, and each argument of a call. They lie outside the text, so their spans are empty."""
    metadata = dict(passage.metadata)
    given = metadata.pop("arguments", {})
    if "tool" in metadata:
        metadata = {"called": key_words(str(metadata.pop("tool"))), **metadata}
    fields = (
        [{key: value} for key, value in given.items()] if isinstance(given, Mapping) else [{"input": given}]
    )

    def snippets(data: Mapping[str, object]) -> list[Snippet]:
        return [
            replace(s, start=0, end=0, table=None) for s in record_snippets(Passage("", data).about) or ()
        ]

    return snippets(metadata), [
        replace(s, label=f"with {s.label}".strip()) for field in fields for s in snippets(field)
    ]
