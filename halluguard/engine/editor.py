"""Turning verdicts into the text that the user sees, so that what is left reads well and does not mislead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from typing import Literal

from halluguard.engine.dependence import Losses
from halluguard.engine.frames import MEMBERS, SERIES, Frames, Framing
from halluguard.engine.ledger import passes
from halluguard.engine.page import RULE, Page
from halluguard.report import Cause, Verdict
from halluguard.text.instructions import cautions, is_command, warns
from halluguard.text.pronouns import Antecedents, Link
from halluguard.text.smalltalk import is_bare_answer, is_courtesy
from halluguard.text.split.blocks import REASONING_TAGS
from halluguard.text.split.markdown import cells
from halluguard.text.split.splitter import Piece

REMOVED = "[removed]"
MARKS = {"flagged": "[unsupported]", "unchecked": "[unchecked]"}

_QUESTION_CHARACTERS = 300  # of the prompt's last line: what the user has in mind while reading
_MARKED_LINE = re.compile(  # but not a table's header, which its next line needs
    rf"^[-*+•>#.)|\d \t]*+{re.escape(REMOVED)}[| ]*\r?\n(?![|: ]*-[-|: ]*\r?$)", re.MULTILINE
)
_BLOCK_SYNTAX = re.compile(r"(?:[-*+]|#{1,6}|\d{1,9}[.)])(?:\s|$)|[>|]|```|~~~|[-=*_ ]+$")


def annotated(piece: Piece, verdict: Verdict | None) -> str:
    """A piece as it was written, with a mark after it if it did not pass."""
    if verdict is None or verdict.ok:
        return piece.source
    text = piece.source.removesuffix(piece.underline)
    # In a table the mark goes inside the last cell, as a renderer hides anything after it.
    in_cell = piece.sentence and piece.sentence.kind.startswith("table") and not text.endswith("\\|")
    body = text.removesuffix("|").rstrip(" ") if in_cell else re.sub(r"(?:</\w+>){1,9}$", "", text)
    return f"{body} {MARKS[verdict.status]}{text[len(body) :]}{piece.underline}"


def unmarked(shown: str) -> str:
    """Shown text without our marks for holes, which a model that reads it would imitate."""
    return _MARKED_LINE.sub("", shown).replace(REMOVED, "")


def answers(verdict: Verdict) -> bool:
    """Whether the user gets something from this sentence: a verified claim, code or structured output."""
    if verdict.status == "passed_through":
        return verdict.action == "keep" and not verdict.text.lower().startswith(REASONING_TAGS)
    return passes(verdict) and verdict.status != "no_claim" and not is_courtesy(verdict.shown)


@dataclass(frozen=True, slots=True)
class Edit:
    """What becomes of one piece. The editor gives one for each piece, in the order that it got them."""

    text: str  # what the user gets in its place
    kept: bool = True
    cause: Cause | None = None  # why it goes, if it had passed


@dataclass(slots=True, eq=False)
class _Entry:
    piece: Piece
    verdict: Verdict | None
    framing: Framing
    fate: Literal["show", "drop", "layout", "needs children", "needs reason", "needs warning"]
    heads: tuple[object, ...] = ()  # the groups that it introduces
    cause: Cause = "orphaned"
    is_loose: bool = False  # whether it may refer to the hole before it, which must then be marked

    @property
    def text(self) -> str:
        return self.piece.sentence.text if self.piece.sentence else ""

    @property
    def groups(self) -> tuple[object, ...]:
        """The lead-ins, lists, frames and line that it is part of."""
        return (*self.piece.place.parents, *self.framing.around, ("line", self.piece.place.line))

    @property
    def is_scrap(self) -> bool:
        """Whether it neither answers nor introduces anything."""
        return not (self.heads or (self.verdict and answers(self.verdict)))

    @property
    def is_aside(self) -> bool:
        """Whether it is courtesy, which keeps no list or lead-in on the page."""
        return is_courtesy(self.text) and not (self.piece.first and self.piece.place.series is not None)


class Editor:
    """Drops what did not pass, and what cannot stand without it. `add` returns what may be shown now.

    A piece is held until something is shown after it if it is dropped, or if it rests on what follows: a
    lead-in on its children, a "Yes" on its reason, a command on its warning. A group, such as a list or an
    element, goes whole if it has lost something and shows nothing.
    """

    def __init__(self, prompt: str, note: str = "") -> None:
        question = prompt.strip().rpartition("\n")[2][-_QUESTION_CHARACTERS:]
        self._losses = Losses(Antecedents(question, note))
        self._frames, self._page = Frames(), Page()
        self._held: list[_Entry] = []
        self._newest: _Entry | None = None  # the latest sentence
        self._assent: _Entry | None = None  # a held "Yes"
        self._alive: set[object] = set()  # the groups in which something is shown
        self._damaged: set[object] = set()  # and those in which something is dropped
        self._marked: int | None = None  # the list whose mark was the latest thing written
        self._answered = self._holds_drop = False

    @property
    def waiting(self) -> str:
        """The held text that will be shown with whatever is shown next."""
        return "".join(entry.piece.source for entry in self._held if entry.fate != "drop")

    def orphans(self, text: str, piece: Piece, dropped: Sequence[Piece]) -> bool:
        """Whether a piece with this text would lose what it rests on, if these were dropped before it."""
        return reduce(Losses.dropped, dropped, self._losses).link(_reworded(piece, text)) is Link.BROKEN

    def forget_drops(self) -> None:
        """Note that the writer no longer sees what was dropped, and so cannot refer to it."""
        self._losses = Losses(self._losses.antecedents.without_drops())

    def add(self, piece: Piece, verdict: Verdict | None) -> list[Edit]:
        """Take the next piece, with its verdict if it has one."""
        entry = _Entry(piece, verdict, self._frames.add(piece), "layout")
        if verdict is None or piece.sentence is None:
            self._held.append(entry)
            return []
        self._judge(entry, verdict)
        edits, last, self._newest = [], self._newest, entry
        if last and last.fate.startswith("needs") and not _rests_on(last, entry):
            last.fate = "show"
            edits = self._release_through(last)
        self._held.append(entry)
        self._holds_drop |= entry.fate == "drop"
        self._assent = entry if entry.fate == "needs reason" else self._assent
        return edits + (self._release_through(entry) if entry.fate == "show" else [])

    def decide(self) -> list[Edit]:
        """What becomes of the held pieces now that the answer has ended, without their text."""
        self._decide(self._held)
        return [Edit("", entry.fate != "drop", entry.cause) for entry in self._held]

    def finish(self, fallback: str = "") -> list[Edit]:
        """The rest of the text. A `fallback` takes the place of the first piece that was withheld."""
        dropped = [entry for entry in self._held if entry.fate == "drop"]
        failed = [entry for entry in dropped if entry.verdict and not entry.verdict.ok]
        return self._release(
            len(self._held), (failed or dropped)[0] if fallback and dropped else None, fallback
        )

    def _judge(self, entry: _Entry, verdict: Verdict) -> None:
        written = entry.piece
        assert written.sentence
        entry.piece = piece = _reworded(written, verdict.shown) if verdict.action == "rewrite" else written
        if not passes(verdict) or (link := self._losses.link(piece)) is Link.BROKEN:
            entry.fate, self._losses = "drop", self._losses.dropped(written)
            return
        entry.is_loose = link is Link.LOOSE
        if verdict.action == "rewrite":
            self._losses = self._losses.dropped(written)
        text, line, has_claim = entry.text, piece.place.line, verdict.status != "no_claim"
        self._losses = self._losses.shown(piece, has_claim=has_claim or piece.role == "lead_in")
        if "</th>" in text and "<td" not in text:
            entry.heads = tuple(frame for frame in entry.framing.around if frame.name == "table")[-1:]
        elif piece.role == "lead_in" or (piece.role == "title" and not has_claim):
            entry.heads = (line,)
        elif piece.first and piece.place.in_item and not has_claim and text.endswith("**"):  # "1. **Pack.**"
            entry.heads = (line, ("line", line))
        if written.sentence.kind in ("prose", "item") and piece.role != "lead_in" and is_bare_answer(text):
            entry.fate, entry.heads = "needs reason", ()
        elif entry.heads:
            entry.fate, entry.cause = "needs children", "emptied"
        else:
            runs = written.sentence.block == "code" or (
                "`" in text and is_command(text) and not cautions(text)
            )
            entry.fate = "needs warning" if runs else "show"
        if verdict.action == "rewrite" and entry.framing.tags and "<" not in text:
            entry.piece = _reworded(piece, entry.framing.hollowed(set(entry.framing.around), text))

    def _release_through(self, entry: _Entry) -> list[Edit]:
        """Show this entry and all before it, unless it is a scrap that settles nothing of what is held."""
        if entry.is_scrap:
            follows_assent = self._assent and self._assent.piece.place.line == entry.piece.place.line
            if (self._holds_drop and not self._answered) or follows_assent:
                return []
            if entry.is_aside and (self._holds_drop or self._assent):
                return []
        return self._release(self._held.index(entry) + 1)

    def _decide(self, entries: list[_Entry]) -> None:
        """Settle the waiting entries. Each rests on later ones, so the last is settled first."""
        following: _Entry | None = None
        for entry in reversed(entries):
            if entry.fate == "needs children":
                entry.fate = "drop" if self._is_emptied(entry.heads) else "show"
            elif entry.fate.startswith("needs"):
                entry.fate = following.fate if following else "show"
            if entry.fate == "drop":
                self._damaged.update(entry.groups)
            elif entry.fate == "show":
                self._alive.update(entry.framing.around if entry.is_aside else (*entry.groups, *entry.heads))
                self._answered |= entry.verdict is not None and answers(entry.verdict)
            if entry.fate == "drop" or (entry.fate == "show" and not entry.is_scrap):
                following = entry

    def _is_emptied(self, groups: Sequence[object]) -> bool:
        return self._alive.isdisjoint(groups) and not self._damaged.isdisjoint(groups)

    def _release(self, count: int, place: _Entry | None = None, fallback: str = "") -> list[Edit]:
        entries, self._held = self._held[:count], self._held[count:]
        self._decide(entries)
        holes = [entry for entry in entries if entry.fate == "drop"]
        gaps = {entry for entry in holes if self._keep_cells(entry)}
        if place:  # the fallback stays inside <answer> or <p>
            around = takewhile(lambda frame: frame.name not in SERIES | MEMBERS, place.framing.around)
            self._alive.update(frame for frame in around if frame.name[0].isalpha())
        last_shown = max((i for i, entry in enumerate(entries) if entry.fate == "show"), default=-1)
        edits = []
        for i, (entry, following) in enumerate(zip(entries, [*entries[1:], None], strict=False)):
            if entry.fate == "drop":
                marked = entry in gaps or self._needs_mark(entry, following)
                text = self._write_hole(entry, marked, fallback if entry is place else "")
            elif entry.fate == "show" or not holes:
                text, self._marked = self._page.write(entry.piece), None
            elif entry.piece.margin and any(self._is_emptied([frame]) for frame in entry.framing.around):
                text = self._write_hole(entry, False, "")
            elif RULE.fullmatch(entry.piece.margin):
                text = (self._page.write_rule if i < last_shown else self._page.skip)(entry.piece)
            else:
                text = self._page.write(entry.piece)
            edits.append(Edit(text, entry.fate != "drop", entry.cause))
        self._assent, self._holds_drop = None, False
        return edits

    def _keep_cells(self, entry: _Entry) -> bool:
        """Keep the place of an item or a cell, if its HTML list or table is shown. Returns whether so."""
        around = entry.framing.around
        if next((frame for frame in reversed(around) if frame.name in SERIES), None) not in self._alive:
            return False
        frames = (*around, *(frame for frame, _ in entry.framing.tags))
        lost = [frame for frame in frames if frame.name in MEMBERS and frame not in self._alive]
        self._alive.update(lost)
        return bool(lost)

    def _write_hole(self, entry: _Entry, marked: bool, fallback: str) -> str:
        """Write what is left of a piece: the fallback or a mark, and the tags of elements that are shown."""
        piece = entry.piece
        is_framed = not self._alive.isdisjoint(entry.framing.around)
        if fallback and not (marked or is_framed):
            return self._page.stand_in(piece, fallback)
        if not is_framed and self._leaves_heading_bare(piece):
            return self._page.stand_in(piece, REMOVED)
        mark = fallback or REMOVED * marked
        if mark and piece.sentence and piece.sentence.kind.startswith("table"):
            row = piece.underline.split("\n")[-1].lstrip("\r> \t") or entry.text
            mark = f"| {mark} |" + " |" * (len(piece.sentence.columns or cells(row)) - 1)
        self._marked = piece.place.series if marked else self._marked
        text = entry.framing.hollowed(self._alive, mark)
        return self._page.replace(piece, text, only_tags=not mark) if text else self._page.skip(piece)

    def _leaves_heading_bare(self, piece: Piece) -> bool:
        """Whether its list goes from right under a heading that stays: "Cons" would seem to have none."""
        last, place = self._page.last, piece.place
        if not (last and last.sentence) or last.place.in_item or last.place.line not in place.parents:
            return False
        if last.sentence.kind != "heading" and not last.sentence.text.startswith("**"):
            return False
        return place.series is not None and self._alive.isdisjoint((place.series, place.line))

    def _needs_mark(self, entry: _Entry, following: _Entry | None) -> bool:
        """Whether closing the hole would change the meaning or the structure of what is left."""
        last, piece, place = self._page.last, entry.piece, entry.piece.place
        line_is_gone = last is None or last.place.line != place.line
        shown_next = following.piece if following and following.fate == "show" else None
        if (
            shown_next
            and following
            and following.is_loose
            and (place.series is None or place.line == shown_next.place.line)
        ):
            return True
        if following and following.piece.place.line == place.line and following.piece.sentence:
            exposed = line_is_gone and _BLOCK_SYNTAX.match(following.text)
            if not (shown_next and following.is_aside and line_is_gone and place.series in self._alive):
                return bool(shown_next and (piece.fragment or exposed))
        if not line_is_gone:
            return piece.fragment or (piece.role != "text" and place.line in self._alive)
        if place.line in self._alive:  # its children would seem to sit under something else
            return True
        if place.steps is not None:
            return place.steps in self._alive
        if place.series is not None:  # one mark stands for a run of bullets or rows
            is_loss = not (entry.verdict and entry.verdict.cause in ("repeated", "padding"))
            return is_loss and place.series in self._alive and place.series != self._marked
        # Two numbered lists that touch are rendered as one, and renumbered.
        between_lists = last and last.place.in_item and shown_next and shown_next.place.steps is not None
        return bool(between_lists) and not place.in_item


def _rests_on(entry: _Entry, following: _Entry) -> bool:
    """Whether a waiting entry stands or falls with the sentence after it."""
    piece, after = entry.piece, following.piece
    if entry.fate == "needs children":
        return any(group in following.groups for group in entry.heads)
    if entry.fate == "needs reason":
        return piece.place.series is None or piece.place.line == after.place.line
    if piece.fenced and after.fenced:  # a script is shown whole or not at all
        return following.fate in ("drop", "needs warning")
    return following.fate == "drop" and after.role != "lead_in" and warns(following.text)


def _reworded(piece: Piece, text: str) -> Piece:
    return replace(piece, sentence=piece.sentence and replace(piece.sentence, text=text))
