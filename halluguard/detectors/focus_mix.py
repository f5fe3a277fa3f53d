"""The default score with evidence: how much does the evidence help the proxy to predict the sentence?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from halluguard.detectors.base import Score
from halluguard.detectors.focus_paper import NOTHING_TO_READ, uncertainty
from halluguard.detectors.focus_reader import Reader, Rule
from halluguard.detectors.focus_text import Encoded, sources
from halluguard.evidence.passages import Evidence
from halluguard.models.proxies.base import Proxy, Segment


class Contrast(Rule[np.ndarray]):
    def select(self, encoded: Encoded) -> tuple[list[int], None]:
        return encoded.within(encoded.keywords) or list(encoded.spans), None

    def measure(self, logprobs: Tensor, written: Tensor) -> np.ndarray:
        return uncertainty(logprobs, written, entropy=False)[0][:, None].cpu().numpy()

    def judge(
        self, encoded: Encoded, readings: list[list[Segment]], carried: None
    ) -> tuple[np.ndarray, None]:
        informed, blind = (np.array([x for part in parts for x in part.values[:, 0]]) for parts in readings)
        return informed - blind, None


def reader(proxy: Proxy, evidence: Evidence) -> Reader[np.ndarray]:
    return Reader(proxy, Contrast(), [sources(evidence), ""], evidence.prompt)


def to_score(mix: Mapping[str, Any], gains: np.ndarray) -> Score:
    if not len(gains):
        return NOTHING_TO_READ
    return Score(float(torch.tensor(mix["slope"] * gains.mean() + mix["intercept"]).sigmoid()))
