"""Following LangChain's runs, to learn what each call of a model was given."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.outputs import Generation

from halluguard.hooks import Run, Runs


class RunTree(BaseCallbackHandler):
    """Keeps `runs` up to date. A subclass says what to do about a model's run."""

    def __init__(self) -> None:
        self.runs = Runs()

    def model_started(self, run: Run, about: dict[str, Any]) -> None:
        raise NotImplementedError

    def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        self.runs.start(Run(), **about)

    def on_retriever_start(self, serialized: Any, query: str, **about: Any) -> None:
        self.runs.start(Run(retrieves=True), **about)

    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        call = {"tool": (serialized or {}).get("name"), "arguments": about.get("inputs") or input_str}
        self.runs.start(Run(tool=call), **about)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **about: Any) -> None:
        self.model_started(self.runs.start(Run(input=messages[0]), **about), about)

    def on_llm_start(self, serialized: Any, prompts: list[str], **about: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **about)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self.runs.end_with(run_id, documents)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self.runs.end_with(run_id, output)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self.runs.end(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.runs.abandon(run_id)

    on_llm_error = on_retriever_error = on_tool_error = on_chain_error


def output_of(generation: Generation) -> BaseMessage | str:
    return getattr(generation, "message", generation.text)
