"""Which column of a user's file holds which field of a row."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from halluguard.errors import InputError
from halluguard.rows.cells import Cell, read_cell, split_at_pipes

# Ours, then those of RAGAS and DeepEval. Beside `response`, an `answer` is the expected one.
_NAMES = {
    "response": ("response", "actual_output", "answer"),
    "context": ("context", "retrieved_contexts", "contexts", "retrieval_context"),
    "prompt": ("prompt", "user_input", "question", "input"),
    "id": ("id",),
}
_LABELS = (
    *("label", "spans", "sentences", "group", "task", "dataset"),
    *("must_flag", "must_keep", "kind", "paraphrases"),
)


class Columns:
    """Finds fields by their usual names, in any case and spacing, or by the names in `mapping`."""

    def __init__(self, mapping: Mapping[str, str] | None = None, *, labels: bool = True) -> None:
        self.labels = labels
        self._mapping = dict(mapping or {})
        if unknown := self._mapping.keys() - {*_NAMES, *_LABELS}:
            raise InputError(
                f'A row has no field "{min(unknown)}". Write FIELD=COLUMN, such as response=reply, with one '
                f"of these fields: {', '.join([*_NAMES, *_LABELS])}."
            )
        usual = _NAMES | {field: (field,) for field in _LABELS if labels}
        # A column that the user gave to one field is not also another's by its name.
        taken = set(map(_plain, self._mapping.values()))
        self._names = {
            field: [self._mapping[field]]
            if field in self._mapping
            else [n for n in names if _plain(n) not in taken]
            for field, names in usual.items()
        }
        self._known = {
            _plain(part) for names in self._names.values() for n in names for part in (n, n.partition(".")[0])
        }

    def knows(self, column: str) -> bool:
        """Whether a field may come from this column."""
        return _plain(column) in self._known

    def find(self, columns: Iterable[Any], field: str) -> list[str]:
        """The columns that may hold a field, the likeliest first."""
        return [column for name in self._names[field] for column in _named(columns, name)]

    def pick(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        """Every field of a row. One that the record leaves out or blank is None."""
        return {field: self.value(record, field) for field in self._names}

    def value(self, record: Mapping[Any, Any], field: str) -> Any:
        columns = self.find(record, field)
        if field in self._mapping and not columns:
            return _tidy(field, _nested(record, self._mapping[field]))
        if field == "response":
            columns = columns[:1]  # a blank answer must not be made up for by the expected one
        if field == "context":
            return self._context(record, columns)
        for column in columns:
            value = _tidy(field, record[column])
            # Under another name than ours, a prompt that is not text belongs to some other tool.
            ours = field != "prompt" or _plain(column) == _plain(self._names[field][0])
            if value is not None and (ours or isinstance(value, str)):
                return value
        return None

    def _context(self, record: Mapping[Any, Any], columns: list[str]) -> Any:
        """DeepEval's `context` is the ideal evidence. What the model was given is its `retrieval_context`."""
        deepeval = list(map(_plain, self.find(record, "response")[:1])) == ["actualoutput"]
        for column in sorted(columns, key=lambda column: deepeval and _plain(column) == "context"):
            value, name = record[column], _plain(column)
            if isinstance(value, str) and name in ("contexts", "retrievedcontexts", "retrievalcontext"):
                value = Cell(value)  # a list by its name, which has been through a CSV file
            value = _tidy("context", value)
            if isinstance(value, str) and (name == "retrievalcontext" or (deepeval and name == "context")):
                return split_at_pipes(value)
            if value is not None:
                return value
        return None


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    """One spelling for "Actual Output", "actualOutput" and "actual_output"."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def _named(columns: Iterable[Any], name: str) -> list[str]:
    found = [column for column in columns if isinstance(column, str) and _plain(column) == _plain(name)]
    if len(found) > 1 and found.count(name) != 1:
        raise InputError(f"{len(found)} columns are named `{name}`. Rename all but one.")
    return [name] if name in found else found


def _nested(record: Any, path: str) -> Any:
    """The value that a name such as `outputs.text` leads to."""
    for name in path.split("."):
        if not (isinstance(record, Mapping) and (found := _named(record, name))):
            raise InputError(f"There is no column `{path}`. Check its name in --column.")
        record = record[found[0]]
    return record


def _tidy(field: str, value: Any) -> Any:
    """Undo what tables do to values: CSV makes all of them text, and pandas makes gaps NaN and 7 into 7.0."""
    if isinstance(value, Cell) or (field == "label" and isinstance(value, str)):
        return read_cell(field, str(value))
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return value
