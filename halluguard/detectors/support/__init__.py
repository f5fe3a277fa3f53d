"""The default detector: does the evidence back this sentence?"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from halluguard.detectors.base import Detector, Scorer
from halluguard.evidence.passages import Evidence
from halluguard.models.checker.manifest import MANIFEST, SHIPPED, STUDENT, WEIGHTS, Manifest, fingerprint

if TYPE_CHECKING:
    from halluguard.models.checker.loading import Checker


class Support(Detector):
    """Checks each sentence against the evidence, with a trained checker and exact checks of its values.

    `checker` is a folder that `halluguard train` wrote. `device` is "cpu", "cuda" or "mps"; by default a
    GPU is used if there is one. The models load at the first check, or at `load()`.
    """

    name = "support"
    reads_code = True
    tells_claims = True
    sequential = False  # a sentence is read as its writer meant it, whatever became of those before it

    def __init__(self, checker: str | os.PathLike[str] | None = None, *, device: str | None = None) -> None:
        self._folder = SHIPPED if checker is None else Path(checker).expanduser().resolve()
        self._device = device
        self._checkers: list[Checker] = []
        manifest = Manifest.load(self._folder)
        self.threshold, self.review_threshold = manifest.threshold, manifest.review_threshold
        self._parts = [".", STUDENT] if (self._folder / STUDENT / WEIGHTS).is_file() else ["."]
        files = (f"{part}/{name}" for part in self._parts for name in (MANIFEST, WEIGHTS))
        self._fingerprint = fingerprint(self._folder, *files)

    @property
    def identity(self) -> str:
        return f"{self.name}:{self._fingerprint}"

    def load(self) -> None:
        self.start(Evidence())
        for checker in self._checkers:
            checker.warm()

    def start(self, evidence: Evidence) -> Scorer:
        from halluguard.detectors.support.scorer import SupportScorer
        from halluguard.models.checker.loading import load_checker

        self._checkers = self._checkers or [load_checker(self._folder / p, self._device) for p in self._parts]
        return SupportScorer(evidence, *self._checkers)
