"""What each line of an answer sits under: headings, lead-ins, list items and table headers."""

import re
from dataclasses import dataclass
from typing import Literal

from halluguard.text.split.markdown import Margin, Marker

Role = Literal["text", "lead_in", "title"]
"""A `lead_in` is nothing without what follows it. A `title` may introduce what follows, or stand alone."""

Shape = Literal["paragraph", "label", "bullet", "number", "step", "table", "row", "code"]

_ANNOUNCES = re.compile(r"\b(?:follow(?:s|ing)|these (?:\w+ )?steps|below|here(?: is| are|['’]s))\b", re.I)
_BOLD = re.compile(r"\*\*[^*]+\*\*:?|__[^_]+__:?")
_STEP = re.compile(r"[*_]*(?:step (\d{1,3})\b|(\d{1,2})[.)][ \xa0])", re.IGNORECASE)
_ENTRY = re.compile(  # "Tax: $2", "tax,2", "Tax   2", "✓ Wi-Fi", "(a) Tax"
    r"[*_]*\w[^:.\n]{0,40}(?::[*_]* |(?<=[a-z]),|  |\t)\S|[^\w\s*_\"“'(<\[`$]\ufe0f? |\(\w\) "
)
_BOLD_LEVEL = 7  # a line in bold is a heading below all others
_MAX_DEPTH = 40


def role_of(text: str, *, whole_line: bool, stopped: bool, is_item: bool) -> Role:
    """The role of a sentence that ends its line."""
    if _ends_in_colon(text) or (is_item and whole_line and not stopped and _BOLD.fullmatch(text)):
        return "lead_in"
    is_title = whole_line and not stopped and (_BOLD.fullmatch(text) or text.count(" ") < 6)
    return "title" if is_title or _ANNOUNCES.search(text) else "text"


def _ends_in_colon(text: str) -> bool:
    return text.rstrip("*_").endswith((":", "："))


@dataclass(slots=True)
class _Head:
    """A line that later lines may sit under."""

    line: int
    text: str
    level: int | None = None  # for a heading
    marker: Marker | None = None  # for a list item
    series: int | None = None  # for an item or a step, its list
    lists_only: bool = False  # for a lead-in, that a paragraph after it is not its child
    child: tuple[Shape, int] | None = None  # for a lead-in, the shape and column of its first child

    @property
    def is_new_lead_in(self) -> bool:
        return self.level is None and self.marker is None and self.child is None


@dataclass(frozen=True, slots=True)
class Place:
    """Where a line is in the outline. A line is named by its offset, a list by a negative number."""

    line: int
    parents: tuple[int, ...] = ()
    steps: int | None = None  # the numbered list that this line is a step of
    lead_in: str = ""
    in_item: bool = False
    series: int | None = None  # the list of any kind, or the table, that this line is an item or a row of


class Outline:
    """Follows the structure as a reader sees it, which is more lenient about indentation than Markdown."""

    def __init__(self) -> None:
        self.highest_number = 0
        self._heads: list[_Head] = []
        self._lists: dict[int, tuple[int, int]] = {}  # by column: the last number, and its list
        self._rows: int | None = None  # the table, or the list without markers, that the last line was in

    def item_column(self, margin: Margin) -> int:
        """Where the content starts of the list item that Markdown would put this line in."""
        markers = [*(head.marker for head in self._heads if head.marker), *margin.markers]
        return next((marker.content for marker in reversed(markers) if marker.content <= margin.column), 0)

    def place(self, line: int, margin: Margin, shape: Shape, text: str, *, after_blank: bool) -> Place:
        """Add a line, given its first sentence."""
        marker = margin.markers[0] if margin.markers else None
        level = margin.heading
        if marker:
            shape, level = "bullet" if marker.number is None else "number", 0
        elif not level and not margin.column and _BOLD.fullmatch(text) and shape == "label":
            level = _BOLD_LEVEL
        elif shape in ("paragraph", "label") and _STEP.match(text):
            shape = "step"
        elif shape == "label" and not _ends_in_colon(text):
            shape = "paragraph"
        bullets = {h.marker.column: h.series for h in self._heads if h.marker and h.marker.number is None}
        if level:
            self._leave_section(level)
        elif any(head.marker and head.marker.quoted for head in self._heads):
            self._leave(shape, marker.column if marker else margin.column, after_blank)
        else:
            self._leave(shape, marker.column if marker else margin.indent, after_blank)

        is_row = shape == "row" or (shape == "paragraph" and not level and _ENTRY.match(text))
        self._rows = ((not after_blank and self._rows) or -1 - line) if is_row else None
        steps = self._list_of(line, marker, text)
        series = steps or (bullets.get(marker.column) or -1 - line if marker else self._rows)
        parents = [name for head in self._heads for name in (head.line, head.series) if name is not None]
        lead_in = self._heads[-1].text if self._heads else ""
        if level:
            self._push(_Head(line, text, level=level, series=series))
        for each in margin.markers:
            self._push(_Head(line, text, marker=each, series=series))
        in_item = any(head.marker for head in self._heads)
        return Place(line, (*parents, series) if series else tuple(parents), steps, lead_in, in_item, series)

    def introduce(self, place: Place, text: str, role: Role) -> None:
        """Note that the line ends with a lead-in or a title."""
        top = self._heads[-1] if self._heads else None
        if not (top and top.line == place.line and (top.level or role == "title")):
            self._push(_Head(place.line, text, series=place.series, lists_only=role == "title"))

    def _push(self, head: _Head) -> None:
        if len(self._heads) < _MAX_DEPTH:
            self._heads.append(head)

    def _leave_section(self, level: int) -> None:
        heads = self._heads
        if len(heads) == 1 and heads[0].is_new_lead_in and not heads[0].lists_only:
            heads[0].level = 0  # "Here is the plan:" introduces all the sections
        while heads and (heads[-1].level is None or heads[-1].level >= level):
            heads.pop()

    def _leave(self, shape: Shape, column: int, after_blank: bool) -> None:
        while self._heads and not self._holds(self._heads[-1], shape, column, after_blank):
            self._heads.pop()
        if self._heads and self._heads[-1].is_new_lead_in:
            self._heads[-1].child = (shape, column)

    def _holds(self, head: _Head, shape: Shape, column: int, after_blank: bool) -> bool:
        if head.level is not None:
            return True
        if head.marker:
            belongs = shape == "bullet" or (shape == "paragraph" and not after_blank)
            under_step = belongs and head.marker.number is not None
            return column >= head.marker.column + (0 if under_step else 2)
        if head.child:
            same = shape == head.child[0] and column >= head.child[1]
            return same and not (after_blank and shape in ("paragraph", "row"))
        if shape in ("bullet", "number"):  # the next item of the lead-in's own list is not its child
            item = next((other for other in reversed(self._heads) if other.marker), None)
            return item is None or self._holds(item, shape, column, after_blank)
        return not (head.lists_only and shape in ("paragraph", "label"))

    def _list_of(self, line: int, marker: Marker | None, text: str) -> int | None:
        """Name the list of a numbered step, be it "2. Stir", "**2. Stir**" or "Step 2: Stir"."""
        if marker and marker.number is not None:
            column, number = marker.column, marker.number
            self.highest_number = max(self.highest_number, number)
        elif step := _STEP.match(text):
            column, number = -1, int(step[1] or step[2])
        else:
            return None
        last, name = self._lists.get(column, (number + 1, 0))
        self._lists[column] = (number, name if number >= last else -1 - line)
        return self._lists[column][1]
