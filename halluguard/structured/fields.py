"""The values in a JSON text, each with its place."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from halluguard.errors import InputError
from halluguard.evidence.cells import key_words, spoken
from halluguard.evidence.literals import CHARACTER, MAX_DEPTH, Container, Scalar, parse
from halluguard.structured.schema import Schema
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import unit_named

MAX_FIELDS = 10_000
_MOST_SIBLINGS = 100

_SCALE = re.compile(r" (?:in )?(thousand|million|billion)s?\b")
_ISO_DURATION = re.compile(r"P(?:T\d|\d+[YMWD])\w*")
_IN_CENTS = re.compile(r"\bin (?:cents|pence)\b|\b(?:smallest|minor) (?:currency )?unit", re.I)
_UNIT_FIRST = re.compile(r"(\w+) amount")

Value = str | int | float | bool | None


@dataclass(slots=True, eq=False)
class Record:
    """An object in the text. The plain values in its lists count as its own fields."""

    parent: "Record | None"
    label: str  # the words of the key that it stands under
    listed: bool  # it is an item of a list
    fields: list["Field"] = field(default_factory=list)


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """A plain value. It is written at `text[value_start:end]`, and with its key at `text[start:end]`."""

    path: str  # its JSON Pointer
    key: str  # as lower-case words; for an item of a list, the list's key
    value: Value
    start: int
    value_start: int
    end: int
    record: Record
    schema: Schema

    @property
    def wording(self) -> str:
        """The value as text, without JSON's quotes and constants."""
        if isinstance(self.value, bool):
            return "yes" if self.value else "no"
        if isinstance(self.value, float):
            return f"{self.value:.15g}"
        if isinstance(self.value, str) and _ISO_DURATION.fullmatch(self.value):
            return spoken("", self.value)[1]
        return "" if self.value is None else str(self.value)

    @property
    def statement(self) -> str:
        """The field as a list item would put it: "due date: 2025-04-03"."""
        key, value = self.key, self.wording
        if not isinstance(self.value, str):
            in_cents = "cents" not in key and _IN_CENTS.search(self.schema.description)
            key, value = spoken(f"{key} cents" if in_cents else key, value)
            if (measured := _UNIT_FIRST.fullmatch(key)) and unit_named(measured[1]):
                key = f"amount {measured[1]}"
            if scale := _SCALE.search(key):
                key, value = _SCALE.sub("", key), f"{value} {scale[1]}"
        elif re.fullmatch(r"[a-z]+(?:_[a-z]+)+|[A-Z]+(?:_[A-Z]+)+", value):
            value = value.lower().replace("_", " ")
        return f"{key}: {value}" if key else value

    @property
    def quantity(self) -> Quantity | None:
        """A number's value, with the unit in its key."""
        return next(reversed(find_quantities(self.statement, vague=True)), None)

    @property
    def is_item(self) -> bool:
        """Whether it stands in a list, and so has no key of its own."""
        return self.start == self.value_start

    @property
    def siblings(self) -> list["Field"]:
        """The first fields of its record, which may include itself."""
        return self.record.fields[:_MOST_SIBLINGS]

    def offsets(self, text: str) -> list[int]:
        """Where each character of a string stands in the JSON text, and where the last one ends."""
        characters = CHARACTER.finditer(text, self.value_start + 1, self.end - 1)
        return [*(character.start() for character in characters), self.end - 1]


def as_json(value: Any, name: str) -> str:
    """The JSON text of a dict, a list or a Pydantic model. A string must be JSON already, and is kept."""
    try:
        data = json.loads(value) if isinstance(value, str) else _plain(value)
        text = value if isinstance(value, str) else json.dumps(data, ensure_ascii=False)
    except (ValueError, RecursionError, PydanticSerializationError):
        data = None
    if not isinstance(data, dict | list):
        raise InputError(f"{name} is not an object or a list. Pass a dict, a list, a Pydantic model or JSON.")
    return text


def _plain(value: Any) -> Any:
    """Under the names that the schema gives, which are the ones that the model wrote."""
    return to_jsonable_python(dict(value) if isinstance(value, Mapping) else value, by_alias=True)


def read_fields(text: str, schema: Schema) -> list[Field]:
    """The fields of a JSON object or list, in order."""
    try:
        tree = parse(text)
    except InputError:
        raise InputError(f"The value is nested over {MAX_DEPTH} levels deep. Flatten it.") from None
    fields = list(_walk(text, tree, tree.start, "", "", Record(None, "", False), schema))
    if len(fields) > MAX_FIELDS:
        raise InputError(f"The value has over {MAX_FIELDS:,} fields. Check it in parts.")
    return fields


def words_of(key: str) -> str:
    return " ".join(key_words(key).lower().replace("-", " ").split())


def _walk(
    text: str, node: Scalar | Container, start: int, path: str, key: str, record: Record, schema: Schema
) -> Iterator[Field]:
    if isinstance(node, Scalar):
        value = json.loads(text[node.start : node.end])
        record.fields.append(Field(path, key, value, start, node.start, node.end, record, schema))
        yield record.fields[-1]
    elif node.keys is None:
        for index, item in enumerate(node.values):
            yield from _walk(text, item, item.start, f"{path}/{index}", key, record, schema.child(index))
    else:
        inner = Record(record, key, listed=path.rpartition("/")[2].isdigit())
        for name, item in zip(node.keys, node.values, strict=True):
            pointer = f"{path}/{name.text.replace('~', '~0').replace('/', '~1')}"
            yield from _walk(
                text, item, name.start, pointer, words_of(name.text), inner, schema.child(name.text)
            )
