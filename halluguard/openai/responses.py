"""The Responses API. A whole reply is read as the event that ends a stream."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from halluguard.errors import ModelError
from halluguard.hooks import (
    TOOL_CALL,
    TOP_LOGPROBS,
    Call,
    Copy,
    Other,
    Part,
    Released,
    Source,
    Text,
    TokenReader,
    cite,
    split_fields,
)
from halluguard.models.generators import Chunk, Prompt
from halluguard.openai.exchange import ApiExchange, with_settings
from halluguard.openai.link import NOT_OPENAI, Json, Link
from halluguard.openai.output import LOGPROBS, Block, Output, is_text, text_parts
from halluguard.openai.stored import RESULTS, earlier_items, instructions, prompt_sources, prompt_variables
from halluguard.report import Report

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_RUN_BY_THE_CALLER = ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch")
_CALLS = ("mcp_approval_request", *(f"{tool}_call" for tool in _RUN_BY_THE_CALLER))
_CUT = "The stream ended before its response did. Check the connection to the model, and ask again."


class ResponsesExchange(ApiExchange):
    """Text is in a block: the places of its item and of its part. Other parts hold an event and its item."""

    route = "responses"
    resends = False  # a second attempt would be another response, which the caller's next turn cannot name

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._output = Output(self.body.get("include") or ())
        self._taken = Counter[Block]()  # characters
        self._cited = Counter[Block]()
        self._done: dict[int, Json] = {}  # the items that are not messages
        self._ending: Json | None = None
        self._awaits_prompt = bool(self.body.get("prompt"))  # a stored one, which only the response shows

    @staticmethod
    def messages_of(body: Json, link: Link) -> list[Any]:
        given = body.get("input") or []
        given = given if isinstance(given, list) else [{"role": "user", "content": given}]
        return [*instructions(body), *prompt_variables(body), *earlier_items(body, link), *given]

    @staticmethod
    def request(body: Json, prompt: Prompt) -> Json:
        tools = [str(tool.get("type")) for tool in body.get("tools") or () if isinstance(tool, dict)]
        wanted = [field for name, field in RESULTS.items() if any(tool.startswith(name) for tool in tools)]
        body = with_settings(body, prompt, "max_output_tokens")
        if prompt.logprobs:
            body, wanted = body | {"top_logprobs": TOP_LOGPROBS}, [*wanted, LOGPROBS]
        return (
            body | {"include": list(dict.fromkeys([*(body.get("include") or ()), *wanted]))}
            if wanted
            else body
        )

    @staticmethod
    def own_request(body: Json, prompt: Prompt) -> Json:
        return ResponsesExchange.request(body, prompt) | {"input": prompt.as_turns(), "store": False}

    @staticmethod
    def whole(reply: Json) -> Chunk:
        parts, reader = [part for item in reply["output"] for _, part in text_parts(item)], TokenReader()
        texts = (Chunk(part["text"], reader.read(part.get("logprobs"))) for part in parts)
        return Chunk.joined([*texts, _counts(reply)])

    def read(self, reply: Json) -> Iterator[Part]:
        if not (self.streams or isinstance(reply.get("output"), list)):
            raise ModelError(NOT_OPENAI)
        event: Json = reply if self.streams else {"type": _ENDINGS[0], "response": reply}
        if self._awaits_prompt and (response := event.get("response")):
            self._awaits_prompt = False
            self.own_model.name_if_unnamed(response.get("model"))
            yield from prompt_sources(response)
        if event.get("type") in _ENDINGS:
            self._ending = event
            for place, item in enumerate(event["response"].get("output") or ()):
                yield from self._read_item(self._place(item.get("id"), place), item)
            yield _counts(event["response"])
        elif "response" in event:
            yield Other((event, None))
        elif event.keys() & {"item", "item_id", "output_index"}:
            name = event.get("item_id") or (event.get("item") or {}).get("id")
            yield from self._read_event(self._place(name, event.get("output_index")), event)
        else:
            yield Copy((event, None)) if split_fields(event)[1] else Other((event, None))

    def read_end(self) -> Iterator[Part]:
        if self._ending is None:
            raise ModelError(_CUT)
        return iter(())

    def _place(self, name: str | None, given: int | None) -> int:
        """llama.cpp gives an item no place, and some gateways give it a new id in each event."""
        places = self._output.places
        return places.setdefault(name or given, len(places) if given is None else given)

    def _read_event(self, place: int, event: Json) -> Iterator[Part]:
        kind, block = event["type"].removeprefix("response."), (place, event.get("content_index") or 0)
        if kind == "output_text.delta":
            self._output.deltas[block] = event
            yield from self._read_text(block, event["delta"], event.get("logprobs"))
        elif kind == "output_text.annotation.added":
            self._cited[block] += 1
            yield cite(event["annotation"], block)
        elif kind == "output_item.added":
            if (item := event.get("item") or {}).get("type") == "message":
                self._output.messages.add(place)
            yield Other((event, place), _kind(item), ends_text=True)
        else:
            if kind == "output_item.done":
                yield from self._read_item(place, event["item"])
            elif kind == "output_text.done":
                yield from self._read_part(block, event)
            elif kind == "content_part.done" and is_text(event["part"]):
                yield from self._read_part(block, event["part"])
            known = kind.startswith(("output_item.", "output_text.done", "refusal.")) or "part" in event
            yield (
                Other((event, place)) if known or place not in self._output.messages else Copy((event, place))
            )

    def _read_item(self, place: int, item: Json) -> Iterator[Part]:
        if item.get("type") == "message":
            if not any(self._taken[place, number] for number, _ in text_parts(item)):
                yield Other(({}, place), ends_text=True)
            for number, part in text_parts(item):
                yield from self._read_part((place, number), part)
        elif place not in self._done:
            self._done[place] = item
            yield Source(item)
            yield Other(({}, place), _kind(item))

    def _read_part(self, block: Block, part: Json) -> Iterator[Part]:
        """Whatever of a finished part the stream has not brought."""
        if rest := part["text"][self._taken[block] :]:
            yield from self._read_text(block, rest, None if self._taken[block] else part.get("logprobs"))
        for annotation in (part.get("annotations") or ())[self._cited[block] :]:
            self._cited[block] += 1
            yield cite(annotation, block)

    def _read_text(self, block: Block, text: str, logprobs: list[Json] | None) -> Iterator[Part]:
        self._taken[block] += len(text)
        yield Chunk("", self.tokens.read(logprobs))
        yield Text(text, block)

    def calls(self) -> list[Call]:
        items = [item for item in self._done.values() if item.get("type") == "function_call"]
        return [Call(item["call_id"], item["name"], item["arguments"] or "{}") for item in items]

    def release(self, parts: list[Released]) -> list[Json]:
        return self._output.events(parts)

    def finish(self, parts: list[Released], report: Report) -> list[Json]:
        assert self._ending
        events = self._output.events(parts, self._ending, changed=self.changed)
        events[-1]["response"] |= self.metadata(report)
        return events if self.streams else [events[-1]["response"]]


def _kind(item: Json) -> str:
    kind = item.get("type") or ""
    return TOOL_CALL if kind in _CALLS else "" if kind == "message" else kind


def _counts(response: Json) -> Chunk:
    usage, cut = response.get("usage") or {}, response.get("status") == "incomplete"
    counts = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    return Chunk("", (), *counts, "length" if cut else "stop")
