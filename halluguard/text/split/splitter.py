"""Splitting an answer into sentences while it arrives."""

import re
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from halluguard.text.sentence import Block, Kind, Sentence
from halluguard.text.split import blocks, code, markdown
from halluguard.text.split.blocks import Fence
from halluguard.text.split.cursor import NOT_BLANK, Cursor, Waiting, wait
from halluguard.text.split.markdown import Margin
from halluguard.text.split.outline import Outline, Place, Role, Shape, role_of
from halluguard.text.split.prose import ProseReader, Span

_MAX_FENCES = 3  # inside one another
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
    fenced: bool = False  # inside a fence that holds more than code
    closes: int | None = None  # for a closing fence, the line that opened it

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
    return [piece.sentence for piece in pieces if piece.sentence]


class Splitter:
    """Feed it chunks, and it returns each piece as soon as the characters after it settle where it ends.

    The pieces do not depend on how the text was cut into chunks. A block is one piece, held until it is
    closed. No sentence runs past one of the `seams`: offsets where the text so far has been judged, and a new
    take begins.
    """

    def __init__(self, seams: Collection[int] = (), highest_number: int = 0) -> None:
        self._cursor = Cursor(seams)
        self._outline = Outline()
        self._outline.highest_number = highest_number  # of any list items before this text
        self._ready: list[Piece] = []
        self._gap: list[str] = []
        self._previous: deque[str] = deque(maxlen=4)
        self._columns: tuple[str, ...] = ()  # of the table that is open
        self._spans: tuple[Span, ...] = ()  # that are open in this paragraph
        self._fences: list[tuple[Fence, int]] = []  # that are open around prose, each with its line
        self._may_reason = True  # nothing has been said yet, or the model has just called a tool
        self._read_in_vain: dict[str, int] = {}  # by opening tag, so that no text is searched twice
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

    def _answer(self) -> Waiting[None]:
        cursor = self._cursor
        while (yield from wait(cursor.char)):
            margin = yield from wait(markdown.read_margin, cursor, self._outline.highest_number)
            signs = cursor.take(margin.length)
            signs += yield from self._blanks()
            if (yield from wait(cursor.at_line_end)):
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
        if fence := (yield from wait(Fence.at, cursor)):
            yield from self._fence(fence, margin, signs)
        elif (yield from self._block_here(margin, signs)):
            pass
        elif length := (yield from wait(markdown.bare_line, cursor)):
            self._layout(signs, length)
        elif length := (yield from wait(markdown.table_row, cursor, bool(self._columns))):
            yield from self._row(cursor.take(length), margin, signs)
        elif length := (yield from wait(self._code_line, margin)):
            self._block(cursor.take(length), "code", margin, signs)
        else:
            self._columns = ()
            yield from self._prose(margin, signs)
        yield from self._end_line()

    def _layout(self, signs: str, length: int, closes: int | None = None) -> None:
        self._columns, self._spans, self._may_reason = (), (), False
        self._emit(None, Place(self._cursor.offset), margin=signs + self._cursor.take(length), closes=closes)

    def _fence(self, fence: Fence, margin: Margin, signs: str) -> Waiting[None]:
        """A fence around code is part of its block. Any other is layout, and its lines are read as usual."""
        cursor, fences = self._cursor, self._fences
        if fences and fence.closes(fences[-1][0]):
            self._layout(signs, len(fence.line), closes=fences.pop()[1])
            return
        if len(fences) < _MAX_FENCES:
            reader = blocks.fenced(cursor, fence, margin.column, margin.quotes)
            if fence.label not in code.TEXT_LABELS and (yield from self._try(reader, margin, signs)):
                return
            fences.append((fence, cursor.offset))
        self._layout(signs, len(fence.line))

    def _block_here(self, margin: Margin, signs: str) -> Waiting[bool]:
        """Take the reasoning, tool call or JSON that starts here, if there is one."""
        cursor = self._cursor
        tags = blocks.CALL_TAGS + (blocks.REASONING_TAGS if self._may_reason else ())
        if tag := (yield from wait(blocks.tag_at, cursor, tags)):
            return (yield from self._try(blocks.tagged(cursor, tag), margin, signs, tag))
        if cursor.char() not in ("{", "["):
            return False
        reader = blocks.json_value(cursor, opens_answer=not self._previous and not margin.markers)
        return (yield from self._try(reader, margin, signs, "json"))

    def _try(self, reader: Waiting[blocks.Found], margin: Margin, signs: str, key: str = "") -> Waiting[bool]:
        """Emit the block that a reader finds, or else go back to where it started."""
        cursor, start = self._cursor, self._cursor.offset
        if key and start < self._read_in_vain.get(key, 0):
            return False
        text, block = yield from reader
        if block and not any(start < seam < cursor.offset for seam in cursor.seams):
            cursor.put_back(text[len(text.rstrip()) :])
            self._block(text.rstrip(), block, margin, signs)
            return True
        self._read_in_vain[key] = cursor.offset
        cursor.put_back(text)
        return False

    def _code_line(self, margin: Margin) -> int:
        """The length of this line if it is set off as code, by a fence or by indentation, and is code."""
        indented = margin.indent >= self._outline.item_column(margin) + 4
        if margin.markers or margin.heading or not (self._fences or indented):
            return 0
        length = markdown.rest_of_line(self._cursor)
        return length if code.is_code_line(self._cursor.peek(0, length)) else 0

    def _block(self, text: str, block: Block, margin: Margin, signs: str) -> None:
        self._columns, self._spans, self._may_reason = (), (), block == "tool_call"
        end, place = self._cursor.offset, self._place(margin, "code", text)
        sentence = Sentence(end - len(text), end, text, "verbatim", block=block)
        self._emit(sentence, place, margin=signs)

    def _blanks(self) -> Waiting[str]:
        taken = []
        while length := (yield from wait(self._cursor.find, _VISIBLE_OR_LINE_END)):
            taken.append(self._cursor.take(length))
        return "".join(taken)

    def _end_line(self) -> Waiting[None]:
        self._gap.append((yield from self._blanks()))
        self._gap.append(self._cursor.take((yield from wait(self._cursor.line_break))))

    def _prose(self, margin: Margin, signs: str) -> Waiting[None]:
        cursor, place, cut, last = self._cursor, None, False, False
        while not last:
            first = place is None
            reader = ProseReader(cursor, self._spans, first=first, may_wrap=not margin.heading)
            yield from wait(reader.read)
            text = reader.text
            if reader.is_header:
                yield from self._row(text, margin, signs)
                return
            last = yield from wait(self._ends_line, text)
            role: Role = "text"
            if last:
                role = role_of(text, whole_line=first, stopped=reader.stopped, is_item=bool(margin.markers))
            underline = 0
            if first and role == "title" and not (reader.stopped or margin.markers or margin.heading):
                underline = yield from wait(markdown.underline, cursor, 0, False)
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
            last = last or (yield from wait(cursor.at_line_end))
            if (
                not last
                and cursor.char() == "<"
                and (length := (yield from wait(markdown.bare_line, cursor)))
            ):
                self._layout("", length)  # only tags are left on the line
                return
            last = last or (
                reader.stopped and bool((yield from wait(blocks.tag_at, cursor, blocks.CALL_TAGS)))
            )
        # Only emphasis and quotations run on into the next line: a stray bracket must not hold it together.
        self._spans = () if margin.heading else tuple(s for s in self._spans if s.opener in '*_~"“')

    def _ends_line(self, text: str) -> bool:
        """JSON after a colon is read as a line of its own."""
        cursor = self._cursor
        introduces = text.rstrip("*_").endswith(":")
        return cursor.at_line_end() or (introduces and blocks.starts_object(cursor, cursor.find(NOT_BLANK)))

    def _row(self, text: str, margin: Margin, signs: str) -> Waiting[None]:
        underline = 0 if self._columns else (yield from wait(markdown.underline, self._cursor, 0, True))
        place = self._place(margin, "table" if underline else "row", text)
        sentence = self._sentence(text, "table_header" if underline else "table_row", place)
        role: Role = "lead_in" if underline else "text"
        if underline:
            self._columns = markdown.cells(text)
            self._outline.introduce(place, place.lead_in, role)
        self._emit(sentence, place, margin=signs, underline=self._cursor.take(underline), role=role)

    def _place(self, margin: Margin, shape: Shape, text: str) -> Place:
        line = self._cursor.offset - len(text)
        return self._outline.place(
            line, margin, shape, "" if shape == "code" else text, after_blank=self._after_blank
        )

    def _sentence(self, text: str, kind: Kind, place: Place) -> Sentence:
        end = self._cursor.offset
        sentence = Sentence(
            end - len(text), end, text, kind, place.lead_in, self._columns, (*self._previous,)
        )
        self._previous.append(text)
        self._may_reason = False
        return sentence

    def _emit(self, sentence: Sentence | None, place: Place, **details: Any) -> None:
        self._ready.append(Piece("".join(self._gap), sentence, place, fenced=bool(self._fences), **details))
        self._gap.clear()
