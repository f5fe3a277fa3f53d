"""Rows from an Excel workbook."""

from collections.abc import Iterator
from itertools import chain, islice, starmap
from typing import Any

from halluguard.documents import open_archive
from halluguard.errors import InputError
from halluguard.files import MAX_TEXT
from halluguard.rows.columns import Columns
from halluguard.rows.row import Record, RowError
from halluguard.rows.tables import HEADER_LINES, Header, find_header

_UNREADABLE = "The file is damaged or locked, or is no .xlsx workbook. Save the rows as .xlsx or CSV."


def workbook_records(file: Any, name: str, columns: Columns) -> Iterator[Record]:
    """The rows of every sheet that has answers. A formula gives the result that was saved with it."""
    from openpyxl import load_workbook

    try:
        if len(data := file.read(MAX_TEXT + 1)) > MAX_TEXT:
            raise InputError(f"The workbook is over {MAX_TEXT:,} bytes. Save the rows as CSV.")
        sheets = load_workbook(open_archive(data), read_only=True, data_only=True).worksheets
        without_answers = []
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs store a wrong size
            rows = ([_text(cell) for cell in row] for row in sheet.rows)
            top = list(islice(rows, HEADER_LINES))
            try:
                header = find_header(starmap(Header, enumerate(top)), columns)
            except InputError as error:
                without_answers.append(error)
                continue
            place = f"{name}:{sheet.title}" if len(sheets) > 1 else name
            for number, cells in enumerate(chain(top[header.line + 1 :], rows), header.line + 2):
                yield from header.record(f"{place}:row {number}", cells)
        if len(without_answers) == len(sheets):
            raise without_answers[0]
    except InputError as error:
        yield RowError(name, str(error))
    except Exception:  # openpyxl has many kinds for a damaged file
        yield RowError(name, _UNREADABLE)


def _text(cell: Any) -> str:
    """As a CSV file would hold it, but for an error such as #N/A, which is no value."""
    from openpyxl.utils.escape import unescape

    return "" if cell.value is None or cell.data_type == "e" else unescape(str(cell.value))
