"""SHARS: the loop behind every entry point. It does no I/O: it yields what it needs, and a driver waits."""
