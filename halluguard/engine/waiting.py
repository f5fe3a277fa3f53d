"""The pieces of an answer that wait for a review. The answer is read and scored on in the meantime."""

from collections import deque
from dataclasses import dataclass

from halluguard.detectors.base import Steps
from halluguard.engine.ledger import Ledger
from halluguard.report import Verdict
from halluguard.review.review import Review, SentRequest
from halluguard.text.split.splitter import Piece

_POLL_SECONDS = 0.02  # how often a silent stream looks for the reviewer's reply


@dataclass(slots=True)
class Scored:
    """A piece with the detector's verdict. While it is `doubtful`, the reviewer may yet change that."""

    piece: Piece
    verdict: Verdict | None = None
    doubtful: bool = False
    fields: tuple[Verdict, ...] = ()  # of a JSON value


class ReviewQueue:
    """Holds each doubtful sentence, and all that comes after it, so that order is kept."""

    def __init__(self, review: Review, ledger: Ledger, *, only_at_end: bool) -> None:
        self._review, self._ledger, self._only_at_end = review, ledger, only_at_end
        self._held: deque[Scored] = deque()
        self._unsent: list[Scored] = []
        self._sent: deque[tuple[list[Scored], list[SentRequest]]] = deque()

    def holds(self, scored: Scored) -> bool:
        """Take the next piece, unless nothing keeps it from being released at once."""
        if scored.doubtful:
            self._unsent.append(scored)
        if scored.doubtful or self._held:
            self._held.append(scored)
        return bool(self._held)

    def timeout(self) -> float | None:
        """For how many seconds the stream may be read before `advance` has something to do."""
        if self._sent:
            return _POLL_SECONDS
        return self._review.patience() if self._unsent and not self._only_at_end else None

    def advance(self, *, last: bool) -> Steps[list[Scored]]:
        """Send what is due, and return the pieces that need wait no longer.

        Once the answer has had its `last` piece, this waits for the oldest review.
        """
        if self._unsent and (last or not (self._only_at_end or self._review.patience())):
            batch, self._unsent = self._unsent, []
            answer = self._ledger.answer + "".join(scored.piece.source for scored in self._held)
            requests = yield from self._review.send([s.verdict for s in batch if s.verdict], answer)
            self._sent.append((batch, requests))
        if self._sent and (last or all(request.ready for request in self._sent[0][1])):
            batch, requests = self._sent.popleft()
            for scored, opinion in zip(batch, (yield from self._review.receive(requests)), strict=True):
                assert scored.verdict
                scored.verdict, scored.doubtful = self._review.applied(scored.verdict, opinion), False
        free = []
        while self._held and not self._held[0].doubtful:
            free.append(self._held.popleft())
        return free
