"""Joining what a chat completion sends in pieces."""

from typing import Any

from halluguard.hooks import Call
from halluguard.openai.link import Json


def added(one: Any, other: Any) -> Any:
    """Texts and lists are joined, counts are summed, and objects are added field by field."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one | {name: added(one.get(name), value) for name, value in other.items()}
    if other is None:
        return one
    return one + other if type(one) is type(other) and not isinstance(one, bool) else other


def joined_calls(pieces: list[Json]) -> list[Call]:
    """A new id begins a new call, since some servers give all of their calls the same index, or none."""
    calls: list[Json] = []
    latest: dict[object, Json] = {}  # by index
    for piece in pieces:
        call, function = latest.get(piece.get("index")), piece.get("function") or {}
        whole = "index" not in piece and "name" in function
        if call is None or whole or piece.get("id") not in (None, "", call["id"]):
            call = latest[piece.get("index")] = {"id": piece.get("id") or "", "name": "", "arguments": None}
            calls.append(call)
        call["name"] = call["name"] or function.get("name")
        call["arguments"] = added(call["arguments"], function.get("arguments"))
    return [Call(call["id"], call["name"], call["arguments"] or "{}") for call in calls if call["name"]]
