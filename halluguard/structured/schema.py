"""What a JSON Schema says of each place in a value."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote

from halluguard.errors import InputError

_TOOL_KEYS = ("function", "json_schema", "parameters", "input_schema", "schema")  # that wrap a schema
_SCHEMA_KEYS = ("properties", "items", "$ref", "anyOf", "oneOf", "allOf")


@dataclass(frozen=True, slots=True)
class Schema:
    """`options` are the alternatives that a value may follow here. With none, anything is allowed."""

    root: Mapping[str, Any]
    options: tuple[Mapping[str, Any], ...] = ()

    @classmethod
    def read(cls, given: Any) -> Self:
        """From JSON Schema, a Pydantic class, or a provider's description of a tool or a response format."""
        if hasattr(given, "model_json_schema"):
            given = given.model_json_schema()
        if not isinstance(given, Mapping | None):
            raise InputError(
                f"`schema` is of type {type(given).__name__}. Pass JSON Schema, or a Pydantic class."
            )
        root = given or {}
        while root.keys().isdisjoint(_SCHEMA_KEYS) and (inner := _wrapped(root)):
            root = inner
        return cls(root, tuple(_alternatives(root, root)))

    def child(self, key: str | int) -> "Schema":
        nodes = (_child(option, key) for option in self.options)
        return Schema(self.root, tuple(found for node in nodes for found in _alternatives(node, self.root)))

    @property
    def choices(self) -> list[Any]:
        """The values of its enum, without null."""
        listed = (option.get("enum", [option.get("const")]) for option in self.options)
        return [choice for choices in listed for choice in choices if choice is not None]

    @property
    def defaults(self) -> list[Any]:
        return [option["default"] for option in self.options if "default" in option]

    @property
    def description(self) -> str:
        return " ".join(str(option.get("description", "")) for option in self.options)

    @property
    def allows_null(self) -> bool:
        return not self.options or any(map(_allows_null, self.options))

    @property
    def text(self) -> str:
        """The whole schema, as the model read it."""
        return json.dumps(self.root, ensure_ascii=False, default=str) if self.root else ""

    def accepts(self, value: object) -> bool:
        """Whether a whole value is valid. With an empty registry, no reference is fetched."""
        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        validator = validator_for(self.root, Draft202012Validator)
        try:
            return validator(self.root, registry=Registry()).is_valid(value)
        except Unresolvable:
            return False


def _wrapped(description: Mapping[str, Any]) -> Mapping[str, Any] | None:
    return next((description[key] for key in _TOOL_KEYS if isinstance(description.get(key), Mapping)), None)


def _alternatives(node: Any, root: Any, seen: tuple[str, ...] = ()) -> Iterator[Mapping[str, Any]]:
    """The node with its references followed and its unions taken apart."""
    if not isinstance(node, Mapping):
        return
    shared = {key: node[key] for key in ("default", "nullable", "description") if key in node}
    members = [member for key in ("anyOf", "oneOf", "allOf") for member in node.get(key, ())]
    if (reference := node.get("$ref")) and reference not in seen:
        members.append(_resolve(reference, root))
        seen = (*seen, reference)
    for member in members:
        yield from ({**found, **shared} for found in _alternatives(member, root, seen))
    if not members or "properties" in node:
        yield node


def _resolve(reference: str, root: Any) -> Any:
    """Only a reference within the schema is followed."""
    node = root if reference.startswith("#") else None
    for step in unquote(reference).split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, Mapping) else None
    return node


def _child(option: Mapping[str, Any], key: str | int) -> Any:
    if isinstance(key, str):
        return option.get("properties", {}).get(key, option.get("additionalProperties"))
    leading = option.get("prefixItems", ())
    return leading[key] if key < len(leading) else option.get("items")


def _allows_null(option: Mapping[str, Any]) -> bool:
    if option.get("nullable"):  # OpenAPI's way, which Gemini uses
        return True
    types = option.get("type", "null")
    listed = option.get("enum", [option.get("const")])
    return "null" in ([types] if isinstance(types, str) else types) and None in listed
