"""What the loop yields: events for whoever reads the answer, and requests for the driver that waits."""

from collections import abc
from dataclasses import dataclass
from typing import Any, TypeVar

from halluguard.detectors.base import Call
from halluguard.models.generators.base import Generator, Prompt
from halluguard.report import Report, Verdict

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Shown:
    """Text for the user: at most one sentence, with the white space and markers before it.

    `span` is the part of `report.answer` that it came from, or None for a mark or the fallback. The text
    equals that part, unless the sentence was rewritten or marked, or follows one that was withheld.
    """

    text: str
    span: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Settled:
    """A verdict whose action is final. Each comes once, in order, and before its sentence's text."""

    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Finished:
    """The last event. Under `on_flag="raise"`, a `HallucinationError` may follow it."""

    report: Report


Event = Shown | Settled | Finished


@dataclass(frozen=True, slots=True)
class Read:
    """Wait for more of the answer. The reply is the chunks that have arrived, or None at the end."""

    timeout: float | None = None  # seconds after which the reply is an empty list


@dataclass(frozen=True, slots=True)
class Write:
    """Close the stream that is being read, and read this generator's reply from now on."""

    generator: Generator
    prompt: Prompt


Request = Read | Write | list[Call]
"""A list of calls is answered with their results. If a request fails, its error is thrown in."""

Asking = abc.Generator[Request | Event, Any, T]
Run = Asking[None]
