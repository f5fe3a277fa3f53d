"""The checker on the CPU, as an int8 graph in ONNX Runtime."""

import os
import threading
from functools import partial
from pathlib import Path
from weakref import WeakSet

import numpy as np
from onnxruntime import InferenceSession

from halluguard.errors import ModelError
from halluguard.models.checker.manifest import Manifest
from halluguard.models.checker.pair import Mark, Tokens
from halluguard.models.checker.preparing import prepared_graph
from halluguard.models.checker.runtime import Logits
from halluguard.models.checker.weights import BaseWeights
from halluguard.models.sessions import cores, each, open_session

_MOST_THREADS = 4  # for one pair, whose matrices are small


class OnnxRuntime:
    """A batch gets a core for each pair. A lone pair, for which a stream is waiting, gets several."""

    def __init__(self, checker: Path) -> None:
        self._base = BaseWeights(Manifest.load(checker).repository)
        self._graph = prepared_graph(checker)
        self._sessions: dict[int, InferenceSession] = {}  # by their threads
        self._opening = threading.Lock()
        _runtimes.add(self)

    def __call__(self, batch: list[Tokens]) -> list[Logits]:
        return each(partial(self._run, alone=len(batch) == 1), batch, lambda tokens: len(tokens.ids))

    def forget_threads(self) -> None:
        """A session's own threads would not survive a fork, and closing it would then wait for ever."""
        self._sessions = {threads: session for threads, session in self._sessions.items() if threads == 1}

    def _run(self, tokens: Tokens, alone: bool) -> Logits:
        session = self._session(min(cores().count, _MOST_THREADS) if alone and cores().uncontested else 1)
        x = self._base.embed(tokens.ids)[None]
        keep, scores = np.append(0, np.flatnonzero(tokens.marks >= Mark.CLAIM)), np.zeros(len(tokens.ids))
        risk, claim, kept = session.run(None, {"x": x, "marks": tokens.marks[None], "keep": keep})
        scores[keep] = kept[0]
        return Logits(risk.item(), claim.item(), scores)

    def _session(self, threads: int) -> InferenceSession:
        with self._opening:
            if (session := self._sessions.get(threads)) is None:
                try:
                    session = self._sessions[threads] = open_session(self._graph, threads)
                except Exception as error:
                    raise ModelError(
                        f"The cached checker in {self._graph.parent} is damaged. Delete that folder."
                    ) from error
            return session


_runtimes: WeakSet[OnnxRuntime] = WeakSet()


def _before_fork() -> None:
    for runtime in _runtimes:
        runtime.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
