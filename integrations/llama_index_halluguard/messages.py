"""LlamaIndex's messages and templates, translated for `halluguard.evidence.messages`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from llama_index.core.base.llms.types import CitableBlock, DocumentBlock, TextBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, MessageRole

from halluguard.engine.editor import MARKS
from halluguard.evidence.messages import Message, Role
from halluguard.hooks import KEY
from halluguard.text.split.splitter import split
from llama_index_halluguard.caller import Caller
from llama_index_halluguard.history import RecentAnswers, verified_in

Request = Sequence[ChatMessage] | str
"""What a model is sent: the messages of a chat, or the prompt of a completion."""

_ROLES: dict[MessageRole, Role] = {
    MessageRole.SYSTEM: "system",
    MessageRole.DEVELOPER: "system",
    MessageRole.ASSISTANT: "assistant",
    MessageRole.CHATBOT: "assistant",
    MessageRole.MODEL: "assistant",
    MessageRole.TOOL: "tool",
    MessageRole.FUNCTION: "tool",
}
# Synthesizers fill these in. Under a guard, refine's existing answer has itself been checked.
_CONTEXT_ARGUMENTS = ("context_str", "context_msg", "existing_answer")
_MARK = re.compile("|".join(map(re.escape, MARKS.values())))
_OBSERVATION = "Observation: "
_CODE_RESULT = "Result of executing the code given:"


def as_messages(request: Request) -> list[ChatMessage]:
    return [ChatMessage(content=request)] if isinstance(request, str) else list(request)


def without_reports(request: Request) -> Request:
    """Clients send a message's `additional_kwargs` on to the server, which may refuse a key of ours."""
    if isinstance(request, str):
        return request
    return [
        message.model_copy(update={"additional_kwargs": _without_key(message.additional_kwargs)})
        if KEY in message.additional_kwargs
        else message
        for message in request
    ]


def _without_key(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != KEY}


def translate(request: Request, caller: Caller, recent: RecentAnswers | None = None) -> list[Message]:
    """Keep what the model can read, and say who it came from."""
    if isinstance(request, str) and caller.llm and caller.template:
        request = caller.llm._get_messages(caller.template, **caller.arguments)  # with the roles still apart
    messages = as_messages(request)
    calls: dict[object, dict[str, Any]] = {}
    translated: list[Message] = []
    question = ""
    for index, message in enumerate(messages):
        role, text = _ROLES.get(message.role, "user"), message.content or ""
        before = translated[-1] if translated else Message("user", "")
        # The history between these may quote the context too, and is still the user's.
        last = index == len(messages) - 1
        if (role == "system" or index == 0 or last) and (parts := _template_parts(text, caller, last=last)):
            translated += parts
        elif role == "assistant":
            calls.update(_tool_calls(message))
            verified = verified_in(message)
            if recent and not verified:  # ReActAgent stores its steps before the answer
                verified = recent.verified(question, text.rpartition("\nAnswer: ")[2])
            sentences = [{"status": "supported", "action": "keep", "text": each} for each in verified]
            translated.append(Message(role, text, report={"sentences": sentences}))
        elif role != "system" and (result := _result_as_text(text, before)):
            translated.append(result)
        else:
            about = calls.get(message.additional_kwargs.get("tool_call_id"), {}) if role == "tool" else {}
            translated += _documents(message, about)
            translated.append(Message(role, _unmarked(text) if role == "tool" else text, about))
            question = text if role == "user" else question
    return translated


def _template_parts(text: str, caller: Caller, *, last: bool) -> list[Message]:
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
    documents = [Message("document", _unmarked(str(chunk))) for chunk in chunks]
    return [*documents, Message("system", text), *([Message("user", question)] if last else [])]


def _tool_calls(message: ChatMessage) -> Iterator[tuple[object, dict[str, Any]]]:
    """By id, from blocks, and from where older integrations keep them, in OpenAI's form."""
    for call in message.additional_kwargs.get("tool_calls") or ():
        match call.model_dump() if hasattr(call, "model_dump") else call:
            case {"id": id_, "function": {"name": name, "arguments": arguments}}:
                yield id_, {"tool": name, "arguments": arguments}
            case {"tool_id": id_, "tool_name": name, "tool_kwargs": arguments}:
                yield id_, {"tool": name, "arguments": arguments}
    for block in message.blocks:
        if isinstance(block, ToolCallBlock):
            yield block.tool_call_id, {"tool": block.tool_name, "arguments": block.tool_kwargs}


def _result_as_text(text: str, before: Message) -> Message | None:
    """ReAct and CodeAct agents give a tool's result as a user's message, straight after the call."""
    if before.role != "assistant":
        return None
    action = before.text.partition("\nAction: ")[2]
    if text.startswith(_OBSERVATION) and action and "\nAnswer: " not in action:
        tool, _, arguments = action.partition("\nAction Input: ")
        about = {"tool": tool, "arguments": arguments}
        return Message("tool", _unmarked(text.removeprefix(_OBSERVATION)), about)
    if text.startswith(_CODE_RESULT) and "</execute>" in before.text:
        return Message("tool", text.removeprefix(_CODE_RESULT).strip())
    return None


def _documents(message: ChatMessage, about: Mapping[str, Any]) -> Iterator[Message]:
    """Attached text. Images and binary files cannot be read, and nothing is fetched from a URL."""
    for block in message.blocks:
        if isinstance(block, CitableBlock):
            text = "\n\n".join(part.text for part in block.content if isinstance(part, TextBlock))
            yield Message("document", text, {**about, "title": block.title, "source": block.source})
        elif isinstance(block, DocumentBlock) and _is_local_text(block):
            text = block.resolve_document().read().decode(errors="replace")
            yield Message("document", text, {**about, "title": block.title})


def _is_local_text(block: DocumentBlock) -> bool:
    return bool(block.data or block.path) and (block.document_mimetype or "").startswith("text/")


def _unmarked(text: str) -> str:
    """What `on_flag="mark"` let through in a draft or a tool's answer must not vouch for itself."""
    *marked, rest = _MARK.split(text)
    return "".join(part[: max((s.start for s in split(part)), default=0)] for part in marked) + rest
