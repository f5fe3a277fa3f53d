"""`halluguard serve`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from halluguard.cli.audit import Address
from halluguard.cli.options import DetectorOptions, with_option_groups
from halluguard.cli.terminal import console, plain


@with_option_groups
def serve(
    detector: DetectorOptions,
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

    with cluster.serve(
        detector.load, host=host, port=port, replicas=replicas, queue=queue, address=address
    ) as url:
        console().print(plain(f"Serving {detector.name} at {url}"), soft_wrap=True)
        with suppress(KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the second
            while True:
                time.sleep(60)
