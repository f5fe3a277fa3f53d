"""A checker on disk: a folder with a manifest and the weights that training changed."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from halluguard.errors import ModelError
from halluguard.models.hub import Repository

FORMAT = 1
SHIPPED = Path(__file__).parent / "default"
MANIFEST, WEIGHTS = "checker.json", "weights.safetensors"


@dataclass(frozen=True, slots=True)
class Manifest:
    base: str
    revision: str | None
    rank: int | None  # of the LoRA adapter; None for full weights
    threshold: float = 0.5
    slope: float = 1.0  # risk = sigmoid(slope * logit + intercept)
    intercept: float = 0.0
    format: int = FORMAT

    @property
    def repository(self) -> Repository:
        return Repository(self.base, self.revision)

    def save(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        for name in (MANIFEST, WEIGHTS):
            if not (folder / name).is_file():
                raise ModelError(f"{folder} has no {name}. Name a folder that `halluguard train` wrote.")
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format"] > FORMAT:
                raise ModelError(f"{folder} was written by a newer halluguard. Upgrade to load it.")
            return cls(**fields)
        except (ValueError, TypeError, KeyError):
            raise ModelError(f"{folder / MANIFEST} is damaged. Copy the folder again, or retrain.") from None


def fingerprint(folder: Path, *names: str) -> str:
    """A short digest of files in a checker's folder."""
    digests = b""
    for name in names:
        with (folder / name).open("rb") as file:
            digests += hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(digests).hexdigest()[:16]
