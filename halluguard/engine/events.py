"""What the loop asks of a driver. A request that fails is answered by throwing in its error."""

from collections import abc
from dataclasses import dataclass
from typing import Any, TypeVar

from halluguard.detectors.base import Call
from halluguard.models.generators.base import Generator, Prompt

T = TypeVar("T")


class Read:
    """Wait for more of the answer. The reply is the chunks that have arrived, or None at the end."""


@dataclass(frozen=True, slots=True)
class Write:
    """Close the stream that is being read, and read this generator's reply from now on."""

    generator: Generator
    prompt: Prompt


Request = Read | Write | list[Call] | str
"""A list of calls is answered with their results. A string is for the user."""

Asking = abc.Generator[Request, Any, T]
Run = Asking[None]
