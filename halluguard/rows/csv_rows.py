"""Rows from CSV, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, count, islice

from halluguard.errors import InputError
from halluguard.files import MAX_TEXT
from halluguard.rows.columns import Columns
from halluguard.rows.lines import TOO_LONG
from halluguard.rows.row import Record, RowError
from halluguard.rows.tables import HEADER_LINES, Header, find_header

_HEADER_CHARACTERS = 100_000
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*+', re.IGNORECASE)
_BAD_QUOTE = 'A quote in this row is not closed, or not doubled. Write a quote inside a cell as "".'
_PLAIN_TEXT = "For an answer in plain text, use `halluguard check FILE --context DOCUMENT`."


def csv_records(lines: Iterator[str], name: str, columns: Columns) -> Iterator[Record]:
    """Rows are numbered as a spreadsheet shows them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT))
    top = list(islice(lines, HEADER_LINES))
    declared = _SEPARATOR_LINE.fullmatch(top[0])
    top = top[bool(declared) :]
    candidates = (
        Header(index, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), separator)
        for index, line in enumerate(top)
        if len(line) < _HEADER_CHARACTERS
        for separator in (declared[1] if declared else ",;\t|")
    )
    try:
        header = find_header(candidates, columns)
    except InputError as error:
        yield RowError(name, str(error) if name.lower().endswith(".csv") else f"{error} {_PLAIN_TEXT}")
        return
    start, width, separator = header.line, len(header.cells), header.separator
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
        except csv.Error as error:
            # Where this row ends is unknown, so what follows could be taken for rows that it is not.
            cause = TOO_LONG if "limit" in str(error) else _BAD_QUOTE
            yield RowError(where, f"{cause} The rows after it were not read.")
            return
        if "".join(cells[width:]).strip():
            problem = f"The row has {len(cells)} cells, and the header {width}."
            yield RowError(where, f"{problem} Put quotes around a cell that holds {separator!r}.")
        else:
            yield from header.record(where, cells)


def _whole(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if len(line) >= MAX_TEXT:
            raise csv.Error("The line is over the limit.")
        yield line
