"""What passes between processes, as JSON: above all between a `Remote` detector and its server."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from typing import Any, Literal, Self, TypeVar, cast

from halluguard.detectors.base import Detector, Score
from halluguard.evidence.passages import Evidence, Passage
from halluguard.text.sentence import Sentence

T = TypeVar("T")

# The version of the format is in the paths.
DESCRIBE, THRESHOLD, SCORE = "/v1/detector", "/v1/threshold", "/v1/score"
ANSWER_HEADER = "x-session-id"  # names the answer; Ray Serve sends equal values to the same replica
TOKEN_HEADER, TOKEN_VARIABLE = "x-halluguard-token", "HALLUGUARD_TOKEN"
MAX_REQUEST_BYTES = 32 * 2**20

FORGOTTEN = 409  # the status for an answer that the replica does not hold; send it again from its start
REPLACED = 412  # the status for a request that was meant for other weights
DIED, OVERLOADED = 500, 503  # in the second case, no work was done on the request


@dataclass(frozen=True, slots=True)
class Description:
    """The attributes of a served detector."""

    name: str
    identity: str
    threshold: float | None
    needs_evidence: bool
    needs_logprobs: bool
    english_only: bool
    sequential: bool
    max_batch: int
    threshold_varies: bool  # whether `threshold_for` looks at the evidence
    review_threshold: float | None = None
    reads_code: bool = False

    @classmethod
    def of(cls, detector: Detector) -> Self:
        varies = type(detector).threshold_for is not Detector.threshold_for
        traits = {name: getattr(detector, name) for name in TRAITS}
        return cls(
            identity=detector.identity, threshold=detector.threshold, threshold_varies=varies, **traits
        )


# The attributes that a `Remote` copies from the detector that it stands for.
TRAITS = {field.name for field in fields(Description)} - {"identity", "threshold", "threshold_varies"}


@dataclass(frozen=True, slots=True)
class Step:
    """One call on an answer's `Scorer`."""

    method: Literal["score", "score_claims", "accept"]
    sentences: tuple[Sentence, ...]


@dataclass(frozen=True, slots=True)
class Request:
    """With `evidence`, an answer begins. Without, it goes on from the steps that the server has done."""

    identity: str
    evidence: Evidence | None = None
    threshold: float | None = None  # for `Detector.at_threshold`
    done: int = 0
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    scores: tuple[Score, ...] = ()  # from the last step
    threshold: float | None = None
    error: str | None = None  # why the detector failed
    bad_input: bool = False  # whether that was an `InputError`


def encode(value: object) -> str:
    return json.dumps(value, default=_plain)


def decode(kind: type[T], data: str | bytes) -> T:
    """Raises a ValueError, which may quote the data, if it is anything else."""
    try:
        return _adapter(cast(Any, kind)).validate_python(json.loads(data))
    except RecursionError:
        raise ValueError("The JSON is nested too deeply.") from None


def portable(evidence: Evidence) -> Evidence:
    """The evidence with its metadata, which may hold anything, in the form that the index reads it in."""
    return replace(evidence, passages=tuple(map(_portable, evidence.passages)))


def _portable(passage: Passage) -> Passage:
    return replace(passage, metadata=json.loads(passage.about or "{}"))


def _plain(value: Any) -> object:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # a detector's numbers may be numpy's


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
