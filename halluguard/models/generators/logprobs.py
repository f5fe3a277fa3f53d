"""Logprobs as servers give them: for the chosen token, and for a few of the likeliest."""

import codecs
import math
from collections.abc import Iterable, Mapping
from typing import Any

from halluguard.text.sentence import Token

TOP_LOGPROBS = 20  # the most that OpenAI, Ollama and vLLM give


class TokenReader:
    """Reads `choice.logprobs.content` of OpenAI's API, as objects or dicts. Use one for each reply.

    A token that holds part of a character has a placeholder for its text, so the bytes are read instead,
    and the character goes to the token that completes it.
    """

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._begun = False

    def read(self, content: Iterable[Any] | None) -> tuple[Token, ...]:
        return tuple(map(self._token, content or ()))

    def _token(self, entry: Any) -> Token:
        raw, logprob = _field(entry, "bytes"), float(_field(entry, "logprob"))
        text = self._decoder.decode(bytes(raw)) if raw else _field(entry, "token") or ""
        others = ((_field(x, "token"), _field(x, "logprob")) for x in _field(entry, "top_logprobs") or ())
        likely = tuple((other or "", float(x)) for other, x in others if x is not None)
        entropy = entropy_of([x for _, x in likely] or [logprob])
        begun, self._begun = self._begun, True
        return Token(text, logprob, entropy, () if begun else likely)


def entropy_of(logprobs: Iterable[float]) -> float:
    """Of a position, from its likeliest tokens, with all the others as one."""
    shares = [math.exp(min(logprob, 0)) for logprob in logprobs]
    return -sum(share * math.log(share) for share in (*shares, 1 - sum(shares)) if share > 0)


def _field(entry: Any, name: str) -> Any:
    return entry.get(name) if isinstance(entry, Mapping) else getattr(entry, name, None)
