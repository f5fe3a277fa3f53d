"""Opening a file of rows, and telling its format."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice, repeat, tee
from typing import Any

from halluguard.errors import InputError
from halluguard.files import Source
from halluguard.imports import require_extra
from halluguard.rows.columns import Columns
from halluguard.rows.csv_rows import csv_records
from halluguard.rows.json_rows import json_records, opens_with_a_row
from halluguard.rows.lines import json_lines, saved_lines
from halluguard.rows.row import Record, RowError
from halluguard.rows.tables import HEADER_LINES
from halluguard.rows.workbooks import workbook_records

_JSON, _CSV = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
SUFFIXES = (*_JSON, *_CSV, ".xlsx", ".parquet", *(f"{suffix}.gz" for suffix in (*_JSON, *_CSV)))

_OPENS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[{[](?!\0)")
_DAMAGED = "The file is damaged or cut short. Copy it again."


def read_records(path: Source, columns: Columns) -> Iterator[Record]:
    """The decoded rows of one file. Where its name does not give the format, its first lines do."""
    name = "stdin" if str(path) == "-" else str(path)
    with ExitStack() as stack:
        file = _open(path, stack)
        try:
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
            head = file.peek(4)
            if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):  # a zip file; an old or locked workbook
                yield from workbook_records(file, name, columns)
            elif head.startswith(b"PAR1"):
                yield from _parquet_records(file, name, columns)
            else:
                lines = json_lines(file) if _OPENS_JSON.match(head) else saved_lines(file, name)
                yield from _text_records(stack.enter_context(closing(lines)), name, columns)
        except RowError as error:
            yield error
        except (OSError, EOFError, zlib.error):
            yield RowError(name, _DAMAGED)


def _open(path: Source, stack: ExitStack) -> Any:
    try:
        file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a file of rows, or -.") from None
    return file if hasattr(file, "peek") else io.BufferedReader(file)


def _text_records(lines: Iterator[str], name: str, columns: Columns) -> Iterator[Record]:
    for blanks, first in enumerate(lines):
        if first.strip():
            stem = name.lower().removesuffix(".gz")
            if stem.endswith((*_JSON, *_CSV)):
                is_json = stem.endswith(_JSON)
            else:  # a log may open with a line that is no row, which must not lose the rest
                lines, ahead = tee(lines)
                is_json = first.lstrip()[0] in "{[" or any(
                    opens_with_a_row(line, columns) for line in islice(ahead, HEADER_LINES)
                )
            every = chain(repeat("\n", blanks), [first], lines)
            return (json_records if is_json else csv_records)(every, name, columns)
    return iter(())


def _parquet_records(file: Any, name: str, columns: Columns) -> Iterator[Record]:
    require_extra("parquet", "Parquet", "pyarrow")
    import pyarrow.parquet

    if not file.seekable():
        file = io.BytesIO(file.read())  # Parquet is read from its end
    try:
        table = pyarrow.parquet.ParquetFile(file)
        names = table.schema_arrow.names
        wanted = list(filter(columns.needs, names)) if columns.holds_answers(names) else None
        rows = (row for batch in table.iter_batches(64, columns=wanted) for row in batch.to_pylist())
        yield from ((f"{name}:row {number}", row) for number, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, UnicodeDecodeError):
        yield RowError(name, _DAMAGED)
