"""What runs a checker's stages. There is one runtime for the CPU, and one for GPUs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from halluguard.models.pair import Tokens


@dataclass(frozen=True, slots=True)
class Logits:
    """The output of the last stage that one pair went through."""

    risk: float
    claim: float
    tokens: np.ndarray
    early: float  # `risk` after the first stage


class Runtime(Protocol):
    def __call__(self, batch: list[Tokens], early_exit: float) -> list[Logits]:
        """Run each pair until its risk logit is below `early_exit`, or to the end."""
        ...
