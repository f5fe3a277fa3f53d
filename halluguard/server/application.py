"""The ASGI application. It is the same under uvicorn and on Ray Serve."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import httpx2
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.types import Message, Receive, Scope, Send

from halluguard.detectors.base import Detector
from halluguard.errors import HalluguardError, InputError
from halluguard.guard import Guard
from halluguard.openai.routes import route_of
from halluguard.server.access import admit
from halluguard.server.checks import Checks
from halluguard.server.limits import run_limited
from halluguard.server.metrics import Metrics
from halluguard.server.proxy import Proxy
from halluguard.server.replies import Refused, as_json, as_refusal
from halluguard.server.settings import Settings

_PUBLIC = ("/health", "/ready", "/docs", "/openapi.json")  # probes and browsers cannot show a token
_ERRORS = (Refused, HalluguardError, httpx2.HTTPError, RequestValidationError, Exception)
_CLIENT_LEFT = 499  # as nginx counts it


class Application:
    """Serves a guard, or a default guard on a detector. `settings` are those of `halluguard serve`."""

    def __init__(self, served: Guard | Detector | None = None, *, replica: str = "", **settings: Any) -> None:
        if not isinstance(served, Guard | Detector | None):
            raise InputError(f"A {type(served).__name__} cannot be served. Pass a Guard or a Detector.")
        self.settings, self._metrics = Settings(**settings), Metrics(replica)
        self._checks = Checks(served or Guard(), self.settings.queue, self._metrics)
        self._proxy = Proxy(self.settings, self._checks, self._metrics) if self.settings.upstream else None
        self._api = self._routes()

    def load(self) -> None:
        """Load the models. Until then, checks and /ready answer 503. An ASGI server's start-up does this."""
        self._checks.load()

    async def aclose(self) -> None:
        """Close the connections to the upstream."""
        if self._proxy:
            await self._proxy.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        began, status = time.perf_counter(), None

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._metrics.began()
        try:
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            if path not in _PUBLIC and not path.startswith("/docs/"):
                scope = admit(scope, self.settings.token)
            await run_limited(self._api, self.settings, scope, receive, note_status)
        except Exception as error:  # an ASGI server would log its message, which may quote a user's text
            if status is None:
                await as_refusal(error).response()(scope, receive, note_status)
        finally:
            guarded = self._proxy and route_of(scope["method"], scope["path"].partition("/v1/")[2])
            route = f"/v1/{guarded.api.route}" if guarded else getattr(scope.get("route"), "path", "other")
            self._metrics.ended(route, status or _CLIENT_LEFT, time.perf_counter() - began)

    def _routes(self) -> FastAPI:
        api = FastAPIOffline(
            title="halluguard",
            version=version("halluguard"),
            redoc_url=None,
            static_url="/docs/static",
            swagger_ui_parameters={"validatorUrl": None},
            lifespan=self._lifespan,
            telemetry={"logs": False, "tracing": False},  # they record errors' messages, and queries
            exception_handlers={**dict.fromkeys(_ERRORS, _refuse), 404: _no_route},
        )
        asks_for_token = [Depends(HTTPBearer(auto_error=False))] if self.settings.token else []
        api.include_router(self._checks.routes(), dependencies=asks_for_token)

        @api.get("/health")
        async def health() -> Response:
            """200 while the process answers."""
            return as_json({"status": "ok"})

        @api.get("/ready")
        async def ready() -> Response:
            """200 once the models are loaded, and 503 until then."""
            self._checks.loaded()
            return as_json({"status": "ready"})

        @api.get("/metrics", dependencies=asks_for_token, response_class=Response)
        async def metrics() -> Response:
            """Counts and times, in Prometheus's format."""
            return self._metrics.response()

        if self._proxy:
            api.add_route("/v1/{path:path}", self._proxy, include_in_schema=False)  # type: ignore[arg-type]
        return api

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(self.load)
        yield
        await self.aclose()


async def _refuse(_: Request, error: Exception) -> Response:
    return as_refusal(error).response()


async def _no_route(*_: object) -> Response:
    advice = "OpenAI's API is under /v1, if the server was started with --upstream. /docs lists the rest."
    return Refused(404, f"There is no such route. {advice}").response()
