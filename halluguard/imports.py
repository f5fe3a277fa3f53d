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
        try:
            return getattr(import_module(f"{package}.{modules[name]}"), name)
        except ModuleNotFoundError as error:
            if error.name in ("torch", "transformers"):
                require_torch(name)
            raise

    return load


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    """Refuse with the install line, unless each of these top-level packages is installed."""
    if not all(map(find_spec, packages)):
        raise InputError(missing_extra(extra, purpose))


def missing_extra(extra: str, purpose: str) -> str:
    return f'{purpose} needs an extra. In a checkout of halluguard, run: pip install ".[{extra}]"'


def require_torch(purpose: str, *packages: str) -> None:
    require_extra("torch", purpose, "torch", "transformers", *packages)
