"""A position in text that is still arriving."""

import re
from collections.abc import Callable, Collection, Generator
from typing import Any, TypeVar

T = TypeVar("T")
Waiting = Generator[None, None, T]  # pauses until more text has arrived

NOT_BLANK = re.compile(r"[\S\r\n]")
LINE_END = re.compile(r"[\r\n]")


class Incomplete(Exception):
    """The answer to a question about the text depends on characters that have not arrived."""


def wait(look: Callable[..., T], *args: Any) -> Waiting[T]:
    """Call `look` again after each chunk, until enough text has arrived for it to answer."""
    while True:
        try:
            return look(*args)
        except Incomplete:
            pass
        yield


class Cursor:
    """Looks ahead from a position, and raises `Incomplete` rather than guess.

    Whatever is decided through a cursor is therefore the same however the text was cut into chunks. Indices
    count from the position. Every search has a limit, so asking again after each chunk stays cheap.
    """

    def __init__(self, seams: Collection[int] = ()) -> None:
        self.seams = seams
        self.offset = 0  # of the position, in the whole text
        self.ended = False
        self._text = ""
        self._at = 0

    def feed(self, chunk: str) -> None:
        self._text = self._text[self._at :] + chunk
        self._at = 0

    def take(self, count: int) -> str:
        """Move past characters that have already been looked at, and return them."""
        taken = self._text[self._at : self._at + count]
        self._at += len(taken)
        self.offset += len(taken)
        return taken

    def put_back(self, text: str) -> None:
        """Undo the taking of the latest characters."""
        if len(text) > self._at:
            self._text, self._at = text + self._text[self._at :], len(text)
        self._at -= len(text)
        self.offset -= len(text)

    def peek(self, start: int, end: int) -> str:
        """The characters from `start` to `end`; fewer only where the text ends."""
        if self._at + end > len(self._text) and not self.ended:
            raise Incomplete
        return self._text[self._at + start : self._at + end]

    def char(self, index: int = 0) -> str:
        """One character, or "" past the end of the text."""
        return self.peek(index, index + 1)

    def has(self, word: str, start: int = 0) -> bool:
        """Whether this lower-case word comes next, in any case. Waits for no more than it must."""
        return all(self.char(start + i).lower() == letter for i, letter in enumerate(word))

    def find(self, character: re.Pattern[str], start: int = 0, limit: int = 200) -> int:
        """The index of the next matching character; failing that, of the limit or the end of the text."""
        found = character.search(self._text, self._at + start, self._at + start + limit)
        return found.start() - self._at if found else start + len(self.peek(start, start + limit))

    def run(self, start: int = 0, limit: int = 200) -> int:
        """The index just past the repeats of the character at `start`."""
        return self.find(re.compile(f"[^{re.escape(self.char(start))}]"), start, limit)

    def line_break(self, index: int = 0) -> int:
        """The length of the line break here: 0, 1, or 2 for CRLF."""
        return 2 if self.has("\r\n", index) else int(self.char(index) in ("\r", "\n"))

    def at_line_end(self, index: int = 0) -> bool:
        """Whether only blanks are left on the line."""
        return self.char(self.find(NOT_BLANK, index)) in ("", "\r", "\n")
