"""Checking on Ray: an audit of a folder of logs, and one detector served to many applications."""

from typing import TYPE_CHECKING

from halluguard.imports import lazy_names, require_extra

if TYPE_CHECKING:
    from halluguard.cluster.auditing import audit
    from halluguard.cluster.connection import connect
    from halluguard.cluster.ledger import Summary
    from halluguard.cluster.serving import application, serve

__all__ = ["Summary", "application", "audit", "connect", "serve"]

# Ray alone lacks Data and Serve.
require_extra("ray", "Auditing a folder or serving", "ray", "pandas", "pyarrow", "fastapi")

# Each worker of an audit imports this module, and Ray Serve takes seconds to import.
__getattr__ = lazy_names(
    __name__,
    {
        "audit": "auditing",
        "connect": "connection",
        "Summary": "ledger",
        "application": "serving",
        "serve": "serving",
    },
)
