"""Rows of answers: the one reader behind check, eval, calibrate and train."""

import os
from collections.abc import Iterable, Iterator, Mapping

from halluguard.errors import InputError
from halluguard.evidence.passages import read_evidence
from halluguard.files import Source
from halluguard.rows.columns import Columns
from halluguard.rows.formats import SUFFIXES, read_records
from halluguard.rows.json_rows import ONE_A_LINE
from halluguard.rows.labels import with_labels
from halluguard.rows.row import LabelledSentence, Row, RowError, Span

__all__ = ["SUFFIXES", "LabelledSentence", "Row", "RowError", "Source", "Span", "parse_row", "read_rows"]


def read_rows(
    paths: Source | Iterable[Source], *, labels: bool = True, columns: Mapping[str, str] | None = None
) -> Iterator[Row | RowError]:
    """Read JSON Lines, JSON, CSV or Parquet files, gzipped or not, lazily. `-` is standard input.

    `columns` says where a field is if it has an unusual name: `{"response": "reply"}`. With `labels=False`,
    only `id`, `response`, `context` and `prompt` are read, so other fields may hold anything. A file that
    cannot be opened raises `InputError`.
    """
    names = Columns(columns, labels=labels)
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for record in read_records(path, names):
            try:
                yield record if isinstance(record, RowError) else _parse(*record, names)
            except RowError as error:
                yield error


def parse_row(
    fields: object, where: str = "row", *, labels: bool = True, columns: Mapping[str, str] | None = None
) -> Row:
    """Validate one decoded row, or raise `RowError`."""
    return _parse(where, fields, Columns(columns, labels=labels))


def _parse(where: str, record: object, columns: Columns) -> Row:
    if not isinstance(record, Mapping):
        raise RowError(where, f"The row is not a JSON object. {ONE_A_LINE}")
    name = None
    try:
        name = _id(columns.value(record, "id"))
        fields = columns.pick(record)
        if not isinstance(response := fields["response"], str):
            problem = "is empty or not a string" if columns.find(record, "response") else "is missing"
            raise InputError(
                f"`response` {problem}. Give the answer's text there, or name its column: "
                "--column response=NAME."
            )
        evidence = read_evidence(fields["context"], fields["prompt"])
        row = Row(response, evidence.passages, evidence.prompt, where if name is None else name, where=where)
        return with_labels(row, fields) if columns.labels else row
    except InputError as error:
        raise RowError(where, str(error), name) from None


def _id(value: object) -> str | int | None:
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise InputError("`id` is neither a string nor a whole number. Make it one, or leave it out.")
    return value
