"""Starting or joining Ray, without the calls to the outside that Ray makes by default."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pickle import PicklingError
from typing import Any, TypeVar
from unittest.mock import patch

import ray

from halluguard.cluster.patches import staying_local
from halluguard.errors import HalluguardError, InputError

T = TypeVar("T")

# For the processes that a local Ray starts: report nothing, and listen only on loopback.
_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 2**29  # holds a round of an audit; Ray's default is a third of the memory


@contextmanager
def connect(address: str | None = None) -> Iterator[None]:
    """Join the cluster at `address`, or start a local Ray for the block. A connected process stays as it is.

    A local Ray listens on loopback and contacts nothing.
    """
    if ray.is_initialized():
        if address:
            raise InputError("This process is connected to Ray already. Leave out `address`.")
        yield
        return
    if address and "://" in address:
        raise InputError(
            "Ray Data does not work through Ray Client. Run this on one of the cluster's machines, with the "
            'address "auto" or HOST:PORT.'
        )
    with patch.dict(os.environ, _ENVIRONMENT), staying_local(), ExitStack() as stack:
        stack.callback(ray.shutdown)
        _start(address or "local")
        yield


def _start(address: str) -> None:
    local = {
        "include_dashboard": False,
        "object_store_memory": _OBJECT_STORE_BYTES,
        "resources": {"TPU": 0},  # Ray asks Google's metadata service about any TPU that it finds
    }
    try:
        ray.init(
            address, logging_level=logging.ERROR, log_to_driver=False, **local if address == "local" else {}
        )
    except (OSError, RuntimeError, ValueError) as error:
        fix = "See its logs under /tmp/ray." if address == "local" else "Run this on one of its machines."
        raise HalluguardError(f"Cannot connect to the Ray at {address!r}: {error}. {fix}") from error


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Keep one of Ray's libraries from narrating each step on the terminal."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def worker_resources() -> tuple[dict[str, Any], int]:
    """What one copy of the model reserves, and how many the cluster has room for."""
    found = ray.cluster_resources()
    if found.get("GPU"):
        return {"num_cpus": 1, "num_gpus": 1}, int(found["GPU"])
    return {"num_cpus": 1}, max(1, int(min(found.get("CPU", 0), found.get("memory", 0) / 2**30)))


def make_here(make: Callable[[], T], name: str, *kinds: type) -> T:
    """Try a function in this process, and make sure that it can be sent to the workers."""
    wanted = " or ".join(kind.__name__ for kind in kinds)
    fix = f"Pass a function that makes a new {wanted}, such as a lambda that calls its class."
    if not callable(make) or not isinstance(made := make(), kinds):
        raise InputError(f"`{name}` does not give a {wanted}. {fix}")
    try:
        ray.cloudpickle.dumps(make)
    except (TypeError, PicklingError):
        raise InputError(f"`{name}` holds a loaded model or a lock, which cannot be sent. {fix}") from None
    return made
