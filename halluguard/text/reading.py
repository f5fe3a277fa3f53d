"""A sentence as a model should read it: without markup, and with a way back to the answer's offsets."""

import re
from dataclasses import dataclass

from halluguard.text.sentence import Sentence

_MARKUP = re.compile(r"\*\*++|(?<!\w)__|__(?!\w)|`++|~~|[\u200b-\u200d\u2060\ufeff]")
_CELL = re.compile(r"(?:\\.|[^|])++")


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    origin: tuple[int | None, ...]  # each character's offset in the sentence; None for one that we added

    def span(self, start: int, end: int) -> tuple[int, int] | None:
        """The part of the sentence that `text[start:end]` was read from."""
        offsets = [offset for offset in self.origin[start:end] if offset is not None]
        return (offsets[0], offsets[-1] + 1) if offsets else None


def read(sentence: Sentence) -> Reading:
    """Drop emphasis, and put each cell of a table row after the name of its column."""
    text = sentence.text
    hidden = {offset for match in _MARKUP.finditer(text) for offset in range(*match.span())}
    cells = [(0, len(text))]
    if sentence.kind in ("table_row", "table_header"):
        cells = [match.span() for match in _CELL.finditer(text)]
    letters: list[tuple[str, int | None]] = []
    for index, (start, end) in enumerate(cells):
        cell = text[start:end]
        start, end = end - len(cell.lstrip()), start + len(cell.rstrip())
        if start >= end:
            continue
        column = plain(sentence.columns[index]) if index < len(sentence.columns) else ""
        letters += ((letter, None) for letter in ("; " if letters else "") + (column and f"{column}: "))
        letters += ((" " if text[i].isspace() else text[i], i) for i in range(start, end) if i not in hidden)
    return Reading("".join(letter for letter, _ in letters), tuple(offset for _, offset in letters))


def plain(text: str) -> str:
    """The text without emphasis or line breaks, for when offsets do not matter."""
    return " ".join(_MARKUP.sub("", text).split())
