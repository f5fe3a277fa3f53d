"""Find tables that are laid out as text: Markdown, CSV, a database client's output, and HTML."""

import html
import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from halluguard.evidence.literals import Container, Scalar
from halluguard.text.reading import plain

_LINE = re.compile(r"[^\r\n]+|(?<=\n)(?=\r?\n)")
_RULE = re.compile(r"[-+=|:─┼ \t]*+")
_QUOTED = r'"(?:[^"]|"")*+"'
# For each delimiter, one cell and the delimiter after it. `csv` would give no offsets.
_CELLS = {
    "|": re.compile(r"((?:\\\||[^|])*+)\|?"),
    "\t": re.compile(r"([^\t]*+)\t?"),
    ",": re.compile(rf"({_QUOTED}|[^,]*+),?"),
    ";": re.compile(rf"({_QUOTED}|[^;]*+);?"),
    "  ": re.compile(r"((?:[^ ]| (?! ))*+) *+"),
}
_HEADER_CELL = re.compile(r"[^:=(){}]{0,40}(?:\([^()]{1,20}\))?(?<![.?!])")
_RUNNING_TEXT = re.compile(r"[,;] |(?<!\d{4})(?<=\d),\d")
_HTML_TAG = re.compile(r"<(/?)(table|tr|t[dh])\b[^<>]*+>", re.I)
_ANY_TAG = re.compile(r"<[^<>]*+>")
_SELECT = re.compile(r"\bselect\s+(?:distinct\s+)?(.{1,1500}?)\s+from\b", re.I | re.S)
_BRACKETS = re.compile(r"\([^()]*\)")

_Row = list[Scalar]


def find_grids(text: str) -> list[Container]:
    """Each table as a list of records, in order."""
    found: list[Container] = []
    for grid in sorted([*_html_tables(text), *_delimited(text)], key=lambda grid: grid.start):
        if not found or found[-1].end <= grid.start:
            found.append(grid)
    return found


def selected_columns(text: str) -> list[str]:
    """The names of the columns that the last SQL query in a text selects."""
    lists = _SELECT.findall(text.replace("\\n", " "))
    columns = lists[-1] if lists else ""
    while (flat := _BRACKETS.sub(lambda inner: f" {inner[0][1:-1].replace(',', ' ')} ", columns)) != columns:
        columns = flat
    names = (re.split(r"(?i)\sas\s|\.", column)[-1] for column in columns.split(",") if column)
    return [" ".join(re.findall(r"\w+", name)) for name in names]


def _records(start: int, end: int, header: _Row, rows: list[_Row]) -> Container:
    keys = [Scalar(-1, -1, cell.text[:80]) for cell in header]
    keys += [Scalar(-1, -1, "")] * (max(map(len, rows)) - len(keys))
    records = [Container(row[0].start, row[-1].end, keys[: len(row)], [*row]) for row in rows]
    return Container(start, end, None, [*records])


def _delimited(text: str) -> Iterator[Container]:
    lines, at = list(_LINE.finditer(text)), 0
    while at < len(lines):
        first, at = lines[at], at + 1
        for delimiter in (d for d in _CELLS if d in first[0].strip()):
            header = _cells(first, delimiter)
            following = (lines[n] for n in range(at, len(lines)))
            body = (
                list(takewhile(_fits(header, delimiter), following))
                if _heads(first, header, delimiter)
                else []
            )
            rows = [_cells(line, delimiter) for line in body if not _RULE.fullmatch(line[0])]
            if len(rows) >= (1 if delimiter == "|" or " " not in first[0] else 2):
                yield _records(first.start(), body[-1].end(), header, rows)
                at += len(body)
                break


def _heads(line: re.Match[str], header: _Row, delimiter: str) -> bool:
    """Whether a line is a row of short names, and no sentence with commas."""
    if len(header) < 2 + (delimiter == "  ") or (delimiter in ",;" and _RUNNING_TEXT.search(line[0])):
        return False
    if not any(cell.text for cell in header[1:]):  # "Dear Ana,"
        return False
    return line[0].lstrip().startswith("|") or all(_HEADER_CELL.fullmatch(cell.text) for cell in header)


def _fits(header: _Row, delimiter: str) -> Callable[[re.Match[str]], bool]:
    def fits(line: re.Match[str]) -> bool:
        if line[0].strip() and _RULE.fullmatch(line[0]):
            return True
        framed = delimiter == "|" and line[0].lstrip().startswith("|")
        return framed or len(_cells(line, delimiter)) == len(header)

    return fits


def _cells(line: re.Match[str], delimiter: str) -> _Row:
    text, (start, end) = line.string, line.span()
    if delimiter in ("|", "  "):
        start += len(line[0]) - len(line[0].lstrip().removeprefix("|"))
        end -= len(line[0]) - len(line[0].rstrip())
    matches = list(_CELLS[delimiter].finditer(text, start, max(start, end)))
    if len(matches) > 1 and (delimiter == "|" or not text.endswith(delimiter, start, end)):
        matches.pop()  # the pattern also matches nothing, at the end of the line
    return [Scalar(*match.span(1), _cell_text(match[1].strip())) for match in matches]


def _cell_text(written: str) -> str:
    if written[:1] == '"' == written[-1:]:
        return written[1:-1].replace('""', '"')
    return plain(written) if "*" in written or "`" in written else written


def _html_tables(text: str) -> Iterator[Container]:
    start, opened, rows = 0, None, list[_Row]()
    for tag in _HTML_TAG.finditer(text):
        closes, name = bool(tag[1]), tag[2].lower()
        if opened is not None and rows:
            words = html.unescape(_ANY_TAG.sub(" ", text[opened : tag.start()]))
            rows[-1].append(Scalar(opened, tag.start(), words.strip()))
        opened = tag.end() if name in ("td", "th") and not closes else None
        if name == "tr" and not closes:
            start = start if rows else tag.start()
            rows.append([])
        elif name == "table":
            if closes and len(filled := list(filter(None, rows))) > 1:
                yield _records(start, tag.end(), filled[0], filled[1:])
            rows = []
