"""What to send to a given server: they all speak OpenAI's API, and each refuses different parts of it."""

import re
from collections.abc import Mapping
from typing import Any

from halluguard.errors import InputError
from halluguard.models.generators.base import Prompt
from halluguard.models.generators.logprobs import TOP_LOGPROBS
from halluguard.models.generators.retries import is_too_long
from halluguard.models.generators.server import OPENAI, Server
from halluguard.models.generators.settings import valid

_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
_CONTINUING = ("vllm", "llamacpp")
_MAX_REPLIES = 8
_MAX_STOPS = 4
_OPTIONAL = ("max_tokens", "temperature", "stop", "seed", "stream_options")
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
_UNSUPPORTED = re.compile(r"unsupported|not (be )?(support|permit|allow)|unknown|unrecogni[sz]ed", re.I)
# Servers tokenise the rendered chat in one piece, so a control token in a passage would end the turn.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜][^\s<>]{1,64}[|｜]>|(start|end)_of_turn>)|\[(?=/?INST\])")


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
        self._refused = {"max_tokens"} if server.url == OPENAI else set()
        self._replies = _MAX_REPLIES

    def continues(self) -> bool:
        """Whether the server writes on from an open reply. To ask for the rest is safe on any server."""
        if self._continuation is not None:
            return self._continuation
        return "prefill" not in self._refused and self._server.software() in _CONTINUING

    def replies(self) -> int:
        """How many replies one request may ask for. Other servers ignore `n`, or refuse it."""
        return self._replies if self._server.url == OPENAI or self._server.software() in _CONTINUING else 1

    def body(self, prompt: Prompt, model: str, count: int, seed: int | None) -> dict[str, Any]:
        """Arguments for `chat.completions.create`. Replies are always streamed: a stream shows where it
        was cut, and holds only new text, while a whole reply from llama.cpp repeats the prefix."""
        continuing = bool(prompt.prefix) and self.continues()
        opened = [*prompt.messages, {"role": "assistant", "content": prompt.prefix}]
        fields = {
            "max_tokens": prompt.max_tokens,
            "max_completion_tokens": prompt.max_tokens if "max_tokens" in self._refused else None,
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
        sent, said = body["extra_body"], error.message
        if is_too_long(error):
            return False
        if "n" in sent and (error.param == "n" or re.search(r"n_cmpl|['\"`]n['\"`]|\bn must", said)):
            self._replies = min(self._replies, sent["n"] - 1 if "n_cmpl" in said else 1)  # llama.cpp's slots
            return True
        named = [name for name in _OPTIONAL if name in sent and name not in self._options]
        refused = [name for name in named if name == error.param or re.search(rf"\b{name}\b", said)]
        if refused and _UNSUPPORTED.search(said):
            self._refused.add(error.param if error.param in refused else refused[0])
            return True
        guessed = self._continuation is None and "continue_final_message" in sent
        if guessed and re.search(r"prefill|continue_final_message", said):
            self._refused.add("prefill")
            return True
        return False


def _defused(value: Any) -> Any:
    """Messages in which a zero-width space breaks up whatever looks like a control token."""
    if isinstance(value, str):
        return _CONTROL_TOKEN.sub("\\g<0>\u200b", valid(value))
    if isinstance(value, Mapping):
        return {key: _defused(item) for key, item in value.items()}
    return [_defused(item) for item in value] if isinstance(value, list | tuple) else value
