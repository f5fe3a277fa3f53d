"""Following LangChain's tree of runs, to learn what each call of a model was given."""

import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import Generation

from halluguard import InputError
from halluguard.hooks import Message, Passage, read_evidence, translate, with_results

_KEPT = 1024  # results and model calls under one run, which may be a loop that never ends


@dataclass(frozen=True, slots=True)
class Result:
    """What a retriever or a tool returned."""

    output: object
    call: dict[str, Any] | None  # a tool's name and arguments

    def messages(self) -> list[Message]:
        if isinstance(self.output, ToolMessage):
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
class ModelCall:
    """It is translated only if it is checked, so that following a run costs next to nothing."""

    input: Sequence[BaseMessage]
    results: Sequence[Result]
    output: object = None  # the first chunk, and at the end the whole reply

    def messages(self) -> list[Message]:
        return with_results(translate(self.input), [result.messages() for result in self.results])


@dataclass(eq=False, slots=True)
class Run:
    parent: "Run | None" = None
    retrieves: bool = False
    tool: dict[str, Any] | None = None
    model: ModelCall | None = None
    watcher: Any = None  # a subclass's state, which goes when the run does
    children: set[str] = field(default_factory=set)  # that are still running
    # Those of all the runs below this one.
    results: deque[Result] = field(default_factory=partial(deque, maxlen=_KEPT))
    calls: deque[ModelCall] = field(default_factory=partial(deque, maxlen=_KEPT))

    def lineage(self) -> Iterator["Run"]:
        """This run and its ancestors, up to a tool or a retriever: what happens inside those stays there."""
        run: Run | None = self
        while run:
            yield run
            run = None if run.retrieves or run.tool else run.parent

    def above(self) -> list["Run"]:
        return list(self.parent.lineage()) if self.parent else []


class RunTree(BaseCallbackHandler):
    """Files each result under its ancestors. A model gets those of its nearest ancestor that has any."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, **kwargs: Any) -> None:
        self._start(Run(), **kwargs)

    def on_retriever_start(self, serialized: Any, query: str, **kwargs: Any) -> None:
        self._start(Run(retrieves=True), **kwargs)

    def on_tool_start(self, serialized: Any, input_str: str, **kwargs: Any) -> None:
        call = {"tool": (serialized or {}).get("name"), "arguments": kwargs.get("inputs") or input_str}
        self._start(Run(tool=call), **kwargs)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self._start_model(messages[0], **kwargs)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self._start_model([HumanMessage(prompts[0])], **kwargs)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self.on_tool_end(documents, run_id=run_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if run := self._end(run_id):
            for ancestor in run.above():
                ancestor.results.append(Result(output, run.tool))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID | str, **kwargs: Any) -> None:
        if run := self._end(run_id):
            for child in list(run.children):  # a retriever or a tool that is cancelled reports nothing
                self.on_chain_error(error, run_id=child)

    on_llm_error = on_retriever_error = on_tool_error = on_chain_error

    def _start_model(self, messages: Sequence[BaseMessage], **kwargs: Any) -> Run:
        run = self._start(Run(), **kwargs)
        run.model = ModelCall(
            messages, next((list(above.results) for above in run.above() if above.results), [])
        )
        return run

    def _start(self, run: Run, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any) -> Run:
        if parent_run_id is not None:
            # The parent is unknown if it began before this handler was added.
            run.parent = self.runs.get(str(parent_run_id)) or self._keep(parent_run_id, Run())
            run.parent.children.add(str(run_id))
        return self._keep(run_id, run)

    def _keep(self, run_id: UUID, run: Run) -> Run:
        """Not every run reports its end. At the latest it goes when LangChain lets go of its id."""
        if isinstance(run_id, UUID):
            weakref.finalize(run_id, self.runs.pop, str(run_id), None)
        return self.runs.setdefault(str(run_id), run)

    def _end(self, run_id: UUID | str) -> Run | None:
        run = self.runs.pop(str(run_id), None)
        if run and run.parent:
            run.parent.children.discard(str(run_id))
        return run


def output_of(generation: Generation) -> BaseMessage | str:
    return getattr(generation, "message", generation.text)
