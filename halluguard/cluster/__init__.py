"""Checking on Ray: an audit of a folder of logs, and one detector served to many applications."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from halluguard.errors import HalluguardError

if not all(map(find_spec, ("ray", "pandas", "pyarrow", "fastapi"))):  # Ray alone lacks Data and Serve
    raise HalluguardError(
        'Auditing a folder and serving need Ray. In the halluguard folder, run: pip install ".[ray]"'
    )

from halluguard.cluster.auditing import audit
from halluguard.cluster.connection import connect
from halluguard.cluster.ledger import Summary

if TYPE_CHECKING:
    from halluguard.cluster.serving import application, serve

__all__ = ["Summary", "application", "audit", "connect", "serve"]


def __getattr__(name: str) -> Any:
    # Each worker of an audit imports this module, and Ray Serve takes seconds to import.
    if name not in ("application", "serve"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("halluguard.cluster.serving"), name)
