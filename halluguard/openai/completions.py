"""The legacy Completions API. It is read as a chat whose one message is the prompt."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from halluguard.errors import InputError
from halluguard.hooks import Part, Released
from halluguard.models.generators import Chunk, Prompt
from halluguard.openai.chat import ChatExchange
from halluguard.openai.exchange import OR_SKIP
from halluguard.openai.link import Json, Link
from halluguard.report import Report

_ROOM = 1024  # tokens, for a request of ours; this API's default is 16


class CompletionsExchange(ChatExchange):
    route = "completions"
    resends = False  # a prompt has no place for feedback on an answer

    @staticmethod
    def messages_of(body: Json, link: Link) -> list[Any]:
        match body.get("prompt"):
            case str(text) | [str(text)] if not body.get("echo"):
                return [{"role": "user", "content": text}]
        raise InputError(
            f"A completion is guarded only for one prompt, as text and without `echo`. {OR_SKIP}"
        )

    @staticmethod
    def request(body: Json, prompt: Prompt) -> Json:
        return ChatExchange.request(body, replace(prompt, logprobs=False))

    @staticmethod
    def own_request(body: Json, prompt: Prompt) -> Json:
        text = "".join(f"{turn['content']}\n\n" for turn in prompt.as_turns())
        return {"max_tokens": _ROOM} | CompletionsExchange.request(body, prompt) | {"prompt": text}

    @staticmethod
    def whole(reply: Json) -> Chunk:
        return ChatExchange.whole(_as_chat(reply, "message"))

    def read(self, reply: Json) -> Iterator[Part]:
        return super().read(_as_chat(reply, "delta" if self.streams else "message"))

    def release(self, parts: list[Released]) -> list[Json]:
        return list(map(_as_completion, super().release(parts)))

    def finish(self, parts: list[Released], report: Report) -> list[Json]:
        return list(map(_as_completion, super().finish(parts, report)))


def _as_chat(reply: Json, field: str) -> Json:
    choices = [dict(choice) for choice in reply.get("choices") or ()]
    for choice in choices:
        choice[field] = {"content": choice.pop("text", "")}
    return reply | {"choices": choices}


def _as_completion(reply: Json) -> Json:
    for choice in reply["choices"]:
        message = choice.pop("message", None) or choice.pop("delta", {})
        choice.setdefault("text", message.get("content") or "")
    return reply
