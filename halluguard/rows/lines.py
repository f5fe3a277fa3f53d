"""Lines of text from a file that may be huge, or in another encoding."""

import io
import re
from collections.abc import Generator
from typing import Any

from halluguard.files import MAX_TEXT

TOO_LONG = (
    f"A line, a cell or a JSON file has over {MAX_TEXT:,} characters. Save shorter rows, as JSON Lines."
)

_UNDECODED = re.compile(r"[\udc80-\udcff]")


def read_lines(file: Any) -> Generator[str, None, None]:
    """Each line with its end. Bad bytes, or a line past the limit, spoil only their row: see `fault_in`."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape", newline="")
    try:
        while line := text.readline(MAX_TEXT + 1):
            yield line
            while len(line) > MAX_TEXT and not line.endswith(("\n", "\r")):
                line = text.readline(MAX_TEXT + 1)
    finally:
        if not text.closed:
            text.detach()  # the file is the caller's, and may be standard input


def fault_in(text: str) -> str | None:
    """Why some of what `read_lines` gave cannot be used."""
    if len(text) > MAX_TEXT:
        return TOO_LONG
    if not text.isascii() and _UNDECODED.search(text):
        return 'The text is not UTF-8. Save the file as UTF-8, which a spreadsheet calls "CSV UTF-8".'
    return None
