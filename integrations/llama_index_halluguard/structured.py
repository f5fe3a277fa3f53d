"""Structured prediction, which each model has its own way to do. Its result is checked as JSON."""

from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

from llama_index.core.prompts import BasePromptTemplate, ChatPromptTemplate
from pydantic import BaseModel

from halluguard import Report
from halluguard.hooks import CallSettings, Hook, Observed, Released
from halluguard.models.generators import Prompt
from llama_index_halluguard.caller import Caller
from llama_index_halluguard.generator import LlamaIndexGenerator, turns
from llama_index_halluguard.messages import translate


def as_json(output: BaseModel) -> str:
    """What the model wrote. The defaults that filled the rest are the application's."""
    return output.model_dump_json(by_alias=True, exclude_unset=True, round_trip=True)


def from_json(checked: str, output: BaseModel) -> BaseModel:
    return output if checked == as_json(output) else output.model_validate_json(checked)


class Prediction(Observed):
    """Takes the arguments of `structured_predict`. Its stream has one part, the checked object."""

    resends = True

    def __init__(
        self,
        hook: Hook,
        settings: CallSettings,
        model: LlamaIndexGenerator,
        caller: Caller,
        /,
        output_cls: type[BaseModel],
        prompt: BasePromptTemplate,
        llm_kwargs: dict[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        self._llm, self.schema = model.llm, output_cls
        self._template, self._options, self._arguments = prompt, llm_kwargs or {}, arguments
        if caller.template is None:  # or else this one is that template, filled in
            caller.llm, caller.template, caller.arguments = model.llm, prompt, prompt.kwargs | arguments
        super().__init__(hook, translate("", caller), settings, model)

    def send(self, prompt: Prompt) -> Iterator[str]:
        self._output = self._ask(self._llm.structured_predict, prompt)
        yield as_json(self._output)

    async def asend(self, prompt: Prompt) -> AsyncGenerator[str, None]:
        self._output = await self._ask(self._llm.astructured_predict, prompt)
        yield as_json(self._output)

    def _ask(self, predict: Callable[..., Any], prompt: Prompt) -> Any:
        template = self._template
        if added := turns(prompt.messages[len(self.messages) :]):
            template = ChatPromptTemplate([*template.format_messages(self._llm, **self._arguments), *added])
        return predict(self.schema, template, dict(self._options), **self._arguments)

    def finish(self, parts: list[Released], report: Report) -> Any:
        return from_json(self.release(parts), self._output)
