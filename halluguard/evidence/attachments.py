"""Files inside chat messages, in each provider's form. Nothing is fetched from a URL or a provider."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any

from halluguard.documents import document_text
from halluguard.errors import InputError
from halluguard.evidence.messages import Message

_NAME_KEYS = ("title", "filename", "name", "display_name")
_TYPE_KEYS = ("mime_type", "mimeType", "media_type", "document_mimetype")
_DATA_KEYS = ("base64", "file_data", "bytes", "blob", "data")


def read_attachment(block: Mapping[str, Any]) -> Message:
    """The file as a "document", or an "unread" message that says why it is none."""
    fields = dict(block)
    for key in ("file", "source", "resource", "extras"):  # where providers nest the same fields
        if isinstance(nested := block.get(key), Mapping):
            fields |= nested
    title = _first(fields, _NAME_KEYS)
    try:
        return Message(
            "document", _text(fields, title or "An attached file"), {"title": title} if title else {}
        )
    except InputError as error:
        return Message("unread", f"An attachment was not used as evidence. {error}")


def _text(fields: Mapping[str, Any], name: str) -> str:
    match fields:
        case {"text": str(text)} | {"type": "text", "data": str(text)} | {"content": str(text)}:
            return text
        case {"content": list(parts)}:
            return "\n\n".join(part["text"] for part in parts if "text" in part)
    data, media_type = _first(fields, _DATA_KEYS), _first(fields, _TYPE_KEYS) or ""
    if not data:
        raise InputError(f"{name} is only linked to. Attach its content, or pass its text as `context`.")
    if isinstance(data, str) and data.startswith("data:"):
        media_type, _, data = data.removeprefix("data:").partition(";base64,")
    if isinstance(data, str) or "block_type" in fields:  # LlamaIndex holds base64 as bytes
        try:
            data = base64.urlsafe_b64decode(data)
        except (binascii.Error, ValueError):
            raise InputError(f"{name} is not valid base64.") from None
    return document_text(data, f"{name}.{fields['format']}" if "format" in fields else name, media_type)


def _first(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key)), None)
