"""The checker on the CPU: an int8 graph that is exported once and then cached."""

import hashlib
import logging
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock

from halluguard.errors import ModelError
from halluguard.models.hub import cache_folder
from halluguard.models.manifest import WEIGHTS, Manifest, fingerprint
from halluguard.models.pair import Mark, Tokens
from halluguard.models.runtime import Logits
from halluguard.models.sessions import each, open_session

EMBEDDINGS, GRAPH = "embeddings.npy", "graph.onnx"
_EXPORT_VERSION = 1  # raise it when the export changes, so that older ones are not used

logger = logging.getLogger(__name__)


class OnnxRuntime:
    def __init__(self, checker: Path) -> None:
        folder = _exported(checker)
        try:
            # Mapped, not read: only the rows of words that occur take up memory.
            self._words = np.load(folder / EMBEDDINGS, mmap_mode="r")
            self._session = open_session(folder / GRAPH)
        except Exception as error:
            raise ModelError(f"The cached checker in {folder} is damaged. Delete that folder.") from error

    def __call__(self, batch: list[Tokens]) -> list[Logits]:
        return each(self._run, batch, lambda tokens: len(tokens.ids))

    def _run(self, tokens: Tokens) -> Logits:
        x = self._words[tokens.ids][None].astype(np.float32)
        keep, scores = np.append(0, np.flatnonzero(tokens.marks >= Mark.CLAIM)), np.zeros(len(tokens.ids))
        risk, claim, kept = self._session.run(None, {"x": x, "marks": tokens.marks[None], "keep": keep})
        scores[keep] = kept[0]
        return Logits(risk.item(), claim.item(), scores)


def _exported(checker: Path) -> Path:
    """The folder of a checker's export. Of several processes that start at once, one makes it."""
    key = f"{_EXPORT_VERSION} {Manifest.load(checker).repository} {fingerprint(checker, WEIGHTS)}"
    folder = cache_folder("checkers") / hashlib.sha256(key.encode()).hexdigest()[:16]
    if folder.is_dir():
        return folder
    try:
        with FileLock(folder.with_suffix(".lock")), TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.is_dir():
                _export(checker, Path(scratch, "export")).rename(folder)
    except OSError as error:
        raise ModelError(
            f"Cannot write to {folder.parent}: {error.strerror}. Set HALLUGUARD_CACHE to a writable folder."
        ) from error
    return folder


def _export(checker: Path, target: Path) -> Path:
    logger.warning("halluguard is preparing its checker. This happens once, and takes about a minute.")
    target.mkdir()
    command = [sys.executable, "-m", "halluguard.models.export", str(checker), str(target)]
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
