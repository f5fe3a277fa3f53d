"""Files inside chat messages, in each provider's form. Nothing is fetched from a URL or a provider."""

import base64
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from halluguard.documents import Document, read_document
from halluguard.errors import InputError
from halluguard.evidence.messages import Message
from halluguard.files import MAX_TEXT, read_bytes

_NAME_KEYS = ("title", "filename", "name", "display_name")
_TYPE_KEYS = ("mime_type", "mimeType", "media_type", "document_mimetype")
_DATA_KEYS = ("base64", "file_data", "bytes", "blob", "data")

_read_once = lru_cache(maxsize=4)(read_document)  # a conversation sends its files again at every turn


def read_attachment(block: Mapping[str, Any]) -> Iterator[Message]:
    """The file as a "document", and an "unread" message for whatever of it cannot be read."""
    fields = dict(block)
    for key in ("file", "source", "resource", "extras"):  # where providers nest the same fields
        if isinstance(nested := block.get(key), Mapping):
            fields |= nested
    title = _first(fields, _NAME_KEYS)
    try:
        text, unread = _document(fields, title or "the file")
    except InputError as error:
        text, unread = "", str(error)
    if text:
        yield Message("document", text, {"title": title} if title else {})
    if unread:
        yield Message(
            "unread", f"{'Part of an' if text else 'An'} attachment was not used as evidence: {unread}"
        )


def _document(fields: Mapping[str, Any], name: str) -> Document:
    match fields:
        case {"text": str(text)} | {"type": "text", "data": str(text)} | {"content": str(text)}:
            return Document(text)
        case {"content": list(parts)}:
            texts = [part["text"] for part in parts if "text" in part]
            return Document("\n\n".join(texts), f"{name} holds images." if len(texts) < len(parts) else "")
    data, media_type = _first(fields, _DATA_KEYS), _first(fields, _TYPE_KEYS) or ""
    # Only LlamaIndex's own objects hold a Path, so JSON from a client cannot name a file on this machine.
    if not data and isinstance(path := fields.get("path"), PurePath):
        return _read_once(read_bytes(path), str(path), media_type)
    if media_type.startswith(("image/", "audio/", "video/")):
        raise InputError(f"{name} is an image or a recording, and only text is read.")
    if not data:
        raise InputError(f"{name} is only linked to. Attach its content, or pass its text as `context`.")
    if len(data) > MAX_TEXT:
        raise InputError(f"{name} is over {MAX_TEXT:,} bytes. Attach only the part that is needed.")
    if isinstance(data, str) and data.startswith("data:"):
        media_type, _, data = data.removeprefix("data:").partition(";base64,")
    if isinstance(data, str) or "block_type" in fields:  # LlamaIndex holds base64 as bytes
        try:
            data = base64.urlsafe_b64decode(data)
        except ValueError:
            raise InputError(f"{name} is not valid base64.") from None
    return _read_once(bytes(data), f"{name}.{fields['format']}" if "format" in fields else name, media_type)


def _first(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key)), None)
