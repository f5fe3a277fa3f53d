"""Learning which of our settings a model refuses. Reasoning models take no temperature and no small cap."""

import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from halluguard.models.generators import Chunk, Generator, Prompt

_NAMED = {
    "temperature": re.compile(r"temperature", re.I),
    "max_tokens": re.compile(r"max_?(?:\w+_?)?tokens", re.I),
}
_refused: dict[Hashable, set[str]] = {}


def allowed(model: Generator, prompt: Prompt) -> Prompt:
    """The prompt without the settings that this model has refused."""
    unset: dict[str, Any] = dict.fromkeys(_refused.get(_identity(model), ()))
    return replace(prompt, **unset)


def learn(model: Generator, sent: Prompt, complaint: object) -> bool:
    """Note the settings of ours that an error names. Returns whether asking again may now succeed."""
    named = {n for n, name in _NAMED.items() if getattr(sent, n) is not None and name.search(str(complaint))}
    if named:
        _refused[_identity(model)] = _refused.get(_identity(model), set()) | named
    return bool(named)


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
        spent_on_reasoning = reply.finish == "length" and not reply.text.strip()
        if not (spent_on_reasoning and learn(model, sent, "max_tokens")):
            return reply


def _identity(model: Generator) -> Hashable:
    return getattr(model, "identity", None) or model.name
