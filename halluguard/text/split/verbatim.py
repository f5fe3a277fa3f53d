"""Recognising reasoning blocks and structured output, which pass unedited."""

import json
import re

from halluguard.text.split.cursor import Cursor

MAX_PIECE = 200
REASONING_TAGS = ("<think>", "<thinking>", "<reasoning>")
_TAGS = (*REASONING_TAGS, "<tool_call>", "<execute>")  # the last holds the code of a CodeAct agent

_NOT_WHITE = re.compile(r"\S")
_TAG_OR_LINE_END = re.compile(r"[<\n]")
_STRING_SIGN = re.compile(r'["\\\r\n]')
_LITERAL_END = re.compile(r"[^\w.+-]")
_LITERAL = re.compile(r"true|false|null|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
_PROOF = 1000  # this much well-formed JSON is structured output, whatever follows


def closing_tag(cursor: Cursor) -> str:
    """The tag that will close the reasoning block or tool call that opens here, or ""."""
    return next((f"</{tag[1:]}" for tag in _TAGS if cursor.has(tag)), "")


def tagged_piece(cursor: Cursor, closer: str) -> tuple[int, bool]:
    """The length of a tagged block's next piece, and whether it is the last."""
    if cursor.has(closer):
        return len(closer), True
    return (cursor.find(_TAG_OR_LINE_END, 1, MAX_PIECE), False) if cursor.char() else (0, True)


def starts_json(cursor: Cursor) -> bool:
    """Whether structured output starts here, rather than prose that opens with "[1]" or "{name}".

    An object is known by its first key, so that it can stream. Any other value must be the whole answer.
    """
    if cursor.char() not in ("{", "["):
        return False
    reader, end = JsonReader(), 0
    while end < _PROOF and not reader.done:
        start, end = end, reader.step(cursor, end)
        if reader.in_object and cursor.peek(start, end) == ":":
            return True
    if not reader.done:
        return True
    try:
        json.loads(cursor.peek(0, end))
    except (ValueError, RecursionError):
        return False
    return not cursor.char(cursor.find(_NOT_WHITE, end))


class JsonReader:
    """Follows JSON token by token, and is `done` where the value closes or the text stops being JSON."""

    def __init__(self) -> None:
        self.done = False
        self.in_object = False
        self._depth = 0
        self._in_string = False

    def step(self, cursor: Cursor, start: int = 0) -> int:
        """The index past the next token, or past the next part of a long string."""
        char = cursor.char(start)
        if not char or (self._in_string and char in "\r\n"):
            self.done = True
            return start
        if char == '"':
            self._in_string = not self._in_string
        elif self._in_string:
            if char == "\\":
                return start + len(cursor.peek(start, start + 2))
            return cursor.find(_STRING_SIGN, start, MAX_PIECE)
        elif char in "{}[]":
            self._depth += 1 if char in "{[" else -1
            self.in_object = char == "{"
            self.done = self._depth == 0
        elif char not in ",: \t\r\n":
            end = cursor.find(_LITERAL_END, start)
            self.done = not _LITERAL.fullmatch(cursor.peek(start, end))
            return start if self.done else end
        return start + 1
