"""The detector protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import Generator as Writer
from halluguard.report import Claim, Excerpt
from halluguard.text.sentence import Sentence

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Call:
    """One input for a model. A driver gathers the calls that share a `model` and runs them as one batch."""

    model: Callable[[list[Any]], Sequence[Any]]
    input: Any


Steps = Generator[list[Call], list[Any], T]
"""A computation that yields lists of calls and is sent their results, in order."""


def resume(steps: Generator[T, Any, Any], reply: Any) -> T | StopIteration:
    """Send a reply, or throw it in if it is an error. The final result comes in a `StopIteration`."""
    try:
        return steps.throw(reply) if isinstance(reply, Exception) else steps.send(reply)
    except StopIteration as done:
        return done


def as_steps(result: list[T] | Steps[list[T]]) -> Steps[list[T]]:
    """A scorer may return its scores, or a computation of them."""
    return list((yield from result) if isinstance(result, Generator) else result)


@dataclass(frozen=True, slots=True)
class Score:
    """What a detector found in one sentence."""

    risk: float | None  # 0 to 1; None when the sentence could not be checked, and `reason` says why
    reason: str = ""  # shown if the sentence is flagged or unchecked
    claims: tuple[Claim, ...] = ()
    evidence: tuple[Excerpt, ...] = ()
    has_claim: bool = True  # False makes it `no_claim`, provided that its risk is under the threshold
    doubt: bool = False  # True sends it to the reviewer, if there is one, whatever its risk


class Scorer(ABC):
    """A detector's state for one answer."""

    @abstractmethod
    def score(self, sentences: Sequence[Sentence]) -> list[Score] | Steps[list[Score]]:
        """Score each sentence as if those before it in the list had been accepted."""

    def score_claims(self, claims: Sequence[Sentence]) -> Steps[list[Score]]:
        """Score the claims of a rejected sentence, each as if it came next. Their offsets are not real."""
        scores = []
        for claim in claims:
            scores += yield from as_steps(self.score([claim]))
        return scores

    def accept(self, sentence: Sentence) -> None:  # noqa: B027
        """Note that a sentence has passed."""


class Detector(ABC):
    """Gives sentences a risk. One detector serves many answers at once, so state belongs in its `Scorer`."""

    name: str
    threshold: float | None = None  # the default; None where there is no measured one
    # The risk from which a sentence is reviewed. With None, only a named reviewer is asked, and about flags.
    review_threshold: float | None = None
    reads_code: bool = False  # whether it scores blocks of code. One that it does not flag is passed through
    needs_evidence: bool = True
    tells_claims: bool = False  # whether `Score.has_claim` is of use even when there is no evidence
    needs_logprobs: bool = False  # whether it reads `Sentence.tokens`, which only a generator can supply
    english_only: bool = True
    sequential: bool = True  # scores depend on what was accepted, so a rejection rescores the rest of a list
    max_batch: int = 32  # sentences of one answer that are scored at once

    @property
    def identity(self) -> str:
        """Names the detector and its weights. A calibration holds for one identity."""
        return self.name

    def threshold_for(self, evidence: Evidence) -> float | None:
        """The default for one answer. Raise an `InputError` in a setting where none has been measured."""
        return self.threshold

    def with_generator(self, generator: Writer) -> "Detector":
        """The detector for an answer by this model. One that probes the model returns a copy that has it."""
        return self

    def at_threshold(self, threshold: float | None) -> "Detector":
        """A detector that may stop early once a verdict is certain. None asks for whole scores."""
        return self

    def load(self) -> None:  # noqa: B027
        """Download, prepare and load the models now, so that the first answer does not wait for them."""

    @abstractmethod
    def start(self, evidence: Evidence) -> Scorer:
        """Prepare for one answer."""
