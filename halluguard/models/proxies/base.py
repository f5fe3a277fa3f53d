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
    # With `watched`, a row for each of `ids`, from the position that predicts it:
    shares: np.ndarray = field(init=False)  # [2, tokens, layers * heads]; see `Watch`
    hidden: np.ndarray = field(init=False)  # the states after half the layers, and after three quarters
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

    def record(self, logprobs: Tensor, attention: Tensor | None = None) -> None:
        """Take the scored tokens' log-probabilities and rows of attention."""
        if self.measure:
            written = torch.tensor([self.ids[index] for index in self.scored], device=logprobs.device)
            self.values = self.measure(logprobs, written)
        if attention is not None:
            columns = [part.positions[index] for part in self.chain() for index in part.linked or ()]
            self.attention = attention[:, columns].float().cpu().numpy()


class Watch:
    """Gathers, layer by layer, how each head attends to a segment's `watched` positions.

    Two shares are kept: what goes to all of them, and what goes to those that hold the very token which
    is written next. The second is high when the model copies that token from the place where it expects it.
    """

    def __init__(self, segment: Segment, device: Any) -> None:
        self._segment, self._shares = segment, list[Tensor]()
        inputs = [id for part in segment.chain() for id in part.inputs][segment.watched or slice(0)]
        written = torch.tensor(segment.ids, device=device)
        same = written[:, None] == torch.tensor(inputs, dtype=written.dtype, device=device)
        self._masks = torch.stack([torch.ones_like(same), same], 1)  # [tokens, 2, watched]

    def add(self, weights: Tensor) -> None:
        """One layer's attention: [heads, the segment's tokens, positions]."""
        self._masks = self._masks.to(weights.dtype)
        self._shares.append(self._masks @ weights[:, :, self._segment.watched].permute(1, 2, 0))

    def record(self, hidden: Sequence[Tensor], rows: slice) -> None:
        """`hidden` has the embeddings and each layer's output, of which `rows` are the segment's."""
        chosen = (hidden[len(hidden) * quarters // 4][0, rows] for quarters in (2, 3))
        self._segment.hidden = torch.cat(list(chosen), -1).float().cpu().numpy()
        self._segment.shares = torch.cat(self._shares, -1).transpose(0, 1).float().cpu().numpy()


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
