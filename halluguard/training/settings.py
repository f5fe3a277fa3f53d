"""The choices of a training run."""

from dataclasses import dataclass
from enum import StrEnum


class Method(StrEnum):
    CROSS_ENTROPY = "ce"  # views are ignored
    AUGMENT = "augment"  # views are further examples
    CCHD = "cchd"  # views are constraints


class Level(StrEnum):
    """What CCHD's consistency constraint compares between a sentence and its view."""

    PREDICTION = "prediction"  # by Jeffreys divergence
    EMBEDDING = "embedding"  # by cosine distance


@dataclass(frozen=True, slots=True)
class Settings:
    method: Method = Method.CROSS_ENTROPY
    level: Level = Level.PREDICTION
    epochs: float = 1.0
    learning_rate: float = 3e-4
    batch_tokens: int = 2000
    consistency_bound: float = 0.05  # eps_c
    label_bound: float = 0.4  # eps_l
    ascent_rate: float = 0.02  # eta
    checkpoint_steps: int = 100
    seed: int = 0
