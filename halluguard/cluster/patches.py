"""Every use of Ray's private names. Each does what Ray has no setting for, and fails if Ray moves the name.

Without them, a Ray that halluguard starts would contact other hosts and listen on every interface.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

# Ray reads their variables once, when it is imported, which the application may have done.
_CONSTANTS: dict[str, Any] = {
    # Despite its name, this holds on Linux too. Ray then listens on loopback, and does not learn its own
    # address by opening a socket to 8.8.8.8.
    "ENABLE_RAY_CLUSTER": False,
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,  # under `uv run`, Ray would install packages for its workers
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": True,  # it would abort this process 3 s after a SIGTERM
}


@contextmanager
def staying_local() -> Iterator[None]:
    """For the life of a connection that halluguard makes. All is put back afterwards."""
    with (
        patch.multiple("ray._private.ray_constants", **_CONSTANTS),
        # With the dashboard and usage statistics off, this server still probes three clouds' metadata.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def bind_replica_to(address: str) -> None:
    """In a replica's own process. Serve is about to open a port that takes pickles, on every interface."""
    from ray.serve._private import replica

    listen = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, _: listen(server, address)


def running_http_options() -> Any:
    """Where the cluster's Ray Serve listens, or None if it has not been started."""
    from ray.serve.context import _get_global_client

    client = _get_global_client(raise_if_no_controller_running=False)
    return client and client.http_config
