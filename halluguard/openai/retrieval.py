"""An answer that the provider stored, or wrote in the background. It holds the raw text, so it is checked."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx2

from halluguard.errors import InputError
from halluguard.hooks import KEY, Hook
from halluguard.openai.call import GuardedCall
from halluguard.openai.exchange import OR_SKIP, ApiExchange
from halluguard.openai.link import Json, Link
from halluguard.openai.stored import stored_input

# The fields of its request that a stored answer repeats, and that bear on the check.
_REPEATED = ("model", "tools", "text", "response_format")


class Retrieval(GuardedCall):
    """`query` may ask for a stream, and may hold the settings as JSON. `update` is sent on as it is."""

    def __init__(
        self,
        api: type[ApiExchange],
        hook: Hook,
        link: Link,
        path: str,
        query: httpx2.QueryParams,
        update: Json | None,
    ) -> None:
        body = {"stream": query.get("stream") == "true", "include": query.get_list("include[]")}
        settings = next((value for name, value in query.items() if name.startswith(KEY)), None)
        super().__init__(api, hook, link, body | {KEY: settings})
        self._path, self._update, self._asked = path, update, self._body
        self._is_page = path.lower() == api.route
        if "starting_after" in query and not self._settings.skip:
            raise InputError(
                f"A stream is guarded only from its start. Leave out `starting_after`. {OR_SKIP}"
            )

    def _request(self) -> Json | None:
        if self._body["stream"] and not self._settings.skip:
            self._recall(self._link.wait(self._link.get(self._path, {})))
        return self._update

    def _listed(self, reply: Json) -> list[Json]:
        return reply.get("data") or [] if self._is_page else [reply]

    def _exchanges(self, reply: Json) -> list[ApiExchange]:
        if not (reply.get("choices") or reply.get("output")):
            return []
        self._recall(reply)
        exchanges = super()._exchanges(reply)
        for exchange in exchanges:
            exchange.resends = False  # the request is known only in part
        return exchanges

    def _recall(self, reply: Mapping[str, Any]) -> None:
        """Work out the request that this is the answer to."""
        self._body = self._asked | {name: reply[name] for name in _REPEATED if reply.get(name)}
        self._body |= {"n": len(reply["choices"]), "logprobs": True} if "choices" in reply else {}
        path = f"{self._path}/{quote(reply['id'], safe='')}" if self._is_page else self._path
        self._messages = stored_input(path, reply, self._link)
