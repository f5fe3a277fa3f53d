"""A guard's settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Literal, get_args

from halluguard.calibration import Calibration
from halluguard.detectors.base import Detector
from halluguard.errors import InputError
from halluguard.evidence.history import VerifiedAnswers
from halluguard.report import Report
from halluguard.text.fallbacks import ENGLISH, fallbacks_for

OnFlag = Literal["drop", "repair", "block", "mark", "raise", "report"]
Strategy = Literal["following", "temperature"]
Fallback = str | Callable[[Report], str]

FALLBACK, FAILURE_FALLBACK = ENGLISH
_FEW_WORDS = 4  # may not show their language


@dataclass(frozen=True, slots=True, kw_only=True)
class Repair:
    """How flagged sentences are repaired, and how much one generated answer may cost."""

    strategy: Strategy = "following"  # let the model write on past a rejected sentence, or ask again, hotter
    rewrite: bool = True  # whether a sentence with some verified claims is written anew from those
    correct: bool = True  # whether a rewrite first tries to take the right value from the evidence
    max_tokens: int | None = None  # of writing, rejected text included; None leaves it to the generator
    max_drops: int = 10  # rejected sentences in a row
    max_repeats: int = 3  # sentences in a row that say nothing new
    max_retries: int = 20  # times that the generator is started again
    max_calls: int = 2000  # requests of every kind, a detector's probes included

    def __post_init__(self) -> None:
        _choose("strategy", self.strategy, get_args(Strategy))
        for name in ("max_tokens", "max_drops", "max_repeats", "max_retries", "max_calls"):
            value, least = getattr(self, name), int(name != "max_retries")
            if (type(value) is not int or value < least) and (name, value) != ("max_tokens", None):
                raise InputError(f"`{name}` must be a whole number, {least} or more.")


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewLimits:
    """What the reviews of one answer may cost. Past a limit, the detector's own verdicts stand."""

    timeout: float = 30.0  # seconds for one review, or for each 20 sentences of a larger one
    max_calls: int = 20
    max_tokens: int = 300_000  # sent and received, estimated from the characters
    max_characters: int = 100_000  # of the sources in one request; of longer ones, the best parts are sent

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if type(value) not in (int, limit.type) or not 0 < value < 1e9:
                raise InputError(f"`{limit.name}` is {value!r}. Pass a positive number.")


@dataclass(frozen=True, slots=True)
class Policy:
    """What every answer of one guard is checked with. It holds nothing of an answer in progress."""

    detector: Detector
    threshold: float | None  # None for the detector's own
    on_flag: OnFlag
    calibration: Calibration | None
    fallback: Fallback
    repair: Repair
    reviewer: object = True  # True for the answer's own model, False for none, or a model
    review: ReviewLimits = ReviewLimits()
    verified: VerifiedAnswers = field(default_factory=VerifiedAnswers, compare=False)

    def __post_init__(self) -> None:
        _choose("on_flag", self.on_flag, get_args(OnFlag))
        if self.threshold is not None and not _is_share(self.threshold):
            raise InputError(
                "`threshold` must be a number from 0 to 1. Sentences at or above it are flagged."
            )
        if not isinstance(self.fallback, str) and not callable(self.fallback):
            raise InputError(
                '`fallback` must be a string, or a function of the report. Pass "" to show nothing.'
            )
        if not isinstance(self.repair, Repair):
            raise InputError(
                '`repair` holds settings, as in `Repair(max_drops=5)`. Use `on_flag="repair"` too.'
            )
        if not isinstance(self.review, ReviewLimits):
            raise InputError(
                "`review` holds limits, as in `ReviewLimits(timeout=10)`. A model is `reviewer=`."
            )

    @property
    def rewrites(self) -> bool:
        """A detector that reads the writer's own tokens cannot score claims that we worded."""
        return self.on_flag == "repair" and self.repair.rewrite and not self.detector.needs_logprobs


def fallback_line(fallback: Fallback, report: Report, prompt: str) -> str:
    """The line that stands in for an answer. The default is in its language, or else in the user's."""
    if callable(fallback):
        if not isinstance(line := fallback(report), str):
            raise InputError('The `fallback` function must return a string. Return "" to show nothing.')
        return line
    if fallback != FALLBACK:
        return fallback
    withheld = " ".join(verdict.text for verdict in report.sentences if verdict.action == "drop")
    lines = fallbacks_for(withheld)
    if lines == ENGLISH and len(withheld.split()) <= _FEW_WORDS:
        lines = fallbacks_for(prompt)
    failed = any(verdict.cause in ("failure", "language") for verdict in report.sentences)
    return lines.unchecked if failed else lines.unsupported


def _choose(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise InputError(f"{name}={value!r} is not available. Choose one of {listed}.")


def _is_share(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1
