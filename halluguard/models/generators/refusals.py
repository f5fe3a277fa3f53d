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
# OpenAI has renamed the limit on tokens. Some servers know only the old name, and some only the new.
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_UNKNOWN = re.compile(r"unsupported|unrecognized|unknown|instead|not (?:supported|permitted)", re.I)
TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum model length|prompt is too long|input token count", re.I
)

_learnt: dict[Hashable, dict[str, Any]] = {}  # for each model, the changes that its prompts need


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
    return replace(prompt, **_learnt.get(model.identity or model.name, {}))


def mended(model: Generator, sent: Prompt, error: Exception) -> Prompt:
    """The prompt to send next, if the error names a setting of ours. Any other error is raised."""
    complaint = complaint_in(error)
    if sent.max_tokens and TOO_LONG.search(complaint):  # it counts towards the window, for this prompt alone
        return replace(sent, max_tokens=None)
    given = [name for name, unset in _UNSET.items() if getattr(sent, name) is not unset]
    if not (changes := {name: _UNSET[name] for name in named(given, error)}):
        raise error
    spelled = re.search("|".join(_OTHER_NAME), complaint)
    if "max_tokens" in changes and spelled and _UNKNOWN.search(complaint) and not sent.limit_name:
        changes = {"limit_name": _OTHER_NAME[spelled[0]]}
    return _learn(model, sent, changes)


def sample(model: Generator, ask: Callable[[Prompt], Chunk], prompt: Prompt) -> Chunk:
    """A whole reply, asked for again without any setting that the model turns out to refuse."""
    sent = allowed(model, prompt)
    while True:
        try:
            reply = ask(sent)
        except Exception as error:
            sent = mended(model, sent, error)
            continue
        if sent.max_tokens is None or not spent_on_reasoning(reply):
            return reply
        sent = _learn(model, sent, {"max_tokens": None})


def _learn(model: Generator, sent: Prompt, changes: dict[str, Any]) -> Prompt:
    _learnt.setdefault(model.identity or model.name, {}).update(changes)
    return replace(sent, **changes)
