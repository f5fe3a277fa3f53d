"""What encloses text and must stay whole around it: fences, display formulas, and HTML or XML elements."""

import re
from dataclasses import dataclass

from halluguard.text.split.blocks import Fence
from halluguard.text.split.markdown import LAYOUT_TAGS, TAG
from halluguard.text.split.splitter import Piece

SERIES = frozenset({"ul", "ol", "dl", "table"})
MEMBERS = frozenset({"li", "dt", "dd", "tr", "td", "th", "thead", "tbody", "tfoot"})

_VOID = frozenset({"br", "hr", "img", "input", "meta", "link", "col"})
_FORMULAS = {"$$": "$$", "\\[": "\\]"}
_CODE_SPAN = re.compile(r"`[^`]*`")
_MENTIONED = re.compile(r" [a-z]|[.,;:)]")  # after a tag, as in "<think> tags hold" or "Set <KEY>."
_MAX_DEPTH = 40


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    name: str  # of the element, or the line that will close it


@dataclass(frozen=True, slots=True)
class Framing:
    """How one piece lies among the frames."""

    around: tuple[Frame, ...] = ()  # those that hold some of it, less any that lie in the midst of its text
    tags: tuple[tuple[Frame, str], ...] = ()  # without any attribute that may hold a claim
    before_text: int = 0  # how many of the tags

    def hollowed(self, kept: set[object], text: str) -> str:
        """Only the tags of the `kept` frames, with `text` where the piece's own text began."""
        tags = [tag if frame in kept else "" for frame, tag in self.tags]
        return "".join([*tags[: self.before_text], text, *tags[self.before_text :]])


class Frames:
    """Follows one answer, piece by piece."""

    def __init__(self) -> None:
        self._open: list[Frame] = []

    def add(self, piece: Piece) -> Framing:
        before, sentence = tuple(self._open), piece.sentence
        text = sentence.text if sentence else piece.margin.lstrip("> \t").rstrip()
        if sentence and sentence.block:
            return Framing(before)
        if not sentence and (piece.closes is not None or Fence.of(text) or text in (*_FORMULAS, "\\]")):
            name = _FORMULAS.get(text, text) if text[0] in "$\\" else "```"
            opens = text != "\\]" and piece.closes is None
            if not ((name == "$$" or not opens) and self._close(name)) and opens:
                self._push(name)
            return Framing(max(before, tuple(self._open), key=len))
        tags: list[tuple[Frame, str]] = []
        at_text: tuple[int, tuple[Frame, ...]] | None = None
        text, end = _CODE_SPAN.sub("x", text), 0
        for tag in TAG.finditer(text):
            if at_text is None and text[end : tag.start()].strip():
                at_text = len(tags), tuple(self._open)
            end = tag.end()
            if frame := self._follow(tag):
                bare = f"<{tag['closing']}{tag['name']}>"
                tags.append((frame, tag[0] if LAYOUT_TAGS.fullmatch(tag[0]) else bare))
        count, inner = at_text or (len(tags), ())
        return Framing(tuple(dict.fromkeys((*before, *inner, *self._open))), tuple(tags), count)

    def _follow(self, tag: re.Match[str]) -> Frame | None:
        """The element that a tag opens or closes, if any."""
        name = tag["name"].lower()
        if tag["closing"]:
            return self._close(name)
        is_text = tag.string[: tag.start()][-1:].isalnum() or _MENTIONED.match(tag.string, tag.end())
        if tag["empty"] or name in _VOID or (is_text and name not in SERIES | MEMBERS):
            return None
        may_go_unclosed = name == "p" or name in MEMBERS
        if may_go_unclosed and self._open and self._open[-1].name == name:
            self._open.pop()
        return self._push(name)

    def _push(self, name: str) -> Frame | None:
        if len(self._open) == _MAX_DEPTH:
            return None
        self._open.append(Frame(name))
        return self._open[-1]

    def _close(self, name: str) -> Frame | None:
        for depth in reversed(range(len(self._open))):
            if (frame := self._open[depth]).name == name:
                del self._open[depth:]
                return frame
        return None
