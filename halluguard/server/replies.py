"""The server's own replies. Errors have the shape of OpenAI's, so that its clients show the message."""

from starlette.responses import Response

from halluguard.detectors.remote import wire


class Refused(Exception):
    """Ends a request with this status. The message goes to the client, and never to the log."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self) -> Response:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        reply = as_json({"error": {"message": str(self), "type": kind, "code": "halluguard"}}, self.status)
        reply.headers.update(
            {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(self.status, {})
        )
        return reply


def as_json(content: object, status: int = 200) -> Response:
    """Starlette's own would fail on half of a surrogate pair, which a model can write."""
    return Response(wire.encode(content), status, media_type="application/json")
