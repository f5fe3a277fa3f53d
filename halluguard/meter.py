"""Counting what one answer asks of generators."""

from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

from halluguard.detectors.base import Steps, resume
from halluguard.errors import ModelError
from halluguard.models.generators.base import Chunk, Prompt
from halluguard.report import Usage

T = TypeVar("T")

CHARACTERS_PER_TOKEN = 4  # the estimate for a reply that comes without a count


def estimated_tokens(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


class Meter:
    def __init__(self, max_calls: int | None) -> None:
        self.usage = Usage()
        self.exhausted = False  # a call was refused
        self._max_calls = max_calls

    def allows(self, calls: int) -> bool:
        if self._max_calls is not None and self.usage.calls + calls > self._max_calls:
            self.exhausted = True
            return False
        return True

    def add(self, **counts: int) -> None:
        """Add to the fields of `usage` that are named."""
        totals = {name: getattr(self.usage, name) + count for name, count in counts.items()}
        self.usage = replace(self.usage, **totals)

    def watch(self, steps: Steps[T]) -> Steps[T]:
        """Pass on a computation's calls, counting those for a generator and failing those over the limit."""
        reply: Any = None
        with closing(steps):
            while not isinstance(calls := resume(steps, reply), StopIteration):
                try:
                    self._admit(sum(isinstance(call.input, Prompt) for call in calls))
                    reply = yield calls
                except Exception as error:
                    reply = error
                    continue
                for chunk in (result for result in reply if isinstance(result, Chunk)):
                    written = chunk.output_tokens or estimated_tokens(len(chunk.text))
                    self.add(prompt_tokens=chunk.prompt_tokens, output_tokens=written)
        return calls.value

    def _admit(self, calls: int) -> None:
        if not self.allows(calls):
            raise ModelError(
                f"This answer needs over {self._max_calls} model calls. Allow more with "
                "`Guard(repair=Repair(max_calls=...))`."
            )
        self.add(calls=calls)
