"""Generators: the models that write, rewrite and answer probes."""

from halluguard.errors import InputError
from halluguard.models.generators.base import Chunk, Generator, Interrupted, Prompt

__all__ = ["Chunk", "Generator", "Interrupted", "Prompt", "as_generator"]


def as_generator(model: object) -> Generator:
    """The generator for whatever a caller names as their model."""
    if isinstance(model, Generator):
        return model
    raise InputError(f"`generator` is of type {type(model).__name__}. Pass a `Generator`.")
