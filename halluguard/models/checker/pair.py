"""What the checker reads, and what it answers."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from tokenizers import Tokenizer

from halluguard.models.hub import Repository


class Mark(IntEnum):
    """What the search and the exact checks know about a token. Each mark has a learned embedding.

    The values are part of the checker's format.
    """

    PADDING = 0
    EVIDENCE = 1
    EVIDENCE_WORD = 2  # also in the claim
    EVIDENCE_VALUE = 3  # equal to a value in the claim, or an operand of one
    PROMPT = 4
    EARLIER = 5  # the answer before the claim
    CLAIM = 6  # this mark and those after it lie in the claim
    WORD_SHOWN = 7
    WORD_ELSEWHERE = 8  # in a chosen passage, but not in the part shown
    WORD_PROMPT = 9
    WORD_NEW = 10
    VALUE_SHOWN = 11
    VALUE_ELSEWHERE = 12  # or the result of a calculation that could be a coincidence
    VALUE_DERIVED = 13
    VALUE_PROMPT = 14
    VALUE_NEW = 15
    VALUE_CONFLICT = 16


@dataclass(frozen=True, slots=True)
class Pair:
    """A claim and the text to judge it by, with one `Mark` for each character."""

    premise: str
    claim: str
    premise_marks: bytes
    claim_marks: bytes


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: np.ndarray
    marks: np.ndarray
    spans: list[tuple[int, int]]  # in the claim, for each token that is marked as part of it


@dataclass(frozen=True, slots=True)
class Judgement:
    risk: float
    has_claim: bool
    tokens: list[tuple[int, int, float]]  # start and end in the claim, and the chance of being unsupported

    def by_character(self, length: int) -> list[float]:
        """The chance for each character of a claim of this length."""
        chances = [0.0] * length
        for start, end, chance in self.tokens:
            chances[start:end] = [chance] * (end - start)
        return chances


class PairTokenizer:
    """Tokenises without any cut: every backbone reads a pair of any length."""

    def __init__(self, base: Repository) -> None:
        self._tokenizer = Tokenizer.from_file(base.file("tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def __call__(self, pair: Pair) -> Tokens:
        premise, claim = (text.encode(errors="replace").decode() for text in (pair.premise, pair.claim))
        encoding = self._tokenizer.encode(premise, claim)
        sides = (pair.premise_marks, pair.claim_marks)
        marks, spans = [], []
        for side, (start, end) in zip(encoding.sequence_ids, encoding.offsets, strict=True):
            marks.append(Mark.EVIDENCE if side is None else sides[side][max(end - 1, 0)])
            if side == 1:
                spans.append((start, end))
        return Tokens(np.array(encoding.ids), np.array(marks), spans)
