"""Keep a model's replies on disk, so that a run can be taken up again, or scored anew for free."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import astuple
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

from halluguard.models.generators import Chunk, Generator, Prompt, TransformersGenerator
from halluguard.text.sentence import Token


class Journal:
    """Results by key, in a file of JSON lines."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._path = path
        self.entries: dict[str, Any] = dict(map(json.loads, path.read_text().splitlines()))

    def add(self, key: str, value: Any) -> None:
        self.entries[key] = value
        with self._path.open("a") as file:
            print(json.dumps([key, value]), file=file)

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self.add(key, compute())
        return self.entries[key]


class Recorded(Generator):
    """A seeded transformers model, which is loaded only if a reply is missing. Streams are not kept."""

    in_process = True

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._journal = Journal(folder / "replies.jsonl")

    @cached_property
    def live(self) -> TransformersGenerator:
        return TransformersGenerator(self.name, seed=0, batch_size=96)

    def stream(self, prompt: Prompt) -> Iterable[Chunk]:
        return self.live.stream(prompt)

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        seen, keys = Counter[str](), []
        for prompt in prompts:
            request = (self.name, list(prompt.messages), prompt.temperature, prompt.max_tokens, prompt.stop)
            digest = hashlib.sha256(ascii(request).encode()).hexdigest()[:20]
            seen[digest] += 1
            keys.append(f"{digest}-{seen[digest]}")
        missing = {key: p for key, p in zip(keys, prompts, strict=True) if key not in self._journal.entries}
        for key, reply in zip(missing, self.live.sample([*missing.values()]) if missing else (), strict=True):
            self._journal.add(key, [reply.text, reply.finish, list(map(astuple, reply.tokens))])
        found = map(self._journal.entries.__getitem__, keys)
        return [Chunk(text, tuple(starmap(Token, tokens)), finish=finish) for text, finish, tokens in found]
