"""Running the application on uvicorn, in this process."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from halluguard.detectors.base import Detector
from halluguard.errors import InputError
from halluguard.guard import Guard
from halluguard.server.access import NEEDS_TOKEN, is_loopback
from halluguard.server.application import Application

_DRAIN_SECONDS = 25  # for open requests at the end; Kubernetes kills a pod after 30
_IDLE_SECONDS = 75  # of a connection; longer than clients and load balancers keep theirs


@contextmanager
def serve(
    served: Guard | Detector | None = None, *, host: str = "127.0.0.1", port: int = 8000, **settings: Any
) -> Iterator[str]:
    """Serve for the length of the block, and give the URL. Port 0 takes any free one.

    /health answers at once, and the block begins when the models are loaded.
    """
    app = Application(served, **settings)
    require_token(host, app.settings.token)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,  # logging belongs to the host application
            access_log=False,  # a query may hold a key
            proxy_headers=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )

    async def run() -> None:
        await server.serve([listener])
        await app.aclose()

    with listen(host, port) as listener:
        thread = threading.Thread(target=asyncio.run, args=[run()], name="halluguard-server", daemon=True)
        thread.start()
        try:
            app.load()
            yield f"http://{address(host, listener.getsockname()[1])}"
        finally:
            server.should_exit = True
            thread.join()


def require_token(host: str, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise InputError(NEEDS_TOKEN)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {address(host, port)} ({error}). Name another address.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a short chunk may wait 40 ms
    return listener


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
