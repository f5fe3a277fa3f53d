"""Data as snippets of evidence. A record's short fields stay together, so records are not mixed up."""

import re
from collections.abc import Sequence
from dataclasses import replace

from halluguard.evidence.cells import key_words, spoken, timetable
from halluguard.evidence.grids import find_grids, selected_columns
from halluguard.evidence.literals import CHARACTER, Container, NotData, Scalar, parse
from halluguard.evidence.snippets import Snippet, prose_snippets
from halluguard.values.table import Table
from halluguard.values.units import named_currency

_LINE_CHARACTERS = 220  # of fields in one snippet; a longer string is read as prose
_LABEL_CHARACTERS = 120
_OPENS_DATA = re.compile(r"""(?:^|[:=])[ \t]*+(?=\{\s*["']|\[\s*[{\[(])""", re.M)
_LINE_END = re.compile(r"[ \t.,;]*(?:[\r\n]|\Z)")
_COLUMN_KEYS = ("columns", "cols", "headers", "header", "fields", "column_names")

_Path = tuple[str, ...]


def passage_snippets(text: str, query: str = "") -> list[Snippet]:
    """Cut any passage into snippets. `query` may hold the SQL that names the columns of its rows."""
    if (whole := record_snippets(text, query)) is not None:
        return whole
    reader = _Reader(text, query)
    prose, found = text, list[Snippet]()
    for find in (_embedded_data, find_grids):
        parts, done = list[str](), 0
        for block in find(prose):
            found += reader.read(block, (_caption(text, block.start),))
            parts += prose[done : block.start], " " * (block.end - block.start - 1), "\n"
            done = block.end
        prose = "".join(parts) + prose[done:]  # with blanks in place of what was read, to keep the offsets
    return sorted([*found, *prose_snippets(prose.rstrip())], key=lambda snippet: snippet.start)


def record_snippets(text: str, query: str = "") -> list[Snippet] | None:
    """Read `text` as one object or list, or return None if it is not one."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        data = parse(text)
    except NotData:
        return None
    if not isinstance(data, Container) or text[data.end :].strip():
        return None
    return sorted(_Reader(text, query).read(data, ()), key=lambda snippet: snippet.start)


def _embedded_data(text: str) -> list[Container]:
    """Objects and lists that take up the rest of a line, as after "SQLResult:"."""
    found, position = [], 0
    while opening := _OPENS_DATA.search(text, position):
        try:
            data = parse(text, opening.end())
        except NotData as error:
            position = max(error.position, opening.end() + 1)
            continue
        if isinstance(data, Container) and _LINE_END.match(text, data.end):
            found.append(data)
        position = data.end
    return found


def _caption(text: str, start: int) -> str:
    """The short line that introduces a block."""
    line = text[max(0, start - _LABEL_CHARACTERS) : start].rstrip().rpartition("\n")[2].strip("#*: \t")
    return line if len(line) < 80 and not line.startswith("`") and not line.endswith((".", ";")) else ""


class _Reader:
    """Turns the data in one passage into snippets, and each list of like records into a table too."""

    def __init__(self, text: str, query: str) -> None:
        self._text, self._query = text, query
        self._currency = named_currency(text)

    def read(self, node: Container, path: _Path, columns: Sequence[Scalar] = ()) -> list[Snippet]:
        return self._walk(node, path, columns)[0]

    def _walk(
        self, node: Container, path: _Path, columns: Sequence[Scalar]
    ) -> tuple[list[Snippet], dict[str, str]]:
        """The snippets of a container, and its short fields with those of the objects inside it."""
        fields: list[Snippet] = []
        nested: list[Snippet] = []
        cells: dict[str, str] = {}
        children = self._named_rows(node, columns) if node.keys is None else node.values
        columns = _column_names(node)
        table = Table() if _are_rows(node, children) else None
        for position, value in enumerate(children):
            name = node.keys[position] if node.keys else None
            key = key_words(name.text[:_LINE_CHARACTERS]) if name else ""
            if name and len(name.text) > _LINE_CHARACTERS:  # a text used as a key, such as a question
                nested += self._long_string(name, _label(path))
            # A record's first field, usually its name or id, tells its children from those of its siblings.
            owner = fields[0].text if fields and path and name else ""
            inner = (*path, f"({owner[:60]}) {key}" if owner and not path[-1] else key)
            start = name.start if name and name.start >= node.start else value.start
            if isinstance(value, Scalar) and len(value.text) > _LINE_CHARACTERS:
                nested += self._long_string(value, _label(inner))
            elif isinstance(value, Scalar):
                key, cells[key] = spoken(key, value.text, self._currency)
                if cells[key]:
                    fields.append(Snippet(start, value.end, f"{key}: {cells[key]}" if key else cells[key]))
            elif not value.values:
                fields += [Snippet(start, value.end, f"{key}: none")] if name else []
            elif value.values is not columns:
                found, row = self._walk(value, inner, columns)
                if table is not None:
                    found = [s if s.table else replace(s, table=table, row=len(table.rows)) for s in found]
                    table.rows.append({"name": key} | row if name else row)
                elif name and value.keys:
                    cells |= {f"{key} {child}": cell for child, cell in row.items()}
                nested += found
        if path and len(fields) == len(children) > 1 and (week := timetable(path[-1], cells)):
            fields = [Snippet(fields[0].start, fields[-1].end, week)]
        in_list = node.keys is not None and path[-1:] == ("",)
        return _lines(fields, _label(path), named=in_list) + nested, cells

    def _named_rows(self, rows: Container, columns: Sequence[Scalar]) -> list[Scalar | Container]:
        """Give bare rows their columns' names: from beside them, or else from the SQL query."""
        first = rows.values[0] if rows.values else None
        if not isinstance(first, Container) or first.keys is not None:
            return rows.values
        width = len(first.values)
        if len(columns) != width:
            before = self._text[max(0, rows.start - 2000) : rows.start]
            names = selected_columns(before) or selected_columns(self._query)
            names = names if len(names) == width else [f"column {n}" for n in range(1, width + 1)]
            columns = [Scalar(-1, -1, name) for name in names]
        return [
            row._replace(keys=list(columns))
            if isinstance(row, Container) and row.keys is None and len(row.values) == width
            else row
            for row in rows.values
        ]

    def _long_string(self, value: Scalar, label: str) -> list[Snippet]:
        """Cut a string into snippets, with offsets into its escaped form."""
        start = value.start + (self._text[value.start] in "\"'")
        offsets = [match.start() for match in CHARACTER.finditer(self._text, start, value.end)]
        offsets += [value.end] * (len(value.text) + 1 - len(offsets))
        return [
            replace(snippet, start=offsets[snippet.start], end=offsets[snippet.end], label=label)
            for snippet in prose_snippets(value.text)
        ]


def _column_names(node: Container) -> Sequence[Scalar]:
    """The list of names beside a query's rows."""
    lists = [value for value in node.values if isinstance(value, Container) and value.values]
    widths = {len(rows.values[0].values) for rows in lists if isinstance(rows.values[0], Container)}
    for key, value in zip(node.keys or (), node.values, strict=False):
        if key.text in _COLUMN_KEYS and isinstance(value, Container) and len(value.values) in widths:
            return value.values if all(isinstance(v, Scalar) for v in value.values) else ()  # type: ignore[return-value]
    return ()


def _are_rows(node: Container, children: Sequence[Scalar | Container]) -> bool:
    """Whether these are a list of objects, or an object whose values are objects with the same first key."""
    firsts = {c.keys[0].text if isinstance(c, Container) and c.keys else None for c in children}
    return None not in firsts and (node.keys is None or (len(firsts) == 1 and len(children) > 1))


def _label(path: _Path) -> str:
    """The path without repeated words, which would only cost tokens: "reviews (stars: 5) text"."""
    seen: set[str] = set()

    def once(word: re.Match[str]) -> str:
        repeated = word[0] in seen
        seen.add(word[0])
        return "" if repeated else word[0]

    return re.sub(r"\b[a-z]+ ", once, " ".join(filter(None, path)))[-_LABEL_CHARACTERS:]


def _lines(fields: list[Snippet], label: str, *, named: bool) -> list[Snippet]:
    """Join fields into lines. Each further line of a record in a list repeats the record's first field."""
    lines: list[list[Snippet]] = []
    room = 0
    for field in fields:
        if len(field.text) > room:
            lines.append([replace(field, text=fields[0].text[:60])] if lines and named else [])
            room = _LINE_CHARACTERS
        lines[-1].append(field)
        room -= len(field.text) + 2
    return [Snippet(line[0].start, line[-1].end, ";\n".join(f.text for f in line), label) for line in lines]
