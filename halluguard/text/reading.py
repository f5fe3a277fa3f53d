"""A sentence as a model should read it: without markup, and with a way back to the answer's offsets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from halluguard.text.citations import find_citations
from halluguard.text.sentence import Sentence
from halluguard.text.spelling import edits, respelled

LONGEST = 1200  # characters for a model to read at once: its memory grows with the square of its input

_TAGS = "a|b|i|u|p|em|strong|span|div|li|ul|ol|h[1-6]|table|thead|tbody|tr|code|answer|response"
_MARKUP = re.compile(rf"\*\*++|(?<!\w)__|__(?!\w)|`++|~~|</?(?:{_TAGS})(?: (?!href)[^<>]{{0,200}})?>")
_CELL = re.compile(r"(?:\\.|[^|])++")
_ONLY_EMOJI = re.compile(r"(?:(?![★☆])[\u2600-\u27bf\U0001f100-\U0001faff][\ufe0f\u200d ]*+)++[.!]?")
_REFUSAL = re.compile("[👎❌❎✗✘🚫⛔🔴🙅]")
_ROWS = ("table_row", "table_header")
_COLUMN_CHARACTERS = 200
_PART = 600
_CUT = re.compile(rf"\S.{{0,{_PART}}}(?:(?<=[.!?])(?=\s)|$)|\S.{{0,{_PART}}}(?!\S)|\S{{{_PART}}}")


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    origin: tuple[int | None, ...]  # each character's offset in the sentence; None for one that we added
    ends: Mapping[int, int] = field(default_factory=dict)  # by offset, where a respelled character ends

    def span(self, start: int, end: int) -> tuple[int, int] | None:
        """The part of the sentence that `text[start:end]` was read from."""
        offsets = [offset for offset in self.origin[start:end] if offset is not None]
        return (offsets[0], self.ends.get(offsets[-1], offsets[-1] + 1)) if offsets else None


def read(sentence: Sentence) -> Reading:
    """Drop emphasis and citations, even out the spelling, and put each cell after its column's name."""
    text, ends = sentence.text, {}
    spelled = list(text)
    for start, end, written in edits(text):
        spelled[start:end], ends[start] = [written, *[""] * (end - start - 1)], end
    for match in _MARKUP.finditer(text):
        spelled[slice(*match.span())] = [""] * len(match[0])
    for citation in find_citations(text):
        spelled[citation.start : citation.end] = [""] * (citation.end - citation.start)
    letters: list[tuple[str, int | None]] = []
    for index, (start, end) in enumerate(_cells(sentence)):
        if cell := _single_spaced((letter, at) for at in range(start, end) for letter in spelled[at]):
            column = _column(sentence, index)
            letters += ((letter, None) for letter in ("; " if letters else "") + (column and f"{column}: "))
            letters += cell
    if sentence.kind == "prose" and not sentence.previous and _ONLY_EMOJI.fullmatch(text):
        letters = [(letter, 0) for letter in ("No." if _REFUSAL.search(text) else "Yes.")]
    return Reading("".join(letter for letter, _ in letters), tuple(offset for _, offset in letters), ends)


def plain(text: str) -> str:
    """The text without markup and in one spelling, for when offsets do not matter."""
    return " ".join(_MARKUP.sub("", respelled(text)).split())


def parts(sentence: Sentence) -> list[Sentence]:
    """The sentence, or for a table row that is too long to read at once, its pieces.

    The splitter cuts long prose itself, but a row is shown or withheld whole. Each piece keeps its columns.
    """
    if sentence.kind not in _ROWS:
        return [sentence]
    cells = _cells(sentence)
    sizes = [end - start + len(_column(sentence, index)) + 4 for index, (start, end) in enumerate(cells)]
    if sum(sizes) <= LONGEST:
        return [sentence]
    found: list[tuple[int, int, int]] = []  # the start, the end and the first column
    room = 0
    for index, ((start, end), size) in enumerate(zip(cells, sizes, strict=True)):
        if size <= room:
            found[-1], room = (found[-1][0], end, found[-1][2]), room - size
        elif size <= _PART:
            found.append((start, end, index))
            room = _PART - size
        else:
            found += ((*cut.span(), index) for cut in _CUT.finditer(sentence.text, start, end))
            room = 0
    subject = sentence.text[slice(*cells[0])].strip()[:_COLUMN_CHARACTERS]  # the first cell names the row
    return [
        replace(
            sentence,
            start=sentence.start + start,
            end=sentence.start + end,
            text=sentence.text[start:end],
            columns=sentence.columns[index:],
            lead_in=subject if number else sentence.lead_in,
        )
        for number, (start, end, index) in enumerate(found)
    ] or [sentence]


def _cells(sentence: Sentence) -> list[tuple[int, int]]:
    if sentence.kind in _ROWS:
        return [match.span() for match in _CELL.finditer(sentence.text)]
    return [(0, len(sentence.text))]


def _column(sentence: Sentence, index: int) -> str:
    return plain(sentence.columns[index][:_COLUMN_CHARACTERS]) if index < len(sentence.columns) else ""


def _single_spaced(letters: Iterator[tuple[str, int]]) -> list[tuple[str, int]]:
    kept: list[tuple[str, int]] = []
    for letter, offset in letters:
        if not letter.isspace():
            kept.append((letter, offset))
        elif kept and kept[-1][0] != " ":
            kept.append((" ", offset))
    return kept[:-1] if kept and kept[-1][0] == " " else kept
