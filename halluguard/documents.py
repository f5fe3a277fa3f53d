"""The text of a PDF, Word, Excel, CSV, HTML or plain document, from its bytes. Tables become Markdown."""

import codecs
import csv
import datetime
import io
import mimetypes
import re
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterator
from copy import copy
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple

from halluguard.errors import InputError

MAX_UNPACKED = 256 * 2**20  # bytes inside a Word or Excel file
MAX_CELLS = 5_000_000

_TOP_ROWS = 30  # of a table; its header is among them
_NUMBER = re.compile(r"\W*\d[\d\W]*")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_DAMAGED = "It is damaged, locked, or of another kind. Save its text in another file."
_OFFICE = "application/vnd.openxmlformats-officedocument"
_SUFFIXES = {f"{_OFFICE}.wordprocessingml.document": ".docx", f"{_OFFICE}.spreadsheetml.sheet": ".xlsx"}


class Document(NamedTuple):
    text: str
    unread: str = ""  # a sentence on any part that could not be read


def read_document(data: bytes, name: str, media_type: str = "") -> Document:
    """The media type, or else the name, tells the format. What is in none of ours is read as plain text."""
    media_type = media_type.partition(";")[0]
    suffix = _SUFFIXES.get(media_type) or mimetypes.guess_extension(media_type) or ""
    reader = READERS.get(suffix) or READERS.get(PurePath(name).suffix.lower())
    if reader is None:
        text = decode(data, name)
        return Document(text, "" if text.strip() else f"{name} is empty.")
    try:
        text, unread = reader(data)
    except Exception as error:  # each library has many kinds for a damaged file
        cause = error if isinstance(error, InputError) else _DAMAGED
        raise InputError(f"Cannot read {name}. {cause}") from error
    if not text.strip():
        return Document("", f"{name} holds no text. If it is a scan, run OCR on it first.")
    return Document(text, f"In {name}, {unread}" if unread else "")


def decode(data: bytes, name: str) -> str:
    """Unicode text, with plain line ends. An older encoding could only be guessed, so it is refused."""
    try:
        text = data.decode("utf-16" if data.startswith(_BYTE_ORDER_MARKS) else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text or text.startswith(r"{\rtf"):
        raise InputError(f"{name} is not text that can be read. Save it as UTF-8, PDF, DOCX or XLSX.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _pdf(data: bytes) -> Document:
    from pypdf import PdfReader

    pages = PdfReader(io.BytesIO(data)).pages
    texts = [page.extract_text().strip() for page in pages]
    scans = [str(index + 1) for index, text in enumerate(texts) if not text and len(pages[index].images)]
    unread = f"these pages are pictures, and were not read: {', '.join(scans)}." if scans else ""
    return Document("\n\n".join(filter(None, texts)), unread)


def _html(data: bytes) -> Document:
    from bs4.dammit import EncodingDetector

    is_declared = EncodingDetector.find_declared_encoding(data, is_html=True)
    return _markdown(data if is_declared else decode(data, "It"))


def _markdown(page: bytes | str) -> Document:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    soup = BeautifulSoup(page, "html.parser")
    for unseen in soup.select("script, style, template, noscript, svg, img, [hidden]"):
        unseen.decompose()
    for raised in soup.select("sup"):  # a power or a footnote must not join the number before it
        if str(raised.previous_element)[-1:].isdigit() and not raised.get_text()[:1].isalpha():
            raised.insert(0, "^")
    for table in soup.select("table:has([rowspan])"):
        _unmerge(table)
    converter = MarkdownConverter(
        heading_style="atx", table_infer_header=True, escape_asterisks=False, escape_underscores=False
    )
    return Document(converter.convert_soup(soup).strip())


def _unmerge(table: Any) -> None:
    """Repeat a cell in each row that it spans. Markdown has no such cells, so those beside it would shift."""
    spanning: dict[int, tuple[Any, int]] = {}  # by column: a cell, and the first row past it
    for number, row in enumerate(table.select(":scope > tr, :scope > * > tr")):
        own, column = deque(row.find_all(["td", "th"], recursive=False)), 0
        while (is_covered := spanning.get(column, (None, 0))[1] > number) or own:
            cell = copy(spanning[column][0]) if is_covered else own.popleft()
            if not is_covered:
                spanning[column] = cell, number + _span(cell, "rowspan")
            row.append(cell)
            column += _span(cell, "colspan")


def _span(cell: Any, attribute: str) -> int:
    return max(int(value), 1) if (value := cell.get(attribute, "")).isdecimal() else 1


def _docx(data: bytes) -> Document:
    import mammoth

    return _markdown(mammoth.convert_to_html(open_archive(data), convert_image=lambda _: []).value)


def _csv(data: bytes) -> Document:
    text = decode(data, "It")

    def rows(separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)

    def evenness(separator: str) -> tuple[int, int]:
        """How many of the first rows have one width, and that width."""
        widths = Counter(len(row) for row in islice(rows(separator), _TOP_ROWS) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    cells = [list(map(_one_line, row)) for row in rows(max(",;\t|", key=evenness))]
    return Document("\n\n".join(_tables(cells)))


def _xlsx(data: bytes) -> Document:
    from openpyxl import load_workbook

    values, formulas = (
        load_workbook(open_archive(data), read_only=True, data_only=only) for only in (True, False)
    )
    parts, cells, has_unsaved = [], 0, False
    for sheet, written in zip(values.worksheets, formulas.worksheets, strict=True):
        sheet.reset_dimensions()  # some programs store a wrong size
        written.reset_dimensions()
        rows = []
        for row, as_written in zip(sheet.rows, written.rows, strict=True):
            if (cells := cells + len(row) + 1) > MAX_CELLS:
                raise InputError(f"It has over {MAX_CELLS:,} cells. Split it.")
            pairs = zip(row, as_written, strict=True)
            has_unsaved |= any(
                a.value is None and a.data_type == "n" and b.data_type == "f" for a, b in pairs
            )
            rows.append([_cell(cell) for cell in row])
        if tables := list(_tables(rows)):
            parts += [f"## {sheet.title}", *tables]
    unread = "some formulas have no saved result. Open it in a spreadsheet program, and save it."
    return Document("\n\n".join(parts), unread if has_unsaved else "")


def _cell(cell: Any) -> str:
    """A value with the unit that its format shows."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in cell.number_format:
            return f"{value * 100:.13g}%"
        currency = re.search(r"[£€¥₹]|(?<!\[)\$", cell.number_format)
        return f"{currency[0] if currency else ''}{value:.15g}"
    return "" if value is None else _one_line(str(value))


def _one_line(cell: str) -> str:
    return " ".join(cell.split()).replace("|", r"\|")


def _tables(rows: list[list[str]]) -> Iterator[str]:
    """A sheet's rows as one table, under any title that stands above its header."""
    rows = [row for row in rows if any(row)]
    header = _header(rows)
    yield from (" ".join(filter(None, row)) for row in rows[:header])
    if rows := rows[header:]:
        used = sorted({index for row in rows for index, text in enumerate(row) if text})
        if len(rows) * len(used) > MAX_CELLS:
            raise InputError(f"It has over {MAX_CELLS:,} cells. Split it.")
        lines = [[row[index] if index < len(row) else "" for index in used] for row in rows]
        lines.insert(1, ["---"] * len(used))
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _header(rows: list[list[str]]) -> int:
    """The first row of several cells, unless it leaves columns unnamed that a row of names below it fills."""
    first = next((index for index, row in enumerate(rows) if sum(map(bool, row)) > 1), len(rows))
    filled = [{column for column, text in enumerate(row) if text} for row in rows[first : first + _TOP_ROWS]]
    counts = Counter(column for columns in filled for column in columns)
    common = sorted(column for column, count in counts.items() if 2 * count > len(filled))
    for index, columns in enumerate(filled, first):
        if columns.issuperset(common[1:]):  # the corner may be blank
            return first if any(map(_NUMBER.fullmatch, rows[index])) else index
    return first


def open_archive(data: bytes) -> io.BytesIO:
    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED:
        raise InputError(f"It unpacks to over {MAX_UNPACKED:,} bytes. Split it.")
    return io.BytesIO(data)


READERS: dict[str, Callable[[bytes], Document]] = {
    ".pdf": _pdf,
    ".docx": _docx,
    ".xlsx": _xlsx,
    ".csv": _csv,
    ".tsv": _csv,
    ".html": _html,
    ".htm": _html,
}
