"""Letting two ways of guarding start from the very same draft."""

from collections.abc import Iterable, Sequence

from halluguard.models.generators.base import Chunk, Generator, Prompt


class SameStart(Generator):
    """Replays a first reply, and leaves restarts and rewrites to the model that wrote it."""

    def __init__(self, model: Generator, first: Sequence[Chunk]) -> None:
        self._model, self._first, self.name = model, first, model.name

    def stream(self, prompt: Prompt) -> Iterable[Chunk]:
        return self._model.stream(prompt) if prompt.attempt else self._first

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        return self._model.sample(prompts)
