"""What a parser's model was given. This is the one place that joins runs without being passed to them.

LangChain hands a parser only the model's output, and a step cannot add a callback to an earlier one. So a
handler joins every run from outside, for as long as some parser is alive.
"""

import weakref
from functools import cache
from typing import Any, ClassVar
from uuid import UUID

from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from halluguard.hooks import Run
from langchain_halluguard.runs import RunTree, output_of


class Recorder(RunTree):
    """Notes what each model was given and gave, until the run around it ends."""

    run_inline = True

    def get(self) -> "Recorder | None":
        """LangChain asks this, as it would a context variable, whether to add a handler to a run."""
        return self if Lease.alive else None

    def model_started(self, run: Run, about: dict[str, Any]) -> None:
        if not run.parent:  # no parser can be beside it
            self.runs.end(about["run_id"])
        self.runs.record(run)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.get(str(run_id))) and run.output is None:
            run.output = getattr(chunk, "message", token)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.end(run_id)) and any(response.generations):
            run.output = output_of(response.generations[0][0])


class Lease:
    """Each parser holds one."""

    alive: ClassVar[weakref.WeakSet[object]] = weakref.WeakSet()

    def __new__(cls) -> "Lease":  # so that a copied or unpickled parser has one too
        recorder()
        cls.alive.add(lease := super().__new__(cls))
        return lease


@cache
def recorder() -> Recorder:
    register_configure_hook(handler := Recorder(), inheritable=True)  # type: ignore[arg-type]
    return handler
