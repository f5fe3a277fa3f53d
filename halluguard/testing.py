"""A scripted detector, generator and reviewer, for testing code that uses a guard without loading a model."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from halluguard.detectors.base import Call, Detector, Score, Scorer, Steps
from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import Chunk, Generator, Prompt
from halluguard.review.request import INSTRUCTIONS
from halluguard.review.trust import CASES
from halluguard.text.sentence import Sentence

Outcome = float | Score | None
"""A risk, a whole score, or None for a sentence that could not be checked."""


class ScriptedDetector(Detector):
    """Gives each sentence the risk that a script names. The threshold is 0.5.

        ScriptedDetector("90 days", "Rome")                    # risk 1 if it contains either, else 0
        ScriptedDetector({"90 days": 0.8, "Rome": None})       # None makes the sentence unchecked
        ScriptedDetector(lambda sentence, evidence: 0.2)       # may also return a Score, or raise

    The script runs where a model would: in a batch, off the event loop. `evidence` and `batches` record
    what the detector was given.
    """

    name = "scripted"
    identity = "scripted"
    threshold = 0.5

    def __init__(
        self, *script: str | Mapping[str, Outcome] | Callable[[Sentence, Evidence], Outcome]
    ) -> None:
        self._script = [{rule: 1.0} if isinstance(rule, str) else rule for rule in script]
        self.evidence: list[Evidence] = []  # one for each answer
        self.batches: list[list[Sentence]] = []  # one for each call of the "model"

    def start(self, evidence: Evidence) -> Scorer:
        self.evidence.append(evidence)
        return _ScriptedScorer(self._run, evidence)

    def _run(self, inputs: list[tuple[Sentence, Evidence]]) -> list[Score]:
        self.batches.append([sentence for sentence, _ in inputs])
        outcomes = [self._outcome(sentence, evidence) for sentence, evidence in inputs]
        return [o if isinstance(o, Score) else Score(o, "the script says so") for o in outcomes]

    def _outcome(self, sentence: Sentence, evidence: Evidence) -> Outcome:
        for rule in self._script:
            if callable(rule):
                return rule(sentence, evidence)
            for phrase, outcome in rule.items():
                if phrase in sentence.text:
                    return outcome
        return 0.0


class _ScriptedScorer(Scorer):
    def __init__(self, model: Callable[[list[tuple[Sentence, Evidence]]], list[Score]], evidence: Evidence):
        self._model = model
        self._evidence = evidence

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        return (yield [Call(self._model, (sentence, self._evidence)) for sentence in sentences])


ScriptedReply = str | Exception | Iterable[str | Chunk | Exception]
"""A text, which is streamed word by word; an error to raise; or chunks, and perhaps then an error."""


class ScriptedGenerator(Generator):
    """Streams its replies, one for each request, and nothing once they are used up.

        ScriptedGenerator("It costs $5. It lasts 90 days.", " It lasts 30 days.")
        ScriptedGenerator(lambda prompt: ...)                   # a function serves every further request
        ScriptedGenerator("...", sample=lambda prompt: "...")   # the reply to each rewrite or probe

    `prompts` and `sampled` record what it was asked.
    """

    name = "scripted"

    def __init__(
        self,
        *replies: ScriptedReply | Callable[[Prompt], ScriptedReply],
        sample: Callable[[Prompt], str] = lambda _: "",
    ) -> None:
        self._replies, self._sample = list(replies), sample
        self.prompts: list[Prompt] = []
        self.sampled: list[Prompt] = []

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        self.prompts.append(prompt)
        reply = self._replies[0] if self._replies else ""
        if callable(reply):
            reply = reply(prompt)
        else:
            del self._replies[:1]
        if isinstance(reply, str):
            reply = [Chunk(word, output_tokens=1) for word in re.findall(r"\s*\S+|\s+", reply)]
        for part in [reply] if isinstance(reply, Exception) else reply:
            if isinstance(part, Exception):
                raise part
            yield Chunk(part) if isinstance(part, str) else part

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        self.sampled += prompts
        return [Chunk(self._sample(prompt), finish="stop") for prompt in prompts]


def is_review(messages: Sequence[Any]) -> bool:
    """Whether these messages, as dicts or as a framework's, are a request to a reviewer."""
    phrase = INSTRUCTIONS.split(".")[1]  # it has no quotation mark, which `str` would escape
    return bool(messages) and phrase in str(messages[0])


class ScriptedReviewer(Generator):
    """Passes the test of trust, and then faults each sentence that holds one of the phrases.

        ScriptedReviewer("90 days", "Rome")
        ScriptedReviewer({"90 days": "30 days"})   # with what its correction puts in their place

    `reviewed` records the sentences of each review.
    """

    name = "scripted"

    def __init__(self, *script: str | Mapping[str, str]) -> None:
        self._faults: dict[str, str | None] = {}
        for rule in script:
            self._faults |= {rule: None} if isinstance(rule, str) else rule
        self.reviewed: list[list[str]] = []

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        yield Chunk(self.reply(prompt.messages), finish="stop")

    def reply(self, messages: Sequence[Any]) -> str:
        """The reply to a review, for a fake model or a mock server to give."""
        last = messages[-1]
        request = last["content"] if isinstance(last, Mapping) else last.content
        request = request if isinstance(request, str) else "".join(part["text"] for part in request)
        texts = [json.loads(line)["text"] for line in request.split("\n") if line.startswith('{"id": ')]
        if texts != list(CASES):
            self.reviewed.append(texts)
        return "\n".join(json.dumps({"id": n, **self._opinion(text)}) for n, text in enumerate(texts, 1))

    def _opinion(self, text: str) -> dict[str, Any]:
        if text in CASES:
            return {"verdict": "unsupported" if CASES[text] else "supported"}
        for phrase, right in self._faults.items():
            if phrase in text:
                fault = {"verdict": "unsupported", "words": phrase, "reason": "the script says so"}
                return fault | ({"correction": text.replace(phrase, right)} if right else {})
        return {"verdict": "supported", "source": 1}
