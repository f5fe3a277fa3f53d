"""Rows from JSON Lines, and from JSON in the shapes that tools save."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from halluguard.files import MAX_TEXT
from halluguard.rows.columns import Columns
from halluguard.rows.lines import fault_in
from halluguard.rows.logs import is_message, with_inner_columns
from halluguard.rows.row import Record, RowError

ONE_A_LINE = 'Write one JSON object a line, such as {"response": "...", "context": ["..."]}.'

_DECODER = json.JSONDecoder()
_CONTENT = re.compile(r"[^\s\ufeff]")


def json_records(lines: Iterator[str], name: str, columns: Columns) -> Iterator[Record]:
    """A file's ending does not tell the two apart: pandas and `datasets` save JSON Lines as .json."""
    first = True
    for number, line in enumerate(lines, 1):
        if not _CONTENT.search(line):
            continue
        if first and _goes_on(line.strip(), name):
            line = _joined(chain([line], lines))
        for record in _values(line, name, number):
            rows = _rows_in(record[1], columns) if first and not isinstance(record, RowError) else None
            if rows is None:
                yield record
            else:
                yield from ((f"{name}:row {index}", row) for index, row in enumerate(rows, 1))
        first = False


def opens_with_a_row(text: str, columns: Columns) -> bool:
    """Whether the text begins with JSON that has an answer's column: a row, or a list of rows."""
    try:
        value, _ = _DECODER.raw_decode(text.lstrip())
    except (ValueError, RecursionError):
        return False
    return _is_row(value[0] if value and isinstance(value, list) else value, columns)


def _goes_on(line: str, name: str) -> bool:
    """Whether a file's first line opens a value of several lines. In JSON Lines it is rather cut short."""
    if name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return line in ("{", "[")
    return line.endswith(("{", "[", ","))


def _joined(lines: Iterable[str]) -> str:
    text = io.StringIO(newline="")
    for line in lines:
        text.write(line)
        if text.tell() > MAX_TEXT:
            break
    return text.getvalue()


def _values(text: str, name: str, line: int) -> Iterator[Record]:
    """Each value in a text that starts at this line. `jq` prints several, with nothing between them."""
    if fault := fault_in(text):
        yield RowError(f"{name}:{line}", fault)
        return
    text, counted, end = text.rstrip(), 0, 0
    while found := _CONTENT.search(text, end):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, end = _DECODER.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            line += text.count("\n", counted, error.pos)
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            yield RowError(f"{name}:{line}", f"The line is not JSON ({cause}). {ONE_A_LINE}")
            return
        except (RecursionError, ValueError):
            yield RowError(
                f"{name}:{line}", "The row is nested too deeply or has a huge number. Simplify it."
            )
            return
        if not _ends_line(text, end):
            yield RowError(f"{name}:{line}", f"The line is not JSON (text after a value). {ONE_A_LINE}")
            return
        yield f"{name}:{line}", value


def _ends_line(text: str, end: int) -> bool:
    """So that one line gives one row or one error, and never both."""
    following = _CONTENT.search(text, end)
    return not following or "\n" in text[end : following.start()]


def _rows_in(value: object, columns: Columns) -> list | None:
    """The rows of a list, of the lists inside an object, or of a table by columns. None for one row."""
    match value:
        case [first, *_] if is_message(first) and not _is_row(first, columns):
            return None  # one chat
        case [] | [dict() | list(), *_]:
            return list(value)
        case dict():
            return _by_columns(value) if _is_row(value, columns) else _inner_rows(value, columns)
    return None


def _inner_rows(value: dict, columns: Columns) -> list | None:
    """The lists of rows that lie nearest the top, as DeepEval's `testRunData.testCases` does."""
    level = list(value.values())
    while level:
        lists = [each for each in level if isinstance(each, list) and any(_is_row(r, columns) for r in each)]
        if lists:
            return list(chain.from_iterable(lists))
        level = [inner for each in level if isinstance(each, dict) for inner in each.values()]
    return None


def _by_columns(table: dict) -> list | None:
    """Each column is a list, or as pandas saves it, an object by the numbers of the rows."""
    columns = [dict(enumerate(cells)) if isinstance(cells, list) else cells for cells in table.values()]
    if not all(isinstance(cells, dict) and cells and cells.keys() == columns[0].keys() for cells in columns):
        return None
    first = [next(iter(cells.values())) for cells in columns]
    is_chat = any(isinstance(cell, dict) and is_message(cell) for cell in first)
    if is_chat or not all(str(key).isdigit() for key in columns[0]):
        return None
    return [{name: column[key] for name, column in zip(table, columns, strict=True)} for key in columns[0]]


def _is_row(value: object, columns: Columns) -> bool:
    return isinstance(value, dict) and columns.holds_answers(with_inner_columns(value))
