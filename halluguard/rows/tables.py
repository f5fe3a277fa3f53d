"""What CSV files and workbooks share: a header that titles may precede, and rows of cells below it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from halluguard.errors import InputError
from halluguard.rows.cells import Cell
from halluguard.rows.columns import Columns, unknown_columns
from halluguard.rows.row import Record

HEADER_LINES = 30  # titles and notes may come first


class Header(NamedTuple):
    line: int
    cells: list[str]
    separator: str = ""

    def record(self, where: str, cells: list[str]) -> Iterator[Record]:
        """The record of one row, unless it is blank, or is the header again where two files were joined."""
        if "".join(cells).strip() and [cell.strip("\ufeff") for cell in cells] != self.cells:
            yield where, dict(zip(self.cells, map(Cell, cells + [""] * len(self.cells)), strict=False))


def find_header(candidates: Iterable[Header], columns: Columns) -> Header:
    """The one with an answer's column, and the most others that we know."""
    candidates = list(candidates)
    if not (found := [header for header in candidates if columns.holds_answers(header.cells)]):
        filled = [list(filter(None, header.cells)) for header in candidates]
        first = next((cells for cells in filled if len(cells) > 1), [])
        raise InputError(f"There is no `response` or `messages` column. {unknown_columns(first)}")
    best = max(found, key=lambda each: (sum(map(columns.knows, each.cells)), -each.line, len(each.cells)))
    known = list(filter(columns.knows, best.cells))
    if twice := next((cell for cell in known if known.count(cell) > 1), None):
        raise InputError(f"Several columns are named `{twice}`. Rename all but one.")
    return best
