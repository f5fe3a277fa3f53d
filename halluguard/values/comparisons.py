"""True statements that compare a table's rows and columns, for a checker that can neither sort nor count."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from statistics import median

from halluguard.text.words import stems
from halluguard.values.scan import find_quantities
from halluguard.values.table import PERIOD, Table

_LISTED = 6  # rows in one statement
_BASELINE = re.compile(r"target|quota|budget|plan|goal|limit|capacity|forecast|prev|prior|last|reorder", re.I)


def comparisons(table: Table, rows: Sequence[int], columns: Sequence[str]) -> Iterator[str]:
    """Statements about some rows and columns, the likeliest to matter first."""
    ranked = [column for column in columns if len(set(table.amounts[column].values())) > 1]
    if ranked and table.is_series:
        yield _trend(table, ranked[0])
    if ranked:
        yield _ranking(table, ranked[0])
    pairs = [pair for pair in combinations(columns[:8], 2) if _are_alike(table, *pair)]
    yield from (_against(table, rows, *sorted(pair, key=table.columns.index)) for pair in pairs[:1])
    yield from (_places(table, row, ranked[:5]) for row in rows[:2] if len(ranked) > 1 and row in table.body)
    for column, groups in table.groups.items():
        yield f"{column}: " + ", ".join(
            f"{cell[:30]} in {len(found)} of {len(table.body)}" for cell, found in groups.items()
        )
    yield from (_ranking(table, column) for column in ranked[1:3])
    yield f"{len(table.body)} are listed"


def _ranking(table: Table, column: str) -> str:
    order = sorted(table.amounts[column], key=table.amounts[column].__getitem__, reverse=True)
    first, *middle, last = (f"{table.names[n]} {table.rows[n][column]}" for n in order)
    middle = middle if len(order) <= _LISTED else [*middle[:2], "...", middle[-1]]
    return f"{column}: highest {', then '.join([first, *middle])}, lowest {last}"


def _places(table: Table, row: int, columns: Sequence[str]) -> str:
    places = []
    for column in (column for column in columns if row in table.amounts[column]):
        values = table.amounts[column]
        above, below = (sum(sign * (v - values[row]) > 0 for v in values.values()) for sign in (1, -1))
        place = (
            "lowest"
            if not below
            else ("highest", "second highest", "third highest")[above]
            if above < 3
            else "low"
            if below < above
            else "middle"
        )
        places.append(f"the {'joint ' * (above + below + 1 < len(values))}{place} {column}")
    return f"{table.names[row]} has {', '.join(places)}"


def _trend(table: Table, column: str) -> str:
    values = table.amounts[column]
    order = list(values)
    ends = [find_quantities(table.names[n])[:1] for n in (order[0], order[-1])]
    first, last = ([part or 0 for q in end for part in (q.readings or [[q.value]])[0]] for end in ends)
    if first > last and first[0] > 1000:  # newest first
        order.reverse()
    moves = {new: (values[old], values[new]) for old, new in pairwise(order)}
    return f"{column} {_sides(table, moves, (), 'rose in', 'fell in', 'was flat in')}"


def _against(table: Table, rows: Sequence[int], base: str, other: str) -> str:
    if _BASELINE.search(other):
        base, other = other, base
    old, new = table.amounts[base], table.amounts[other]
    moves = {n: (old[n], new[n]) for n in old if n in new}
    return f"{other} is {_sides(table, moves, rows, f'above {base} for', f'below {base} for', 'equal for')}"


def _sides(table: Table, moves: dict[int, tuple[float, float]], first: Sequence[int], *words: str) -> str:
    """Which rows went up, went down and stayed, with the size of each move."""
    parts = []
    for word, sign in zip(words, (1, -1, 0), strict=True):
        rows = [n for n, (old, new) in moves.items() if (new > old) - (new < old) == sign]
        rows.sort(key=lambda n: (n not in first, -abs(moves[n][1] / (moves[n][0] or 1) - 1)))
        named = ", ".join(table.names[n] + _change(*moves[n]) for n in rows[: _LISTED - 2])
        parts += [f"{word} {len(rows)} of {len(moves)}: {named}"] if rows else []
    return "; ".join(parts)


def _change(old: float, new: float) -> str:
    return f" ({'up' if new > old else 'down'} {abs(new / old - 1):.0%})" if old and old != new else ""


def _are_alike(table: Table, one: str, other: str) -> bool:
    """Whether two columns measure one thing, such as two years' sales, or spending and its budget."""
    small, large = sorted(abs(median(table.amounts[column].values())) for column in (one, other))
    related = stems(one).keys() & stems(other).keys() or _BASELINE.search(one + other)
    return large <= small * (3 if related or PERIOD.search(one) else 1.3)
