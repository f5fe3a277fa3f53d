"""What a query engine or a synthesizer writes with, and what it was given."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llama_index.core.llms import LLM
from llama_index.core.prompts import default_prompt_selectors as defaults
from llama_index.core.prompts.utils import format_string
from llama_index.core.response_synthesizers.context_only import ContextOnly
from llama_index.core.schema import NodeWithScore

from llama_index_halluguard.generator import LlamaIndexGenerator

# LlamaIndex has no public way to reach an engine's parts.
_PARTS = ("_response_synthesizer", "response_synthesizer", "_query_engine", "inner")
_TEMPLATES = ("_text_qa_template", "_summary_template")
_DEFAULT_TEMPLATES = (defaults.DEFAULT_TEXT_QA_PROMPT_SEL, defaults.DEFAULT_TREE_SUMMARIZE_PROMPT_SEL)
# Sub-question, multi-step and recursive engines list a model's own answers among the source nodes.
_MODELS_ANSWER = re.compile(r"(?:Sub question|Query): .*\nResponse: |\nQuestion: .*\nAnswer: ", re.S)


def sources(nodes: Sequence[NodeWithScore]) -> list[object]:
    """The nodes as evidence. One that a model wrote would vouch for itself, so its place stays blank."""
    return ["" if _is_models_answer(node) else node for node in nodes]


def _is_models_answer(node: NodeWithScore) -> bool:
    made_up = not node.node.relationships and not node.metadata and node.score in (None, 1.0)
    return made_up and _MODELS_ANSWER.match(node.get_content()) is not None


@dataclass(frozen=True, slots=True)
class Writer:
    """The engine or synthesizer whose answers are checked. Its parts are read anew, as prompts can change."""

    component: object
    llm: LLM | None

    def generator(self) -> LlamaIndexGenerator | None:
        llm = self.llm or self._own_llm()
        return None if llm is None else LlamaIndexGenerator(llm)

    def instructions(self) -> list[str]:
        """The application's own words to the model, which may state facts: a system prompt, a template."""
        llm = self._own_llm()
        templates = [getattr(part, name, None) for part in _parts(self.component) for name in _TEMPLATES]
        own = [t for t in templates if t is not None and not any(t is known for known in _DEFAULT_TEMPLATES)]
        texts = [llm and llm.system_prompt, *(format_string(t.get_template(llm), **t.kwargs) for t in own)]
        return [text for text in texts if text]

    def empty_responses(self) -> list[str]:
        """What it says, without asking a model, when nothing was retrieved."""
        return [text for part in _parts(self.component) if (text := getattr(part, "_empty_response", None))]

    def only_quotes(self) -> bool:
        return any(isinstance(part, ContextOnly) for part in _parts(self.component))

    def _own_llm(self) -> LLM | None:
        found = (getattr(part, name, None) for part in _parts(self.component) for name in ("_llm", "llm"))
        return next((llm for llm in found if isinstance(llm, LLM)), None)


def _parts(component: object) -> Iterator[object]:
    """Innermost first, since the synthesizer's model is the one that wrote the answer."""
    for name in _PARTS:
        if (part := getattr(component, name, None)) is not None:
            yield from _parts(part)
    yield component
