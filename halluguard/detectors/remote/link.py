"""HTTP to a `halluguard serve`.

Each request has a connection of its own. That costs little beside a model, and leaves nothing to go stale
or to be shared by forked workers. No proxy is used and no redirect is followed: text goes only to the URL.
"""

import time
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from halluguard.detectors.remote import wire
from halluguard.errors import InputError, ModelError

if TYPE_CHECKING:
    from ssl import SSLContext

T = TypeVar("T")

_PAUSE = 1.0  # seconds of failing at once after a timeout, so that waiting sentences do not each wait again
_FRESH = 5.0  # seconds for which a description is trusted
_MAX_REPLY_BYTES = 4 * wire.MAX_REQUEST_BYTES
_NOT_OURS = "gave a reply that is not from this version of `halluguard serve`. Check the URL."
_REFUSALS = {
    wire.REPLACED: "changed its detector while this answer was checked. Check it again.",
    wire.DIED: "lost a replica while it checked this answer. Check it again.",
    wire.OVERLOADED: "is overloaded. Give it more replicas, or check again later.",
}


class Refusal(ModelError):
    """The server answered, with a status that is not success."""

    status = 0


class Link:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            self._url = parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, TypeError, AttributeError):
            usable = False
        if not usable or "@" in parts.netloc or parts.query:
            raise InputError(
                '`url` must be like "http://127.0.0.1:8000", with no password or query. Use the address that '
                "`halluguard serve` prints."
            )
        if type(timeout) not in (int, float) or not 0 < timeout <= 86_400:
            raise InputError("`timeout` must be a number of seconds, above 0 and at most a day.")
        self.timeout = timeout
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
        from http.client import HTTPException

        server = f"The server at {self._url.geturl()}"
        late = f"{server} did not answer in {self.timeout:g} s. Give it more replicas, or raise `timeout`."
        if time.monotonic() < self._paused_until:
            raise ModelError(late)
        try:
            status, data = self._http(path, body, answer, deadline or time.monotonic() + self.timeout)
        except TimeoutError:
            self._paused_until = time.monotonic() + _PAUSE
            raise ModelError(late) from None
        except (OSError, HTTPException, ValueError) as error:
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
        from http.client import HTTPConnection, HTTPSConnection

        if self._url.scheme == "https":
            connection: HTTPConnection = HTTPSConnection(
                self._url.netloc, timeout=_left(deadline), context=_tls()
            )
        else:
            connection = HTTPConnection(self._url.netloc, timeout=_left(deadline))
        headers = {"content-type": "application/json"} | ({wire.ANSWER_HEADER: answer} if answer else {})
        with closing(connection):
            connection.request("POST" if body else "GET", self._url.path.rstrip("/") + path, body, headers)
            socket, data = connection.sock, bytearray()
            socket.settimeout(_left(deadline))
            with connection.getresponse() as response:
                while len(data) <= _MAX_REPLY_BYTES and (part := response.read1(2**20)):
                    data += part
                    _left(deadline)
                return response.status, bytes(data)


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


@cache
def _tls() -> "SSLContext":
    import ssl

    return ssl.create_default_context()
