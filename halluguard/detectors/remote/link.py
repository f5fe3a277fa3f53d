"""HTTP to a `halluguard serve`.

Each request has a connection of its own. That costs little beside a model, and leaves nothing to go stale
or to be shared by forked workers. No proxy is used and no redirect is followed: text goes only to the URL.
"""

import os
import ssl
import time
from contextlib import closing
from functools import cache
from typing import TypeVar

import httpx2

from halluguard.detectors.remote import wire
from halluguard.errors import InputError, ModelError
from halluguard.models.generators.settings import require_timeout

T = TypeVar("T")

_PAUSE = 1.0  # seconds of failing at once after a timeout, so that waiting sentences do not each wait again
_FRESH = 5.0  # seconds for which a description is trusted
_MAX_REPLY_BYTES = 4 * wire.MAX_REQUEST_BYTES
_NOT_OURS = "gave a reply that is not from this version of `halluguard serve`. Check the URL."
_REFUSALS = {
    401: f"needs its token. Pass `token=`, or set {wire.TOKEN_VARIABLE}.",
    403: f"takes no requests from other machines until it has a token. Set {wire.TOKEN_VARIABLE} there.",
    413: "takes no request this large. Pass less evidence, or raise its --max-bytes.",
    wire.REPLACED: "changed its detector while this answer was checked. Check it again.",
    wire.DIED: "lost a replica while it checked this answer. Check it again.",
    wire.OVERLOADED: "is overloaded or still starting. Give it more replicas, or check again later.",
}

_certificates = cache(ssl.create_default_context)  # reading them takes longer than a request


class Refusal(ModelError):
    """The server answered, with a status that is not success."""

    status = 0


def read_url(url: str, name: str, example: str) -> httpx2.URL:
    try:
        parsed = httpx2.URL(url)
        usable = parsed.scheme in ("http", "https") and parsed.host and parsed.port != 0
    except (httpx2.InvalidURL, TypeError):
        usable = False
    if not usable or parsed.userinfo or parsed.query:
        raise InputError(f'`{name}` must be like "{example}", with no password or query.')
    return parsed


def read_key(name: str, key: str | None) -> str | None:
    """A key as it can stand in a header. One that was read from a file often ends in a line break."""
    key = key.strip() if isinstance(key, str) else key
    if key and not (isinstance(key, str) and all("!" <= character <= "~" for character in key)):
        raise InputError(f"`{name}` must be a string of ASCII characters with no spaces. Copy it again.")
    return key or None


class Link:
    def __init__(self, url: str, timeout: float, token: str | None) -> None:
        self._url = str(read_url(url, "url", "http://127.0.0.1:8000")).rstrip("/")
        require_timeout(timeout)
        self.timeout = timeout
        self._headers = {"content-type": "application/json"}
        if token := read_key("token", token or os.getenv(wire.TOKEN_VARIABLE)):
            self._headers["authorization"] = f"Bearer {token}"
        self._description: wire.Description | None = None
        self._paused_until = self._described_until = 0.0

    def describe(self) -> wire.Description:
        """Asked again now and then, since the server may come back with another detector."""
        if self._description is None or time.monotonic() >= self._described_until:
            self._description = self._exchange(wire.Description, wire.DESCRIBE, None, "", None)
            self._described_until = time.monotonic() + _FRESH
        return self._description

    def post(
        self, path: str, request: wire.Request, answer: str = "", deadline: float | None = None
    ) -> wire.Reply:
        body = wire.encode(request).encode()
        if len(body) > wire.MAX_REQUEST_BYTES:
            raise InputError(
                f"The evidence and answer are over the server's limit of {wire.MAX_REQUEST_BYTES:,} bytes. "
                "Pass only what the model was given."
            )
        return self._exchange(wire.Reply, path, body, answer, deadline)

    def _exchange(
        self, kind: type[T], path: str, body: bytes | None, answer: str, deadline: float | None
    ) -> T:
        server = f"The server at {self._url}"
        late = f"{server} did not answer in {self.timeout:g} s. Give it more replicas, or raise `timeout`."
        if time.monotonic() < self._paused_until:
            raise ModelError(late)
        try:
            status, data = self._http(path, body, answer, deadline or time.monotonic() + self.timeout)
        except (TimeoutError, httpx2.TimeoutException):
            self._paused_until = time.monotonic() + _PAUSE
            raise ModelError(late) from None
        except (OSError, httpx2.HTTPError) as error:
            cause = type(error).__name__
            raise ModelError(
                f"{server} cannot be reached ({cause}). Start it with `halluguard serve`."
            ) from None
        if status == wire.REPLACED:
            self._described_until = 0.0
        if status != 200:
            refusal = Refusal(f"{server} {_REFUSALS.get(status, _NOT_OURS)} (HTTP {status})")
            refusal.status = status
            raise refusal
        try:
            return wire.decode(kind, data)
        except ValueError:
            raise ModelError(f"{server} {_NOT_OURS}") from None

    def _http(self, path: str, body: bytes | None, answer: str, deadline: float) -> tuple[int, bytes]:
        request = httpx2.Request(
            "POST" if body else "GET",
            self._url + path,
            content=body,
            headers=self._headers | ({wire.ANSWER_HEADER: answer} if answer else {}),
            extensions={"timeout": httpx2.Timeout(_left(deadline)).as_dict()},
        )
        with (
            httpx2.HTTPTransport(verify=_certificates()) as transport,
            closing(transport.handle_request(request)) as response,
        ):
            data = bytearray()
            for part in response.iter_raw():
                data += part
                _left(deadline)  # the timeout above is for each read, and a reply may trickle
                if len(data) > _MAX_REPLY_BYTES:
                    break
            return response.status_code, bytes(data)


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
