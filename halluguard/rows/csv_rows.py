"""Rows from CSV, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, count, islice

from halluguard.errors import InputError
from halluguard.files import MAX_TEXT
from halluguard.rows.cells import Cell
from halluguard.rows.columns import Columns
from halluguard.rows.lines import TOO_LONG, fault_in
from halluguard.rows.row import Record, RowError

HEADER_LINES = 30  # titles and notes may come first
_HEADER_CHARACTERS = 100_000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*+', re.IGNORECASE)
_BAD_QUOTE = 'A quote in this row is not closed, or not doubled. Write a quote inside a cell as "".'
_NO_HEADER = (
    "There is no `response` column, and the file is not JSON. Name the column with --column response=NAME, "
    "or for an answer in plain text use `halluguard check FILE --context DOCUMENT`."
)


def csv_records(lines: Iterator[str], name: str, columns: Columns) -> Iterator[Record]:
    """Rows are numbered as a spreadsheet shows them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT))
    top = list(islice(lines, HEADER_LINES))
    declared = _SEPARATOR_LINE.fullmatch(top[0])
    top = top[bool(declared) :]
    try:
        start, separator, header = _header(top, declared[1] if declared else ",;\t|", columns)
    except InputError as error:
        yield RowError(name, str(error))
        return
    # A space after a separator belongs to the answer, and its labels count it, unless the header has one too.
    padded = f"{separator} " in top[start]
    reader = csv.reader(
        _whole(chain(top[start + 1 :], lines)), delimiter=separator, skipinitialspace=padded, strict=True
    )
    for number in count(start + 2):
        where = f"{name}:row {number}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except (csv.Error, InputError) as error:
            # Where this row ends is unknown, so what follows could be taken for rows that it is not.
            cause = TOO_LONG if "limit" in str(error) or str(error) == TOO_LONG else _BAD_QUOTE
            yield RowError(where, f"{cause} The rows after it were not read.")
            return
        if fault := next(filter(None, map(fault_in, cells)), None):
            yield RowError(where, fault)
        elif "".join(cells[len(header) :]).strip():
            problem = f"The row has {len(cells)} cells, and the header {len(header)}."
            yield RowError(where, f"{problem} Put quotes around a cell that holds {separator!r}.")
        elif "".join(cells).strip() and [cell.strip("\ufeff") for cell in cells] != header:
            yield where, dict(zip(header, map(Cell, cells + [""] * len(header)), strict=False))


def _header(lines: list[str], separators: str, columns: Columns) -> tuple[int, str, list[str]]:
    """The line and the separator that give an answer's column, and the most other columns that we know."""
    found = []
    for index, line in enumerate(lines):
        for separator in separators if len(line) < _HEADER_CHARACTERS else "":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if columns.find(cells, "response"):
                found.append((sum(map(columns.knows, cells)), len(cells), index, separator, cells))
    if not found:
        raise InputError(next(filter(None, map(fault_in, lines)), _NO_HEADER))
    _, _, index, separator, header = max(found, key=lambda each: (each[0], -each[2], each[1]))
    known = [cell for cell in header if columns.knows(cell)]
    if twice := next((cell for cell in known if known.count(cell) > 1), None):
        raise InputError(f"Several columns are named `{twice}`. Rename all but one.")
    return index, separator, header


def _whole(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if len(line) > MAX_TEXT:
            raise InputError(TOO_LONG)
        yield line
