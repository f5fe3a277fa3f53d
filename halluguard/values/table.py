"""One kind of table, whatever form its records came in."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property

from halluguard.text.words import stems
from halluguard.values.dates import MONTH

_NUMBER = re.compile(
    r"(?P<minus>[-−])?\+? ?(?P<sign>[$€£¥₹]|[A-Z]{3} )?(?P<digits>\d[\d,]{0,20}(?:\.\d+)?) ?"
    r"(?P<unit>%|[A-Za-z/]{0,12})"
)
PERIOD = re.compile(
    rf"\b(?:{MONTH}|(?:mon|tue|wed|thu|fri|sat|sun)(?:\w*day)?|week|[QHW]\d+|(?:FY|20)\d\d)\b", re.I
)
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9}
_NOT_AN_AMOUNT = re.compile(r"\b(?:id|no|number|code|zip|sku|last ?4|phone)$|^(?:year|week|month|day)$", re.I)
_NAMING = re.compile(r"\b(?:name|title)$", re.I)
_TOTAL = re.compile(r"(?:grand |sub)?totals?|sum", re.I)


class Table:
    """Rows of cells by column. Read its properties only once all the rows are in."""

    def __init__(self) -> None:
        self.rows: list[dict[str, str]] = []

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    @cached_property
    def names(self) -> list[str]:
        """What each row is called: its name if it has one, or else its first cells that tell rows apart."""
        labels = sorted(
            (c for c in self.columns if c not in self.amounts), key=lambda c: not _NAMING.search(c)
        )
        for columns in [*([c] for c in labels[:1]), labels[:2], self.columns[:1]]:
            names = [" ".join(_named(c, row.get(c, "")) for c in columns)[:50] for row in self.rows]
            if len(set(names)) == len(names):
                break
        return names

    @cached_property
    def amounts(self) -> dict[str, dict[int, float]]:
        """The columns of numbers in one unit, each by row. A row of totals is left out."""
        found = {}
        for column in self.columns:
            cells = {
                n: row[column] for n in self.body if (row := self.rows[n]).get(column, "unknown") != "unknown"
            }
            numbers = {n: match for n, cell in cells.items() if (match := _NUMBER.fullmatch(cell))}
            units = {m["unit"].rstrip("s") for m in numbers.values() if m["unit"] not in _SCALES} - {""}
            if len(numbers) > 0.7 * len(cells) and len(units) <= 1 and not _NOT_AN_AMOUNT.search(column):
                found[column] = {n: _value(match) for n, match in numbers.items()}
        return found

    @cached_property
    def body(self) -> list[int]:
        return [n for n, row in enumerate(self.rows) if not _TOTAL.fullmatch(next(iter(row.values()), ""))]

    @cached_property
    def is_series(self) -> bool:
        """Whether the rows are days, months or years."""
        return all(PERIOD.search(self.names[n]) for n in self.body)

    @cached_property
    def groups(self) -> dict[str, dict[str, list[int]]]:
        """For each column of a few repeated words, such as a status, the rows that have each."""
        found: dict[str, dict[str, list[int]]] = {}
        for column in (column for column in self.columns if column not in self.amounts):
            cells = Counter(self.rows[n].get(column, "") for n in self.body)
            if len(cells) <= min(12, 0.7 * len(self.body)) and "" not in cells:
                found[column] = {
                    cell: [n for n in self.body if self.rows[n].get(column) == cell] for cell in cells if cell
                }
        return found

    def rows_named(self, text: str, among: Collection[int]) -> list[int]:
        """The rows that a text names. In a large table, only those `among` are looked at."""
        words = stems(text)
        rows = range(len(self.rows)) if len(self.rows) <= 100 else among
        names = {n: stems(self.names[n]) for n in rows}
        holders = Counter(stem for name in names.values() for stem in name)
        telling = {
            n: {s: w for s, w in name.items() if holders[s] < max(len(names), 2)} for n, name in names.items()
        }
        shares = {
            n: sum(w for s, w in name.items() if s in words) / sum(name.values())
            for n, name in telling.items()
            if name
        }
        return [n for n, share in shares.items() if share >= max(0.3, 0.6 * max(shares.values()))]

    def columns_named(self, claim: str, around: str) -> list[str]:
        """The columns of numbers, those that the claim or the text around it speaks of first."""
        said, nearby = ({stem[:4] for stem in stems(text)} for text in (claim, around))

        def merit(column: str) -> float:
            words = {stem[:4] for stem in stems(column)}
            return (2 * len(words & said) + len(words & nearby)) / (len(words) + 1)

        return sorted(self.amounts, key=merit, reverse=True)


def _named(column: str, cell: str) -> str:
    return f"{column} {cell}" if cell.isdigit() else cell


def _value(match: re.Match[str]) -> float:
    size = float(match["digits"].replace(",", "")) * _SCALES.get(match["unit"], 1)
    return -size if match["minus"] else size
