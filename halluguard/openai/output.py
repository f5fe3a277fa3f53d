"""The events of the Responses API around the text that passed. Five kinds of them repeat the text."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from itertools import count
from typing import cast

from openai.types.responses import Response

from halluguard.hooks import Citation, Released, Text, moved, split_fields
from halluguard.openai.link import Json
from halluguard.openai.stored import RESULTS

Block = tuple[int, int]  # the place of an item in the output, and of a part in that item

LOGPROBS = "message.output_text.logprobs"

_NO_BLOCK, _LAST_PART = (-1, -1), 2**31


def is_text(part: Json) -> bool:
    return part.get("type") in ("output_text", "text")


def text_parts(item: Json) -> list[tuple[int, Json]]:
    parts = item.get("content") or () if item.get("type") == "message" else ()
    return [(number, part) for number, part in enumerate(parts) if is_text(part)]


class Output:
    """`included` names the optional fields that the caller asked for. The guard may have asked for more."""

    def __init__(self, included: Collection[str]) -> None:
        self.places: dict[object, int] = {}  # of items, by id
        self.messages: set[int] = set()  # the places that hold one
        self.deltas: dict[Block, Json] = {}  # an event that brought some of each block's text
        self._included = included
        self._shown: defaultdict[Block, str] = defaultdict(str)
        self._annotations: defaultdict[Block, list[Json]] = defaultdict(list)
        self._block = _NO_BLOCK  # that is being written
        self._waiting: deque[tuple[Json, int | None]] = deque()
        self._numbers = count()

    def events(
        self, parts: list[Released], ending: Json | None = None, *, changed: bool = True
    ) -> list[Json]:
        """The events that can go now. With the stream's `ending`, those are all that are left."""
        events = [event for part in parts for event in self._events_of(part)]
        if ending:
            self._block = (_LAST_PART, _LAST_PART)
            events += self._due()
            events.append(ending | {"response": self._response(ending["response"], changed)})
        return [event | {"sequence_number": next(self._numbers)} for event in events]

    def _events_of(self, part: Released) -> Iterator[Json]:
        if isinstance(part, Text):
            self._block = max(self._block, cast(Block, part.block or _NO_BLOCK))
            yield from self._due()
            self._shown[self._block] += part.text
            yield from self._about(self._block, "delta", delta=part.text, logprobs=[])
        elif isinstance(part, Citation):
            block = cast(Block, part.block)
            number = len(self._annotations[block])
            self._annotations[block].append(annotation := moved(part))
            yield from self._about(block, "annotation.added", annotation=annotation, annotation_index=number)
        elif part.data[0]:
            self._waiting.append(part.data)
            yield from self._due()

    def _about(self, block: Block, kind: str, **fields: object) -> Iterator[Json]:
        if delta := self.deltas.get(block):
            where: Json = {
                name: delta[name] for name in ("item_id", "output_index", "content_index") if name in delta
            }
            yield {"type": f"response.output_text.{kind}", **where, **fields}

    def _due(self) -> Iterator[Json]:
        """The guard may add to a block after its last sentence, so it stays open until another begins."""
        while self._waiting:
            event, place = self._waiting[0]
            number = _LAST_PART if "item" in event else event.get("content_index") or 0
            if place in self.messages and event["type"].endswith(".done") and (place, number) >= self._block:
                return
            self._waiting.popleft()
            yield self._event(event, place or 0, number)

    def _event(self, event: Json, place: int, number: int) -> Json:
        if event.get("response"):
            return event | {"response": self._response(event["response"], changed=True)}
        if event.get("item"):
            return event | {"item": self._item(place, event["item"])}
        if is_text(event.get("part") or {}):
            return event | {"part": self._part((place, number), event["part"])}
        return self._part((place, number), event) if event["type"] == "response.output_text.done" else event

    def _response(self, response: Json, changed: bool) -> Json:
        """A field that OpenAI does not define may repeat the text, as `output_text` does on some servers."""
        free = split_fields(response)[0]
        kept = {k: v for k, v in response.items() if not changed or k in free or k in Response.model_fields}
        items = enumerate(response.get("output") or ())
        output = [self._item(self.places.get(item.get("id") or place, place), item) for place, item in items]
        return kept | {"output": output} if output else kept

    def _item(self, place: int, item: Json) -> Json:
        if not (parts := text_parts(item)):
            unasked = (field.partition(".") for field in RESULTS.values() if field not in self._included)
            return item | {
                name: None for kind, _, name in unasked if kind == item.get("type") and name in item
            }
        content = list(item["content"])
        for number, part in parts:
            content[number] = self._part((place, number), part)
        same = all(content[number]["text"] == part["text"] for number, part in parts)
        return (item if same else split_fields(item)[0]) | {"content": content}

    def _part(self, block: Block, part: Json) -> Json:
        shown = self._shown[block]
        no_logprobs: Json = {"logprobs": []} if "logprobs" in part else {}
        if part.get("text") == shown:
            return part if LOGPROBS in self._included else part | no_logprobs
        annotations = {"annotations": list(self._annotations[block])} if "annotations" in part else {}
        return split_fields(part)[0] | {"text": shown} | annotations | no_logprobs
