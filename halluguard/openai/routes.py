"""Which requests give a model's answer, and so are guarded."""

import re
from typing import NamedTuple

from halluguard.openai.chat import ChatExchange
from halluguard.openai.completions import CompletionsExchange
from halluguard.openai.exchange import ApiExchange
from halluguard.openai.responses import ResponsesExchange

# Azure's paths have a prefix. The group matches where the path names stored answers.
_ROUTES: tuple[tuple[str, str, type[ApiExchange]], ...] = (
    ("POST", r"(?:.*/)?chat/completions", ChatExchange),
    ("POST", r"(?:.*/)?responses", ResponsesExchange),
    ("POST", r"(?:(?:.*/)?(?:deployments|engines)/[^/]+/)?completions", CompletionsExchange),
    ("GET", r"(chat/completions(?:/[^/]+)?)", ChatExchange),  # one, or a page of them
    ("POST", r"(chat/completions/[^/]+)", ChatExchange),  # an update of its metadata
    ("GET", r"(responses/[^/]+)", ResponsesExchange),
    ("POST", r"(responses/[^/]+)/cancel", ResponsesExchange),
)


class Route(NamedTuple):
    api: type[ApiExchange]
    stored: str | None  # the path of what is asked for, or None for a new answer


def route_of(method: str, path: str) -> Route | None:
    """`path` is from the API's root."""
    path = "/".join(filter(None, path.partition("?")[0].split("/")))
    for its_method, pattern, api in _ROUTES:
        if method.upper() == its_method and (found := re.fullmatch(pattern, path, re.IGNORECASE)):
            return Route(api, next(iter(found.groups()), None))
    return None
