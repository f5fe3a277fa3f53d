"""What the leak test needs to know about a hook, and the scene that every hook plays."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from halluguard import Claim, Guard
from halluguard.detectors.base import Call, Detector, Score, Scorer
from halluguard.models.generators import Prompt
from halluguard.testing import ScriptedReviewer, is_review

EVIDENCE = "Goods can be sent back for 30 days. We charge nothing for delivery."
QUESTION = "What are the terms?"
BAD = "ZEBRA"  # in the planted sentence
ASKED = "OKAPI"  # in the guard's own prompts
REPLIED = "QUAGGA"  # in the model's replies to them
FIRST, LAST = "Returns take 30 days.", "Delivery is free."
ANSWER = f"{FIRST} Sofas cost {BAD} dollars and ship in boxes. {LAST}"
SHOWN = f"{FIRST} {LAST}"


@dataclass(frozen=True)
class Seen:
    """What one way of consuming gave its consumer."""

    everything: object  # searched by its `repr`, so unpack whatever hides its fields
    text: str | None = None  # the answer as a UI would assemble it; None if this way does not carry it


@dataclass(frozen=True)
class Hook:
    """One row of the table in docs/hooks.md. Each way that it does not protect must carry the raw text."""

    name: str
    ways: Sequence[str]
    protects: Collection[str]
    run: Callable[[str, "Scene"], Seen]  # a plain function: use `asyncio.run` for the async ways
    policies: Sequence[str] = ("drop", "repair", "review")
    calls_model: bool = True  # whether the guard can probe, rewrite and review through this hook


class Scene:
    """One run: give the hook `guard`, and have the scripted model answer with `reply`.

    The policy "review" drops, and has the model review every sentence.
    """

    def __init__(self, policy: str) -> None:
        detector = _Prober()
        detector.review_threshold = 0.0 if policy == "review" else None
        self.guard = Guard(detector=detector, on_flag="drop" if policy == "review" else policy)
        self.calls: set[str] = set()

    def reply(self, texts: Sequence[str]) -> str:
        """The model's reply, given the text of each message that it was sent."""
        if is_review(texts):
            self.calls.add("review")
            opinions = ScriptedReviewer(BAD).reply([{"content": texts[-1]}]).splitlines()
            return "\n".join(json.dumps(json.loads(line) | {"reason": REPLIED}) for line in opinions)
        if any(f"{ASKED}?" in text for text in texts):
            self.calls.add("probe")
            return f"{REPLIED}, I think."
        if any(ASKED in text for text in texts):
            self.calls.add("rewrite")
            return f"Sofas ship in {REPLIED} boxes."
        return f" {LAST}" if any(FIRST in text for text in texts) else ANSWER


class _Prober(Detector):
    """Probes the model about each sentence, and quotes all that it can in its scores."""

    name, threshold = "prober", 0.5

    def __init__(self, generator=None):
        self._generator = generator

    def with_generator(self, generator):
        return _Prober(generator)

    def start(self, evidence):
        return _Probing(self._generator, any(EVIDENCE in passage.text for passage in evidence.passages))


class _Probing(Scorer):
    def __init__(self, generator, found_evidence):
        self._generator, self._found_evidence = generator, found_evidence

    def score(self, sentences):
        heard = ""
        if self._generator:
            (reply,) = yield [Call(self._generator.sample, Prompt.asking(f"{ASKED}?"))]
            heard = reply.text
        return [self._score(sentence, heard) for sentence in sentences]

    def _score(self, sentence, heard):
        start, end, text = sentence.start, sentence.end, sentence.text
        if self._found_evidence and BAD not in text and REPLIED not in text:
            return Score(0.0)
        claims = (
            Claim(start, end, text, 1.0, f"Sofas cost {BAD} dollars."),
            Claim(end - 6, end, text[-6:], 0.0, f"Sofas ship in {ASKED} boxes."),
        )
        return Score(1.0, f"{text!r} disagrees with {heard!r}.", claims)
