"""The cheapest detector: how unsure was the generator while it wrote the sentence?"""

import math
from collections.abc import Sequence
from statistics import fmean

from halluguard.detectors.base import Detector, Score, Scorer
from halluguard.errors import InputError
from halluguard.evidence.passages import Evidence
from halluguard.text.sentence import Sentence

_NO_TOKENS = (
    "Token entropy needs the generator's log-probabilities, and none came with this sentence. Use "
    "`guard.generate` with a model that gives them, or choose another detector."
)


class TokenEntropy(Detector, Scorer):
    """The mean entropy `H` of a sentence's tokens, in nats, as the risk `1 - exp(-H)`. It calls no model."""

    name = "entropy"
    needs_logprobs = True
    needs_evidence = english_only = sequential = False

    def threshold_for(self, evidence: Evidence) -> float:
        raise InputError(
            "Token entropy has no default threshold, since its scale differs from one generator to the next. "
            'Collect risks with `on_flag="report", threshold=1`, fit them with '
            "`halluguard.evaluation.calibrate`, and pass `calibration=PATH` or `threshold=`."
        )

    def start(self, evidence: Evidence) -> Scorer:
        return self

    def score(self, sentences: Sequence[Sentence]) -> list[Score]:
        return list(map(_score, sentences))


def _score(sentence: Sentence) -> Score:
    if not sentence.tokens or not all(math.isfinite(token.entropy) for token in sentence.tokens):
        return Score(None, _NO_TOKENS)
    entropy = max(fmean(token.entropy for token in sentence.tokens), 0.0)
    worst = max(sentence.tokens, key=lambda token: token.entropy).text.strip()
    return Score(
        -math.expm1(-entropy), "the model was unsure" + (f', most of all at "{worst}"' if worst else "")
    )
