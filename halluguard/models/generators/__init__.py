"""Generators: the models that write, rewrite and answer probes. Each backend loads when it is named."""

import os
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from halluguard.errors import InputError
from halluguard.imports import lazy_names
from halluguard.models.generators.base import Chunk, Generator, Interrupted, Prompt

if TYPE_CHECKING:
    from halluguard.models.generators.openai import OpenAIGenerator
    from halluguard.models.generators.transformers import TransformersGenerator
    from halluguard.models.generators.vllm import VLLMGenerator

__all__ = [
    "Chunk",
    "Generator",
    "Interrupted",
    "OpenAIGenerator",
    "Prompt",
    "TransformersGenerator",
    "VLLMGenerator",
    "as_generator",
    "is_url",
]

_MODULES = {"OpenAIGenerator": "openai", "TransformersGenerator": "transformers", "VLLMGenerator": "vllm"}
__getattr__ = lazy_names(__name__, _MODULES)

_loading = threading.Lock()
_wrapped: WeakKeyDictionary[Any, Generator] = WeakKeyDictionary()


def as_generator(model: Any) -> Generator:
    """The generator for whatever a caller names as their model. A name is loaded once in a process."""
    if isinstance(model, Generator):
        return model
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        if is_url(name):
            return _served(name, os.getenv("OPENAI_BASE_URL"), os.getenv("OPENAI_API_KEY"))
        folder = os.path.expanduser(name)
        with _loading:
            return _local(os.path.realpath(folder) if os.path.isdir(folder) else name)
    # The classes' packages tell what a model is without importing any of them.
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    if "openai" in packages:
        return __getattr__("OpenAIGenerator")(model)
    if "vllm" in packages:
        return _kept(model, lambda: __getattr__("VLLMGenerator")(model))
    if "transformers" in packages:
        if getattr(model, "task", None) != "text-generation":
            raise InputError(
                'Pass a "text-generation" pipeline, or `TransformersGenerator(model, tokenizer)`.'
            )
        return _kept(model, lambda: __getattr__("TransformersGenerator")(model.model, model.tokenizer))
    for package in packages:
        if package in _adapters():
            return _adapters()[package].load()(model)
    raise InputError(
        f"`generator` is of type {type(model).__name__}. Pass a hub name, a folder, a server's URL, a "
        "LangChain or LlamaIndex model, or a `Generator`."
    )


def is_url(name: str) -> bool:
    """Whether a name is meant as a server's address. No hub name holds a colon."""
    return ":" in name and not os.path.exists(name)


def _kept(model: Any, make: Callable[[], Generator]) -> Generator:
    """One generator for as long as the model lives, since it holds the caches and the lock."""
    with _loading:
        if model not in _wrapped:
            _wrapped[model] = make()
        return _wrapped[model]


@cache
def _local(name: str) -> Generator:
    if not name.strip():
        raise InputError("The model's name is empty. Pass a hub name, a folder or a server's URL.")
    return __getattr__("TransformersGenerator")(name)


@lru_cache(64)
def _served(url: str, *environment: str | None) -> Generator:
    """`environment` is part of the key, so that a new API key takes effect."""
    return __getattr__("OpenAIGenerator")(url)


@cache
def _adapters() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="halluguard.generators")}
