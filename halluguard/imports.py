"""Importing late: names that load when they are first used, and packages that come with an extra."""

from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from halluguard.errors import InputError


def lazy_names(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `modules` gives, for each name, the module of the package that holds it."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return load


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    """Refuse with the install line, unless each of these top-level packages is installed."""
    if not all(map(find_spec, packages)):
        raise InputError(
            f'{purpose} needs an extra. In a checkout of halluguard, run: pip install ".[{extra}]"'
        )
