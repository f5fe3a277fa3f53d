"""The proxy protocol. Text is a tree of segments, so a prefix is shared and a rollback costs nothing."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from halluguard.errors import InputError
from halluguard.models.proxies.vocabulary import Vocabulary

DEFAULT_WINDOW = 8192  # tokens; attention takes time in the square of it
MIN_WINDOW = 128
# A new proxy reads this, to show that it works.
TRIAL = "The old bridge over the river was built in 1824, and a flood swept it away about sixty years later."

Measure = Callable[[Tensor, Tensor], np.ndarray]
"""From log-probabilities [rows, vocabulary] and the ids written [rows], the few numbers to keep of a row."""


@dataclass(eq=False, slots=True, weakref_slot=True, repr=False)
class Segment:
    """Tokens that follow their parent's. A root is one token, which nothing predicts.

    Each token is scored at the position before it. So to read a segment, a model is fed its parent's last
    token and all but the last of its own.
    """

    parent: "Segment | None"
    ids: tuple[int, ...]
    scored: Sequence[int] = ()  # the indices in `ids` of the tokens to measure
    measure: Measure | None = None
    linked: Sequence[int] | None = None  # the tokens that attention to is wanted; None wants no attention
    watched: slice | None = None  # positions, for each head's attention to them as a whole
    end: int = field(init=False)  # the number of tokens up to here
    values: np.ndarray = field(init=False)  # the proxy fills it in: a row for each scored token
    attention: np.ndarray = field(init=False)  # [scored, linked tokens from the root to here]
    shares: np.ndarray = field(init=False)  # [layers * heads], the mean share that goes to `watched`
    state: Any = None  # what the proxy keeps, so as not to read the segment again

    def __post_init__(self) -> None:
        self.end = len(self.ids) + (self.parent.end if self.parent else 0)

    def chain(self) -> list["Segment"]:
        """The segments from after the root to this one."""
        found, segment = [], self
        while segment.parent:
            found.append(segment)
            segment = segment.parent
        return found[::-1]

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.parent.ids[-1], *self.ids[:-1]) if self.parent else ()

    @property
    def positions(self) -> range:
        """Those of `inputs`."""
        return range(self.end - len(self.ids) - 1, self.end - 1)

    def record(
        self, logprobs: Tensor, attention: Tensor | None = None, shares: Sequence[Tensor] = ()
    ) -> None:
        """Take the scored tokens' log-probabilities and rows of attention, and each layer's shares."""
        if shares:
            self.shares = torch.cat(list(shares)).cpu().numpy()
        if self.measure:
            written = torch.tensor([self.ids[index] for index in self.scored], device=logprobs.device)
            self.values = self.measure(logprobs, written)
        if attention is not None:
            columns = [part.positions[index] for part in self.chain() for index in part.linked or ()]
            self.attention = attention[:, columns].float().cpu().numpy()


class Proxy(ABC):
    """A causal model. One proxy serves many answers at once."""

    name: str  # names the model and its weights
    gives_attention: bool

    def __init__(self, tokenizer: Any, limit: int | None, window: int | None) -> None:
        self.vocabulary = Vocabulary(tokenizer)
        self.window = min(limit or DEFAULT_WINDOW, DEFAULT_WINDOW) if window is None else window
        if not isinstance(self.window, int) or not MIN_WINDOW <= self.window <= (limit or self.window):
            raise InputError(
                f"A proxy's window must be from {MIN_WINDOW} tokens to the model's own limit, {limit}. "
                "Change `window`, or name another model."
            )
        self.segment_size = min(256, self.window // 8)
        self._shared: WeakValueDictionary[tuple[object, ...], Segment] = WeakValueDictionary()
        self._sharing = threading.Lock()
        first, *rest = self.vocabulary.opening
        self.opening = self.after(Segment(None, (first,)), rest)

    def after(self, segment: Segment, ids: Sequence[int]) -> Segment:
        """Add text that is only read. Answers in progress that begin alike get the same segments."""
        with self._sharing:
            for start in range(0, len(ids), self.segment_size):
                piece = tuple(ids[start : start + self.segment_size])
                segment = self._shared.setdefault((segment, piece), Segment(segment, piece))
        return segment

    @abstractmethod
    def __call__(self, segments: list[Segment]) -> list[Segment]:
        """Fill in these segments, reading first whatever comes before them, and return them."""
