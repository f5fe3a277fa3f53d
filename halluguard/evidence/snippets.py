"""Snippets: the sentence-sized pieces in which evidence is found and shown to the checker."""

import re
from dataclasses import dataclass

from halluguard.text.reading import parts, plain, read
from halluguard.text.split.splitter import split
from halluguard.text.words import leans
from halluguard.values.table import Table

_LABEL_CHARACTERS = 120
_LINE = re.compile(r"\S.{0,298}(?!\S)|\S{300}")


@dataclass(frozen=True, slots=True)
class Snippet:
    start: int  # offsets into the passage's text
    end: int
    text: str  # as the checker reads it
    label: str = ""  # what it sits under: a heading, a lead-in, the path of a JSON value
    leans: bool = False  # it cannot be understood without the snippet before it
    table: Table | None = None  # that it is from, and its row there
    row: int = 0


def prose_snippets(text: str) -> list[Snippet]:
    """Cut prose or Markdown into sentences. Code is evidence too, and is cut into lines."""
    snippets = []
    for sentence in (part for whole in split(text) for part in parts(whole)):
        if sentence.kind == "verbatim":
            snippets += _lines(sentence.text, sentence.start)
        elif words := read(sentence).text if sentence.columns else plain(sentence.text):
            label = plain(sentence.lead_in)[-_LABEL_CHARACTERS:]
            snippets.append(Snippet(sentence.start, sentence.end, words, label, leans(words)))
    return [snippet for snippet in snippets if snippet.text.strip("`~")]


def _lines(text: str, offset: int) -> list[Snippet]:
    return [
        Snippet(offset + match.start(), offset + match.end(), plain(match[0]))
        for match in _LINE.finditer(text)
    ]
