"""Messages as only logs spell them, put into forms that `evidence.chat` reads."""

from collections.abc import Iterable
from typing import Any


def plain_messages(messages: Iterable[Any]) -> list[Any]:
    return [plain_message(message) for message in messages if not _describes_tool(message)]


def plain_message(message: Any) -> Any:
    match message:
        case {"lc": _, "id": [*_, str(name)], "kwargs": {**fields}} if "Message" in name:  # LangChain
            return {"type": name.partition("Message")[0].lower(), **fields}
        case {"from": role, "value": text}:  # ShareGPT
            return {"role": "assistant" if role == "gpt" else role, "content": text}
        case {"role": _, "content": [*blocks], **rest} | {"role": _, "parts": [*blocks], **rest}:
            parts = [_plain_block(block, rest.get("tool_call_id")) for block in blocks]
            return message if parts == blocks else {**rest, "role": message["role"], "parts": parts}
    return message


def plain_document(document: Any) -> Any:
    """LangChain serialises an object as its class and the arguments of its constructor."""
    match document:
        case {"lc": _, "kwargs": {"page_content": text, **rest}}:
            return {"page_content": text, "metadata": rest.get("metadata") or {}}
    return document


def _plain_block(block: Any, call: object) -> Any:
    match block:
        case {"type": "tool_result", "tool_result": output}:  # Azure
            return _result(call, output)
        case {"type": "text", "content": text}:  # OpenTelemetry
            return {"type": "text", "text": text}
        case {"type": "tool_call_response", **rest}:
            return _result(rest.get("id"), rest.get("response", rest.get("result")))
        case {"type": "tool-call"}:  # Vercel's AI SDK
            return {**block, "type": "tool_call"}
        case {"type": "tool-result", "output": {"type": kind, "value": output}}:
            return _result(block.get("toolCallId"), output) | {"is_error": str(kind).startswith("error")}
        case {"type": "tool-result", "result": output}:
            return _result(block.get("toolCallId"), output) | {"is_error": block.get("isError")}
    return block


def _result(call: object, output: Any) -> dict[str, Any]:
    return {"type": "tool_result", "tool_call_id": call, "content": output}


def _describes_tool(message: Any) -> bool:
    """Langfuse lists the tools that LangChain offered a model as if they were results."""
    match message:
        case {"role": "tool", "content": {"function": {"name": _}} | {"input_schema": _}}:
            return "tool_call_id" not in message
    return False
