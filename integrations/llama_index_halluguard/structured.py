"""Structured prediction, which each model has its own way to do. Its result is checked as JSON."""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from llama_index.core.llms import LLM
from llama_index.core.prompts import BasePromptTemplate, ChatPromptTemplate
from pydantic import BaseModel

from halluguard.hooks import CallSettings, Hook, Observed
from halluguard.models.generators import Prompt
from llama_index_halluguard.caller import Caller
from llama_index_halluguard.generator import LlamaIndexGenerator, turns
from llama_index_halluguard.messages import translate

Model = TypeVar("Model", bound=BaseModel)


def as_json(output: BaseModel) -> str:
    """What the model wrote. The defaults that filled the rest are the application's."""
    return output.model_dump_json(by_alias=True, exclude_unset=True, round_trip=True)


def from_json(checked: str, output: Model) -> Model:
    return output if checked == as_json(output) else output.model_validate_json(checked)


class Prediction(Observed):
    """`asked` holds the arguments of `structured_predict`, and `output` the latest result."""

    resends = True
    output: Any = None

    def __init__(self, hook: Hook, llm: LLM, asked: dict[str, Any], caller: Caller, settings: CallSettings):
        template: BasePromptTemplate = asked["prompt"]
        self._llm, self._asked, self.schema = llm, asked, asked["output_cls"]
        arguments = {key: value for key, value in asked.items() if key not in ("prompt", "llm")}
        self._turns = template.format_messages(llm=llm, **arguments)
        caller = replace(caller, llm=llm, template=template, arguments={**template.kwargs, **arguments})
        super().__init__(hook, translate("", caller), settings, LlamaIndexGenerator(llm))

    def send(self, prompt: Prompt) -> Iterator[str]:
        self.output = self._llm.structured_predict(**self._arguments(prompt))
        yield as_json(self.output)

    async def asend(self, prompt: Prompt) -> AsyncGenerator[str, None]:
        self.output = await self._llm.astructured_predict(**self._arguments(prompt))
        yield as_json(self.output)

    def _arguments(self, prompt: Prompt) -> dict[str, Any]:
        added = turns(prompt.messages[len(self.messages) :])
        return self._asked | ({"prompt": ChatPromptTemplate([*self._turns, *added])} if added else {})
