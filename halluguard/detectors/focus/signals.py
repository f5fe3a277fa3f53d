"""What the fitted head reads of a sentence: what the proxy computed, and what the exact checks found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from halluguard.detectors.focus.reader import ProxyReader, Rule, perplexity, surprise
from halluguard.detectors.focus.text import Encoded, as_lines
from halluguard.detectors.support.briefing import Brief
from halluguard.evidence.index import Index
from halluguard.models.checker.pair import Mark
from halluguard.models.proxies.base import Proxy, Segment

_MARKS = list(range(Mark.CLAIM, Mark.VALUE_CONFLICT + 1))


@dataclass(frozen=True, slots=True)
class Signals:
    """Each array has a row for each of the sentence's tokens, from the position that predicts it."""

    encoded: Encoded
    doubt: np.ndarray  # in nats: its surprise, the entropy, and the surprise of the likeliest token
    shares: np.ndarray  # each head's attention to the evidence, and then to this same token there
    hidden: np.ndarray


class Features(NamedTuple):
    """A row for each token that counts: those of keywords, values and other words of substance."""

    tokens: list[int]
    plain: np.ndarray
    hidden: np.ndarray  # [tokens, 2, size]: before the token is read, and after


class Watching(Rule[Signals | None]):
    watches = True

    def select(self, encoded: Encoded) -> tuple[list[int], None]:
        return list(range(len(encoded.ids))) if encoded.spans else [], None

    def measure(self, logprobs: Tensor, written: Tensor) -> np.ndarray:
        columns = [surprise(logprobs, written), perplexity(logprobs).log(), -logprobs.amax(1)]
        return torch.stack(columns, 1).cpu().numpy()

    def judge(
        self, encoded: Encoded, segments: Sequence[Segment], carried: None
    ) -> tuple[Signals | None, None]:
        if not segments:
            return None, None
        rows = ((segment.values, np.hstack([*segment.shares]), segment.hidden) for segment in segments)
        return Signals(encoded, *map(np.concatenate, zip(*rows, strict=True))), None


def reader(proxy: Proxy, index: Index, question: str) -> ProxyReader[Signals | None]:
    """The proxy reads records, tables and tool results as the support detector does."""
    return ProxyReader(proxy, Watching(), as_lines(index.snippets), question)


def features(signals: Signals, brief: Brief) -> Features:
    encoded, reading = signals.encoded, brief.reading
    marks, at_fault = dict(zip(reading.origin, brief.pair.claim_marks, strict=True)), set[int | None]()
    for finding in brief.findings:
        at_fault.update(reading.origin[finding.start : finding.end] if finding.decisive else ())
    mark_of = {index: marks.get(start, Mark.CLAIM) for index, (start, _) in encoded.spans.items()}
    keywords = set(encoded.keyword_tokens)
    tokens = [index for index, mark in mark_of.items() if mark > Mark.CLAIM or index in keywords]
    tokens = tokens or list(mark_of)
    known = [
        [*(mark_of[index] == mark for mark in _MARKS), index in keywords, encoded.spans[index][0] in at_fault]
        for index in tokens
    ]
    # The next row shows how the proxy took the token. A sentence's last token has none, and repeats its own.
    rows = np.minimum(np.add.outer(tokens, [0, 1]), len(encoded.ids) - 1)
    computed = np.hstack([np.log1p(signals.doubt), np.sqrt(signals.shares, dtype=np.float32)])
    return Features(tokens, np.hstack([computed[rows].reshape(len(rows), -1), known]), signals.hidden[rows])
