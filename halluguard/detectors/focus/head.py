"""The default score with evidence: a small fitted network over the signals of each token.

A small proxy finds plenty of true keywords surprising, so its probabilities alone say little. Where its
heads look, and what state a word leaves it in, show better whether the word came from the evidence.
"""

import re
from functools import cache, partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from halluguard.detectors.base import Score, Scorer
from halluguard.detectors.focus.reader import NOTHING_TO_READ, FocusScorer
from halluguard.detectors.focus.signals import Signals, features, reader
from halluguard.detectors.focus.text import Encoded, Offsets, limit_size
from halluguard.detectors.support.briefing import PairBuilder
from halluguard.evidence.passages import Evidence
from halluguard.models.embedder import embedder
from halluguard.models.proxies.base import Proxy

FAULT = 3.0  # what a decisive exact check adds to the log of the odds


class Head(nn.Module):
    """One layer reads each token. A sentence's odds come from their mean, and from how many look wrong."""

    centre: Tensor
    scale: Tensor
    origin: Tensor
    axes: Tensor  # the directions in which hidden states vary most; there is too little data to fit them all

    def __init__(self, centre: Tensor, scale: Tensor, origin: Tensor, axes: Tensor, width: int) -> None:
        super().__init__()
        for name, value in {"centre": centre, "scale": scale, "origin": origin, "axes": axes}.items():
            self.register_buffer(name, value.float())
        self.layer = nn.Linear(len(centre) + 2 * axes.shape[1], width)
        self.token, self.sentence = nn.Linear(width, 1), nn.Linear(width + 1, 1)

    def standardised(self, plain: Tensor, hidden: Tensor) -> Tensor:
        reduced = (hidden.float() - self.origin) @ self.axes
        return torch.cat([(plain.float() - self.centre) / self.scale, reduced.flatten(1)], 1)

    def forward(self, rows: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The log of the odds that each sentence is unsupported, and each token. Sentences lie end to end."""
        states = nn.functional.gelu(self.layer(rows))
        tokens = self.token(states)
        suspects = torch.segment_reduce(tokens.sigmoid(), "sum", lengths=lengths).clamp(min=1e-6)
        pooled = torch.cat([torch.segment_reduce(states, "mean", lengths=lengths), suspects.log()], 1)
        return self.sentence(pooled)[:, 0], tokens[:, 0]


@cache
def load_head(path: Path) -> Head:
    saved = load_file(path)
    head = Head(saved["centre"], saved["scale"], saved["origin"], saved["axes"], len(saved["layer.bias"]))
    head.load_state_dict(saved)
    return head.requires_grad_(False)


def scorer(proxy: Proxy, head: Head, evidence: Evidence, review_from: float) -> Scorer:
    """`review_from` is the risk from which a named reviewer is asked."""
    limit_size(evidence)
    builder = PairBuilder(evidence, embedder())
    return FocusScorer(
        reader(proxy, builder.index, evidence.prompt), partial(_score, head, builder, review_from)
    )


def _score(head: Head, builder: PairBuilder, review_from: float, signals: Signals | None) -> Score:
    if signals is None:
        return NOTHING_TO_READ
    encoded, brief = signals.encoded, builder.brief(signals.encoded.sentence)
    tokens, plain, hidden = features(signals, brief)
    rows = head.standardised(torch.from_numpy(plain), torch.from_numpy(hidden))
    odds, by_token = head(rows, torch.tensor([len(rows)]))
    # One wrong number in a sentence that is otherwise copied hardly moves the proxy.
    faults: dict[Offsets, str] = {
        span: builder.explain(finding, brief)
        for finding in brief.findings
        if finding.decisive and (span := brief.reading.span(finding.start, finding.end))
    }
    risk = float((odds + FAULT * bool(faults)).sigmoid())
    if not faults:
        start, end = _word(encoded, tokens[int(by_token.argmax())])
        faults = {(start, end): f'the sources do little to back "{encoded.sentence.text[start:end]}"'}
    return Score(
        risk,
        "; ".join(faults.values()),
        tuple(encoded.claim(span, risk) for span in faults),
        tuple(map(builder.index.excerpt, brief.snippets)),
        doubt=risk >= review_from,
    )


def _word(encoded: Encoded, token: int) -> Offsets:
    """The keyword, or else the word, that a token is part of."""
    own = encoded.spans[token]
    keywords = [span for span, tokens in encoded.keywords.items() if token in tokens]
    words = (word.span() for word in re.finditer(r"\w+", encoded.sentence.text))
    return next(iter(keywords or [(start, end) for start, end in words if start <= own[0] < end]), own)
