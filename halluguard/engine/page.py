"""Writing pieces with the right white space, margins and emphasis around the holes between them."""

import re

from halluguard.text.split.prose import Span
from halluguard.text.split.splitter import Piece

RULE = re.compile(r"[-=*_ \t]{3,}")
_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[ \t]*[\r\n]")


class Page:
    def __init__(self) -> None:
        self.last: Piece | None = None  # the latest piece that was written
        self._breaks: list[str] = []  # the gaps before the lines that have begun since then
        self._joint: str | None = None  # what must come next, in place of the usual white space
        self._skipped = False
        self._open: tuple[Span, ...] = ()

    def write(self, piece: Piece) -> str:
        """Write a piece as it is."""
        reopened = piece.open_before[_shared(self._open, piece.open_before) :] if self._skipped else ()
        text = "".join(span.opener for span in reopened) + (piece.sentence.text if piece.sentence else "")
        self._open = piece.open_after
        return self._put(piece, piece.margin, text + piece.underline)

    def write_rule(self, piece: Piece) -> str:
        """A rule stays only after something else, and must not turn the line above into a heading."""
        if self.last is None or (self.last.sentence is None and RULE.fullmatch(self.last.margin)):
            return self.skip(piece)
        if self._skipped:
            self._breaks.append(_paragraph_break(piece))
        return self.write(piece)

    def skip(self, piece: Piece) -> str:
        """Leave a piece out. Returns the closing marks in it that shown text needs."""
        if piece.first:
            self._breaks.append(piece.gap)
        self._skipped = True
        still_open = _shared(self._open, piece.open_after)
        closed, self._open = self._open[still_open : len(piece.open_before)], self._open[:still_open]
        return "".join(span.closer for span in reversed(closed))

    def replace(self, piece: Piece, text: str, *, only_tags: bool = False) -> str:
        """Write other text in a piece's place: a mark, or the tags that the text around it needs."""
        closers = self.skip(piece)
        if only_tags and self._is_on_line(piece) and text.startswith("</"):
            self._joint = ""
        margin = piece.margin if piece.sentence else piece.margin.partition("<")[0]
        written = self._put(piece, margin, text + ("" if only_tags else piece.underline))
        opens = only_tags and text[text.rfind("<") + 1] != "/"
        self._skipped, self._joint = True, "" if opens else None
        return closers + written

    def stand_in(self, piece: Piece, text: str) -> str:
        """Write the fallback in a piece's place, as a paragraph of its own."""
        closers = self.skip(piece)
        before = _paragraph_break(piece) if self.last else ""
        self.last, self._breaks = piece, [_paragraph_break(piece)]
        self._joint = _paragraph_break(piece)
        return closers + before + text

    def _is_on_line(self, piece: Piece) -> bool:
        return self.last is not None and self.last.place.line == piece.place.line and not piece.first

    def _put(self, piece: Piece, margin: str, text: str) -> str:
        if not self._skipped:
            before = piece.gap + (margin if piece.first else "")
        elif self._is_on_line(piece):
            before = piece.gap if self._joint is None else self._joint
        elif not piece.sentence and not piece.margin:  # the end of the answer
            before = piece.gap if self.last and not self._joint else ""
        else:
            gaps = [*self._breaks, piece.gap] if piece.first else self._breaks
            before = (max(gaps, key=_width) if self.last else "") + margin
        self.last, self._breaks, self._skipped, self._joint = piece, [], False, None
        return before + text


def _paragraph_break(piece: Piece) -> str:
    return "\r\n\r\n" if "\r\n" in piece.gap else "\n\n"


def _width(gap: str) -> tuple[bool, int]:
    """Of the gaps around dropped lines the widest stays, so that paragraphs do not run together."""
    return bool(_BLANK_LINE.search(gap)), min(gap.count("\n") or gap.count("\r"), 2)


def _shared(one: tuple[Span, ...], other: tuple[Span, ...]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((depth for depth, (a, b) in pairs if a != b), min(len(one), len(other)))
