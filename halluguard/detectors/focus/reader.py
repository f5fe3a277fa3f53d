"""Reading one answer with a proxy: each sentence is read once, and one that is rejected is forgotten."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from halluguard.detectors.base import Call, Score, Scorer, Steps
from halluguard.detectors.focus.text import Encoded, beginnings, encode
from halluguard.errors import ModelError
from halluguard.models.proxies.base import Proxy, Segment
from halluguard.text.sentence import Sentence

T = TypeVar("T")

NOTHING_TO_READ = Score(None, "It has no text that the proxy could read.")

_SENTENCES_AT_ONCE = 32
_MOST_SURPRISE = 100.0  # a model may rule a token out altogether, and a score must stay finite


class Rule(ABC, Generic[T]):
    """What to ask of a proxy about a sentence, and what to make of its reply."""

    tags = False
    watches = False  # whether it wants each head's attention to the passages, and the hidden states

    @abstractmethod
    def select(self, encoded: Encoded) -> tuple[list[int], list[int] | None]:
        """The tokens to score, and those among them that attention to is wanted."""

    @abstractmethod
    def measure(self, logprobs: Tensor, written: Tensor) -> np.ndarray:
        """The numbers to keep for each scored token. The first is its surprise."""

    @abstractmethod
    def judge(self, encoded: Encoded, segments: Sequence[Segment], carried: Any) -> tuple[T, Any]:
        """The result from the sentence's segments, and what to carry to the next sentence."""


class _Track(NamedTuple):
    """The answer so far, after one part of the passages."""

    beginning: Segment
    last: Segment
    watched: slice | None = None
    latest: tuple[Segment, ...] = ()  # the segments of the last sentence that have scored tokens


class _State(NamedTuple):
    tracks: list[_Track]
    carried: Any = None
    first: bool = True


_Plan = list[tuple[Encoded, list[_Track]]]  # each sentence, and the tracks that end with it


class ProxyReader(Generic[T]):
    """Reads the answer after the text of some passages, which may be empty, and the question."""

    def __init__(self, proxy: Proxy, rule: Rule[T], passages: str, question: str) -> None:
        self._proxy, self._rule = proxy, rule
        starts = beginnings(proxy, passages, question, tags=rule.tags)
        self._state = _State(
            [_Track(s, s, slice(proxy.opening.end - 1, s.end - 1) if rule.watches else None) for s in starts]
        )
        self._drafts: deque[tuple[Sentence, _State]] = deque()  # the state that accepting each would give
        self._unread: list[Sentence] = []  # accepted without being the next draft

    def read(self, sentences: Sequence[Sentence]) -> Steps[list[T]]:
        """Each sentence's result, as if those before it in the list had been accepted."""
        self._drafts.clear()
        plan = self._plan([*self._unread, *sentences])
        yield [Call(self._proxy, segment) for segment in _segments(plan)]
        return self._finish(plan)

    def read_all(self, sentences: Sequence[Sentence]) -> Iterator[T]:
        """The same with no driver, accepting every sentence."""
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            plan = self._plan(sentences[start : start + _SENTENCES_AT_ONCE])
            self._proxy(_segments(plan))
            yield from self._finish(plan)
            self._state = self._drafts.pop()[1]
            self._drafts.clear()

    def accept(self, sentence: Sentence) -> None:
        if self._drafts and self._drafts[0][0] == sentence:
            self._state = self._drafts.popleft()[1]
        else:
            self._drafts.clear()
            self._unread.append(sentence)

    def _plan(self, sentences: Sequence[Sentence]) -> _Plan:
        plan, tracks = [], self._state.tracks
        for encoded in encode(
            sentences, self._proxy.vocabulary, tags=self._rule.tags, first=self._state.first
        ):
            chosen = self._rule.select(encoded)
            tracks = [self._extend(track, encoded, *chosen) for track in tracks]
            plan.append((encoded, tracks))
        return plan

    def _finish(self, plan: _Plan) -> list[T]:
        if not all(np.isfinite(segment.values).all() for segment in _segments(plan)):
            raise ModelError("The proxy gave a probability that is not a number. Run it in float32.")
        results, carried = [], self._state.carried
        for encoded, tracks in plan:
            result, carried = self._rule.judge(encoded, min(tracks, key=_total_surprise).latest, carried)
            results.append(result)
            self._drafts.append((encoded.sentence, _State(tracks, carried, first=False)))
        caught_up, self._unread = self._unread, []
        for sentence in caught_up:
            self.accept(sentence)
        return results[len(caught_up) :]

    def _extend(self, track: _Track, encoded: Encoded, scored: list[int], linked: list[int] | None) -> _Track:
        last, latest, size = track.last, [], self._proxy.segment_size
        for start in range(0, len(encoded.ids), size):
            ids = encoded.ids[start : start + size]
            if last.end + len(ids) > self._proxy.window:
                last = self._slide(track.beginning, last)
            own = None if linked is None else _part(linked, start, size)
            last = Segment(last, ids, _part(scored, start, size), self._rule.measure, own, track.watched)
            latest += [last] if last.scored else []
        return track._replace(last=last, latest=tuple(latest))

    def _slide(self, beginning: Segment, last: Segment) -> Segment:
        """Start again with the latest text, up to half the room, so that the total work stays linear."""
        oldest = last.end - (self._proxy.window - beginning.end) // 2
        recent = [segment for segment in last.chain() if segment.end - len(segment.ids) >= oldest]
        for segment in recent:
            beginning = Segment(beginning, segment.ids, linked=segment.linked)
        return beginning


class FocusScorer(Scorer, Generic[T]):
    def __init__(self, reader: ProxyReader[T], to_score: Callable[[T], Score]) -> None:
        self._reader, self._to_score = reader, to_score

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        return list(map(self._to_score, (yield from self._reader.read(sentences))))

    def accept(self, sentence: Sentence) -> None:
        self._reader.accept(sentence)


def surprise(logprobs: Tensor, written: Tensor) -> Tensor:
    """At the token written in each row, in nats."""
    return (-logprobs.gather(1, written[:, None])[:, 0]).clamp(0, _MOST_SURPRISE)


def perplexity(logprobs: Tensor) -> Tensor:
    """2 to the power of each row's entropy in bits."""
    finite = logprobs.clamp(min=-60.0)  # below this, products are denormal and slow, or 0 times infinity
    return (finite.exp() * -finite).sum(1).exp()


def _part(indices: list[int], start: int, size: int) -> list[int]:
    return [index - start for index in indices if start <= index < start + size]


def _segments(plan: _Plan) -> list[Segment]:
    return [part for _, tracks in plan for track in tracks for part in track.latest]


def _total_surprise(track: _Track) -> float:
    """Of the parts of a long context, the one that makes a sentence likeliest is taken as its source."""
    return sum(segment.values[:, 0].sum() for segment in track.latest)
