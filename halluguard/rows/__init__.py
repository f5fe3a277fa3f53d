"""Rows of answers: the one reader behind check, eval, calibrate and train."""

import os
from collections.abc import Iterable, Iterator, Mapping

from halluguard.files import Source
from halluguard.rows.columns import Columns
from halluguard.rows.formats import SUFFIXES, read_records
from halluguard.rows.parsing import parse_record, parse_records
from halluguard.rows.row import LabelledSentence, Row, RowError, Span

__all__ = ["SUFFIXES", "LabelledSentence", "Row", "RowError", "Source", "Span", "parse_row", "read_rows"]


def read_rows(
    paths: Source | Iterable[Source], *, labels: bool = True, columns: Mapping[str, str] | None = None
) -> Iterator[Row | RowError]:
    """Read JSON Lines, JSON, CSV, Excel or Parquet files, gzipped or not, lazily. `-` is standard input.

    A chat gives a row for each of its answers. `columns` says where a field is if it has an unusual name:
    `{"response": "reply"}`. With `labels=False`, the fields of labels may hold anything. A file that cannot
    be opened raises `InputError`.
    """
    names = Columns(columns, labels=labels)
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        yield from parse_records(read_records(path, names), names)


def parse_row(
    fields: object, where: str = "row", *, labels: bool = True, columns: Mapping[str, str] | None = None
) -> Row:
    """Validate one decoded row, or raise `RowError`. Of a chat, this is the last answer."""
    rows = list(parse_record(where, fields, Columns(columns, labels=labels)))
    last = rows[-1] if rows else RowError(where, "The row holds no answer. Give its text as `response`.")
    if isinstance(last, RowError):
        raise last
    return last
