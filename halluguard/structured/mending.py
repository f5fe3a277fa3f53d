"""A JSON text without the values that did not pass. All else in it stays as it was written."""

import json
from collections.abc import Mapping
from typing import Any

from halluguard.errors import HallucinationError
from halluguard.report import Report
from halluguard.structured.fields import Field, Value
from halluguard.structured.schema import Schema


def checked_value(report: Report) -> Any:
    """What `check_data` left of a value, as a dict or a list. If nothing fits the schema, this raises."""
    if not report.text:
        raise HallucinationError(report)
    return json.loads(report.text)


def mended(text: str, changes: Mapping[Field, Value], schema: Schema) -> str | None:
    """The text with these fields' new values, in the order of the text. None if the schema forbids that."""
    if any(value is None and not field.schema.allows_null for field, value in changes.items()):
        return None
    parts, position = [], 0
    for field, value in changes.items():
        parts += [text[position : field.value_start], json.dumps(value, ensure_ascii=False)]
        position = field.end
    result = "".join(parts) + text[position:]
    if schema.root and not schema.accepts(json.loads(result)) and schema.accepts(json.loads(text)):
        return None  # a shorter text may break `minLength`, and a null may break `uniqueItems`
    return result
