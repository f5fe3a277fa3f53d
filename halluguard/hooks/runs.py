"""A tree of runs, for hooks that only listen to a framework. It tells what each call of a model was given."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from halluguard.errors import InputError
from halluguard.evidence.chat import translate
from halluguard.evidence.messages import Message, with_results
from halluguard.evidence.passages import Passage, read_evidence

_KEPT = 1024  # results and model calls under one run, which may be a loop that never ends


@dataclass(frozen=True, slots=True)
class Result:
    """What a retriever or a tool returned."""

    output: object
    call: dict[str, Any] | None  # a tool's name and arguments

    def messages(self) -> list[Message]:
        if hasattr(self.output, "tool_call_id"):
            passages: Sequence[Message | Passage] = translate([self.output])
        else:
            try:
                passages = read_evidence(self.output).passages
            except InputError:  # a template would have printed it
                passages = [Passage(str(self.output))]
        if self.call is None:
            return [Message("document", passage.text, passage.metadata) for passage in passages]
        return [Message("tool", passage.text, {**passage.metadata, **self.call}) for passage in passages]


@dataclass(eq=False, slots=True)
class Run:
    """A step of any kind. Its input is translated only if it is checked, so following it costs little."""

    retrieves: bool = False
    tool: dict[str, Any] | None = None  # a tool's name and arguments
    input: Sequence[Any] = ()  # a model's messages
    output: object = None  # a model's first chunk, and at the end its whole reply
    given: Sequence[Result] = ()  # the results that a model may have been shown
    watcher: Any = None  # the hook's own state, which goes when the run does
    parent: "Run | None" = None
    children: set[str] = field(default_factory=set)  # that are still running
    # Those of all the runs below this one.
    results: deque[Result] = field(default_factory=partial(deque, maxlen=_KEPT))
    calls: deque["Run"] = field(default_factory=partial(deque, maxlen=_KEPT))

    def messages(self) -> list[Message]:
        return with_results(translate(self.input), [result.messages() for result in self.given])

    def lineage(self) -> Iterator["Run"]:
        """This run and its ancestors, up to a tool or a retriever: what happens inside those stays there."""
        run: Run | None = self
        while run:
            yield run
            run = None if run.retrieves or run.tool else run.parent

    def above(self) -> list["Run"]:
        return list(self.parent.lineage()) if self.parent else []

    def call_behind(self, output: object, text_of: Callable[[Any], Any]) -> "Run | None":
        """The call that gave this output, or else the only one below this run. In doubt there is none."""
        for run in self.lineage():
            calls = list(run.calls)
            found = [call for call in calls if call.output is output]
            found = found or [call for call in calls if output in (call.output, text_of(call.output))]
            if found := found or (calls if run is self and len(calls) == 1 else []):
                return found[0] if all(call.input == found[0].input for call in found) else None
        return None


class Runs(dict[str, Run]):
    """The runs in progress, by their ids. A model gets the results of its nearest ancestor with any."""

    def start(self, run: Run, run_id: UUID, parent_run_id: UUID | None = None, **_: object) -> Run:
        if parent_run_id is not None:
            # The parent is unknown if it began before the hook was added.
            run.parent = self.get(str(parent_run_id)) or self._keep(parent_run_id, Run())
            run.parent.children.add(str(run_id))
        if run.input:
            run.given = next((list(above.results) for above in run.above() if above.results), [])
        return self._keep(run_id, run)

    def record(self, call: Run) -> None:
        """Keep a model's call until the runs around it end."""
        for ancestor in call.above():
            ancestor.calls.append(call)

    def end(self, run_id: UUID | str) -> Run | None:
        run = self.pop(str(run_id), None)
        if run and run.parent:
            run.parent.children.discard(str(run_id))
        if run:
            run.calls.clear()  # they refer back to it, so they would wait for the garbage collector
        return run

    def end_with(self, run_id: UUID, result: object) -> None:
        if run := self.end(run_id):
            for ancestor in run.above():
                ancestor.results.append(Result(result, run.tool))

    def abandon(self, run_id: UUID | str) -> None:
        """End a run and all below it, since a step that is cancelled may report nothing."""
        if run := self.end(run_id):
            for child in list(run.children):
                self.abandon(child)

    def _keep(self, run_id: UUID, run: Run) -> Run:
        """Not every run reports its end. At the latest it goes when the framework lets go of its id."""
        if isinstance(run_id, UUID):
            weakref.finalize(run_id, self.pop, str(run_id), None)
        return self.setdefault(str(run_id), run)
