"""Splitting an answer into sentences while it arrives."""

import re
from collections import deque
from collections.abc import Callable, Container, Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from halluguard.text.sentence import Kind, Sentence
from halluguard.text.split import markdown, verbatim
from halluguard.text.split.cursor import LINE_END, Cursor, Incomplete
from halluguard.text.split.markdown import Fence, Margin
from halluguard.text.split.outline import Outline, Place, Role, Shape, role_of
from halluguard.text.split.prose import ProseReader, Span

T = TypeVar("T")
Waiting = Generator[None, None, T]  # pauses until more text has arrived

_VISIBLE_OR_LINE_END = re.compile(r"[^\s\ufeff\u200b]|[\r\n]")


@dataclass(frozen=True, slots=True)
class Piece:
    """A sentence with its surroundings. Joined, the `source` of an answer's pieces is the answer."""

    gap: str  # the white space before it, with any blank lines
    sentence: Sentence | None  # None for layout, such as a rule, and for the white space at the very end
    place: Place
    margin: str = ""  # its line's indentation and markers; for layout, the whole line
    first: bool = True  # on its line, so that the margin comes before it
    underline: str = ""  # the line after a table's header or an underlined heading
    role: Role = "text"
    open_before: tuple[Span, ...] = ()
    open_after: tuple[Span, ...] = ()
    fragment: bool = False  # part of a sentence that was too long to wait for
    continues: bool = False  # a later part of a verbatim block, which streams

    @property
    def opening(self) -> str:
        """What comes before its sentence."""
        return self.gap + (self.margin if self.first else "")

    @property
    def source(self) -> str:
        return self.opening + (self.sentence.text if self.sentence else "") + self.underline


def split(text: str) -> list[Sentence]:
    """The sentences of a whole answer."""
    splitter = Splitter()
    return sentences_of([*splitter.feed(text), *splitter.close()])


def sentences_of(pieces: Iterable[Piece]) -> list[Sentence]:
    """The sentences in these pieces, with the parts of each verbatim block joined into one."""
    groups: list[tuple[Sentence, list[str]]] = []
    for piece in pieces:
        if piece.continues:
            groups[-1][1].append(piece.source)
        elif piece.sentence:
            groups.append((piece.sentence, []))
    return [_extended(sentence, "".join(rest)) if rest else sentence for sentence, rest in groups]


def _extended(sentence: Sentence, more: str) -> Sentence:
    return replace(sentence, end=sentence.end + len(more), text=sentence.text + more)


class Splitter:
    """Feed it chunks, and it returns each piece as soon as the characters after it settle where it ends.

    The pieces do not depend on how the text was cut into chunks. Only fenced code, reasoning blocks and JSON
    are `verbatim`: indented text, HTML and link definitions are prose, so that they are checked. No sentence
    runs past one of the `seams`: offsets where the text so far has been judged, and a new take begins.
    """

    def __init__(self, seams: Container[int] = (), highest_number: int = 0) -> None:
        self._cursor = Cursor(seams)
        self._outline = Outline()
        self._outline.highest_number = highest_number  # of any list items before this text
        self._ready: list[Piece] = []
        self._gap: list[str] = []
        self._previous: deque[str] = deque(maxlen=4)
        self._columns: tuple[str, ...] = ()  # of the table that is open
        self._spans: tuple[Span, ...] = ()  # that are open in this paragraph
        # A fence that unindented code ended early. Its closing line must not open one that hides the rest.
        self._broken: Fence | None = None
        self._after_blank = False
        self._steps = self._answer()

    def feed(self, chunk: str) -> list[Piece]:
        self._cursor.feed(chunk)
        next(self._steps, None)
        ready, self._ready = self._ready, []
        return ready

    def close(self) -> list[Piece]:
        """The remaining pieces, once the answer has ended."""
        self._cursor.ended = True
        return self.feed("")

    def _wait(self, look: Callable[..., T], *args: Any) -> Waiting[T]:
        while True:
            try:
                return look(*args)
            except Incomplete:
                pass
            yield

    def _answer(self) -> Waiting[None]:
        cursor = self._cursor
        while (yield from self._wait(cursor.char)):
            margin = yield from self._wait(markdown.read_margin, cursor, self._outline.highest_number)
            signs = cursor.take(margin.length)
            signs += yield from self._blanks()
            if (yield from self._wait(cursor.at_line_end)):
                self._gap.append(signs)
                self._after_blank, self._columns, self._spans = True, (), ()
                yield from self._end_line()
            else:
                yield from self._line(margin, signs)
                self._after_blank = False
        self._emit(None, Place(cursor.offset))

    def _line(self, margin: Margin, signs: str) -> Waiting[None]:
        cursor = self._cursor
        if margin.markers or margin.heading:
            self._columns, self._spans = (), ()
        broken = self._broken
        if broken and margin.indent >= broken.item_column and (yield from self._wait(broken.closes, cursor)):
            self._broken = None
            self._layout(signs, cursor.run())
        elif fence := (
            yield from self._wait(Fence.opened, cursor, margin, self._outline.item_column(margin))
        ):
            yield from self._fence(fence, self._begin_verbatim(margin, signs))
            return
        elif closer := (yield from self._wait(verbatim.closing_tag, cursor)):
            yield from self._tagged(closer, self._begin_verbatim(margin, signs))
        elif not self._previous and not signs.strip("\ufeff \t") and (yield from self._starts_json()):
            yield from self._json(self._begin_verbatim(margin, signs))
        elif length := (yield from self._wait(markdown.bare_line, cursor)):
            self._layout(signs, length)
        elif length := (yield from self._wait(markdown.table_row, cursor, bool(self._columns))):
            yield from self._row(cursor.take(length), margin, signs)
        else:
            self._columns = ()
            yield from self._prose(margin, signs)
        yield from self._end_line()

    def _layout(self, signs: str, length: int) -> None:
        self._spans = ()
        self._emit(None, Place(self._cursor.offset), margin=signs + self._cursor.take(length))

    def _starts_json(self) -> Waiting[bool]:
        return self._wait(verbatim.starts_json, self._cursor)

    def _blanks(self) -> Waiting[str]:
        taken = []
        while length := (yield from self._wait(self._cursor.find, _VISIBLE_OR_LINE_END)):
            taken.append(self._cursor.take(length))
        return "".join(taken)

    def _end_line(self) -> Waiting[None]:
        self._gap.append((yield from self._blanks()))
        self._gap.append(self._cursor.take((yield from self._wait(self._cursor.line_break))))

    def _prose(self, margin: Margin, signs: str) -> Waiting[None]:
        cursor, place, cut, last = self._cursor, None, False, False
        while not last:
            first = place is None
            reader = ProseReader(cursor, self._spans, first=first, may_wrap=not margin.heading)
            yield from self._wait(reader.read)
            text = reader.text
            if reader.is_header:
                yield from self._row(text, margin, signs)
                return
            last = yield from self._wait(cursor.at_line_end)
            role: Role = "text"
            if last:
                role = role_of(text, whole_line=first, stopped=reader.stopped, is_item=bool(margin.markers))
            underline = 0
            if first and role == "title" and not (reader.stopped or margin.markers or margin.heading):
                underline = yield from self._wait(markdown.underline, cursor, 0, False)
                margin = replace(margin, heading=2) if underline else margin
            role = "lead_in" if margin.heading and last else role
            place = place or self._place(margin, "paragraph" if role == "text" else "label", text)
            if role != "text":
                self._outline.introduce(place, text, role)
            kind: Kind = "heading" if margin.heading else "item" if place.in_item else "prose"
            self._emit(
                self._sentence(text, kind, place),
                place,
                margin=signs,
                first=first,
                underline=cursor.take(underline),
                role=role,
                open_before=self._spans,
                open_after=tuple(reader.spans),
                fragment=cut or reader.cut,
            )
            cut, self._spans = reader.cut, tuple(reader.spans)
            self._gap.append((yield from self._blanks()))
            last = last or (yield from self._wait(cursor.at_line_end))
            # A reasoning block may open after a sentence, and is then read as a line of its own.
            last = last or (reader.stopped and bool((yield from self._wait(verbatim.closing_tag, cursor))))
        # Only emphasis and quotations run on into the next line: a stray bracket must not hold it together.
        self._spans = () if margin.heading else tuple(s for s in self._spans if s.opener in '*_~"“')

    def _row(self, text: str, margin: Margin, signs: str) -> Waiting[None]:
        underline = 0 if self._columns else (yield from self._wait(markdown.underline, self._cursor, 0, True))
        place = self._place(margin, "table" if underline else "row", text)
        sentence = self._sentence(text, "table_header" if underline else "table_row", place)
        role: Role = "lead_in" if underline else "text"
        if underline:
            self._columns = markdown.cells(text)
            self._outline.introduce(place, place.lead_in, role)
        self._emit(sentence, place, margin=signs, underline=self._cursor.take(underline), role=role)

    def _fence(self, fence: Fence, block: Piece) -> Waiting[None]:
        cursor, closing = self._cursor, False
        while True:
            while length := (yield from self._wait(cursor.find, LINE_END, 0, verbatim.MAX_PIECE)):
                block = self._verbatim(block, length)
            yield from self._end_line()
            if closing or not (yield from self._wait(lambda: cursor.char() and fence.holds(cursor))):
                self._broken = fence if fence.item_column and not closing else None
                return
            closing = yield from self._wait(fence.closes, cursor)

    def _tagged(self, closer: str, block: Piece) -> Waiting[None]:
        last = False
        while not last:
            length, last = yield from self._wait(verbatim.tagged_piece, self._cursor, closer)
            block = self._verbatim(block, length)

    def _json(self, block: Piece) -> Waiting[None]:
        reader = verbatim.JsonReader()
        while not reader.done:
            block = self._verbatim(block, (yield from self._wait(reader.step, self._cursor)))

    def _begin_verbatim(self, margin: Margin, signs: str) -> Piece:
        """The pattern for a verbatim block's first piece."""
        self._columns, self._spans = (), ()
        return Piece("", None, self._place(margin, "code", ""), margin=signs)

    def _verbatim(self, block: Piece, length: int) -> Piece:
        """Pass on the next characters of a block, and return the pattern for the piece after them."""
        start, taken = self._cursor.offset, self._cursor.take(length)
        if text := taken.rstrip():
            sentence = Sentence(start, start + len(text), text, "verbatim")
            self._emit(sentence, block.place, margin=block.margin, continues=block.continues)
        self._gap.append(taken[len(text) :])
        return block if block.continues else replace(block, margin="", continues=True)

    def _place(self, margin: Margin, shape: Shape, text: str) -> Place:
        line = self._cursor.offset - len(text)
        return self._outline.place(line, margin, shape, text, after_blank=self._after_blank)

    def _sentence(self, text: str, kind: Kind, place: Place) -> Sentence:
        end = self._cursor.offset
        sentence = Sentence(
            end - len(text), end, text, kind, place.lead_in, self._columns, (*self._previous,)
        )
        self._previous.append(text)
        return sentence

    def _emit(self, sentence: Sentence | None, place: Place, **details: Any) -> None:
        self._ready.append(Piece("".join(self._gap), sentence, place, **details))
        self._gap.clear()
