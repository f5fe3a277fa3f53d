"""A checker's weights as numpy arrays, read from safetensors files without torch."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  # it teaches numpy bfloat16, in which a base may be saved
import numpy as np
from safetensors import SafetensorError, safe_open

from halluguard.errors import ModelError
from halluguard.models.checker.manifest import WEIGHTS, Manifest
from halluguard.models.hub import Repository

LORA_SCALE = 2  # of an adapter's update; part of the checker's format

_OWNER = re.compile(r"^(?:deberta|bert)\.")  # in a file that also holds a head
# An encoder's name for the word embeddings, and the three under which a T5 may have saved its shared ones.
_WORDS = (
    "embeddings.word_embeddings.weight",
    *("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"),
)


class BaseWeights:
    """A pretrained model's files. They are mapped, so only what is read takes up memory."""

    def __init__(self, base: Repository) -> None:
        try:
            files = [safe_open(path, framework="numpy") for path in base.weight_files()]
            self._places = {_OWNER.sub("", key): (f, key) for f in files for key in f.keys()}  # noqa: SIM118
            file, key = self._places[next(filter(self._places.__contains__, _WORDS))]
        except (SafetensorError, OSError, StopIteration) as error:
            raise ModelError(
                f"The weights of {base.name} are missing or damaged. Download or copy the model again."
            ) from error
        self._words = file.get_slice(key)

    def __getitem__(self, name: str) -> np.ndarray:
        file, key = self._places[name]
        return file.get_tensor(key).astype(np.float32)

    def embed(self, ids: np.ndarray) -> np.ndarray:
        """The word embedding of each token."""
        return np.concatenate([self._words[row : row + 1] for row in ids.tolist()]).astype(np.float32)


class CheckerWeights:
    """Each parameter of a `Network` by its name: trained, or else the base's with the adapter merged in."""

    def __init__(self, checker: Path) -> None:
        manifest = Manifest.load(checker)
        self._base, self._rank = BaseWeights(manifest.repository), manifest.rank
        self._file = safe_open(checker / WEIGHTS, framework="numpy")

    def parameter(self, name: str) -> np.ndarray:
        if self._rank is None or not name.startswith("backbone."):
            return self._trained(name)
        return self._base[name.removeprefix("backbone.")]

    def linear(self, layer: str) -> np.ndarray:
        """The weight of a linear layer in the backbone, [outputs, inputs]."""
        weight = self.parameter(f"{layer}.weight")
        if self._rank:
            down, up = (self._trained(f"{layer}.lora_{half}.default.weight") for half in "AB")
            weight += LORA_SCALE * up @ down
        return weight

    def _trained(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name).astype(np.float32)
