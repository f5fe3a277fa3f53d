"""The checker on the CPU: an int8 graph that is exported once and then cached."""

import hashlib
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakSet

import numpy as np
from filelock import FileLock
from onnxruntime import InferenceSession

from halluguard.errors import ModelError
from halluguard.models.checker.manifest import WEIGHTS, Manifest, fingerprint
from halluguard.models.checker.pair import Mark, Tokens
from halluguard.models.checker.runtime import Logits
from halluguard.models.hub import cache_folder
from halluguard.models.sessions import cores, each, open_session

EMBEDDINGS, GRAPH = "embeddings.npy", "graph.onnx"
_EXPORT_VERSION = 3  # raise it when the export changes, so that older ones are not used
_MOST_THREADS = 4  # for one pair, whose matrices are small
_RETRY_SECONDS = 60  # after an export has failed, which takes seconds to find out

_failures: dict[Path, tuple[float, str]] = {}
logger = logging.getLogger(__name__)


class OnnxRuntime:
    """A batch gets a core for each pair. A lone pair, for which a stream is waiting, gets several."""

    def __init__(self, checker: Path) -> None:
        self._folder = _exported(checker)
        self._sessions: dict[int, InferenceSession] = {}  # by their threads
        self._opening = threading.Lock()
        with self._reading():
            # Mapped, not read: only the rows of words that occur take up memory.
            self._words = np.load(self._folder / EMBEDDINGS, mmap_mode="r")
        _runtimes.add(self)

    def __call__(self, batch: list[Tokens]) -> list[Logits]:
        return each(partial(self._run, alone=len(batch) == 1), batch, lambda tokens: len(tokens.ids))

    def forget_threads(self) -> None:
        """A session's own threads would not survive a fork, and closing it would then wait for ever."""
        self._sessions = {threads: session for threads, session in self._sessions.items() if threads == 1}

    def _run(self, tokens: Tokens, alone: bool) -> Logits:
        session = self._session(min(cores().count, _MOST_THREADS) if alone and cores().uncontested else 1)
        x = self._words[tokens.ids][None].astype(np.float32)
        keep, scores = np.append(0, np.flatnonzero(tokens.marks >= Mark.CLAIM)), np.zeros(len(tokens.ids))
        risk, claim, kept = session.run(None, {"x": x, "marks": tokens.marks[None], "keep": keep})
        scores[keep] = kept[0]
        return Logits(risk.item(), claim.item(), scores)

    def _session(self, threads: int) -> InferenceSession:
        with self._opening, self._reading():
            if (session := self._sessions.get(threads)) is None:
                session = self._sessions[threads] = open_session(self._folder / GRAPH, threads)
            return session

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise ModelError(
                f"The cached checker in {self._folder} is damaged. Delete that folder."
            ) from error


_runtimes: WeakSet[OnnxRuntime] = WeakSet()


def _before_fork() -> None:
    for runtime in _runtimes:
        runtime.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


def _exported(checker: Path) -> Path:
    """The folder of a checker's export. Of several processes that start at once, one makes it."""
    key = f"{_EXPORT_VERSION} {Manifest.load(checker).repository} {fingerprint(checker, WEIGHTS)}"
    folder = cache_folder("checkers") / hashlib.sha256(key.encode()).hexdigest()[:16]
    if folder.is_dir():
        return folder
    if (failure := _failures.get(folder)) and time.monotonic() < failure[0]:
        raise ModelError(failure[1])
    try:
        with FileLock(folder.with_suffix(".lock")), TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.is_dir():
                _export(checker, Path(scratch, "export")).rename(folder)
    except ModelError as error:
        _failures[folder] = time.monotonic() + _RETRY_SECONDS, str(error)
        raise
    except OSError as error:
        raise ModelError(
            f"Cannot write to {folder.parent}: {error.strerror}. Set HALLUGUARD_CACHE to a writable folder."
        ) from error
    return folder


def _export(checker: Path, target: Path) -> Path:
    logger.warning("halluguard is preparing its checker. This happens once, and takes about a minute.")
    target.mkdir()
    command = [sys.executable, "-m", "halluguard.models.checker.export", str(checker), str(target)]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if result.returncode < 0:
        raise ModelError(
            "Preparing the checker was stopped by a signal. It needs about 3 GB of memory, once."
        )
    if result.returncode:
        raise ModelError("Cannot prepare the checker. " + result.stderr.strip().rpartition("\n")[2])
    return target
