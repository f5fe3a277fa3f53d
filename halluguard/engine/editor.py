"""Turning verdicts into the text that the user sees, so that what is left reads well and does not mislead."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from halluguard.report import Cause, Verdict
from halluguard.text.pronouns import Antecedents
from halluguard.text.split.markdown import cells
from halluguard.text.split.prose import Span
from halluguard.text.split.splitter import Piece

REMOVED = "[removed]"
MARKS = {"flagged": "[unsupported]", "unchecked": "[unchecked]"}

_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[ \t]*[\r\n]")
_MARKED_LINE = re.compile(rf"^[-*+>#.)\d \t]*+{re.escape(REMOVED)}\r?\n", re.MULTILINE)
_FORMULA_ENDS = {"$$": "$$", "\\[": "\\]"}  # by the line that opens a display formula
_RULE = re.compile(r"[-=*_ \t]{3,}")
_BLOCK_SYNTAX = re.compile(r"(?:[-*+]|#{1,6}|\d{1,9}[.)])(?:\s|$)|[>|]|```|~~~|[-=*_ ]+$")


def annotated(piece: Piece, verdict: Verdict | None) -> str:
    """A piece as it was written, with a mark after it if it did not pass."""
    if verdict is None or verdict.ok:
        return piece.source
    text = piece.source.removesuffix(piece.underline)
    # In a table the mark goes inside the last cell, as a renderer hides anything after it.
    in_cell = piece.sentence and piece.sentence.kind.startswith("table") and not text.endswith("\\|")
    body = text.removesuffix("|").rstrip(" ") if in_cell else text
    return f"{body} {MARKS[verdict.status]}{text[len(body) :]}{piece.underline}"


def unmarked(shown: str) -> str:
    """Shown text without our marks for holes, which a model that reads it would imitate."""
    return _MARKED_LINE.sub("", shown).replace(REMOVED, "")


@dataclass(frozen=True, slots=True)
class Edit:
    """What becomes of one piece. The editor gives one for each piece, in the order that it got them."""

    text: str  # what the user gets in its place
    kept: bool = True
    cause: Cause | None = None  # why it goes, if it had passed


@dataclass(slots=True)
class _Entry:
    piece: Piece
    fate: Literal["show", "drop", "wait", "layout"]
    cause: Cause = "orphaned"


class Editor:
    """Drops what did not pass, and what cannot stand without it. `add` returns what may be shown now.

    Dropped and waiting pieces are held until something is shown after them. Only then is it known whether a
    lead-in has a surviving child, and whether a hole needs a mark.
    """

    def __init__(self, prompt: str) -> None:
        self._held: list[_Entry] = []
        self._newest: _Entry | None = None  # the latest sentence
        self._formula: _Entry | None = None  # the line that opened it
        self._alive: set[int] = set()  # the lines and numbered lists under which something is shown
        self._antecedents = Antecedents(prompt)
        self._page = _Page()

    @property
    def waiting(self) -> str:
        """The lead-ins and layout that will be shown with whatever is shown next."""
        return "".join(entry.piece.source for entry in self._held if entry.fate != "drop")

    def orphans(self, text: str, piece: Piece, dropped: Sequence[Piece]) -> bool:
        """Whether a piece with this text would lose what it refers to, if these were dropped before it."""
        antecedents = deepcopy(self._antecedents) if dropped else self._antecedents
        for earlier in dropped:
            if earlier.sentence and _in_prose(earlier):
                antecedents.dropped(earlier.sentence.text)
        return _dangles(antecedents, text, piece)

    def forget_drops(self) -> None:
        """Note that the writer no longer sees what was dropped, and so cannot refer to it."""
        self._antecedents.forget_drops()

    def add(self, piece: Piece, verdict: Verdict | None) -> list[Edit]:
        """Take the next piece, with its verdict if it has one."""
        if verdict is None or piece.sentence is None:
            self._add_layout(_Entry(piece, "layout"))
            return []
        in_prose = _in_prose(piece)
        passes = verdict.action == "rewrite" or (verdict.ok and verdict.action == "keep")
        dangles = passes and _dangles(self._antecedents, verdict.shown, piece)
        if verdict.action == "rewrite":
            piece = replace(piece, sentence=replace(piece.sentence, text=verdict.shown))
        text = self._release_childless(piece.place.parents)
        self._newest = entry = _Entry(piece, "show")
        self._held.append(entry)
        if in_prose and (dangles or not passes or verdict.action == "rewrite"):
            self._antecedents.dropped(verdict.text)
        if dangles or not passes:
            entry.fate = "drop"
            return text
        if in_prose:
            has_claim = verdict.status != "no_claim" or piece.role == "lead_in"
            self._antecedents.shown(verdict.shown, has_claim=has_claim)
        if piece.role == "lead_in" or (piece.role == "title" and verdict.status == "no_claim"):
            entry.fate, entry.cause = "wait", "emptied"
            return text
        self._alive.update(piece.place.parents)
        return text + self._release(len(self._held))

    def finish(self) -> list[Edit]:
        """The rest of the text, once the answer has ended."""
        return self._release_childless(()) + self._release(len(self._held))

    def _add_layout(self, entry: _Entry) -> None:
        """The lines around a display formula go with it."""
        opener, sign = self._formula, entry.piece.margin.strip("> \t")
        if opener is None:
            self._formula = entry if sign in _FORMULA_ENDS else None
        elif sign == _FORMULA_ENDS[opener.piece.margin.strip("> \t")]:
            self._formula = None
            inside = list(takewhile(lambda held: held is not opener, reversed(self._held)))
            if len(inside) < len(self._held) and any(held.fate == "drop" for held in inside):
                for held in (opener, *inside, entry):
                    held.fate = "drop"
        self._held.append(entry)

    def _release_childless(self, parents: tuple[int, ...]) -> list[Edit]:
        """A lead-in that the model itself gave no children has lost nothing, and stays."""
        entry = self._newest
        if not entry or entry.fate != "wait" or entry.piece.place.line in parents:
            return []
        self._alive.update((entry.piece.place.line, *entry.piece.place.parents))
        return self._release(next(i for i, other in enumerate(self._held, 1) if other is entry))

    def _release(self, count: int) -> list[Edit]:
        entries, self._held = self._held[:count], self._held[count:]
        for entry in entries:
            if entry.fate == "wait":
                entry.fate = "show" if entry.piece.place.line in self._alive else "drop"
        last_shown = max((i for i, entry in enumerate(entries) if entry.fate == "show"), default=-1)
        damaged = any(entry.fate == "drop" for entry in entries)
        page, parts = self._page, []
        for i, entry in enumerate(entries):
            piece, following = entry.piece, entries[i + 1] if i + 1 < len(entries) else None
            if entry.fate == "show":
                parts.append(Edit(page.write(piece)))
            elif entry.fate == "drop":
                marked = self._needs_mark(piece, following)
                text = page.skip(piece) + (page.write(piece, _mark(piece)) if marked else "")
                parts.append(Edit(text, False, entry.cause))
            elif damaged and _RULE.fullmatch(piece.margin):
                # A rule stays only between two things, and must not turn the line above into a heading.
                parts.append(Edit(page.write_rule(piece) if i < last_shown else page.skip(piece)))
            else:
                parts.append(Edit(page.write(piece)))
        return parts

    def _needs_mark(self, piece: Piece, following: _Entry | None) -> bool:
        """Whether closing the hole would change the meaning or the structure of what is left."""
        last, place = self._page.last, piece.place
        line_is_gone = last is None or last.place.line != place.line
        shown_next = following.piece if following and following.fate == "show" else None
        if following and following.piece.place.line == place.line and following.piece.sentence:
            if not shown_next:
                return False
            exposed = line_is_gone and _BLOCK_SYNTAX.match(following.piece.sentence.text)
            return piece.fragment or bool(exposed)
        if not line_is_gone:
            return piece.fragment or (piece.role != "text" and place.line in self._alive)
        if place.line in self._alive:  # its children would come to sit under something else
            return (
                last is not None or bool(piece.margin.strip() or piece.underline) or place.steps is not None
            )
        if place.steps is not None:
            return place.steps in self._alive
        # Two numbered lists that touch are rendered as one, and renumbered.
        between_lists = last and last.place.in_item and shown_next and shown_next.place.steps is not None
        return bool(between_lists) and not place.in_item


def _in_prose(piece: Piece) -> bool:
    return piece.sentence is not None and piece.sentence.kind in ("prose", "item", "heading")


def _dangles(antecedents: Antecedents, text: str, piece: Piece) -> bool:
    opens_step = piece.first and piece.place.steps is not None
    return _in_prose(piece) and antecedents.dangles(text, opens_step=opens_step)


def _mark(piece: Piece) -> str:
    if piece.sentence and piece.sentence.kind == "table_header":
        return f"| {REMOVED} |" + " |" * (len(cells(piece.underline.split("\n")[-1].lstrip("\r> \t"))) - 1)
    return REMOVED


class _Page:
    """Writes pieces with the right white space, margins and inline marks around the holes between them."""

    def __init__(self) -> None:
        self.last: Piece | None = None  # the latest piece that was written
        self._breaks: list[str] = []  # the gaps before the lines that have begun since then
        self._skipped = False
        self._open: tuple[Span, ...] = ()

    def skip(self, piece: Piece) -> str:
        """Leave a piece out. Returns the closing marks in it that shown text needs."""
        if piece.first:
            self._breaks.append(piece.gap)
        self._skipped = True
        still_open = _shared(self._open, piece.open_after)
        closed, self._open = self._open[still_open : len(piece.open_before)], self._open[:still_open]
        return "".join(span.closer for span in reversed(closed))

    def write(self, piece: Piece, mark: str = "") -> str:
        """Write a piece, or a mark in place of one that has been skipped."""
        if not self._skipped:
            before = piece.gap + (piece.margin if piece.first else "")
        elif self.last and self.last.place.line == piece.place.line and not piece.first:
            before = piece.gap or " "
        elif not piece.sentence and not piece.margin:  # the end of the answer
            before = piece.gap if self.last else ""
        else:
            gaps = [*self._breaks, piece.gap] if piece.first else self._breaks
            before = (max(gaps, key=_width) if self.last else "") + piece.margin
        text = mark
        if not mark:
            reopened = piece.open_before[_shared(self._open, piece.open_before) :] if self._skipped else ()
            text = "".join(span.opener for span in reopened) + (piece.sentence.text if piece.sentence else "")
            self._open = piece.open_after
        self.last, self._breaks, self._skipped = piece, [], bool(mark)
        return before + text + piece.underline

    def write_rule(self, piece: Piece) -> str:
        if self.last is None or (self.last.sentence is None and _RULE.fullmatch(self.last.margin)):
            return self.skip(piece)
        if self._skipped:
            self._breaks.append("\r\n\r\n" if "\r\n" in piece.gap else "\n\n")
        return self.write(piece)


def _width(gap: str) -> tuple[bool, int]:
    """Of the gaps around dropped lines the widest stays, so that paragraphs do not run together."""
    return bool(_BLANK_LINE.search(gap)), min(gap.count("\n") or gap.count("\r"), 2)


def _shared(one: tuple[Span, ...], other: tuple[Span, ...]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((depth for depth, (a, b) in pairs if a != b), min(len(one), len(other)))
