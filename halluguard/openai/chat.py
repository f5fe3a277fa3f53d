"""Chat Completions. One exchange guards one choice."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from halluguard.errors import InputError, ModelError
from halluguard.hooks import (
    TOOL_CALL,
    TOP_LOGPROBS,
    Call,
    Citation,
    Copy,
    Other,
    Part,
    Released,
    Text,
    TokenReader,
    cite,
    moved,
    split_fields,
)
from halluguard.models.generators import Chunk, Prompt
from halluguard.models.generators.base import finish_of
from halluguard.openai.exchange import OR_SKIP, ApiExchange, has_several_answers, with_settings
from halluguard.openai.link import NOT_OPENAI, Json, Link
from halluguard.openai.pieces import added, joined_calls
from halluguard.report import Report

_KINDS = {"tool_calls": TOOL_CALL, "function_call": TOOL_CALL, "refusal": "refusal"}
_KINDS |= {"reasoning": "reasoning", "reasoning_content": "reasoning"}
# What Perplexity, OpenRouter and Azure add beside the choices. None of it quotes the answer.
_ABOUT_THE_REQUEST = ("citations", "search_results", "provider", "prompt_filter_results")


class ChatExchange(ApiExchange):
    """The `data` of a part is a piece of a choice, such as {"delta": {"role": "assistant"}}."""

    route, ending = "chat/completions", b"data: [DONE]\n\n"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.may_call_tool = bool(self.body.get("tools") or self.body.get("functions"))
        self._head: Json = {}  # the fields beside the choices that hold no text, such as the id
        self._unknown: Json = {}  # and those that might
        self._ending: Json = {"index": 0, "finish_reason": None}
        self._usages: dict[int, Json] = {}  # by attempt
        self._calls: list[Json] = []  # or their pieces, in a stream
        self._message: Json = {}  # of a whole reply, as the model wrote it
        self._role = {"role": "assistant"}  # for the first chunk
        self._usage_apart = False  # whether it came in a chunk of its own

    @staticmethod
    def messages_of(body: Json, link: Link) -> list[Any]:
        if "audio" in (body.get("modalities") or ()):
            raise InputError(f"Speech cannot be guarded. Ask for text. {OR_SKIP}")
        return body.get("messages") or []

    @staticmethod
    def request(body: Json, prompt: Prompt) -> Json:
        length = "max_completion_tokens" if "max_completion_tokens" in body else "max_tokens"
        logprobs = {"logprobs": True, "top_logprobs": TOP_LOGPROBS} if prompt.logprobs else {}
        return with_settings(body, prompt, prompt.limit_name or length) | logprobs

    @staticmethod
    def own_request(body: Json, prompt: Prompt) -> Json:
        return ChatExchange.request(body, prompt) | {"messages": prompt.as_turns()}

    @staticmethod
    def whole(reply: Json) -> Chunk:
        texts = [part.text for part in _content(reply["choices"][0]["message"]) if isinstance(part, Text)]
        return _counts(reply, reply["choices"][0], TokenReader(), "".join(texts))

    @staticmethod
    def split(replies: list[Json]) -> list[list[Json]]:
        """In a stream, what belongs to no choice goes with the last one, as the usage comes last."""
        answers: defaultdict[int, list[Json]] = defaultdict(list)
        for reply in replies:
            for place, choice in enumerate(reply.get("choices") or ()):
                answers[choice.get("index", place)].append(reply | {"choices": [choice]})
        if not answers:
            raise ModelError(NOT_OPENAI)
        answers[max(answers)] += [reply for reply in replies if not reply.get("choices")]
        return [answers[index] for index in sorted(answers)]

    @staticmethod
    def join(answers: list[Json]) -> Json:
        """A field that one answer had to drop may hold its text, so only those that all kept stay."""
        shared = {name: value for name, value in answers[0].items() if all(name in each for each in answers)}
        return shared | {"choices": [answer["choices"][0] for answer in answers]}

    def read(self, reply: Json) -> Iterator[Part]:
        if not (self.streams or reply.get("choices")):
            raise ModelError(NOT_OPENAI)
        head = {name: value for name, value in reply.items() if name not in ("choices", "usage")}
        free, unknown = split_fields(head)
        free |= {name: unknown.pop(name) for name in _ABOUT_THE_REQUEST if name in unknown}
        self._head = free | {name: value for name, value in self._head.items() if value}  # Azure starts blank
        self._unknown = self._unknown | unknown
        if reply.get("usage"):
            self._usages[self.attempt], self._usage_apart = reply["usage"], not reply.get("choices")
        choice = dict(next(iter(reply.get("choices") or ()), {}))
        yield _counts(reply, choice, self.tokens)
        message, delta = choice.pop("message", None), choice.pop("delta", None)
        self._message = self._message or message or {}
        yield from self._read_message((delta if self.streams else message) or {})
        asked = self.body.get("logprobs")  # in the legacy API, a number that may be 0
        if "logprobs" in choice and (asked is None or asked is False):  # the detector asked for them
            choice["logprobs"] = None
        free, unknown = split_fields(choice)
        kept = {"index": self._ending["index"]} if self.attempt else {}
        self._ending = free | self._ending | {k: v for k, v in free.items() if v is not None} | kept
        if unknown:
            yield Copy(unknown)

    def _read_message(self, message: Json) -> Iterator[Part]:
        given = {k: v for k, v in message.items() if v and k not in ("content", "annotations", "role")}
        free, unknown = split_fields(given)
        if "refusal" in unknown:
            free["refusal"] = unknown.pop("refusal")
        others = [Other({"delta": {name: value}}, _KINDS.get(name, "")) for name, value in free.items()]
        yield from (other for other in others if other.kind != TOOL_CALL)
        yield from _content(message)
        for annotation in message.get("annotations") or ():
            if "url_citation" in annotation:
                yield cite(annotation["url_citation"], None)
            else:
                yield Copy({"delta": {"annotations": [annotation]}})
        yield from (other for other in others if other.kind == TOOL_CALL)
        self._calls += given.get("tool_calls", ())
        if "function_call" in given:
            self._calls.append({"function": given["function_call"]})
        if unknown:
            yield Copy({"delta": unknown})

    def calls(self) -> list[Call]:
        return joined_calls(self._calls)

    def release(self, parts: list[Released]) -> list[Json]:
        return [self._chunk({"finish_reason": None} | self._piece(part)) for part in parts]

    def finish(self, parts: list[Released], report: Report) -> list[Json]:
        ending = dict(self._ending)
        if self.attempt:  # the model may have been stopped midway
            ending["finish_reason"] = ending["finish_reason"] or "stop"
        several = has_several_answers(self.body)  # a later choice may yet lose text that these fields hold
        beside = {} if self.changed or (several and self.streams) else dict(self._unknown)
        (ending if several else beside).update(self.metadata(report))
        if self._usages:
            beside["usage"] = reduce(added, self._usages.values())
        if self.streams:
            chunks = [*self.release(parts), self._chunk(ending)]
            chunks += [self._head | {"choices": []}] if self._usage_apart else []
            return [*chunks[:-1], chunks[-1] | beside]
        empty = {name: value for name, value in self._message.items() if not value}
        choice = reduce(added, map(self._piece, parts), {"delta": self._role | {"content": None} | empty})
        message = choice.pop("delta")
        if message["content"] is None and self.changed and not self.calls_tool():
            message["content"] = ""
        return [self._head | {"choices": [ending | choice | {"message": message}]} | beside]

    def _piece(self, part: Released) -> Json:
        if isinstance(part, Text):
            in_blocks = isinstance(self._message.get("content"), list) and not self.streams
            return {"delta": {"content": [{"type": "text", "text": part.text}] if in_blocks else part.text}}
        if isinstance(part, Citation):
            return {"delta": {"annotations": [{"type": "url_citation", "url_citation": moved(part)}]}}
        return part.data

    def _chunk(self, choice: Json) -> Json:
        delta, self._role = self._role | choice.get("delta", {}), {}
        return self._head | {"choices": [{"index": self._ending["index"]} | choice | {"delta": delta}]}


def _content(message: Json) -> Iterator[Text | Other]:
    """Mistral sends a list of blocks, with its reasoning among them."""
    content = message.get("content") or ""
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "text":
            yield Text(block["text"])
        else:
            yield Other({"delta": {"content": [block]}}, block["type"])


def _counts(reply: Json, choice: Json, reader: TokenReader, text: str = "") -> Chunk:
    usage = reply.get("usage") or {}
    tokens = reader.read((choice.get("logprobs") or {}).get("content"))
    counts = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    return Chunk(text, tokens, *counts, finish_of(choice.get("finish_reason")))
