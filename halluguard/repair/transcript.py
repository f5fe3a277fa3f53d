"""Splitting an answer that is written in several attempts, as if it had been written in one."""

import re
from collections.abc import Iterator
from dataclasses import replace

from halluguard.text.split.splitter import Piece, Splitter

_VISIBLE = re.compile(r"\S")


class Transcript:
    """The pieces that the answer is built from, and the text after them that is not yet split.

    An attempt that follows a restart is split with all that went before it, so that its lists, tables and
    code carry on.
    """

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._fed, self._split = "", 0  # the latest text, and how much of that is in those pieces
        self._splitter = Splitter()
        self._seams: set[int] = set()
        self._known = ""  # the earlier text, until a new splitter has been fed it
        self._replayed = 0  # characters of that which the splitter has yet to give back

    @property
    def text(self) -> str:
        return "".join(piece.source for piece in self.pieces)

    @property
    def pending(self) -> str:
        return self._fed[self._split :]

    @property
    def has_pending(self) -> bool:
        return _VISIBLE.search(self._fed, self._split) is not None

    def feed(self, text: str | None) -> Iterator[Piece]:
        """Take more text, or None at the end. A piece is part of the transcript once it has been yielded."""
        self._fed, self._split = self._fed[self._split :] + (text or ""), 0
        known, self._known = self._known, ""
        pieces = self._splitter.feed(known + (text or "")) + (self._splitter.close() if text is None else [])
        self._replayed += len(known)
        for piece in pieces:
            length, replayed = len(piece.source), self._replayed
            self._replayed = max(replayed - length, 0)
            if length > replayed:
                self.pieces.append(_tail(piece, length - replayed) if replayed else piece)
                self._split += length - replayed
                yield self.pieces[-1]

    def leave(self, unread: str) -> None:
        """Take the last that arrived of an attempt, so that what is pending does not depend on its chunks."""
        self._fed += unread

    def restart(self, withdrawn: int, text: str, first: Piece | None) -> str:
        """Take back the last pieces. Returns a new attempt's opening, after the right white space."""
        keep = len(self.pieces) - withdrawn
        after = "".join(piece.source for piece in self.pieces[keep:]) + self._fed[self._split :]
        del self.pieces[keep:]
        self._known, self._replayed = self.text, 0
        self._fed, self._split = "", 0
        self._seams = {seam for seam in self._seams if seam < len(self._known)} | {len(self._known)}
        self._splitter = Splitter(self._seams)
        return self._joined(_blanks(after), text, first) if self.pieces else text.lstrip()

    def _joined(self, old_gap: str, text: str, first: Piece | None) -> str:
        """A model that is asked to carry on starts a new message, and so leaves out the gap."""
        gap, last = _blanks(text), self.pieces[-1].sentence
        if "\n" in gap:
            return text
        if "\n" in old_gap:
            return old_gap[: old_gap.rindex("\n") + 1] + (text if len(gap) > 1 else text.lstrip())
        if last and last.kind == "verbatim":
            return text
        opens_block = first and first.sentence and (first.margin.strip() or first.sentence.kind != "prose")
        if opens_block or not last or last.kind not in ("prose", "item"):
            return "\n" + text.lstrip()
        return text if gap else " " + text


def _blanks(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _tail(piece: Piece, length: int) -> Piece:
    """The end of a piece that runs across a seam, as a line of code can."""
    sentence, within = piece.sentence, length - len(piece.underline)
    if sentence is None or within <= 0:
        return Piece(piece.source[-length:], None, piece.place)
    if within > len(sentence.text):
        return replace(piece, gap=piece.opening[len(sentence.text) - within :], margin="")
    rest = replace(sentence, start=sentence.end - within, text=sentence.text[-within:])
    return replace(piece, gap="", sentence=rest, first=False)
