"""Rows from JSON Lines, and from JSON in the shapes that tools save."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from halluguard.errors import InputError
from halluguard.files import MAX_TEXT
from halluguard.rows.columns import Columns
from halluguard.rows.lines import fault_in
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
    return bool(_answers(value[0] if value and isinstance(value, list) else value, columns))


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
    """The rows of a list, of an object with one list of rows, or of a table by columns. None for one row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) and (not value or isinstance(value[0], dict)) else None
    if not (answers := _answers(value, columns)):
        lists = [v for v in value.values() if isinstance(v, list) and v and _answers(v[0], columns)]
        return lists[0] if len(lists) == 1 else None
    shape = value[answers[0]]
    if not isinstance(shape, list | dict) or not shape:
        return None
    if any(type(column) is not type(shape) or len(column) != len(shape) for column in value.values()):
        return None
    keys = range(len(shape)) if isinstance(shape, list) else shape
    if isinstance(shape, dict) and not all(map(str.isdigit, shape)):  # pandas numbers its rows
        return None
    try:
        return [{name: column[key] for name, column in value.items()} for key in keys]
    except KeyError:
        return None


def _answers(value: object, columns: Columns) -> list[str]:
    try:
        return columns.find(value, "response") if isinstance(value, dict) else []
    except InputError:
        return []  # the row's own error will say so
