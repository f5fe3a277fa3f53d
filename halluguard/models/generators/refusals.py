"""Learning which of our settings a model refuses. Reasoning models take no temperature and no small cap.

Names of models say little behind a gateway or an Azure deployment, so the model's own errors are read.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

from halluguard.models.generators.base import Chunk, Generator, Prompt

_SPELLINGS = {"max_tokens": r"max_?(?:output|completion|new)?_?tokens", "logprobs": r"(?:top_)?logprobs"}
_UNSET: dict[str, Any] = {"temperature": None, "max_tokens": None, "logprobs": False}
_refused: dict[Hashable, set[str]] = {}


def complaint_in(error: object) -> str:
    """All that the provider said. Gemini's error is a list, which the `openai` client leaves in the body."""
    return f"{error} {getattr(error, 'body', '')}"


def named(settings: Iterable[str], error: object) -> list[str]:
    """Those of these settings that an error finds fault with. A rate limit may mention the cap too."""
    if getattr(error, "status_code", None) not in (None, 400, 403, 422):  # OpenAI forbids logprobs
        return []
    complaint = complaint_in(error)
    return [name for name in settings if re.search(rf"\b{_SPELLINGS.get(name, name)}\b", complaint, re.I)]


def spent_on_reasoning(reply: Chunk) -> bool:
    """Whether the cap on tokens was reached before any text."""
    return reply.finish == "length" and not reply.text.strip()


def allowed(model: Generator, prompt: Prompt) -> Prompt:
    """The prompt without the settings that this model has refused."""
    refused = _refused.get(model.identity or model.name, ())
    return replace(prompt, **{name: _UNSET[name] for name in refused})


def learn(model: Generator, sent: Prompt, error: object) -> bool:
    """Note the settings of ours that an error names. Returns whether asking again may now succeed."""
    given = [name for name, unset in _UNSET.items() if getattr(sent, name) is not unset]
    if refused := named(given, error):
        key = model.identity or model.name
        _refused[key] = {*_refused.get(key, ()), *refused}
    return bool(refused)


def sample(model: Generator, ask: Callable[[Prompt], Chunk], prompt: Prompt) -> Chunk:
    """A whole reply, asked for again without any setting that the model turns out to refuse."""
    while True:
        sent = allowed(model, prompt)
        try:
            reply = ask(sent)
        except Exception as error:
            if not learn(model, sent, error):
                raise
            continue
        if not (spent_on_reasoning(reply) and learn(model, sent, "max_tokens")):
            return reply
