"""Reading the reviewer's reply, whatever it put around its JSON."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator

from halluguard.text.quoting import encodable

_LONGEST = 200_000  # characters
_REASONING = re.compile(r"\A.*</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL | re.IGNORECASE)
_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}')  # one that holds no other

Grade = Literal["supported", "no_claim", "needs_no_source", "loose", "unsupported", "contradicted"]


def _text(value: object) -> str:
    return " ".join(encodable(value).split()) if isinstance(value, str) else ""


def _number(value: Any) -> int | None:
    first = re.search(r"\d{1,9}", str(value))  # a model may give a list, or "source 2"
    return int(first[0]) if first else None


class Opinion(BaseModel, frozen=True):
    """What the reviewer says of one item. Only its `id` and `verdict` must be well-formed."""

    id: int
    verdict: Annotated[Grade, BeforeValidator(lambda grade: re.sub("[ -]", "_", _text(grade).lower()))]
    source: Annotated[int | None, BeforeValidator(_number)] = None
    reason: Annotated[str, BeforeValidator(_text)] = ""
    words: Annotated[str, BeforeValidator(_text)] = ""
    correction: Annotated[str, BeforeValidator(_text)] = ""

    @property
    def faults(self) -> bool:
        return self.verdict in ("unsupported", "contradicted")


def without_reasoning(reply: str) -> str:
    return _REASONING.sub("", reply)


def read_reply(reply: str, count: int) -> list[Opinion | None]:
    """The opinion on each of `count` items, or None. Of two on one item, a fault stands.

    A reply that numbers things its own way gives none, as its verdicts would fall on the wrong items.
    """
    found: dict[int, Opinion] = {}
    for match in _OBJECT.finditer(without_reasoning(reply)[:_LONGEST]):
        with suppress(ValueError, RecursionError):
            opinion = Opinion.model_validate(json.loads(match[0], strict=False))
            if opinion.id not in found or not found[opinion.id].faults:
                found[opinion.id] = opinion
    numbers = range(1, count + 1)
    return list(map(found.get, numbers)) if all(number in numbers for number in found) else [None] * count
