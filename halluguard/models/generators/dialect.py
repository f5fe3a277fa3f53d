"""What to send to a given server: they all speak OpenAI's API, and each refuses different parts of it."""

import re
from collections.abc import Mapping
from typing import Any

from halluguard.errors import InputError
from halluguard.models.generators.base import Prompt
from halluguard.models.generators.failures import is_too_long
from halluguard.models.generators.logprobs import TOP_LOGPROBS
from halluguard.models.generators.refusals import complaint_in, named
from halluguard.models.generators.server import OPENAI, Server
from halluguard.text.quoting import inert

_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
_CONTINUING = ("vllm", "llamacpp")
_MAX_REPLIES = 8
_MAX_STOPS = 4
_OPTIONAL = ("stop", "seed", "stream_options")  # `refusals` has those that every kind of model is sent
_RESERVED = {
    "model",
    "messages",
    "stream",
    "n",
    "temperature",
    "seed",
    "logprobs",
    "top_logprobs",
    *_CONTINUE,
}
_NOT_TEXT = {"tools", "functions", "response_format", "structured_outputs", "grammar", "json_schema"}
_LONG_PROMPT = 8192  # characters; a shorter one fits any of Ollama's default windows
_CHARACTERS_PER_TOKEN = 8  # twice what prose has


class Dialect:
    """Builds requests, and learns from a refusal what to leave out of later ones."""

    def __init__(self, server: Server, continuation: bool | None, options: Mapping[str, Any]) -> None:
        if reserved := _RESERVED & set(options):
            raise InputError(
                f"`options` holds {', '.join(sorted(reserved))}, which the generator sets itself."
            )
        if unfit := _NOT_TEXT & set(options):
            raise InputError(
                f"`options` holds {', '.join(sorted(unfit))}, and this generator writes only text. Make that "
                "call yourself, and pass its stream to `guard.stream`."
            )
        self._server, self._options = server, dict(options)
        self._continuation = continuation
        self._refused = set[str]()
        self._limit_name = "max_completion_tokens" if server.url == OPENAI else "max_tokens"
        self._replies = _MAX_REPLIES
        self.caps_samples = True  # until a sample's cap has gone on reasoning

    def continues(self, model: str) -> bool:
        """Whether the server writes on from an open reply. To ask for the rest is safe on any server."""
        if self._continuation is not None:
            return self._continuation
        ignores = "gpt-oss" in model  # vLLM renders its chats by other code, which closes every message
        return not ignores and "prefill" not in self._refused and self._server.software() in _CONTINUING

    def replies(self) -> int:
        """How many replies one request may ask for. Other servers ignore `n`, or refuse it."""
        return self._replies if self._server.url == OPENAI or self._server.software() in _CONTINUING else 1

    def body(self, prompt: Prompt, model: str, count: int, seed: int | None) -> dict[str, Any]:
        """Arguments for `chat.completions.create`. Replies are always streamed: a stream shows where it
        was cut, and holds only new text, while a whole reply from llama.cpp repeats the prefix."""
        continuing = bool(prompt.prefix) and self.continues(model)
        opened = [*prompt.messages, {"role": "assistant", "content": prompt.prefix}]
        fields = {
            prompt.limit_name or self._limit_name: prompt.max_tokens,
            "temperature": prompt.temperature,
            "stop": list(prompt.stop[:_MAX_STOPS]) or None,
            "seed": seed,
            "n": count if count > 1 else None,
            "stream_options": {"include_usage": True},
            **({"logprobs": True, "top_logprobs": TOP_LOGPROBS} if prompt.logprobs else {}),
            **(_CONTINUE if continuing else {}),
        }
        given = {name: x for name, x in fields.items() if x is not None and name not in self._refused}
        messages = [_defused(message) for message in (opened if continuing else prompt.as_turns())]
        return {"model": model, "messages": messages, "stream": True, "extra_body": self._options | given}

    def learn(self, error: Any, body: Mapping[str, Any]) -> bool:
        """Whether the server refused a part of this request that we can do without."""
        sent, said = body["extra_body"], complaint_in(error)
        if error.status_code not in (400, 422) or is_too_long(error):
            return False
        if "n" in sent and (error.param == "n" or re.search(r"n_cmpl|['\"`]n['\"`]|\bn must", said)):
            self._replies = min(self._replies, sent["n"] - 1 if "n_cmpl" in said else 1)  # llama.cpp's slots
            return True
        if refused := named(
            [name for name in _OPTIONAL if name in sent and name not in self._options], error
        ):
            self._refused.add(error.param if error.param in refused else refused[0])
            return True
        guessed = self._continuation is None and "continue_final_message" in sent
        if guessed and re.search(r"prefill|continue_final_message", said):
            self._refused.add("prefill")
            return True
        return False

    def was_cut(self, prompt: Prompt, tokens_read: int) -> bool:
        """Ollama drops what does not fit its window without a word. Only its count of tokens shows that."""
        texts = [message.get("content") for message in prompt.messages if isinstance(message, Mapping)]
        length = sum(len(text) for text in texts if isinstance(text, str))
        too_few = 0 < tokens_read * _CHARACTERS_PER_TOKEN < length
        return too_few and length > _LONG_PROMPT and self._server.software() == "library"


def _defused(value: Any) -> Any:
    if isinstance(value, str):
        return inert(value)
    if isinstance(value, Mapping):
        return {key: _defused(item) for key, item in value.items()}
    return [_defused(item) for item in value] if isinstance(value, list | tuple) else value
