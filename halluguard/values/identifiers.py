"""Near misses: a flag, variable or function that the sources spell almost, but not quite, the same."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

_NAME = r"[A-Za-z_]\w{3,60}+"
# Names that an interface fixes: a flag, a constant, a call, a keyword argument, a setting.
_IN_CODE = re.compile(
    rf"(?<![\w-])--[a-z][\w-]{{2,60}}+|\b[A-Z][A-Z\d]*+_[A-Z\d_]{{1,60}}+\b|\b{_NAME}(?=\(|=(?!=))"
    rf"|(?<=\w\.){_NAME}|^[ \t]*+\"?(?P<setting>{_NAME})(?=\"?: )",
    re.M,
)
_IN_PROSE = re.compile(r"(?<![\w-])--[a-z][\w-]{2,60}+|\b[A-Za-z]\w*?(?:_[A-Za-z]|[a-z][A-Z][a-z])\w*+")
_INLINE_CODE = re.compile(r"`([^`\n]{1,300})`")
_ANY_NAME = re.compile(rf"(?<![\w-])--[a-z][\w-]{{2,60}}+|\b{_NAME}")
_DEFINED = re.compile(
    rf"\b(?:def|class|function|func|fn|const|let|var|as|for) ({_NAME})|^[ \t]*+({_NAME}) = ", re.M
)
_ALIKE = 0.8
_SHORTEST = 6  # shorter names are alike by chance: "read" and "head"


class NearMiss(NamedTuple):
    start: int
    end: int
    intended: str


class Identifiers:
    """The names in some sources. Those in the prompt are the user's own, and are never wrong."""

    def __init__(self, sources: Iterable[str], prompt: str) -> None:
        self._sources, self._prompt = list(sources), prompt

    @cached_property
    def _known(self) -> set[str]:
        return {name.lower() for text in (*self._sources, self._prompt) for name in _ANY_NAME.findall(text)}

    @cached_property
    def _interface(self) -> dict[str, str]:
        found = (
            text[start:end] for text in self._sources for start, end in [*_in_code(text), *_in_prose(text)]
        )
        return {name.lower(): name for name in found if len(name) >= _SHORTEST}

    def near_misses(self, text: str, *, is_code: bool) -> Iterator[NearMiss]:
        """In a block of code, or in a sentence as written, with its backticks."""
        own = {name for names in _DEFINED.findall(text) for name in names}
        used = set(map(str.lower, _ANY_NAME.findall(text)))
        for start, end in sorted(set(_in_code(text) if is_code else _in_prose(text)))[:200]:
            name = text[start:end]
            if len(name) < _SHORTEST or name in own or (key := name.lower()) in self._known:
                continue
            for rival in get_close_matches(key, self._interface, 1, _ALIKE):
                # A text that has both means two things. Names that differ in their digits are values.
                if rival not in used and re.sub(r"\d", "", rival) != re.sub(r"\d", "", key):
                    yield NearMiss(start, end, self._interface[rival])


def _in_code(text: str) -> Iterator[tuple[int, int]]:
    return (match.span(match.lastindex or 0) for match in _IN_CODE.finditer(text))


def _in_prose(text: str) -> Iterator[tuple[int, int]]:
    yield from (
        match.span() for match in _IN_PROSE.finditer(text) if not match[0].isalpha() or match[0][0].islower()
    )
    for code in _INLINE_CODE.finditer(text):
        whole = _ANY_NAME.fullmatch(code[1])
        spans = [whole.span()] if whole else _in_code(code[1])
        yield from ((code.start(1) + start, code.start(1) + end) for start, end in spans)
