"""Markdown's block syntax, recognised at a cursor.

Markdown parsers need the whole document and give no character offsets, so the few constructs that decide
where a sentence lies are read here. The tests compare the result with markdown-it-py's.
"""

import re
from dataclasses import dataclass

from halluguard.text.split.cursor import LINE_END, NOT_BLANK, Cursor

MAX_ROW = 10_000  # a longer line is not a table row, and is split like prose

TAG = re.compile(r"<(?P<closing>/?)(?P<name>[A-Za-z][\w:-]*+)(?:\s+[\w:-]+=[^<>]*?)?\s*+(?P<empty>/?)>")
NOT_INDENT = re.compile(r"[^ \t>]")
_NOT_SPACE = re.compile(r"[^ \t]")
_NOT_DIGIT = re.compile(r"[^0-9]")
_NOT_SYMBOL = re.compile(r"[^-=*_#|:+$\\\[\] \t]")
_PIPE_OR_END = re.compile(r"[|\r\n]")
LAYOUT_TAGS = re.compile(  # other attributes, such as `alt` and `href`, may hold a claim
    r"(?:</?[a-z][\w-]*(?: +(?:class|id|style|lang|charset|scope|border|align|width|(?:col|row)span)"
    r"=\"[^\"]*\")* ?/?>\s*|(?i:<!doctype html>)\s*)+"
)
_DELIMITER_CELL = re.compile(r":?-+:?")
_SETEXT = re.compile(r"={3,}|-{3,}")


@dataclass(frozen=True, slots=True)
class Marker:
    """The start of a list item."""

    column: int
    content: int  # the column of the item's text
    number: int | None  # None for a bullet
    quoted: bool


@dataclass(frozen=True, slots=True)
class Margin:
    """What comes before the text of a line: indentation, quote signs, list markers and a heading's hashes."""

    length: int = 0
    indent: int = 0  # the column of the first sign
    column: int = 0  # of the text
    markers: tuple[Marker, ...] = ()
    quotes: int = 0
    heading: int = 0  # the level


def read_margin(cursor: Cursor, highest_number: int) -> Margin:
    """Read the margin of a line. `highest_number` is that of the list items so far."""
    at = quotes = heading = 0
    markers: list[Marker] = []

    def column(index: int) -> int:
        return len(cursor.peek(0, index).expandtabs(4))

    while (at := cursor.find(_NOT_SPACE, at)) < 200 and not heading:
        if cursor.char(at) == ">" and not _is_comparison(cursor, at):
            at, quotes = at + 1, quotes + 1
        elif cursor.char(at) == "#" and (end := cursor.run(at)) - at <= 6 and cursor.char(end) in (" ", "\t"):
            heading, at = end - at, end
        elif (end := starts_item(cursor, at)) and not bare_line(cursor, at):
            label = cursor.peek(at, end - 1)
            number = int(label) if label.isdigit() else ord(label.lower()) - ord("a") + 1 if label else None
            if number and not _counts_on(cursor, end, label, number, highest_number):
                break
            markers.append(Marker(column(at), column(cursor.find(_NOT_SPACE, end, 4)), number, quotes > 0))
            at = end + 4 * any(cursor.has(box, end) for box in (" [ ] ", " [x] "))
        else:
            break
    return Margin(at, column(cursor.find(_NOT_SPACE)), column(at), tuple(markers), quotes, heading)


def starts_item(cursor: Cursor, start: int) -> int:
    """The index past a list marker at `start`, or 0. A number with nothing after it is an answer."""
    first = cursor.char(start)
    if first in ("-", "*", "+", "•"):
        end = start + 1
    elif first.isascii() and first.isalnum():
        end = cursor.find(_NOT_DIGIT, start, 9) + 1 if first.isdigit() else start + 2
        if cursor.char(end - 1) not in ((")",) if first.isupper() else (")", ".")):  # "A. Lincoln"
            return 0
    else:
        return 0
    return end if cursor.char(end) in (" ", "\t") and not cursor.at_line_end(end) else 0


def _is_comparison(cursor: Cursor, start: int) -> bool:
    """The sign in ">50%" is part of the claim."""
    return cursor.char(start + 1).isdigit() or cursor.char(start + 1) in ("=", "$")


def _counts_on(cursor: Cursor, end: int, label: str, number: int, highest: int) -> bool:
    """Tell a list's number from a claim, as in "1969. That was the year", which must not escape its check."""
    if number <= highest + (3 if highest else 1):
        return True
    line_end = cursor.find(LINE_END, end, 1000)
    following = str(number + 1) if label.isdigit() else chr(ord(label.lower()) + 1)
    return cursor.has(following + cursor.char(end - 1), cursor.find(re.compile(r"[^\s>]"), line_end))


def bare_line(cursor: Cursor, start: int = 0) -> int:
    """The index past a line that is only layout, such as `---` or `<ul>`, or 0 if the line says something."""
    tags = cursor.char(start) == "<"
    end = cursor.find(LINE_END if tags else _NOT_SYMBOL, start)
    if cursor.char(end) not in ("", "\r", "\n"):
        return 0
    line = cursor.peek(start, end).rstrip()
    return start + len(line) if line and (not tags or LAYOUT_TAGS.fullmatch(line)) else 0


def table_row(cursor: Cursor, in_table: bool) -> int:
    """The length of the table row that starts here, or 0."""
    if cursor.char(cursor.find(_PIPE_OR_END, 0, MAX_ROW) if in_table else 0) != "|":
        return 0
    return rest_of_line(cursor)


def rest_of_line(cursor: Cursor) -> int:
    """The length of the line's remaining text, or 0 if it is too long for a row."""
    end = cursor.find(LINE_END, 0, MAX_ROW)
    return len(cursor.peek(0, end).rstrip()) if end < MAX_ROW else 0


def underline(cursor: Cursor, start: int, table: bool) -> int:
    """The index past a table's delimiter row, or a heading's underline, on the line after `start`; or 0."""
    line_end = cursor.find(NOT_BLANK, start)
    if not (size := cursor.line_break(line_end)):
        return 0
    begin = cursor.find(NOT_INDENT, line_end + size)
    end = cursor.find(_NOT_SYMBOL, begin, MAX_ROW)
    if cursor.char(end) not in ("", "\r", "\n"):
        return 0
    line = cursor.peek(begin, end).rstrip()
    if table:
        found = "|" in line and all(_DELIMITER_CELL.fullmatch(cell) for cell in cells(line))
    else:
        found = bool(_SETEXT.fullmatch(line))
    return begin + len(line) if found else 0


def cells(row: str) -> tuple[str, ...]:
    """The cells of a table row."""
    parts = re.split(r"(?<!\\)\|", row.strip().removeprefix("|"))
    return tuple(part.strip() for part in (parts[:-1] if len(parts) > 1 and not parts[-1] else parts))
