"""The server's own replies. Errors have the shape of OpenAI's, so that its clients show the message."""

import logging
import traceback
from typing import Any

import httpx2
from fastapi.exceptions import RequestValidationError
from starlette.responses import Response

from halluguard.detectors.remote import wire
from halluguard.errors import HallucinationError, HalluguardError, InputError
from halluguard.hooks import as_metadata

logger = logging.getLogger("halluguard")

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class Refused(Exception):
    """Ends a request with this status. The message goes to the client, and never to the log."""

    def __init__(self, status: int, message: str, **fields: Any) -> None:
        super().__init__(message)
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.status, self._error = status, {"message": message, "type": kind, "code": "halluguard", **fields}

    def response(self) -> Response:
        reply = as_json({"error": self._error}, self.status)
        reply.headers.update(_HEADERS.get(self.status, {}))
        return reply

    def event(self) -> dict[str, Any]:
        """For a stream that has begun, in a form that clients of either API take for an error."""
        return {"type": "error", "code": self._error["code"], "message": str(self), "error": self._error}


def as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, HallucinationError):
        return Refused(422, str(error), code="hallucination", **as_metadata(error.report))
    if isinstance(error, HalluguardError):
        return Refused(400 if isinstance(error, InputError) else 502, str(error))
    if isinstance(error, httpx2.HTTPError):
        status = 504 if isinstance(error, httpx2.TimeoutException) else 502
        return Refused(status, f"The connection to the upstream failed ({type(error).__name__}). Check it.")
    if isinstance(error, RequestValidationError):
        found = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]]
        return Refused(422, f"{'; '.join(found)}. Send a JSON object as application/json, as /docs shows.")
    place = "".join(traceback.format_tb(error.__traceback__))
    logger.error("A request failed with %s at:\n%s", type(error).__name__, place)
    return Refused(500, f"The server failed with {type(error).__name__}. Its log says where.")


def as_json(content: object, status: int = 200) -> Response:
    """Starlette's own would fail on half of a surrogate pair, which a model can write."""
    return Response(wire.encode(content), status, media_type="application/json")
