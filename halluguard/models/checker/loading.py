"""A trained checker, ready to judge pairs."""

import math
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from halluguard.errors import ModelError
from halluguard.imports import require_torch
from halluguard.models.checker.manifest import WEIGHTS, Manifest
from halluguard.models.checker.pair import Judgement, Mark, Pair, PairTokenizer, Tokens
from halluguard.models.checker.runtime import Logits, Runtime
from halluguard.models.devices import best_device

_loading = threading.Lock()


class Checker:
    def __init__(self, manifest: Manifest, runtime: Runtime) -> None:
        self.manifest, self._runtime = manifest, runtime
        self._tokenize = PairTokenizer(manifest.repository)

    def __call__(self, pairs: list[Pair]) -> list[Judgement]:
        batch = [self._tokenize(pair) for pair in pairs]
        return list(map(self._judgement, batch, self._runtime(batch)))

    def warm(self) -> None:
        """A runtime may put off part of its loading until it meets a batch, or a lone pair."""
        for count in (2, 1):
            self([Pair("a", "a", bytes([Mark.EVIDENCE]), bytes([Mark.CLAIM]))] * count)

    def logits(self, pairs: list[Pair]) -> list[Logits]:
        """Raw outputs, to which a manifest's scale is fitted."""
        return self._runtime([self._tokenize(pair) for pair in pairs])

    def _judgement(self, tokens: Tokens, logits: Logits) -> Judgement:
        if not math.isfinite(logits.risk):
            raise ModelError("The checker gave a score that is not a number. Retrain it, or use the default.")
        chances = sigmoid(logits.tokens[tokens.marks >= Mark.CLAIM]).tolist()
        return Judgement(
            float(sigmoid(self.manifest.slope * logits.risk + self.manifest.intercept)),
            logits.claim > 0,
            [(*span, chance) for span, chance in zip(tokens.spans, chances, strict=True)],
        )


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(np.asarray(logits, dtype=float) / 2)


def load_checker(folder: Path, device: str | None = None) -> Checker:
    """Load a checker once for the whole process, however many guards use it."""
    with _loading:
        return _load(folder, Manifest.load(folder), (folder / WEIGHTS).stat().st_mtime_ns, device)


@lru_cache(maxsize=4)
def _load(folder: Path, manifest: Manifest, modified: int, device: str | None) -> Checker:
    """`modified` is only part of the key: a folder that was trained again is loaded again."""
    device = device or (best_device() if find_spec("peft") else "cpu")  # torch alone may be the host's own
    if device == "cpu":
        from halluguard.models.checker.onnx_runtime import OnnxRuntime

        return Checker(manifest, OnnxRuntime(folder))
    require_torch(f'Running the checker on "{device}"', "peft")
    from halluguard.models.checker.network import Network
    from halluguard.models.checker.torch_runtime import TorchRuntime

    network = Network.load(folder)
    try:
        return Checker(manifest, TorchRuntime(network, device))
    except (RuntimeError, AssertionError) as error:  # torch asserts that it was built for a device
        raise ModelError(f'Cannot run the checker on "{device}": {error}. Pass device="cpu".') from error
