"""The settings of the Focus paper's score, and what it gives for an answer."""

from dataclasses import dataclass, fields
from statistics import fmean
from typing import Literal

from halluguard.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Method:
    """The paper's seven steps. `Method()` is its full score, unchanged."""

    keywords: bool = True  # score names, nouns and numbers, and not every token
    tags: bool = True  # announce each entity's type to the proxy
    candidates: bool = True  # renormalise over the tokens likelier than `rho`
    idf: bool = True  # weigh each candidate by its rarity
    entropy: bool = True  # add 2 ** entropy to the surprise
    propagation: bool = True  # add `gamma` times the scores of the earlier keywords that were attended to
    pooling: Literal["mean", "max"] = "mean"
    rho: float = 0.01
    gamma: float = 0.9
    levelled: bool = False  # not in the paper: divide out the growth that propagation gives any late token

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is bool and not isinstance(getattr(self, field.name), bool):
                raise InputError(f"`{field.name}` must be True or False.")
        if self.pooling not in ("mean", "max"):
            raise InputError('`pooling` must be "mean" or "max".')
        for name, value in (("rho", self.rho), ("gamma", self.gamma)):
            if not isinstance(value, int | float) or not 0 <= value < 1:
                raise InputError(f"`{name}` must be a number from 0 to below 1.")

    def __str__(self) -> str:
        """How it differs from the paper's."""
        changed = [(f.name, value) for f in fields(self) if (value := getattr(self, f.name)) != f.default]
        words = [n if v is True else f"no-{n}" if v is False else f"{n}={v}" for n, v in changed]
        return ",".join(["paper", *words])

    def pool(self, scores: list[float]) -> float | None:
        return (fmean if self.pooling == "mean" else max)(scores) if scores else None


@dataclass(frozen=True, slots=True)
class TokenScore:
    """One of the proxy's tokens: `answer[start:end] == text`."""

    start: int
    end: int
    text: str
    score: float


@dataclass(frozen=True, slots=True)
class SentenceScores:
    """`answer[start:end] == text`. The score is None only where there is nothing to read."""

    start: int
    end: int
    text: str
    score: float | None
    tokens: tuple[TokenScore, ...]  # its keywords' tokens, or all of them if it has no keyword


@dataclass(frozen=True, slots=True)
class Scores:
    """An answer's raw scores. Higher is worse, and there is no upper bound."""

    score: float | None  # of all the sentences' tokens together
    sentences: tuple[SentenceScores, ...]


def risk_of(score: float) -> float:
    """On a scale of 0 to 1, in the same order. It is no probability until it is calibrated.

    The full score is at least 1, so a threshold that was meant for a probability errs towards flagging.
    """
    return score / (score + 1)
