"""Which record of a tool's result a value belongs to, and whether the call is about that record."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from halluguard.evidence.literals import Container, NotData, Scalar, parse
from halluguard.evidence.records import passage_snippets
from halluguard.structured.fields import Field, words_of
from halluguard.structured.sources import Source, shape
from halluguard.values.elapsed import as_date
from halluguard.values.scan import find_quantities


class Cell(NamedTuple):
    key: str  # see `same_key`
    value: str  # see `same_value`


@dataclass(slots=True, eq=False)
class Entry:
    """An object or a row in a source. The outermost holds the arguments of the call that returned it."""

    source: Source
    parent: "Entry | None"
    label: str = ""
    cells: list[Cell] = field(default_factory=list)
    children: list["Entry"] = field(default_factory=list)

    def within(self) -> Iterator["Entry"]:
        yield self
        for child in self.children:
            yield from child.within()

    def scope(self) -> set[Cell]:
        """What is said of it: its cells, those inside it, and those around it under other keys."""
        cells, outer = {cell for entry in self.within() for cell in entry.cells}, self.parent
        while outer:
            keys = {cell.key for cell in cells}
            cells |= {cell for cell in outer.cells if cell.key not in keys}
            outer = outer.parent
        return cells


@lru_cache(maxsize=4096)
def same_key(key: str) -> str:
    """One spelling for "item_id" and "itemIds"."""
    return words_of(key).removesuffix("s")


def same_value(value: str) -> str:
    """One spelling for "#W12" and "w12", and for 5 and 5.00."""
    value = value.lower().lstrip("#$€£")
    return value.rstrip("0").rstrip(".") if "." in value and value.replace(".", "", 1).isdigit() else value


def cell_of(argument: Field) -> Cell:
    return Cell(same_key(argument.key), same_value(argument.wording))


class Records:
    """The records in a call's sources. A source is parsed only once it is seen to hold a wanted value."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._texts = {s: f"{s.arguments} {s.text}".lower() for s in sources if s.role != "user"}
        self.of, self._by_value = cache(_read), cache(self._index)

    def holding(self, value: str) -> list[tuple[Entry, str]]:
        """Each entry with a cell of this value, and that cell's key."""
        sources = (source for source, text in self._texts.items() if value in text and not source.failed)
        return [found for source in sources for found in self._by_value(source).get(value, ())]

    def named_by(self, anchor: Cell) -> list[Entry]:
        """The entries that an argument identifies. They may call it just "id"."""
        keys = (anchor.key, anchor.key.rpartition(" ")[2])
        return [entry for entry, key in self.holding(anchor.value) if key in keys]

    def marks(self, argument: Cell, words: Sequence[str], *, is_item: bool) -> dict[str, set[str]]:
        """For an identifier and each other of its kind, the values that only its record has.

        The others are looked for beside it, and in the sources that have one of the `words`. Those of an
        item must stand beside it, unless it is no such item: a product's id, given as an item's.
        """
        value, found = argument.value, defaultdict[str, set[str]](set)
        keys, series = {key for _, key in self.holding(value)}, shape(value)
        kind = " ".join(argument.key.split()[-2:])
        words = [word for word in words if len(word) > 4 and not (is_item and kind in keys)]
        keys |= {kind} if keys else set()
        sources = (s for s, text in self._texts.items() if any(word in text for word in (value, *words)))
        for entry in (entry for source in sources for entry in self.of(source).within()):
            names = {v for k, v in entry.cells if k in keys and (len(v) == len(value) or shape(v) == series)}
            for name in names:
                found[name] |= {cell.value for cell in entry.cells} if len(names) == 1 else {name}
        owners = Counter(mark for marks in found.values() for mark in marks)
        return {name: {name, *(m for m in marks if owners[m] == 1)} for name, marks in found.items()}

    def strays(self, value: Cell, beside: Sequence[Cell]) -> bool:
        """Whether each record with a value has other values than the call under all the keys they share."""
        keys, values = {cell.key for cell in beside}, {cell.value for cell in beside}
        shared = [{c for c in entry.scope() if c.key in keys} for entry, _ in self.holding(value.value)]
        # The way back has the same two places, each under the other key.
        unlike = (len(s) > 1 and s.isdisjoint(beside) and {c.value for c in s} != values for s in shared)
        return bool(shared) and all(unlike)

    def _index(self, source: Source) -> dict[str, list[tuple[Entry, str]]]:
        found = defaultdict(list)
        for entry in self.of(source).within():
            for cell in entry.cells:
                found[cell.value].append((entry, cell.key))
        return found

    def misplaced(self, value: Cell, anchors: Sequence[Cell], call: set[Cell]) -> bool:
        """Whether a value belongs to another record of the kind that an anchor identifies, and only there.

        `anchors` are the identifiers beside the value, and `call` is all the arguments.
        """
        own = {anchor: self.named_by(anchor) for anchor in anchors}
        scopes = {anchor: [entry.scope() for entry in entries] for anchor, entries in own.items()}
        holders = self.holding(value.value)
        if {key for _, key in holders} & {anchor.key for anchor in anchors} - {value.key}:
            return False  # it names a second record of an anchor's kind, as the new item in an exchange does
        for anchor, said in ((anchor, set().union(*found)) for anchor, found in scopes.items() if found):
            if any(cell.value == value.value for cell in said):
                continue
            homes, keys = {entry.source for entry, _ in self.holding(anchor.value)}, {c.key for c in said}
            peers = [_peer(entry, anchor, own[anchor]) if key in keys else None for entry, key in holders]
            elsewhere = [holder for holder, peer in zip(holders, peers, strict=True) if peer is None]
            # A list of the user's cards vouches for a card. A catalogue does not put an item in an order.
            if any(key != value.key or entry.source in homes for entry, key in elsewhere):
                continue
            if any(peers) and not any(_is_meant(peer, anchor, call, said) for peer in peers if peer):
                return True
        return False


def _peer(entry: Entry, anchor: Cell, own: Iterable[Entry]) -> Entry | None:
    """The record that an entry is part of, or stands for, if that has an identifier of the anchor's kind."""
    keys = {cell.key for record in own for cell in record.cells if cell.value == anchor.value}
    around: Entry | None = entry
    while around and not any(cell.key in keys for cell in around.cells):
        around = around.parent
    listed = (child for child in entry.within() if any(cell.key in keys for cell in child.cells))
    return around or next(listed, None)


def _is_meant(peer: Entry, anchor: Cell, call: set[Cell], own: set[Cell]) -> bool:
    """Whether the call names that record too, or copies several of its fields, as of an address."""
    values = {cell.value for cell in peer.scope()} - {cell.value for cell in own}
    copied = {cell.key for cell in call if cell.value in values}
    names = {cell.value for cell in peer.cells if cell.key.endswith(anchor.key.rpartition(" ")[2])}
    return len(copied) > 2 or any(cell.value in names & values and cell.key == anchor.key for cell in call)


def _read(source: Source) -> Entry:
    passed = ((key, value) for key, value in source.arguments.items() if isinstance(value, str | int | float))
    root = Entry(source, None, cells=[Cell(same_key(key), same_value(str(value))) for key, value in passed])
    with suppress(NotData):
        if source.text.lstrip().startswith(("{", "[")):
            _add(root, "", parse(source.text))
            return root
    tables = {id(part.table): part.table for part in passage_snippets(source.text) if part.table}
    for row in (row for table in tables.values() for row in table.rows):
        cells = [Cell(same_key(key), same_value(_as_iso(value))) for key, value in row.items()]
        root.children.append(Entry(source, root, cells=cells))
    return root


def _as_iso(cell: str) -> str:
    """A table spells its dates out, and a call does not."""
    days = (
        as_date(quantity) for quantity in find_quantities(cell) if quantity.end - quantity.start == len(cell)
    )
    return str(next(days, None) or cell)


def _add(entry: Entry, key: str, node: Scalar | Container) -> None:
    if isinstance(node, Scalar):
        entry.cells.append(Cell(key, same_value(node.text)))
    elif node.keys is None:
        for item in node.values:
            _add(entry, key, item)
    else:
        entry.children.append(child := Entry(entry.source, entry, key))
        for name, item in zip(node.keys, node.values, strict=True):
            _add(child, same_key(name.text), item)
