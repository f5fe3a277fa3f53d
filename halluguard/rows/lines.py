"""Lines of text from a file that may be huge."""

import io
import re
from collections.abc import Generator
from typing import Any

from halluguard.files import MAX_TEXT
from halluguard.rows.row import RowError

TOO_LONG = (
    f"A line, a cell or a JSON file has over {MAX_TEXT:,} characters. Save shorter rows, as JSON Lines."
)

_NOT_TEXT = "The file is not text, or is UTF-16 that is damaged, unmarked or huge. Save it as UTF-8."
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|.++")


def json_lines(file: Any) -> Generator[str, None, None]:
    """Each line as it arrives. Bad bytes, or a line past the limit, spoil only their row: see `fault_in`."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape", newline="")
    try:
        while line := text.readline(MAX_TEXT + 1):
            yield line
            while len(line) > MAX_TEXT and not line.endswith(("\n", "\r")):
                line = text.readline(MAX_TEXT + 1)
    finally:
        if not text.closed:
            text.detach()  # the file is the caller's, and may be standard input


def saved_lines(file: Any, name: str) -> Generator[str, None, None]:
    """Each line of a file in any encoding that Excel or Windows saves."""
    from bs4 import UnicodeDammit

    while block := file.read(MAX_TEXT) + file.readline(MAX_TEXT):
        text = UnicodeDammit(block, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
        if "\0" in text[:4]:
            raise RowError(name, _NOT_TEXT)
        yield from (line[0] for line in _LINE.finditer(text))


def fault_in(text: str) -> str | None:
    """Why some of what `json_lines` gave cannot be used."""
    if len(text) > MAX_TEXT:
        return TOO_LONG
    if not text.isascii() and _UNDECODED.search(text):
        return "The text is not UTF-8, as JSON must be. Save the file as UTF-8."
    return None
