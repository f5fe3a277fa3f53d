"""Providers' citations, which point into the answer's text and must follow it when it is edited."""

from collections.abc import Hashable, Mapping
from typing import Any

from halluguard.hooks.parts import Citation, Source


def cite(item: Mapping[str, Any], block: Hashable) -> Citation:
    """A citation or an annotation in the form of OpenAI, Anthropic, Bedrock or LangChain."""
    if item.get("end_index") is not None:
        return Citation(item, block, (item.get("start_index") or 0, item["end_index"]))
    point = next((item[key] for key in ("file_index", "index") if key in item), None)
    point = (item.get("extras") or {}).get("index", point)
    return Citation(item, block, None if point is None else (point, point))


def moved(citation: Citation) -> dict[str, Any]:
    """The item of a released citation, with the offsets that its text now has."""
    item = dict(citation.data)
    if citation.span in (None, cite(item, None).span):
        return item
    assert citation.span
    start, end = citation.span
    if item.get("end_index") is not None:
        return item | {"start_index": start, "end_index": end}
    if "index" in (item.get("extras") or ()):
        return item | {"extras": {**item["extras"], "index": end}}
    return item | {"file_index" if "file_index" in item else "index": end}


def sources_in(reply: Mapping[str, Any]) -> list[Source]:
    """What may hold results of the provider's own tools, in a reply or an event of its SDK."""
    match reply:
        case {"object": "response", "output": list(items)}:
            return list(map(Source, items))
        case {"type": "response.output_item.done", "item": item}:
            return [Source(item)]
        case {"type": "message", "content": content}:  # Anthropic's
            return [Source({"role": "assistant", "content": content})]
        case {"grounding_metadata": grounding} if grounding:
            return [Source({"role": "assistant", "grounding_metadata": grounding})]
    return []


def regrounded(grounding: Mapping[str, Any], shown: str) -> dict[str, Any]:
    """Gemini's grounding for the text that is left. Its supports quote the answer, and count bytes."""
    supports, text = [], shown.encode(errors="replace")
    for support in grounding.get("grounding_supports") or ():
        quoted = ((support.get("segment") or {}).get("text") or "").encode(errors="replace")
        if quoted and (start := text.find(quoted)) >= 0:
            span = {"start_index": start, "end_index": start + len(quoted)}
            supports.append({**support, "segment": support["segment"] | span})
    return {**grounding, "grounding_supports": supports}
