"""A detector that runs elsewhere, in `halluguard serve`."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import call
from uuid import uuid4

from halluguard.detectors.base import Call, Detector, Score, Scorer, Steps
from halluguard.detectors.remote import wire
from halluguard.detectors.remote.link import Link, Refusal
from halluguard.errors import HalluguardError, InputError, ModelError
from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import in_threads
from halluguard.report import Excerpt
from halluguard.text.sentence import Sentence

_AT_ONCE = 16  # requests of one batch


class Remote(Detector):
    """The detector that `halluguard serve` shares at `url`. It gives the same reports, and loads no model.

    A sentence is `unchecked` if the server is down, is overloaded or takes over `timeout` seconds. The
    server may start after the application does. `token` is the server's, by default HALLUGUARD_TOKEN.
    """

    name = "remote"

    def __init__(self, url: str, *, timeout: float = 30.0, token: str | None = None) -> None:
        self._link = Link(url, timeout, token)
        self._at: float | None = None
        with suppress(ModelError):
            self._describe()

    @property
    def identity(self) -> str:
        return self._describe().identity

    @property
    def threshold(self) -> float | None:  # type: ignore[override]
        """The served detector's default, or None while the server cannot be reached."""
        with suppress(ModelError):
            return self._describe().threshold
        return None

    def threshold_for(self, evidence: Evidence) -> float | None:
        served = self._describe()
        if not served.threshold_varies:
            return served.threshold
        request = wire.Request(served.identity, wire.portable(evidence))
        return _result(self._link.post(wire.THRESHOLD, request)).threshold

    def at_threshold(self, threshold: float | None) -> "Remote":
        other = copy.copy(self)
        other._at = threshold
        return other

    def load(self) -> None:
        """Make sure that the server answers."""
        self._describe()

    def start(self, evidence: Evidence) -> Scorer:
        return _RemoteScorer(self._link, self._describe().identity, evidence, self._at)

    def _describe(self) -> wire.Description:
        served = self._link.describe()
        for name in wire.TRAITS:
            setattr(self, name, getattr(served, name))
        return served


class _RemoteScorer(Scorer):
    """Sends only what the server has not seen, and keeps the rest, in case the server loses the answer."""

    def __init__(self, link: Link, identity: str, evidence: Evidence, threshold: float | None) -> None:
        self._link, self._passages = link, evidence.passages
        sent = wire.portable(evidence)
        self._opening, self._sent = wire.Request(identity, sent, threshold), sent.passages
        self._steps: list[wire.Step] = []
        self._held: tuple[str, int] | None = None  # the server's name for this answer, and the steps it did
        self._send()  # now, so that the evidence is indexed while the model works on its first token

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        return self._ask(wire.Step("score", tuple(sentences)))

    def score_claims(self, claims: Sequence[Sentence]) -> Steps[list[Score]]:
        return self._ask(wire.Step("score_claims", tuple(claims)))

    def accept(self, sentence: Sentence) -> None:
        self._steps.append(wire.Step("accept", (sentence,)))

    def _ask(self, step: wire.Step) -> Steps[list[Score]]:
        (reply,) = yield [Call(_side_by_side, partial(self._send, step))]
        scores = _result(reply).scores
        return [replace(score, evidence=tuple(map(self._own, score.evidence))) for score in scores]

    def _send(self, *new: wire.Step) -> wire.Reply | HalluguardError:
        """A failure is returned, so that it falls on this answer alone and not on its whole batch."""
        held, self._held = self._held, None  # after a failure, nobody knows what the server has done
        deadline = time.monotonic() + self._link.timeout
        for last in (False, False, True):  # a replica may have died, or have forgotten the answer
            name, done = held or (uuid4().hex, 0)
            request = wire.Request(self._opening.identity, done=done) if held else self._opening
            try:
                request = replace(request, steps=(*self._steps[done:], *new))
                reply = self._link.post(wire.SCORE, request, name, deadline)
                break
            except HalluguardError as error:
                status = error.status if isinstance(error, Refusal) else None
                if status == wire.OVERLOADED:
                    self._held = held  # to send it all again would add to the load
                if last or status not in (wire.FORGOTTEN, wire.DIED):
                    return error
                held = None
        if reply.error is None:
            self._steps += new
            self._held = name, len(self._steps)
        return reply

    def _own(self, excerpt: Excerpt) -> Excerpt:
        """Give an excerpt back the caller's own metadata, of which the server saw only a copy in JSON."""
        number = excerpt.passage
        if 0 <= number < len(self._sent) and excerpt.metadata == self._sent[number].metadata:
            return replace(excerpt, metadata=self._passages[number].metadata)
        return excerpt


def _side_by_side(sends: list[Callable[[], object]]) -> list[object]:
    return in_threads(call, sends, _AT_ONCE)


def _result(reply: wire.Reply | HalluguardError) -> wire.Reply:
    if isinstance(reply, HalluguardError):
        raise reply
    if reply.error is not None:
        raise (InputError if reply.bad_input else ModelError)(reply.error)
    return reply
