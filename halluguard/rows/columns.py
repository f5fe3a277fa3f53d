"""Which column of a user's file holds which field of a row."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from halluguard.errors import InputError
from halluguard.rows.cells import Cell, read_cell, split_at_pipes
from halluguard.rows.dialects import plain_document
from halluguard.rows.logs import LOG_KEYS, find_answer, find_chat
from halluguard.rows.traces import TRACE_KEYS


def _within(sides: Iterable[str], *names: str) -> tuple[str, ...]:
    return tuple(f"{side}.{name}" for side in sides for name in names)


_INPUTS, _OUTPUTS = ("inputs", "input", "vars", "item"), ("outputs", "output")
_CHATS = ("messages", "conversation", "conversations", "turns")
_INNER_CHATS = _within(_INPUTS, *_CHATS)
_SOURCES = ("context", "retrieved_contexts", "contexts", "retrieval_context")
_QUESTIONS = ("prompt", "user_input", "question", "input", "query")
# Ours come first. Beside `response`, an `answer` is the expected one.
_NAMES = {
    "response": (
        *("response", "actual_output", "answer", *_OUTPUTS, "choices", "completion"),
        *_within(_OUTPUTS, "response", "answer", "output", "result", "text"),
        *("sample.output", "sample.output_text", "inputs.response", "item.response"),
    ),
    "context": (*_SOURCES, *_within(_INPUTS + _OUTPUTS, *_SOURCES, "documents", "source_documents")),
    "prompt": (*_QUESTIONS, *_within(_INPUTS, *_QUESTIONS)),
    "messages": (*_CHATS, "request", "body", "inputs", *_QUESTIONS, *_INNER_CHATS, "sample.input"),
    "id": ("id",),
}
_LABELS = (
    *("label", "spans", "sentences", "group", "task", "dataset"),
    *("must_flag", "must_keep", "kind", "paraphrases"),
)
_MAX_LISTED = 30
_LIKE_A_NAME = re.compile(r"(?=.{1,60}$)\S+(?: \S+){0,3}")  # an error must not quote somebody's answer


class Columns:
    """Finds fields by their usual names, in any case and spacing, or by the names in `mapping`."""

    def __init__(self, mapping: Mapping[str, str] | None = None, *, labels: bool = True) -> None:
        self.labels, self.mapping = labels, dict(mapping or {})
        if unknown := self.mapping.keys() - {*_NAMES, *_LABELS}:
            raise InputError(
                f'A row has no field "{min(unknown)}". Write FIELD=COLUMN, such as response=reply, with one '
                f"of these fields: {', '.join([*_NAMES, *_LABELS])}."
            )
        usual = _NAMES | {field: (field,) for field in _LABELS if labels}
        # A column that the user gave to one field is not also another's by its name.
        taken = set(map(_plain, self.mapping.values()))
        self._names = {
            field: [self.mapping[field]]
            if field in self.mapping
            else [name for name in names if _plain(name) not in taken]
            for field, names in usual.items()
        }
        every = [name for names in self._names.values() for name in names]
        self._known = {_plain(part) for name in every for part in (name, name.partition(".")[0])}
        self._chats = [self.mapping["messages"]] if "messages" in self.mapping else _CHATS + _INNER_CHATS

    def knows(self, column: str) -> bool:
        """Whether a field may come from this column."""
        return _plain(column) in self._known

    def needs(self, column: str) -> bool:
        """Whether leaving this column out could change a row."""
        return self.knows(column) or column in LOG_KEYS + TRACE_KEYS

    def holds_answers(self, columns: Iterable[Any]) -> bool:
        """Whether a header, or a record's keys, name a reply or a chat."""
        found = {_plain(column) for column in columns if isinstance(column, str)}
        names = [*self._names["response"], *self._chats]
        outer = [name.partition(".")[0] for name in self.mapping.values() if name in names]
        return not found.isdisjoint(map(_plain, names + outer))

    def find(self, columns: Iterable[Any], field: str) -> list[str]:
        """The columns that may hold a field, the likeliest first."""
        return _named(tuple(columns), tuple(self._names[field]))

    def pick(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        """Every field of a row. One that the record leaves out or blank is None."""
        return {field: self.value(record, field) for field in self._names}

    def value(self, record: Mapping[Any, Any], field: str) -> Any:
        found = {column: record[column] for column in self.find(record, field)}
        if field in self.mapping and not found:
            found = {self.mapping[field]: _nested(record, self.mapping[field])}
        if field == "context":
            return _context(
                found, any(_plain(c) == "actualoutput" for c in self.find(record, "response")[:1])
            )
        for column, value in found.items():
            value = _tidy(field, value)
            if field == "response":  # a blank answer must not be made up for by the expected one
                return find_answer(value, column)
            if field == "messages":
                value = find_chat(value) or None
            elif field == "prompt" and not self._is_prompt(column, value):
                continue
            if value is not None:
                return value
        return None

    def _is_prompt(self, column: str, value: Any) -> bool:
        """Under another name than ours, what is not text belongs to some other tool."""
        is_ours = "prompt" in self.mapping or _plain(column) == "prompt"
        return (is_ours or isinstance(value, str)) and not find_chat(value)


def unknown_columns(columns: Iterable[Any]) -> str:
    """What to tell someone whose header or record has no answers under a name that we know."""
    names = dict.fromkeys(islice(filter(_LIKE_A_NAME.fullmatch, _paths(columns)), _MAX_LISTED))
    found = f"The columns found are: {', '.join(names)}. " if names else ""
    return f"{found}Name the right one with --column response=NAME, or --column messages=NAME."


def _paths(columns: Iterable[Any]) -> Iterator[str]:
    """The names of the columns, or of the fields within them."""
    for name in columns:
        match columns[name] if isinstance(columns, Mapping) else None:
            case {**inner} if inner:
                yield from (f"{name}.{key}" for key in inner)
            case [{**inner}, *_]:
                yield from (f"{name}[].{key}" for key in inner)
            case _:
                yield str(name).strip()


def _context(found: Mapping[str, Any], is_deepeval: bool) -> Any:
    """DeepEval's `context` is the ideal evidence. What the model was given is its `retrieval_context`."""
    for column in sorted(found, key=lambda column: is_deepeval and _plain(column) == "context"):
        value, name = found[column], _plain(column)
        if isinstance(value, str) and name in ("contexts", "retrievedcontexts", "retrievalcontext"):
            value = Cell(value)  # a list by its name, which has been through a CSV file
        value = _tidy("context", value)
        if isinstance(value, str) and (name == "retrievalcontext" or (is_deepeval and name == "context")):
            return split_at_pipes(value)
        if value is not None:
            return list(map(plain_document, value)) if isinstance(value, list) else value
    return None


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    """One spelling for "Actual Output", "actualOutput" and "actual_output"."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


@lru_cache(maxsize=256)  # the rows of a file have the same few sets of columns
def _named(columns: tuple[Any, ...], names: tuple[str, ...]) -> list[str]:
    named = []
    for name in names:
        found = [column for column in columns if isinstance(column, str) and _plain(column) == _plain(name)]
        if len(found) > 1 and found.count(name) != 1:
            raise InputError(f"{len(found)} columns are named `{name}`. Rename all but one.")
        named += [name] if name in found else found
    return named


def _nested(record: Mapping[Any, Any], path: str) -> Any:
    """The value that a name such as `outputs.text` leads to."""
    value: Any = record
    for name in path.split("."):
        if not (isinstance(value, Mapping) and (found := _named(tuple(value), (name,)))):
            raise InputError(f"There is no column `{path}`. Check its name in --column.")
        value = value[found[0]]
    return value


def _tidy(field: str, value: Any) -> Any:
    """Undo what tables do to values: CSV makes all of them text, and pandas makes gaps NaN and 7 into 7.0."""
    if isinstance(value, Cell) or (field == "label" and isinstance(value, str)):
        return read_cell(field, str(value))
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return value
