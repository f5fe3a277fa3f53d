"""A checker on disk: a folder with a manifest and the weights that training changed."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from halluguard.errors import ModelError
from halluguard.models.hub import Repository

FORMAT = 2  # format 1 lacks the fields after `intercept`, whose defaults suit the checkers that it holds
SHIPPED = Path(__file__).parent / "default"
MANIFEST, WEIGHTS = "checker.json", "weights.safetensors"
STUDENT = "student"  # a checker within the folder, which settles the sentences under its own `threshold`


@dataclass(frozen=True, slots=True)
class Manifest:
    base: str
    revision: str | None
    rank: int | None  # of the LoRA adapter; None for full weights
    threshold: float = 0.5
    slope: float = 1.0  # risk = sigmoid(slope * logit + intercept)
    intercept: float = 0.0
    review_threshold: float = 0.1  # from this risk up, a sentence goes to the reviewer
    decisive_odds: float = 20.0  # how far a decisive exact check multiplies the odds of a fault
    second_look: float | None = None  # from this risk up, a sentence is read again with more evidence
    format: int = FORMAT

    @property
    def repository(self) -> Repository:
        return Repository(self.base, self.revision)

    def save(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(
            json.dumps(asdict(self) | {"format": FORMAT}, indent=2) + "\n", encoding="utf-8"
        )

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        for name in (MANIFEST, WEIGHTS):
            if not (folder / name).is_file():
                raise ModelError(f"{folder} has no {name}. Name a folder that `halluguard train` wrote.")
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format"] > FORMAT:
                raise ModelError(f"{folder} was written by a newer halluguard. Upgrade to load it.")
            manifest = cls(**fields)
            if not manifest._is_sound():
                raise ValueError
        except (ValueError, TypeError, KeyError):
            raise ModelError(f"{folder / MANIFEST} is damaged. Copy the folder again, or retrain.") from None
        try:
            safe_open(folder / WEIGHTS, framework="numpy")  # reads the header, and checks the file's length
        except SafetensorError:
            raise ModelError(f"{folder / WEIGHTS} is damaged. Copy the folder again, or retrain.") from None
        return manifest

    def _is_sound(self) -> bool:
        return (
            isinstance(self.base, str)
            and isinstance(self.revision, str | None)
            and isinstance(self.rank, int | None)
            and 0 <= self.threshold <= 1
            and 0 <= self.review_threshold <= 1
            and 0 <= (self.second_look or 0) <= 1
            and 0 < self.decisive_odds < math.inf
            and 0 < self.slope < math.inf
            and math.isfinite(self.intercept)
        )


def fingerprint(folder: Path, *names: str) -> str:
    """A short digest of files in a checker's folder."""
    digests = b""
    for name in names:
        with (folder / name).open("rb") as file:
            digests += hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(digests).hexdigest()[:16]
