"""What runs a checker's network. There is one runtime for the CPU, and one for GPUs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from halluguard.models.checker.pair import Tokens


@dataclass(frozen=True, slots=True)
class Logits:
    """The network's output for one pair."""

    risk: float
    claim: float
    tokens: np.ndarray  # one for each token; only those of the claim mean anything


Runtime = Callable[[list[Tokens]], list[Logits]]
