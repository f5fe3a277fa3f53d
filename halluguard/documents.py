"""The text of a document, from its bytes."""

from halluguard.errors import InputError


def document_text(data: bytes, name: str, media_type: str = "") -> str:
    """Raises an `InputError` that says why, if it cannot be read."""
    if not media_type.startswith("text/") and not name.endswith((".txt", ".md", ".csv", ".json")):
        raise InputError(f"{name} is not a kind of document that can be read.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it in UTF-8.") from None
