"""Taking a model's replies apart, and building them again around the text that passed.

A reply has the text in `delta`, in `message` and in `raw`, and may have it in any other field. So each part
of a stream is built anew from what is known to be free of it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from llama_index.core.base.llms.types import CitationBlock, TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse
from pydantic import BaseModel

from halluguard.hooks import Citation, Other, Part, Released, Text, cite, moved, sources_in, without_text
from llama_index_halluguard.generator import Reply

THINKING = "thinking_delta"
_SIGNATURES = "thought_signatures"  # Gemini's, which are matched to the blocks by position


class Rebuilder:
    """The state of one reply. `read` may run in one thread while the rest runs in another."""

    def __init__(self, *, chat: bool, streams: bool, one_block: bool) -> None:
        empty = ChatResponse(message=ChatMessage(role="assistant")) if chat else CompletionResponse(text="")
        self.latest: Reply = empty
        self._chat, self._streams, self._one_block = chat, streams, one_block
        self._texts: dict[Hashable, str] = {}  # what is shown of each text block, in order
        self._cited: defaultdict[Hashable, list[Citation]] = defaultdict(list)
        self._citations_read = 0

    def read(self, reply: Reply, text: str) -> Iterator[Part]:
        """`text` is what is new of the answer."""
        self.latest, raw = reply, _fields(reply.raw)
        yield from sources_in(raw)
        if isinstance(reply, ChatResponse) and not (self._streams or self._one_block or self._texts):
            yield from self._read_blocks(reply, raw)
            return
        place = None if self._one_block else (raw.get("item_id"), raw.get("index"))  # OpenAI's, Anthropic's
        citations = [*_blocks(reply, CitationBlock), *getattr(reply, "citations", ()), *_annotations(reply)]
        yield from (_citation(item, place) for item in citations[self._citations_read :])
        self._citations_read = max(len(citations), self._citations_read)
        if text:
            self._texts.setdefault(place, "")
            yield Text(text, place)

    def _read_blocks(self, reply: Any, raw: dict[str, Any]) -> Iterator[Part]:
        sent = (block for block in map(_fields, raw.get("content") or ()) if block.get("type") == "text")
        place = None
        for position, block in enumerate(reply.message.blocks):
            if isinstance(block, CitationBlock):
                yield Citation(block, place)
            elif not isinstance(block, TextBlock):
                yield Other(None, ends_text=True)
            elif block.text:
                self._texts[place := position] = ""
                yield Text(block.text, place)
                yield from (_citation(item, place) for item in next(sent, {}).get("citations") or ())
        yield from (_citation(item, place) for item in _annotations(reply))

    def release(self, parts: list[Released]) -> Any:
        """A part with the text that may be shown, and the reasoning so far. Calls wait for the last part."""
        delta = "".join(part.text for part in parts if isinstance(part, Text))
        for part in parts:
            if isinstance(part, Text):
                place = part.block if part.block in self._texts else [None, *self._texts][-1]
                self._texts[place] = self._texts.get(place, "") + part.text
            elif isinstance(part, Citation):
                self._cited[part.block].append(part)
        reply, shown = self.latest, "".join(list(self._texts.values()))
        extra = {k: v for k, v in without_text(dict(reply.additional_kwargs)).items() if k != THINKING}
        if thinking := "".join(part.data for part in parts if isinstance(part, Other) and part.data):
            extra[THINKING] = thinking
        shared = {"delta": delta if self._streams else None, "raw": without_text(reply.raw)}
        if not (self._chat and isinstance(reply, ChatResponse)):
            return CompletionResponse(text=shown, additional_kwargs=extra, **shared)
        blocks = [*_blocks(reply, ThinkingBlock), *([TextBlock(text=shown)] if shown else [])]
        fields = {k: v for k, v in without_text(reply.message.additional_kwargs).items() if k != "tool_calls"}
        message = reply.message.model_copy(update={"blocks": blocks, "additional_kwargs": fields})
        return ChatResponse(message=message, additional_kwargs=extra, **shared)

    def finish(self, parts: list[Released], *, changed: bool) -> Any:
        """The last part. If the text came through as it was, so does all that may quote it."""
        last, original = self.release(parts), self.latest
        if isinstance(last, ChatResponse) and isinstance(original, ChatResponse):
            last.message = self._message(original.message, changed)
        if not changed:
            last.logprobs = original.logprobs
            last.additional_kwargs |= {k: v for k, v in original.additional_kwargs.items() if k != THINKING}
        kept = [moved(c) for cited in self._cited.values() for c in cited if isinstance(c.data, Mapping)]
        if changed and _annotations(original):
            last.additional_kwargs["annotations"] = kept
        cites = {"citations": kept} if changed and hasattr(original, "citations") else {}
        return original.model_copy(update=dict(last) | cites) if isinstance(original, type(last)) else last

    def _message(self, message: ChatMessage, changed: bool) -> ChatMessage:
        """Each block stays in its place, with its signature. Images and audio may repeat withheld text."""
        fields = without_text(message.additional_kwargs) if changed else dict(message.additional_kwargs)
        texts, signatures = iter(self._texts.values()), iter(fields.get(_SIGNATURES) or ())
        cited = [part.data for parts in self._cited.values() for part in parts]
        signed: list[tuple[Any, Any]] = []
        for block in message.blocks:
            signature = next(signatures, None)
            if isinstance(block, TextBlock):
                if text := block.text and next(texts, ""):
                    signed.append((TextBlock(text=text), signature))
            elif not changed or isinstance(block, ThinkingBlock | ToolCallBlock) or block in cited:
                signed.append((block, signature))
        signed += [(TextBlock(text=text), None) for text in texts if text]
        if _SIGNATURES in fields:
            fields[_SIGNATURES] = [signature for _, signature in signed]
        return message.model_copy(update={"blocks": [b for b, _ in signed], "additional_kwargs": fields})


def _fields(value: object) -> dict[str, Any]:
    return dict(value) if isinstance(value, BaseModel | Mapping) else {}


def _blocks(reply: Reply, kind: type) -> list[Any]:
    return [b for b in reply.message.blocks if isinstance(b, kind)] if isinstance(reply, ChatResponse) else []


def _annotations(reply: Reply) -> list[Any]:
    return reply.additional_kwargs.get("annotations") or []


def _citation(item: Any, place: Hashable) -> Citation:
    return Citation(item, place) if isinstance(item, CitationBlock) else cite(_fields(item), place)
