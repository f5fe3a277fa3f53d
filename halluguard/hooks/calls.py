"""A reply's tool calls: their arguments as data, and how often a model may try one again."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

from pydantic import BaseModel

from halluguard.evidence.chat import translate
from halluguard.guard import Guard
from halluguard.structured import is_tool_error

_MOST_RETRIES = 2  # a model that was told twice and still guesses will go on guessing


@dataclass(frozen=True, slots=True)
class Call:
    """A complete call of one of the application's tools. `arguments` is a dict or its JSON."""

    id: str
    name: str
    arguments: Any


def retries(guard: Guard) -> int:
    """How often a model may try again after a stopped call, or after rejected structured output."""
    return min(_MOST_RETRIES, guard.repair.max_retries)


def out_of_retries(guard: Guard, messages: Sequence[Any]) -> bool:
    """Whether one tool was refused in too many turns in a row, since the user last spoke."""
    refused = Counter[object]()
    for role, together in groupby(translate(messages), attrgetter("role")):
        if role == "user":
            refused.clear()
        elif role == "tool":
            results = [(message.metadata.get("tool"), is_tool_error(message.text)) for message in together]
            stopped = {tool for tool, is_error in results if is_error}
            for tool, _ in results:
                if tool not in stopped:
                    del refused[tool]
            refused.update(stopped)
    return any(count > retries(guard) for count in refused.values())


def as_data(value: Any) -> Any:
    """A dict or a list, given as it is or as JSON. Anything else gives None."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, Mapping | list) else None


def swapped(data: Any, old: Any, new: str) -> Any:
    """Plain data with the JSON `new` wherever it held `old`. Providers keep arguments in several places."""
    if as_data(data) == old:
        return new if isinstance(data, str) else json.loads(new)
    if isinstance(data, BaseModel):
        return data.model_copy(update=swapped(dict(data), old, new))
    if isinstance(data, dict):
        return {key: swapped(item, old, new) for key, item in data.items()}
    return type(data)(swapped(item, old, new) for item in data) if type(data) in (list, tuple) else data
