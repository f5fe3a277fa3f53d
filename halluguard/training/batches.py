"""Examples as tensors, in batches of about one length so that little time goes on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from halluguard.models.checker.network import pad
from halluguard.models.checker.pair import Mark, PairTokenizer, Tokens
from halluguard.training.examples import Example

UNKNOWN = -1.0  # a target that the loss skips
_JITTER = 12  # tokens of noise in the sort by length, so that a batch mixes data sets


@dataclass(frozen=True, slots=True)
class _Encoded:
    example: Example
    tokens: Tokens
    views: list[Tokens]


class Batches:
    """A fixed list of batches, which the Trainer shuffles and, on resuming, skips through."""

    def __init__(
        self,
        examples: Sequence[Example],
        tokenize: PairTokenizer,
        *,
        batch_tokens: int,
        views: int,
        seed: int,
    ) -> None:
        random = Random(seed)
        encoded = [
            _Encoded(e, tokenize(e.pair), [tokenize(view) for view in e.views[:views]]) for e in examples
        ]
        self._batches: list[list[_Encoded]] = [[]]
        for item in sorted(encoded, key=lambda item: len(item.tokens.ids) + _JITTER * random.random()):
            if len(self._batches[-1]) * len(item.tokens.ids) >= batch_tokens:
                self._batches.append([])
            self._batches[-1].append(item)
        self._mean_size = len(encoded) / len(self._batches)

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        """The originals come first in `ids` and `marks`, and then all of their views."""
        items = self._batches[index]
        views = [(row, k, view) for row, item in enumerate(items) for k, view in enumerate(item.views)]
        ids, marks = pad([item.tokens for item in items] + [view for _, _, view in views])
        bad, has_claim, chances = zip(*(item.example.targets() for item in items), strict=True)
        token_labels = torch.full((len(items), ids.shape[1]), UNKNOWN)
        for row, item in enumerate(items):
            if (known := chances[row]) is not None:
                labels = [float(max(known[start:end], default=0)) for start, end in item.tokens.spans]
                token_labels[row, marks[row] >= Mark.CLAIM] = torch.tensor(labels)
        return {
            "ids": ids,
            "marks": marks,
            "bad": torch.tensor(bad, dtype=torch.float),
            "shift": torch.tensor([item.example.draft.shift for item in items]),
            "has_claim": torch.tensor([UNKNOWN if claims is None else float(claims) for claims in has_claim]),
            "token_labels": token_labels,
            "view_of": torch.tensor([row for row, _, _ in views], dtype=torch.long),
            "view_number": torch.tensor([k for _, k, _ in views], dtype=torch.long),
            "weight": torch.tensor(len(items) / self._mean_size),  # every example counts alike
        }
