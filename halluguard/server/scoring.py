"""The server's side of `Remote`: a detector, and the state of the answers that it is checking."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from halluguard.detectors.base import Detector, Score, Scorer, as_steps
from halluguard.detectors.remote import wire
from halluguard.engine.drivers import run_steps
from halluguard.engine.judge import failure_reason
from halluguard.errors import InputError
from halluguard.server.batching import Batcher

# Nothing says that an answer has ended, so the longest idle one makes room. If it goes on, it is sent again.
KEPT_ANSWERS = 256
KEPT_BYTES = 2**24  # of their requests


@dataclass(slots=True)
class _Answer:
    scorer: Scorer
    done: int = 0  # steps
    size: int = 0


class Scoring:
    """Answers requests, from many threads at once."""

    def __init__(self, detector: Detector) -> None:
        detector.load()
        self._detector, self._batcher = detector, Batcher()
        self._answers: OrderedDict[str, _Answer] = OrderedDict()
        self._lock = threading.Lock()
        self.description = wire.Description.of(detector)

    def handle(self, path: str, name: str, body: bytes) -> tuple[int, wire.Reply]:
        """The HTTP status and the reply. Nothing is raised, since an error may quote a user's text."""
        try:
            request = wire.decode(wire.Request, body)
        except ValueError:
            return 400, wire.Reply(error="The request is malformed. Send it with `Remote`.")
        if request.identity != self.description.identity:
            return wire.REPLACED, wire.Reply(error="The request is for another detector.")
        try:
            if path == wire.THRESHOLD and request.evidence:
                return 200, wire.Reply(threshold=self._detector.threshold_for(request.evidence))
            if (answer := self._take(name, request)) is None:
                return wire.FORGOTTEN, wire.Reply(error="Send this answer again, with its evidence.")
            scores: list[Score] = []
            for step in request.steps:
                scores = self._do(answer.scorer, step)
        except Exception as error:
            return 200, wire.Reply(error=failure_reason(error), bad_input=isinstance(error, InputError))
        answer.done += len(request.steps)
        answer.size += len(body)
        self._keep(name, answer)
        return 200, wire.Reply(tuple(scores))

    def _take(self, name: str, request: wire.Request) -> _Answer | None:
        """An answer is out of the store while it is in use, and stays out if a step fails."""
        if request.evidence:
            return _Answer(self._detector.at_threshold(request.threshold).start(request.evidence))
        with self._lock:
            answer = self._answers.pop(name, None)
        return answer if answer and answer.done == request.done else None

    def _keep(self, name: str, answer: _Answer) -> None:
        with self._lock:
            self._answers[name] = answer
            size = sum(kept.size for kept in self._answers.values())
            while len(self._answers) > KEPT_ANSWERS or size - answer.size > KEPT_BYTES:
                size -= self._answers.popitem(last=False)[1].size

    def _do(self, scorer: Scorer, step: wire.Step) -> list[Score]:
        if step.method == "accept":
            for sentence in step.sentences:
                scorer.accept(sentence)
            return []
        result = getattr(scorer, step.method)(list(step.sentences))
        return run_steps(as_steps(result), self._batcher.perform)
