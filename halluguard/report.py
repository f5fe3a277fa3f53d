"""Verdicts and reports: what a check found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

# Of `to_dict`. Version 1 has no such key, and no `answer`, `stopped`, `usage` or `rewrites`. Version 2 has no
# `notes`, `cause`, `reviewed`, `path` or `reviews`.
VERSION = 3

Status = Literal["supported", "flagged", "no_claim", "passed_through", "unchecked"]
Action = Literal["keep", "rewrite", "drop"]
Cause = Literal[
    "unsupported",  # flagged
    "no_evidence",  # unchecked: there was nothing to check it against
    "language",  # unchecked: the detector cannot read it
    "failure",  # unchecked: the detector failed, or gave it no score
    # The rest are for a sentence that could have been shown, and went with another.
    "orphaned",  # it rests on a sentence that was withheld
    "emptied",  # nothing that it introduces was shown
    "repeated",  # a repair said it again
    "padding",  # a retry went on to something that was not asked
    "withdrawn",  # the model was sent back to before it
    "blocked",  # the answer is shown whole or not at all
    "unfinished",  # the answer stopped first
]
Stop = Literal["finished", "max_tokens", "max_drops", "max_retries", "max_repeats", "max_calls", "error"]


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A piece of evidence that a verdict rests on: `passages[passage].text[start:end] == text`."""

    passage: int
    start: int
    end: int
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Claim:
    """A span of the answer with its own risk: `answer[start:end] == text`."""

    start: int
    end: int
    text: str
    risk: float
    wording: str | None = None  # the claim as a standalone sentence, where the detector has one


@dataclass(frozen=True, slots=True)
class Verdict:
    """What was found in one sentence, and what became of it: `answer[start:end] == text`.

    A sentence that is `ok` and yet has the action "drop" went with another one, as a lead-in goes with its
    list. Its `reason` says so.
    """

    start: int
    end: int
    text: str
    status: Status
    action: Action = "keep"
    risk: float | None = None  # 0 to 1, higher is worse; None where nothing was scored
    reason: str = ""
    evidence: tuple[Excerpt, ...] = ()
    claims: tuple[Claim, ...] = ()
    # The verdict on each rewrite that was tried. Their offsets lie in their own text.
    rewrites: tuple["Verdict", ...] = ()
    cause: Cause | None = None  # why it failed or was withheld, for code; `reason` says it to a person
    reviewed: bool = False  # the reviewer gave this verdict
    path: str | None = None  # for a field or an argument, its JSON Pointer

    @property
    def shown(self) -> str:
        """The sentence as the user gets it: as written, rewritten, or not at all."""
        if self.action == "rewrite":
            return self.rewrites[-1].text
        return self.text if self.action == "keep" else ""

    @property
    def ok(self) -> bool:
        """Neither flagged nor unchecked."""
        return self.status not in ("flagged", "unchecked")


@dataclass(frozen=True, slots=True)
class Usage:
    """What an answer asked of generators: for writing, reviewing, rewriting and probing."""

    calls: int = 0
    prompt_tokens: int = 0  # as far as the generator reports them
    output_tokens: int = 0
    reviews: int = 0  # how many of the calls went to the reviewer


@dataclass(frozen=True, slots=True)
class Report:
    """The result of checking one answer."""

    text: str  # what may be shown
    sentences: tuple[Verdict, ...]
    detector: str  # names the detector and its weights
    threshold: float | None  # a sentence is flagged at this risk or above
    abstained: bool = False  # claims were withheld and none survived, so `text` holds the fallback
    error: str | None = None  # why the guard could not do its work: a malformed row, a model that failed
    answer: str = ""  # what the model wrote, which the offsets point into; from `generate`, every attempt
    stopped: Stop | None = None  # why `generate` ended
    usage: Usage = Usage()
    notes: tuple[str, ...] = ()  # worth knowing, but no error: a source that was not used, a failed review

    @property
    def ok(self) -> bool:
        """No sentence is flagged or unchecked, and nothing went wrong."""
        return self.error is None and all(sentence.ok for sentence in self.sentences)

    @property
    def risk(self) -> float | None:
        """The risk of the worst sentence, or None when nothing was scored."""
        return max((s.risk for s in self.sentences if s.risk is not None), default=None)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data that `json.dumps` accepts, whatever the passages' metadata holds."""
        return {"version": VERSION, "ok": self.ok, "risk": self.risk, **_plain(self)}


def _plain(value: Any) -> Any:
    if isinstance(value, Report | Verdict | Claim | Excerpt | Usage):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)
