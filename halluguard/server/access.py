"""Who may use the server: anyone who shows its token, or without one, programs on this machine."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from halluguard.detectors.remote import wire
from halluguard.server.replies import Refused

NEEDS_TOKEN = f"Off loopback the server needs a token. Set {wire.TOKEN_VARIABLE} there and in its clients."

KEY_HEADERS = (b"authorization", b"api-key")  # where OpenAI's and Azure's clients put their key


def admit(scope: Scope, token: str | None) -> Scope:
    """The request without the token, which must never reach the upstream. Raises if it may not enter."""
    if token is None:
        _require_local(scope)
    shown = [(k, v) for k, v in scope["headers"] if token and _shows(k, v, token.encode())]
    if token and not shown:
        raise Refused(
            401, f"Give the server's token as a bearer token, or in the header {wire.TOKEN_HEADER}."
        )
    own = wire.TOKEN_HEADER.encode()
    return {
        **scope,
        "headers": [each for each in scope["headers"] if tuple(each) not in shown and each[0] != own],
    }


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host == "localhost"
    return address.is_loopback


def _shows(name: bytes, value: bytes, token: bytes) -> bool:
    if name not in (*KEY_HEADERS, wire.TOKEN_HEADER.encode()):
        return False
    return hmac.compare_digest(value.rpartition(b" ")[2], token)


def _require_local(scope: Scope) -> None:
    """`serve` refuses such an address at the start, but the application may be run by another server."""
    host, port = scope.get("server") or ("", None)
    is_address = port is not None and (":" in host or host.replace(".", "").isdigit())
    if is_address and not is_loopback(host):
        raise Refused(403, NEEDS_TOKEN)
    # A browser on this machine reaches loopback too, on behalf of any page that it shows.
    origin = Headers(scope=scope).get("origin")
    if origin and not is_loopback(urlsplit(origin).hostname or ""):
        raise Refused(403, f"A web page needs a token to use this server. Set {wire.TOKEN_VARIABLE}.")
