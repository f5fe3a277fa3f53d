"""`halluguard serve`."""

import time
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from halluguard.cli.audit import Address
from halluguard.cli.options import Checker, DetectorName, Model, Proxy
from halluguard.cli.terminal import console, plain


def serve(
    detector: DetectorName = "support",
    checker: Checker = None,
    proxy: Proxy = None,
    model: Model = None,
    host: Annotated[
        str, typer.Option(help="Where to listen. There is no login, so keep to a network that you trust.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    replicas: Annotated[int, typer.Option(min=1, help="Copies of the model.")] = 1,
    queue: Annotated[int, typer.Option(min=1, help="Requests that may wait before more are refused.")] = 64,
    address: Address = None,
) -> None:
    """Share one detector among many application processes, until interrupted.

    They use it as Guard(detector=Remote(URL)).
    """
    from halluguard import cluster
    from halluguard.cli.running import load_detector

    make = partial(load_detector, detector, checker and checker.resolve(), proxy, model)
    with cluster.serve(make, host=host, port=port, replicas=replicas, queue=queue, address=address) as url:
        console().print(plain(f"Serving {detector} at {url}"), soft_wrap=True)
        with suppress(KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the second
            while True:
                time.sleep(60)
