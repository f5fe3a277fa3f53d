"""`GuardOutputParser`: checks the answers that a model gives through `predict`."""

from dataclasses import replace

from llama_index.core.types import BaseOutputParser

from halluguard import Guard
from halluguard.hooks import KEY, OnReport, Teller, or_default
from halluguard.models.generators import Chunk
from llama_index_halluguard.caller import find_caller
from llama_index_halluguard.generator import LlamaIndexGenerator
from llama_index_halluguard.messages import translate
from llama_index_halluguard.settings import call_settings


class GuardOutputParser(BaseOutputParser):
    """Returns the checked text. The evidence is that of the prompt, unless `context` names it.

        llm.output_parser = GuardOutputParser()

    LlamaIndex runs a parser only in `predict`, which serves queries that do not stream. It refuses to stream
    with one, and `chat`, `complete` and agents skip it: use `GuardedLLM` for those.
    """

    def __init__(
        self, *, guard: Guard | None = None, context: object = None, on_report: OnReport | None = None
    ) -> None:
        self._guard, self._context, self._on_report = or_default(guard), context, on_report

    def parse(self, output: str) -> str:
        caller = find_caller()  # the prompt is still on the stack, so nothing is kept between two calls
        settings = call_settings(caller.arguments.get(KEY))
        if caller.inner or settings.skip:
            return output
        if settings.context is None:
            settings = replace(settings, context=self._context)
        report = Teller(None, self._on_report).check(
            self._guard,
            Chunk(output),
            context=settings.evidence(translate("", caller)),
            generator=caller.llm and LlamaIndexGenerator(caller.llm),
        )
        return report.text
