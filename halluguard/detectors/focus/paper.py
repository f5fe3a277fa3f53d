"""The formulas of "Enhancing Uncertainty-Based Hallucination Detection with Stronger Focus"."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from halluguard.detectors.base import Score
from halluguard.detectors.focus.method import Method, Scores, SentenceScores, TokenScore, risk_of
from halluguard.detectors.focus.reader import NOTHING_TO_READ, ProxyReader, Rule, perplexity, surprise
from halluguard.detectors.focus.text import Encoded, sources
from halluguard.evidence.passages import Evidence
from halluguard.models.proxies.base import Proxy, Segment
from halluguard.models.proxies.idf import Corpus, idf_table
from halluguard.text.sentence import Sentence


class Paper(Rule[tuple[Encoded, list[SentenceScores]]]):
    """Scores a sentence by several methods in one pass.

    They must agree on `tags`, and those that propagate must agree on `keywords`.
    """

    def __init__(self, proxy: Proxy, methods: Sequence[Method], corpus: Corpus | None) -> None:
        self._methods, self.tags, self._window = methods, methods[0].tags, proxy.window
        self._propagating = [method for method in methods if method.propagation and proxy.gives_attention]
        self._openers = torch.tensor(proxy.vocabulary.tag_openers if self.tags else [], dtype=torch.long)
        if any(method.idf for method in methods):
            self._log_idf = torch.from_numpy(idf_table(proxy.vocabulary, corpus)).log()

    def select(self, encoded: Encoded) -> tuple[list[int], list[int] | None]:
        scored = max((_counted(encoded, method) for method in self._methods), key=len)
        return scored, _keywords(encoded, self._propagating[0]) if self._propagating else None

    def measure(self, logprobs: Tensor, written: Tensor) -> np.ndarray:
        columns = [self._token_scores(method, logprobs, written) for method in self._methods]
        return torch.stack([surprise(logprobs, written), *columns], 1).cpu().double().numpy()

    def _token_scores(self, method: Method, logprobs: Tensor, written: Tensor) -> Tensor:
        """Steps 3 to 5."""
        if method.tags or method.candidates or method.idf:
            own = -surprise(logprobs, written)[:, None]
            ids = torch.arange(logprobs.shape[1], device=logprobs.device).expand_as(logprobs)
            if method.candidates and method.rho:
                # Few tokens pass, so the rest of the work is on a narrow table.
                likely = logprobs > math.log(method.rho)
                logprobs, ids = logprobs.topk(int(likely.sum(1).max()))
                logprobs = logprobs.masked_fill(~likely.gather(1, ids), -torch.inf)
            barred = torch.isin(ids, self._openers.to(ids.device)) | (ids == written[:, None])
            logprobs = torch.cat([own, logprobs.masked_fill(barred, -torch.inf)], 1)
            if method.idf:  # a model's vocabulary may be padded beyond its tokenizer's
                known = torch.cat([written[:, None], ids], 1).clamp(max=len(self._log_idf) - 1)
                logprobs = logprobs + self._log_idf.to(ids.device)[known]
            logprobs, written = logprobs.log_softmax(1), torch.zeros_like(written)
        return surprise(logprobs, written) + (perplexity(logprobs) if method.entropy else 0)

    def judge(
        self, encoded: Encoded, segments: Sequence[Segment], carried: list[np.ndarray] | None
    ) -> tuple[tuple[Encoded, list[SentenceScores]], list[np.ndarray]]:
        results, kept, scored = [], [], self.select(encoded)[0]
        for column, method in enumerate(self._methods, 1):
            scores: list[float] = []
            earlier = carried[column - 1] if carried else np.empty((0, 2))
            for segment in segments:
                own = segment.values[:, column]
                if method in self._propagating:
                    both, earlier = _propagate(own, segment, earlier[-self._window :], method.gamma)
                    own = both[:, 0] / both[:, 1] if method.levelled else both[:, 0]
                scores += own.tolist()
            results.append(_sentence(encoded, dict(zip(scored, scores, strict=True)), method))
            kept.append(earlier)
        return (encoded, results), kept


def _keywords(encoded: Encoded, method: Method) -> list[int]:
    return encoded.keyword_tokens if method.keywords else list(encoded.spans)


def _counted(encoded: Encoded, method: Method) -> list[int]:
    """A sentence without keywords still says something, so all its tokens count. They pass no penalty on."""
    return _keywords(encoded, method) or list(encoded.spans)


def _propagate(
    own: np.ndarray, segment: Segment, earlier: np.ndarray, gamma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Step 6, as one triangular solve: the scored tokens' results, and the keywords' so far.

    Each has two columns: the score, and what it would be if every token's own score were 1.
    """
    scored, linked = np.array(segment.scored), np.array(segment.linked, dtype=int)
    weights = segment.attention.astype(float)
    before = weights.shape[1] - len(linked)
    weights[:, before:] *= linked < scored[:, None]
    weights *= gamma / weights.sum(1, keepdims=True).clip(1e-300)
    given = np.stack([own, np.ones_like(own)], 1) + weights[:, :before] @ earlier[len(earlier) - before :]
    rows = np.searchsorted(scored, linked)
    keywords = np.linalg.solve(np.eye(len(rows)) - weights[rows, before:], given[rows])
    return given + weights[:, before:] @ keywords, np.concatenate([earlier, keywords])


def _sentence(encoded: Encoded, scores: dict[int, float], method: Method) -> SentenceScores:
    sentence, tokens = encoded.sentence, []
    for index in _counted(encoded, method):
        start, end = encoded.spans[index]
        text = sentence.text[start:end]
        tokens.append(TokenScore(sentence.start + start, sentence.start + end, text, scores[index]))
    score = method.pool([token.score for token in tokens])
    return SentenceScores(sentence.start, sentence.end, sentence.text, score, tuple(tokens))


def reader(
    proxy: Proxy, evidence: Evidence, methods: Sequence[Method], corpus: Corpus | None
) -> ProxyReader[tuple[Encoded, list[SentenceScores]]]:
    return ProxyReader(proxy, Paper(proxy, methods, corpus), sources(evidence), evidence.prompt)


def score_answer(
    proxy: Proxy,
    evidence: Evidence,
    sentences: Sequence[Sentence],
    methods: Sequence[Method],
    corpus: Corpus | None = None,
) -> list[Scores]:
    """A whole answer by each method, in one pass with tags and one without."""
    found = {}
    for tags in {method.tags for method in methods}:
        alike = [method for method in methods if method.tags == tags]
        results = [scores for _, scores in reader(proxy, evidence, alike, corpus).read_all(sentences)]
        for column, method in enumerate(alike):
            own = tuple(result[column] for result in results)
            found[method] = Scores(method.pool([token.score for s in own for token in s.tokens]), own)
    return [found[method] for method in methods]


def to_score(method: Method, result: tuple[Encoded, list[SentenceScores]]) -> Score:
    """For a guard: the sentence's risk, and that of each keyword."""
    encoded, (found,) = result
    if found.score is None:
        return NOTHING_TO_READ
    indices = _counted(encoded, method)
    scores = {index: token.score for index, token in zip(indices, found.tokens, strict=True)}
    claims = tuple(
        encoded.claim(span, risk_of(method.pool([scores[index] for index in own]) or 0))
        for span, own in encoded.keywords.items()
    )
    worst = max(claims, key=lambda claim: claim.risk, default=None)
    reason = f'the proxy is least sure of "{worst.text}"' if worst else "the proxy is unsure of it"
    return Score(risk_of(found.score), reason, claims)
