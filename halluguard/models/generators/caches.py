"""Key-value caches that outlive a call, so that a later one starts where the two agree."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

MAX_LINES = 8  # idle caches of each kind
MAX_MARKS = 16  # in a line; a reader is seldom further behind than this many sentences
_MAX_STEPS = 128  # a recurrent line grows a token at a time; past this, one pass from the start is quicker


def shared(first: Sequence[Any], second: Sequence[Any]) -> int:
    """The length of the common prefix."""
    differences = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def empty_cache(config: Any) -> DynamicCache:
    """Sliding layers keep every position, so that they can go back. The mask still applies the window."""
    cache = DynamicCache(config=config)
    cache.layers = [DynamicLayer() if type(x) is DynamicSlidingWindowLayer else x for x in cache.layers]
    return cache


def _can_crop(layer: Any) -> bool:
    return type(layer) is DynamicLayer


@dataclass(frozen=True, slots=True)
class _Mark:
    logits: torch.Tensor
    states: list[Any]  # a copy of each layer that cannot be cropped


@dataclass(eq=False)
class Line:
    """Tokens that the model has read, and its state after them."""

    cache: DynamicCache
    ids: list[int] = field(default_factory=list)
    logits: torch.Tensor | None = None  # for the token that follows
    marks: dict[int, _Mark] = field(default_factory=dict)  # by the number of tokens
    opening: Sequence[int] = ()  # of an answer: the tokens before its reply
    reply: str = ""
    ends: dict[int, int] = field(default_factory=dict)  # from a length of `reply` to the number of tokens
    live: bool = False  # a stream is writing to it

    @property
    def is_recurrent(self) -> bool:
        """Whether some layer holds a running state, which cannot be cropped."""
        return not all(map(_can_crop, self.cache.layers))

    def mark(self) -> None:
        """Remember this point, which a restart is likely to ask for."""
        assert self.logits is not None
        states = [None if _can_crop(layer) else copy.deepcopy(layer) for layer in self.cache.layers]
        self.marks[len(self.ids)] = _Mark(self.logits, states)
        if len(self.marks) > MAX_MARKS:
            del self.marks[sorted(self.marks)[1]]  # the first one ends the prompt

    def usable(self, ids: list[int]) -> int:
        """How many of `ids` need not be read again. Only a mark has logits, or a recurrent layer's state."""
        common = shared(self.ids, ids)
        marked = max((length for length in self.marks if length <= common), default=0)
        if self.is_recurrent:
            return marked if len(ids) - marked <= _MAX_STEPS else 0
        return max(marked, min(common, len(ids) - 1))

    def fork(self, length: int) -> "Line":
        """A line of the first tokens. Keys and values are never written in place, so the two share them."""
        mark, cache = self.marks.get(length), copy.copy(self.cache)
        states = copy.deepcopy(mark.states) if mark else [None] * len(cache.layers)
        cache.layers = [
            _cropped(layer, length) if state is None else state
            for layer, state in zip(cache.layers, states, strict=True)
        ]
        marks = {at: kept for at, kept in self.marks.items() if at <= length}
        return Line(cache, self.ids[:length], mark.logits if mark else None, marks)

    def size(self) -> int:
        """In bytes."""
        layers = [*self.cache.layers, *(state for mark in self.marks.values() for state in mark.states)]
        held = [vars(layer) for layer in layers if layer is not None]
        return _bytes([*held, *(mark.logits for mark in self.marks.values())])


class Pool:
    """The latest lines. Answers and samples are kept apart, so that probes never push an answer out."""

    def __init__(self, config: Any, max_bytes: int) -> None:
        self._config = config
        self._max_bytes = max_bytes
        self.answers: list[Line] = []
        self.samples: list[Line] = []

    def written(self, opening: list[int], prefix: str) -> tuple[list[int], dict[int, int]]:
        """The tokens in which the model wrote the start of `prefix`, and where in the text they end.

        A model does not always write the tokens that the tokenizer would choose for the same text, so
        tokenising the prefix afresh would miss the cache from the first difference on.
        """
        ids, ends = opening, {0: len(opening)}
        for line in self.answers:
            if line.opening == opening:
                common = shared(line.reply, prefix)
                cut = max(at for at in line.ends if at <= common and _between_words(prefix, at))
                if cut >= max(ends):
                    ids, ends = line.ids[: line.ends[cut]], {a: n for a, n in line.ends.items() if a <= cut}
        return ids, ends

    def nearest(self, ids: list[int]) -> Line:
        """A new line that holds as much of `ids` as any has read."""
        found = [(line.usable(ids), line) for line in (*self.answers[::-1], *self.samples[::-1])]
        length, line = max(found, key=lambda pair: pair[0], default=(0, None))
        return line.fork(length) if line and length else Line(empty_cache(self._config))

    def trim(self) -> None:
        """Forget old lines, first those that a restart has replaced. The newest of each kind stays."""
        for lines in (self.answers, self.samples):
            idle = [line for line in lines if not line.live]
            sizes = {line: line.size() for line in idle}
            while len(idle) > MAX_LINES or (len(idle) > 1 and sum(sizes.values()) > self._max_bytes // 2):
                replaced = (
                    line
                    for line in idle[:-1]
                    if any(line.opening == later.opening for later in lines[lines.index(line) + 1 :])
                )
                oldest = next(replaced, idle[0])
                idle.remove(oldest)
                lines.remove(oldest)
                del sizes[oldest]


def _between_words(text: str, at: int) -> bool:
    """Whether the two sides can be tokenised apart, with no word cut in two."""
    return at in (0, len(text)) or (text[at - 1] != " " and text[at - 1].isspace() != text[at].isspace())


def _cropped(layer: DynamicLayer, length: int) -> DynamicLayer:
    layer = copy.copy(layer)
    layer.crop(min(length - layer.get_seq_length(), 0))
    return layer


def _bytes(values: Iterable[Any]) -> int:
    return sum(
        value.nbytes if isinstance(value, torch.Tensor) else _bytes(value.values())
        for value in values
        if isinstance(value, torch.Tensor | dict)
    )
