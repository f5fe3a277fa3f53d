"""From the checker's judgement and the exact checks to a risk, the unsupported spans and a reason."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from halluguard.detectors.base import Call, Score, Scorer, Steps
from halluguard.detectors.support.briefing import Brief, PairBuilder
from halluguard.evidence.passages import Evidence
from halluguard.models.checker.loading import Checker
from halluguard.models.checker.pair import Judgement
from halluguard.models.embedder import embedder
from halluguard.report import Claim
from halluguard.text.reading import parts, read
from halluguard.text.sentence import Sentence

_DECISIVE_ODDS = 20.0  # how far a decisive exact check multiplies the odds of a fault
_NOTABLE_RISK = 0.1  # below this, the likeliest fault is noise
_QUOTE_CHARACTERS = 160
_WORD = re.compile(r"[^\s,;:.!?]++(?:[,;:.!?]++[^\s,;:.!?]++)*+")


class _Fault(NamedTuple):
    start: int  # offsets into the claim as the checker read it
    end: int
    reason: str


class SupportScorer(Scorer):
    def __init__(self, evidence: Evidence, checker: Checker) -> None:
        self._briefer, self._checker = PairBuilder(evidence, embedder()), checker

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        groups = list(map(parts, sentences))
        scores = iter((yield from self._score_each([part for group in groups for part in group])))
        return [_worst(list(islice(scores, len(group)))) for group in groups]

    def _score_each(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        embedder()([read(sentence).text for sentence in sentences])  # side by side; each search finds its own
        briefs = [self._briefer.brief(sentence) for sentence in sentences]
        judgements = yield [Call(self._checker, brief.pair) for brief in briefs]
        return list(map(self._score, sentences, briefs, judgements))

    def _score(self, sentence: Sentence, brief: Brief, judgement: Judgement) -> Score:
        risk = judgement.risk
        faults = [
            _Fault(f.start, f.end, self._briefer.explain(f, brief)) for f in brief.findings if f.decisive
        ]
        if faults:
            risk = risk * _DECISIVE_ODDS / (risk * _DECISIVE_ODDS + 1 - risk)
        suspect = risk >= min(_NOTABLE_RISK, self._checker.manifest.threshold)
        for start, end in _suspect_spans(brief.pair.claim, judgement):
            if not faults or (judgement.risk > 0.5 and all(f.end <= start or end <= f.start for f in faults)):
                faults.append(_Fault(start, end, self._explain(brief, start, end)))
        spans = sorted(filter(None, (brief.reading.span(fault.start, fault.end) for fault in faults)))
        claims = tuple(
            Claim(sentence.start + start, sentence.start + end, sentence.text[start:end], risk)
            for start, end in spans
        )
        return Score(
            risk,
            "; ".join(dict.fromkeys(fault.reason for fault in faults)) or "the sources do not say this",
            claims if suspect else (),
            tuple(map(self._briefer.index.excerpt, brief.snippets)),
            judgement.has_claim or bool(brief.findings),
        )

    def _explain(self, brief: Brief, start: int, end: int) -> str:
        """Name the value at fault if the span is little more than one, or else quote the nearest evidence."""
        for finding in (finding for finding in brief.findings if finding.status != "derived"):
            if start < finding.end and finding.start < end and end - start <= 3 * len(finding.text):
                return self._briefer.explain(finding, brief)
        reason = f'"{brief.pair.claim[start:end]}": not supported'
        if not brief.snippets:
            return reason
        nearest = " ".join(self._briefer.index.snippets[brief.snippets[0]].text.split())
        quote = nearest if len(nearest) <= _QUOTE_CHARACTERS else nearest[:_QUOTE_CHARACTERS] + "…"
        return f'{reason}; the nearest source says "{quote}"'


def _worst(scores: list[Score]) -> Score:
    """A long table row is as risky as its worst part."""
    return replace(
        max(scores, key=lambda score: score.risk or 0),
        claims=tuple(claim for score in scores for claim in score.claims),
        has_claim=any(score.has_claim for score in scores),
    )


def _suspect_spans(claim: str, judgement: Judgement) -> list[tuple[int, int]]:
    """Runs of whole words at least half as suspect as the worst. One calm word does not end a run."""
    chances = [0.0] * len(claim)
    for start, end, chance in judgement.tokens:
        chances[start:end] = [chance] * (end - start)
    words = [(word.span(), max(chances[slice(*word.span())])) for word in _WORD.finditer(claim)]
    bar = max((chance for _, chance in words), default=0.0) / 2
    spans: list[tuple[int, int]] = []
    last = 0
    for position, ((start, end), chance) in enumerate(words):
        if chance >= bar:
            spans.append((spans.pop()[0] if spans and position - last <= 2 else start, end))
            last = position
    return spans
