"""Messages as only logs spell them, put into forms that `evidence.chat` reads."""

from collections.abc import Iterable
from typing import Any


def plain_messages(messages: Iterable[Any]) -> list[Any]:
    return [plain_message(message) for message in messages if not _describes_tool(message)]


def plain_message(message: Any) -> Any:
    match message:
        case {"lc": _, "id": [*_, str(name)], "kwargs": {**fields}} if "Message" in name:  # LangChain
            return {"type": name.partition("Message")[0].lower(), **fields}
        case {"role": "tool", "content": [{"type": "tool_result", "tool_result": output}]}:  # Azure
            block = {"type": "tool_result", "tool_call_id": message.get("tool_call_id"), "content": output}
            return {"role": "tool", "parts": [block]}
    return message


def plain_document(document: Any) -> Any:
    """LangChain serialises an object as its class and the arguments of its constructor."""
    match document:
        case {"lc": _, "kwargs": {"page_content": text, **rest}}:
            return {"page_content": text, "metadata": rest.get("metadata") or {}}
    return document


def _describes_tool(message: Any) -> bool:
    """Langfuse lists the tools that LangChain offered a model as if they were results."""
    match message:
        case {"role": "tool", "content": {"function": {"name": _}} | {"input_schema": _}}:
            return "tool_call_id" not in message
    return False
