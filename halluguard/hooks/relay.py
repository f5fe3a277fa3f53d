"""Putting the text that passed back into the blocks that it came from, among the reply's other parts."""

import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import attrgetter, eq
from typing import Any

from halluguard.engine.events import Shown
from halluguard.hooks.parts import Citation, Copy, Other, Released, Text

_BOUNDARY = "\n\n"  # the guard reads this between two blocks that no sentence can run across
_TOUCHING_SENTENCES = re.compile(r"[.!?:][A-Z]|[。！？]\S")
_start = attrgetter("start")


@dataclass(frozen=True, slots=True)
class _Written:
    """Text at its offset in all that the guard reads. A boundary has the block that follows it."""

    start: int
    text: str
    block: Hashable
    is_boundary: bool = False


@dataclass(slots=True)
class _Kept:
    """A stretch of one block that was shown as it was written, and where it now begins in that block."""

    start: int
    end: int
    block: Hashable
    moved_to: int


class Relay:
    """The state of one reply. `take` may run in one thread while the rest runs in another."""

    def __init__(self) -> None:
        self.length = 0  # of the text that was taken
        self._written: list[_Written] = []
        self._block_starts: dict[Hashable, int] = {}
        self._after_boundary: set[Hashable] = set()
        self._text_ended = False
        self._waiting: deque[tuple[int, Other | Citation]] = deque()  # each after so much text
        self._citations: defaultdict[Hashable, list[Citation]] = defaultdict(list)  # ahead of their text
        self._copies: list[Copy | Citation] = []  # released only if no text is changed
        self._kept: list[_Kept] = []
        self._shown: dict[Hashable, int] = {}  # how many characters of each block
        self._cited: set[Hashable] = set()  # the blocks of which the model's own words were shown
        self._ready: list[Released] = []
        self._cursor = 0  # the text up to here is shown or withheld
        self._edited = self._restarted = False

    @property
    def changed(self) -> bool:
        """Whether the text that was released differs from what the model wrote. Ask at the end."""
        return self._edited or self._cursor < self.length

    def take(self, part: Released) -> str:
        """Queue a part of the model's reply. Returns the text that the guard is to read for it."""
        if isinstance(part, Text):
            return self._take_text(part) if part.text else ""
        if isinstance(part, Copy):
            self._copies.append(part)
        elif isinstance(part, Other):
            self._text_ended |= bool(part.kind) or part.ends_text
            self._waiting.append((self.length, part))
        else:
            end = self._block_starts.get(part.block, self.length) + (part.span[1] if part.span else 0)
            self._waiting.append((max(self.length, end), part))
        return ""

    def restart(self) -> None:
        """The model is asked again. What it writes from now on goes into the last block."""
        self._edited = self._restarted = True

    def edit(self, change: Callable[[Any], Any]) -> None:
        """Change the data of the parts that are not text. None of them may have been released."""
        self._edited = True
        self._waiting = deque((at, replace(part, data=change(part.data))) for at, part in self._waiting)
        self._ready = [p if isinstance(p, Text) else replace(p, data=change(p.data)) for p in self._ready]

    def show(self, shown: Shown, settled: int) -> None:
        """Place text that the guard has passed. `settled` is where the latest verdict's sentence ends."""
        if self._restarted or shown.span is None:
            position = self.length if self._restarted else max(settled, self._cursor)
            self._insert(shown.text, position - 1, cites=False)
            return
        (start, end), text = shown.span, shown.text
        original = self._text(start, end)
        if start > self._cursor:  # after a hole, the gap must not be all that is left of a block
            self._edited, original = True, original.lstrip()
            start = end - len(original)
        tail = len(text) if text == original else _shared(text[::-1], original[::-1])
        head = _shared(text[: len(text) - tail], original[: len(original) - tail])
        self._edited |= text != original
        self._keep(start, start + head)
        self._insert(text[head : len(text) - tail], min(start + head, end - 1), cites=True)
        self._keep(end - tail, end)
        self._cursor = end

    def release(self) -> list[Released]:
        """All that need wait no longer."""
        self._pass(self._cursor)
        ready, self._ready = self._ready, []
        return ready

    def finish(self) -> list[Released]:
        """The rest, once the answer has ended."""
        self._pass(max((position for position, _ in self._waiting), default=0))
        unplaced = [citation for citations in self._citations.values() for citation in citations]
        return self.release() + ([] if self.changed else [*unplaced, *self._copies])

    def _take_text(self, part: Text) -> str:
        last, boundary = self._written[-1] if self._written else None, ""
        # Anthropic cuts blocks where a citation begins, also in the middle of a sentence.
        if (
            last
            and last.block != part.block
            and (self._text_ended or _TOUCHING_SENTENCES.fullmatch(last.text[-1] + part.text[0]))
        ):
            boundary = _BOUNDARY
            self._after_boundary.add(part.block)
            self._written.append(_Written(self.length, boundary, part.block, is_boundary=True))
        start, self._text_ended = self.length + len(boundary), False
        self._block_starts.setdefault(part.block, start)
        self._written.append(_Written(start, part.text, part.block))
        self.length = start + len(part.text)
        return boundary + part.text

    def _within(self, start: int, end: int) -> Iterator[_Written]:
        """What was written between two offsets."""
        first, last = (bisect_right(self._written, offset, key=_start) for offset in (start, end - 1))
        for each in self._written[max(first - 1, 0) : last] if start < end else ():
            begin = max(start, each.start)
            yield replace(each, start=begin, text=each.text[begin - each.start : end - each.start])

    def _text(self, start: int, end: int) -> str:
        return "".join(each.text for each in self._within(start, end))

    def _keep(self, start: int, end: int) -> None:
        for each in self._within(start, end):
            if each.is_boundary:
                continue
            self._pass(each.start)
            moved_to, last = self._shown.get(each.block, 0), self._kept[-1] if self._kept else None
            follows = last and (last.end, last.block) == (each.start, each.block)
            if last and follows and last.moved_to + last.end - last.start == moved_to:
                last.end += len(each.text)
            else:
                self._kept.append(_Kept(each.start, each.start + len(each.text), each.block, moved_to))
            self._write(each.text, each.block, cites=True)

    def _insert(self, text: str, position: int, *, cites: bool) -> None:
        """Write text of the guard's own into the block that holds this offset."""
        if not text:
            return
        self._edited = True
        block = next((each.block for each in self._within(position, position + 1)), None)
        self._pass(position)
        if not cites:
            self._citations.pop(block, None)
        if block in self._after_boundary and block not in self._shown:
            text = text.lstrip()
        if text:
            self._write(text, block, cites=cites)

    def _write(self, text: str, block: Hashable, *, cites: bool) -> None:
        if cites and text.strip():
            self._ready += self._citations.pop(block, ())
            self._cited.add(block)
        self._shown[block] = self._shown.get(block, 0) + len(text)
        if self._ready and isinstance(last := self._ready[-1], Text) and last.block == block:
            self._ready[-1] = Text(last.text + text, block)
        else:
            self._ready.append(Text(text, block))

    def _pass(self, position: int) -> None:
        """Release the other parts that came before this offset."""
        while self._waiting and self._waiting[0][0] <= position:
            _, part = self._waiting.popleft()
            if isinstance(part, Other) or (part.span is None and part.block in self._cited):
                self._ready.append(part)
            elif part.span is None:
                self._citations[part.block].append(part)
            elif span := self._moved(part.block, *part.span):
                self._ready.append(replace(part, span=span))
            else:
                self._copies.append(part)

    def _moved(self, block: Hashable, start: int, end: int) -> tuple[int, int] | None:
        """Where a span of a block now is, if all of it was shown. White space at its ends need not be."""
        offset = self._block_starts.get(block, 0)
        text = self._text(offset + (start if start < end else max(start - 8, 0)), offset + end)
        last = offset + end - len(text) + len(text.rstrip())
        first = offset + end - len(text.lstrip()) if start < end else last - 1
        index = bisect_right(self._kept, first, key=_start) - 1
        if index < 0 or (kept := self._kept[index]).block != block or last > kept.end:
            return None
        start, end = (min(max(offset + edge, kept.start), kept.end) for edge in (start, end))
        return kept.moved_to + start - kept.start, kept.moved_to + end - kept.start


def _shared(one: str, other: str) -> int:
    """How many characters both begin with."""
    return sum(1 for _ in takewhile(bool, map(eq, one, other)))
