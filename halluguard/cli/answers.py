"""What `check` is given: files of rows, or plain answers with their evidence in other files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from halluguard.evidence.passages import Passage
from halluguard.files import TEXT_SUFFIXES, read_documents, read_text
from halluguard.rows import Row, RowError, read_rows
from halluguard.rows.columns import Columns
from halluguard.rows.json_rows import opens_with_a_row


def read_answers(
    files: Sequence[Path],
    answer: str | None,
    documents: Sequence[Path],
    prompt: str,
    columns: Mapping[str, str],
) -> Iterator[Row | RowError]:
    """The documents come first in every row's evidence, so that a passage's number names its file."""
    shared = tuple(map(Passage, read_documents(documents)))
    rows = (row for file in files for row in _rows(file, bool(documents), columns))
    for row in rows if answer is None else [Row(answer, id="answer", where="--answer")]:
        if isinstance(row, Row):
            row = replace(row.with_documents(shared), prompt=row.prompt or prompt)
        yield row


def _rows(file: Path, may_be_text: bool, columns: Mapping[str, str]) -> Iterator[Row | RowError]:
    if not may_be_text or (file != Path("-") and file.suffix.lower() not in TEXT_SUFFIXES):
        yield from read_rows(file, labels=False, columns=columns)
        return
    name, text = "stdin" if file == Path("-") else str(file), read_text(file)
    if not text.strip():
        yield RowError(name, "There is no text. Give the answer to check.")
    elif opens_with_a_row(text, Columns(columns)):  # as an answer, JSON would pass unchecked
        yield RowError(name, "With --context this is read as one answer. Save rows as a .jsonl file.")
    else:
        yield Row(text, id=name, where=name)
