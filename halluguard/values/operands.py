"""The few values that a sentence may have calculated with."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from halluguard.text.words import stems
from halluguard.values.arithmetic import MOMENTS, TOTAL, Operand, Pool
from halluguard.values.quantity import Quantity
from halluguard.values.scan import find_quantities
from halluguard.values.table import Table

POOL = 10  # values in one pool

_PERIOD = re.compile(r"\b(year|annu|quarter|month|week|da[iy]|hour|min|sec)", re.I)
_SAME_PERIOD = {"annu": "year", "dai": "day"}
_PER_PERIOD = {
    ("year", "month"): 12,
    ("year", "week"): 52,
    ("year", "day"): 365,
    ("year", "quarter"): 4,
    ("quarter", "month"): 3,
    ("week", "day"): 7,
    ("day", "hour"): 24,
    ("hour", "min"): 60,
    ("min", "sec"): 60,
}


class Selection(NamedTuple):
    """The part of a table that a sentence is about."""

    table: Table
    rows: Sequence[int]
    columns: Sequence[str]  # of numbers, the likeliest first


def conversions(claim: Quantity, text: str) -> list[Operand]:
    """How many of one period go into another, for the periods that a text mentions."""
    if claim.kind == "duration" and not claim.per:  # its operands are converted by their own units
        return []
    named = {_SAME_PERIOD.get(word, word) for word in _PERIOD.findall(text.lower())}
    counts = {count for periods, count in _PER_PERIOD.items() if named.issuperset(periods)}
    return [Operand(Quantity(0, 0, "number", n), str(n), constant=True) for n in sorted(counts)][:3]


def may_yield(claim: Quantity, fact: Quantity) -> bool:
    """Whether a value of the evidence could be an operand of the claim."""
    if fact.kind in ("ordinal", "version") or fact.noun in ("name", "id", "code", "zip", "identifier"):
        return False
    if claim.kind in MOMENTS:
        return fact.kind in ("duration", claim.kind)
    return claim.kind == "duration" or fact.kind not in MOMENTS


def aggregates(selection: Selection, claim: str, quantity: Quantity) -> Iterator[Operand]:
    """Counts, totals and means: of the whole table, of the rows named, and of each group that is named."""
    table, rows, columns = selection
    said = stems(claim).keys()
    sets = {
        "": table.body,
        **({f" of {' and '.join(table.names[n] for n in rows)}": rows} if 1 < len(rows) < 5 else {}),
    }
    for groups in table.groups.values():
        sets |= {f" for {cell}": found for cell, found in groups.items() if said & stems(cell).keys()}
    for name, members in sets.items():
        if not quantity.unit:
            yield _bare(len(members), f"the number listed{name}")
        for column in columns[:5] if len(members) > 1 else ():
            if values := [table.amounts[column][n] for n in members if n in table.amounts[column]]:
                yield _bare(sum(values), f"the total {column}{name}")
                yield _bare(sum(values) / len(values), f"the mean {column}{name}")
    for one, other in combinations(columns[:3], 2):  # quantities at their prices
        products = (value * table.amounts[other].get(n, 0) for n, value in table.amounts[one].items())
        yield _bare(sum(products), f"the total of {one} × {other}")


def table_pools(selection: Selection) -> Iterator[Pool]:
    """Each named row; those rows in each column; the totals; and if no row is named, whole columns."""
    table, rows, columns = selection
    totals = {column: _bare(sum(table.amounts[column].values()), f"total {column}") for column in columns}

    def cells(rows: Sequence[int], columns: Sequence[str]) -> list[Operand]:
        return [_cell(table, n, column) for n in rows for column in columns if n in table.amounts[column]]

    yield from (cells([n], columns[:6]) for n in rows[:3])
    compared = [rows[0] - 1, *rows] if len(rows) == 1 and table.is_series else rows[:4]
    if not rows and len(table.body) < POOL:
        compared = table.body
    yield from ([*cells(compared, [column]), totals[column]] for column in columns[:4] if rows)
    yield list(totals.values())[:6]
    yield from ([*cells(compared, [column]), totals[column]] for column in columns[:3] if not rows)


def _cell(table: Table, row: int, column: str) -> Operand:
    written = table.rows[row][column]
    found = find_quantities(f"{column}: {written}")
    bare = Quantity(0, 0, "number", table.amounts[column][row], key=column or "cell")
    return Operand(found[-1] if found and found[-1].unit else bare, f"{table.names[row]} {column} {written}")


def _bare(value: float, name: str) -> Operand:
    return Operand(Quantity(0, 0, "number", value, key=TOTAL), name)
