"""The default score with evidence: does the evidence help the proxy to predict the sentence?

A small proxy finds plenty of true keywords surprising. So it reads each sentence twice, with the evidence
and without, and a logistic model weighs the contrast and how far each attention head looks at the evidence.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from halluguard.detectors.base import Score
from halluguard.detectors.exact import Facts
from halluguard.detectors.focus.reader import NOTHING_TO_READ, ProxyReader, Rule, surprise
from halluguard.detectors.focus.text import Encoded, Offsets, as_text, sources
from halluguard.evidence.passages import Evidence
from halluguard.models.checker.loading import sigmoid
from halluguard.models.proxies.base import Proxy, Segment
from halluguard.text.reading import read
from halluguard.text.sentence import Sentence

CONTRASTS = 3  # the first signals; the rest are one for each head

_HELPED = 1.0  # nats; a token whose surprise falls by this much counts as half explained by the evidence
_LAST_PLACE = 30  # the answers that the mix was fitted on are no longer
_FAULT = 3.0  # what a decisive exact check adds to the log of the odds


@dataclass(frozen=True, slots=True)
class Signals:
    encoded: Encoded
    values: np.ndarray  # what the mix weighs
    place: int  # how many accepted sentences come before it
    unexplained: dict[int, float]  # by token, the surprise that the evidence did nothing to lessen


class Contrast(Rule[Signals | None]):
    watches = True

    def select(self, encoded: Encoded) -> tuple[list[int], None]:
        return encoded.keyword_tokens or list(encoded.spans), None

    def measure(self, logprobs: Tensor, written: Tensor) -> np.ndarray:
        return surprise(logprobs, written)[:, None].cpu().double().numpy()

    def judge(
        self, encoded: Encoded, readings: list[list[Segment]], carried: int | None
    ) -> tuple[Signals | None, int]:
        place = carried or 0
        if not readings[0]:
            return None, place + 1
        informed, blind = (np.concatenate([part.values[:, 0] for part in parts]) for parts in readings)
        unhelped = sigmoid(2 * (informed - blind + _HELPED))
        unexplained = informed * unhelped
        contrasts = [np.mean(informed - blind), unhelped.mean(), np.log1p(unexplained.sum())]
        shares = np.average([part.shares for part in readings[0]], 0, [len(part.ids) for part in readings[0]])
        by_token = dict(zip(self.select(encoded)[0], unexplained.tolist(), strict=True))
        return Signals(encoded, np.concatenate([contrasts, shares]), place, by_token), place + 1


def lateness(place: Any) -> Any:
    """Heads look less at the evidence as an answer grows. The mix takes off a multiple of this for that."""
    return np.log1p(np.minimum(place, _LAST_PLACE))


def reader(proxy: Proxy, evidence: Evidence) -> ProxyReader[Signals | None]:
    return ProxyReader(proxy, Contrast(), [sources(evidence), ""], evidence.prompt)


class Mix:
    """From signals to a score, for one answer.

    One wrong number in a sentence that is otherwise copied hardly moves the signals, so values get the
    exact checks too.
    """

    def __init__(self, fitted: Mapping[str, Any], evidence: Evidence) -> None:
        self._weights, self._intercept = np.array(fitted["weights"]), fitted["intercept"]
        self._facts = Facts([as_text(passage) for passage in evidence.passages], evidence.prompt)
        # `Facts` must see a sentence once, however often it is scored.
        self._faults = cache(self._find_faults)

    def __call__(self, signals: Signals | None) -> Score:
        if signals is None:
            return NOTHING_TO_READ
        encoded, faults = signals.encoded, self._faults(signals.encoded.sentence)
        weighed = np.append(signals.values, lateness(signals.place)) @ self._weights
        risk = float(sigmoid(weighed + self._intercept + _FAULT * bool(faults)))
        if faults:
            claims = tuple(encoded.claim(span, risk) for span in faults)
            return Score(risk, "; ".join(faults.values()), claims)
        reason = "the sources do little to make it likely"
        if not encoded.keywords:
            return Score(risk, reason)
        # The mix is fitted to whole sentences, so it can only point at the keyword that is least explained.
        totals = {span: sum(signals.unexplained[i] for i in own) for span, own in encoded.keywords.items()}
        claim = encoded.claim(max(totals, key=totals.__getitem__), risk)
        return Score(risk, f'{reason}, and least for "{claim.text}"', (claim,))

    def _find_faults(self, sentence: Sentence) -> dict[Offsets, str]:
        reading = read(sentence)
        return {
            span: finding.reason
            for finding in self._facts.check(reading.text)
            if finding.decisive and (span := reading.span(finding.start, finding.end))
        }
