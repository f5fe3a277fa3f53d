"""`halluguard serve`: one ASGI application, for JSON checks, `Remote` detectors and OpenAI's API."""

from halluguard.imports import require_extra

require_extra("serve", "Serving", "fastapi", "fastapi_offline", "prometheus_client", "uvicorn")

from halluguard.server.application import Application  # noqa: E402
from halluguard.server.listening import serve  # noqa: E402

__all__ = ["Application", "serve"]
