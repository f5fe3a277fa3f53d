"""`halluguard serve`."""

import signal
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from halluguard.cli.audit import Address
from halluguard.cli.options import GuardOptions, ReviewerOptions, with_option_groups
from halluguard.cli.terminal import say


@with_option_groups
def serve(
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible API to guard, under /v1.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Where to listen. Off loopback, set HALLUGUARD_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    queue: Annotated[int, typer.Option(min=1, help="Checks that may wait before more are refused.")] = 64,
    max_open: Annotated[int, typer.Option(min=1, help="Requests to the upstream at one time.")] = 1000,
    timeout: Annotated[float, typer.Option(help="Seconds that a request may go without progress.")] = 600,
    max_bytes: Annotated[int, typer.Option(min=1, help="The size of the largest request.")] = 2**25,
    replicas: Annotated[int, typer.Option(min=1, help="Copies of the model. Several need Ray.")] = 1,
    address: Address = None,
    *,
    guard: GuardOptions,
) -> None:
    """Serve checks over HTTP, until interrupted.

    Any language can post to /v1/check, and Python can use Guard(detector=Remote(URL)). With --upstream, an
    OpenAI client is guarded by changing its base URL.
    """
    settings: dict[str, Any] = {"host": host, "port": port, "upstream": upstream, "queue": queue}
    settings |= {"max_open": max_open, "timeout": timeout, "max_bytes": max_bytes}
    # A detector with no default threshold makes no guard, and can still score for `Remote`.
    needs_guard = upstream or guard != GuardOptions(guard.detector, ReviewerOptions())
    make = guard.load if needs_guard else guard.detector.load
    _allow_connections(2 * max_open)
    if replicas > 1 or address:
        from halluguard import cluster

        serving = cluster.serve(make, replicas=replicas, address=address, **settings)
    else:
        from halluguard import server

        serving = server.serve(make(), **settings)
    with serving as url, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        say(f"Serving {guard.detector.name} at {url}")
        while True:
            time.sleep(60)


def _allow_connections(count: int) -> None:
    """By default a process may open 1,024 files on Linux, and 256 on macOS. Windows has no such limit."""
    with suppress(ImportError, ValueError, OSError):
        from resource import RLIM_INFINITY, RLIMIT_NOFILE, getrlimit, setrlimit

        soft, hard = getrlimit(RLIMIT_NOFILE)
        if soft != RLIM_INFINITY:
            wanted = soft + count if hard == RLIM_INFINITY else min(soft + count, hard)
            setrlimit(RLIMIT_NOFILE, (wanted, hard))
