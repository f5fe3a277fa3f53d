"""`GuardOutputParser`: checks the answers that a model gives through `predict`."""

from llama_index.core.types import BaseOutputParser

from halluguard import Guard
from halluguard.hooks import KEY, Hook, Observed, OnReport, or_default
from llama_index_halluguard.caller import call_settings, find_caller
from llama_index_halluguard.generator import LlamaIndexGenerator
from llama_index_halluguard.messages import translate


class GuardOutputParser(BaseOutputParser):
    """Returns the checked text. The evidence is that of the prompt, unless `context` names it.

        llm.output_parser = GuardOutputParser()

    LlamaIndex runs a parser only in `predict`, which serves queries that do not stream. It refuses to stream
    with one, and `chat`, `complete` and agents skip it: use `GuardedLLM` for those.
    """

    def __init__(
        self, *, guard: Guard | None = None, context: object = None, on_report: OnReport | None = None
    ) -> None:
        self._hook = Hook(or_default(guard), on_report=on_report, context=context)

    def parse(self, output: str) -> str:
        caller = find_caller()  # the prompt is still on the stack, so nothing is kept between two calls
        if caller.inner:
            return output
        settings = call_settings(caller.arguments.get(KEY))
        model = LlamaIndexGenerator(caller.llm) if caller.llm else None
        return Observed(self._hook, translate("", caller), settings, model, [output]).run()
