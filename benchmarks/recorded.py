"""A reviewer whose replies were recorded, and a checker that remembers its scores."""

import hashlib
import json
import pickle
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from halluguard.detectors.base import Score, Scorer, Steps, as_steps
from halluguard.detectors.support import Support
from halluguard.evidence.passages import Evidence
from halluguard.models.generators import Chunk, Generator, Prompt
from halluguard.review.reply import Opinion, read_reply
from halluguard.review.request import INSTRUCTIONS
from halluguard.review.trust import trial_prompt
from halluguard.testing import ScriptedReviewer
from halluguard.text.sentence import Sentence

BATCH_CHARACTERS = 80_000
_HOW = """Below are separate requests, each after a line `=== KEY`. All have the instructions that follow.
Answer each on its own. Write all the replies to one JSONL file, a line for each item, and begin each object
with its request's key: {"request": "KEY", "id": 1, ...}"""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


class RecordedReviewer(Generator):
    """With `reuse`, a new request is answered from the opinions that others got on the same sentences."""

    def __init__(self, folder: Path, *, reuse: bool) -> None:
        self.counts = Counter[str]()
        self._folder = folder
        self._missing: dict[str, str] = {}
        for name in ("requests", "replies"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        self._replies: dict[str, str] = defaultdict(str)
        for file in sorted(folder.glob("replies/*.jsonl")):
            for line in file.read_text().splitlines():
                if found := re.search(r'"request":\s*"(\w+)"', line):
                    self._replies[found[1]] += f"{line}\n"
        self._opinions: dict[tuple[str, str], Opinion | None] = {}
        for key, reply in self._replies.items():
            if reuse and (file := folder / "requests" / f"{key}.txt").exists():
                items = _items(file.read_text())
                self._opinions |= zip(items, read_reply(reply, len(items)), strict=True)

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        request = prompt.messages[-1]["content"]
        key, known = digest(INSTRUCTIONS + request), list(map(self._opinions.get, _items(request)))
        if key in self._replies:
            how, reply = "replayed", self._replies[key]
        elif all(known):
            lines = (json.dumps(o.model_dump() | {"id": number}) for number, o in enumerate(known, 1) if o)
            how, reply = "pieced together", "\n".join(lines)
        else:
            how, reply, self._missing[key] = "missing", "", request
            if prompt == trial_prompt():  # passed until it has its reply, so that the other requests are made
                reply = ScriptedReviewer().reply(prompt.messages)
        self.counts[how] += 1
        yield Chunk(reply)

    def write_missing(self) -> list[Path]:
        """Save the unanswered requests, each in a file, and in batches that give shared sources once."""
        shutil.rmtree(self._folder / "missing", ignore_errors=True)
        (self._folder / "missing").mkdir()
        batches: list[str] = []
        previous = None
        for key, request in sorted(self._missing.items(), key=lambda pair: pair[1]):
            (self._folder / "requests" / f"{key}.txt").write_text(request)
            sources, rest = request.split("\n\n", 1)
            if not batches or len(batches[-1]) + len(request) > BATCH_CHARACTERS:
                batches.append(f"{_HOW}\n\n{INSTRUCTIONS}\n")
            elif sources == previous:
                request = f"SOURCES\n(the same as in the request above)\n\n{rest}"
            batches[-1] += f"\n=== {key}\n{request}\n"
            previous = sources
        files = [self._folder / "missing" / f"{digest(batch)}.txt" for batch in batches]
        for file, batch in zip(files, batches, strict=True):
            file.write_text(batch)
        return files


def _items(request: str) -> list[tuple[str, str]]:
    """Each item, known by its text and by the sources and conversation."""
    sources, conversation, _, items, _ = request.split("\n\n")
    return [(digest(sources + conversation), line.split(", ", 1)[1]) for line in items.split("\n")[1:]]


class RememberingSupport(Support):
    """Scores are kept by the checker's weights, so delete the file after a change to the code around them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / f"scores-{digest(self.identity)}.pickle"
        self.scores = pickle.loads(self._file.read_bytes()) if self._file.exists() else {}

    def start(self, evidence: Evidence) -> Scorer:
        return _RememberingScorer(self, evidence)

    def save(self) -> None:
        self._file.with_suffix(".new").write_bytes(pickle.dumps(self.scores))
        self._file.with_suffix(".new").replace(self._file)


class _RememberingScorer(Scorer):
    def __init__(self, detector: RememberingSupport, evidence: Evidence) -> None:
        self._detector, self._evidence = detector, evidence
        self._scorer: Scorer | None = None
        self._known = detector.scores.setdefault(digest(repr(evidence)), {})

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        keys = list(map(repr, sentences))
        if new := {key: s for key, s in zip(keys, sentences, strict=True) if key not in self._known}:
            self._scorer = self._scorer or Support.start(self._detector, self._evidence)
            scores = yield from as_steps(self._scorer.score(list(new.values())))
            self._known |= zip(new, scores, strict=True)
        return [self._known[key] for key in keys]
