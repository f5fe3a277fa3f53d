"""What LlamaIndex hides in the text of its messages: filled templates, and the steps of text-only agents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from llama_index.core.agent import ReActAgent
from llama_index.core.llms import ChatMessage

from halluguard import hooks
from halluguard.hooks import Message
from llama_index_halluguard.caller import Caller
from llama_index_halluguard.react import is_react, stored_steps
from llama_index_halluguard.stopping import as_sent

Request = Sequence[ChatMessage] | str
"""What a model is sent: the messages of a chat, or the prompt of a completion."""

# Synthesizers fill these in. Under a guard, refine's existing answer has itself been checked.
_CONTEXT_ARGUMENTS = ("context_str", "context_msg", "existing_answer")
_OBSERVATION = "Observation: "
_CODE_RESULT = "Result of executing the code given:"


def as_messages(request: Request) -> list[ChatMessage]:
    return [ChatMessage(content=request)] if isinstance(request, str) else list(map(as_sent, request))


def translate(request: Request, caller: Caller) -> list[Message]:
    """Keep what the model can read, and say who it came from."""
    if isinstance(request, str) and caller.llm and caller.template:
        request = caller.llm._get_messages(caller.template, **caller.arguments)  # with the roles still apart
    given = [ChatMessage(request)] if isinstance(request, str) else caller.history or request
    found = hooks.translate(list(_read(given, caller)))
    quoted = ("tool", "document")  # these may hold an answer that was shown with marks
    return [replace(m, text=hooks.without_marked(m.text)) if m.role in quoted else m for m in found]


def _read(messages: Sequence[ChatMessage], caller: Caller) -> Iterator[Message | ChatMessage]:
    """ReAct and CodeAct agents give a tool's result as a user's message, straight after the call."""
    react = is_react(caller, messages) or isinstance(caller.component, ReActAgent)
    steps: list[Message] = []
    ran_code = False
    for index, message in enumerate(messages):
        sent, last = as_sent(message), index == len(messages) - 1
        text, writes = sent.content or "", message.role == "assistant"
        call, steps = steps[-1] if steps and steps[-1].role == "call" else None, []
        # The history between these may quote the context too, and is still the user's.
        if (message.role == "system" or index == 0 or last) and (parts := _template(text, caller, last)):
            yield from parts
        elif react and writes and text.startswith("Thought: "):
            yield from (steps := list(stored_steps(text)))
        elif call and not writes and text.startswith(_OBSERVATION):
            yield Message("tool", text.removeprefix(_OBSERVATION), call.metadata)
        elif ran_code and not writes and text.startswith(_CODE_RESULT):
            yield Message("tool", text.removeprefix(_CODE_RESULT).strip())
        else:
            yield message if writes else sent  # an answer's report says what was verified in it
        ran_code = writes and "</execute>" in text


def _template(text: str, caller: Caller, last: bool) -> list[Message]:
    """A filled template in its exact parts: the context, the template's own words, and the question."""
    question = caller.arguments.get("query_str")
    if caller.template is None or not question or text == question:
        return []
    values = [v for name in _CONTEXT_ARGUMENTS if (v := caller.arguments.get(name)) and str(v) in text]
    if not values:
        return []
    # The longest goes first, as it may quote another. A "no" must not go from the template's "no refunds".
    own_words = caller.template.get_template(caller.llm)
    for filled in sorted([question, *map(str, values)], key=len, reverse=True):
        text = text if filled in own_words else text.replace(filled, "")
    chunks = [chunk for value in values for chunk in (value if isinstance(value, list) else [value])]
    documents = [Message("document", str(chunk)) for chunk in chunks]
    return [*documents, Message("system", text), *([Message("user", question)] if last else [])]
