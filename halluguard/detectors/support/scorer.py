"""From the checker's judgement and the exact checks to a risk, the unsupported spans and a reason."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import sqrt
from typing import NamedTuple

from halluguard.detectors.base import Call, Score, Scorer, Steps
from halluguard.detectors.exact.actions import undone
from halluguard.detectors.support.briefing import Brief, PairBuilder
from halluguard.evidence.passages import Evidence
from halluguard.models.checker.loading import Checker
from halluguard.models.checker.pair import Judgement
from halluguard.models.embedder import embedder
from halluguard.report import Claim
from halluguard.text.citations import find_citations
from halluguard.text.reading import parts, plain, read
from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import quotes_the_user, says_sources_lack
from halluguard.values.identifiers import Identifiers
from halluguard.values.references import find_references
from halluguard.values.scan import find_quantities

_CERTAIN = 0.95  # the least risk of a misspelled name, or of citing a source that is not there
_HOPELESS = 0.9  # from this risk up, a second look has never saved a sentence
_NOTABLE_RISK = 0.1  # below this, the likeliest fault is noise
_WORD = re.compile(r"[^\s,;:.!?]++(?:[,;:.!?]++[^\s,;:.!?]++)*+")


class _Fault(NamedTuple):
    span: tuple[int, int] | None  # in the sentence as written
    reason: str


class _Look(NamedTuple):
    brief: Brief
    judgement: Judgement
    risk: float  # the checker's and the exact checks' together
    is_second: bool = False


class SupportScorer(Scorer):
    def __init__(self, evidence: Evidence, checker: Checker, student: Checker | None = None) -> None:
        self._builder, self._checker = PairBuilder(evidence, embedder()), checker
        self._student = None if evidence.blank else student  # only the checker can tell talk from a claim
        self._identifiers = Identifiers((passage.text for passage in evidence.passages), evidence.prompt)
        self._evidence = evidence
        self._risks: dict[str, float] = {}  # by sentence

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        groups = [parts(sentence) if self._needs_checker(sentence) else [] for sentence in sentences]
        scores = iter((yield from self._score_each([part for group in groups for part in group])))
        return [
            self._with_slips(sentence, _worst(list(islice(scores, len(group)))))
            for sentence, group in zip(sentences, groups, strict=True)
        ]

    def _needs_checker(self, sentence: Sentence) -> bool:
        if sentence.kind == "verbatim":
            return False
        text = plain(sentence.text)
        declines = self._evidence.blank and says_sources_lack(text)
        declines = declines and not (find_references(text) or find_quantities(text))
        return not (declines or quotes_the_user(text, self._evidence.prompt))

    def _score_each(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        embedder()([read(sentence).text for sentence in sentences])  # side by side; each search finds its own
        briefs = [self._builder.brief(sentence) for sentence in sentences]
        looks = yield from self._first_look(briefs)
        bar = self._checker.manifest.second_look
        doubted = (n for n, look in enumerate(looks) if bar is not None and bar <= look.risk < _HOPELESS)
        fuller = {n: self._builder.brief(sentences[n], thorough=True) for n in doubted}
        fuller = {n: brief for n, brief in fuller.items() if brief.pair != briefs[n].pair}
        seconds = yield from self._look(list(fuller.values()), self._checker)
        for n, second in zip(fuller, seconds, strict=True):
            looks[n] = second._replace(risk=_between(looks[n].risk, second.risk), is_second=True)
        return list(map(self._score, sentences, looks))

    def _first_look(self, briefs: Sequence[Brief]) -> Steps[list[_Look]]:
        """The student clears the plain sentences that it is sure of, and the checker reads the rest."""
        looks: dict[int, _Look] = {}
        if student := self._student:
            plain = {n: brief for n, brief in enumerate(briefs) if brief.is_plain}
            seen = zip(plain, (yield from self._look(list(plain.values()), student)), strict=True)
            looks = {n: look for n, look in seen if look.risk < student.manifest.threshold}
        rest = {n: brief for n, brief in enumerate(briefs) if n not in looks}
        looks |= zip(rest, (yield from self._look(list(rest.values()), self._checker)), strict=True)
        return [looks[n] for n in range(len(briefs))]

    def _look(self, briefs: Sequence[Brief], checker: Checker) -> Steps[list[_Look]]:
        judgements = (yield [Call(checker, brief.pair) for brief in briefs]) if briefs else []
        looks = []
        for brief, judgement in zip(briefs, judgements, strict=True):
            is_suspect = any(f.decisive for f in brief.findings) or (brief.hearsay and judgement.has_claim)
            odds = self._checker.manifest.decisive_odds if is_suspect else 1
            risk = judgement.risk
            looks.append(_Look(brief, judgement, risk * odds / (risk * odds + 1 - risk)))
        return looks

    def _score(self, sentence: Sentence, look: _Look) -> Score:
        (brief, judgement, risk, is_second), threshold = look, self._checker.manifest.threshold
        decisive = [finding for finding in brief.findings if finding.decisive]
        faults = [
            _Fault(brief.reading.span(f.start, f.end), self._builder.explain(f, brief)) for f in decisive
        ]
        for finding in brief.findings:  # a result is no better than the sentences that gave its operands
            inherited = max((self._risks.get(text, 0.0) for text in finding.said_in), default=0.0)
            if inherited > max(risk, threshold):
                reason = f"{finding.text}: it is worked out from a sentence that is not supported"
                risk, faults = (
                    inherited,
                    [*faults, _Fault(brief.reading.span(finding.start, finding.end), reason)],
                )
        for start, end in _suspect_spans(brief.pair.claim, judgement):
            if not faults or (
                judgement.risk > 0.5 and all(f.end <= start or end <= f.start for f in decisive)
            ):
                faults.append(_Fault(brief.reading.span(start, end), self._explain(brief, start, end)))
        self._risks[sentence.text] = risk
        return Score(
            risk,
            _reasons(faults) or "the sources do not say this",
            _claims(sentence, faults, risk) if risk >= min(_NOTABLE_RISK, threshold) else (),
            tuple(map(self._builder.index.excerpt, brief.snippets)),
            judgement.has_claim or any(finding.status != "user" for finding in brief.findings),
            doubt=is_second or bool(decisive) or any(finding.tentative for finding in brief.findings),
        )

    def _explain(self, brief: Brief, start: int, end: int) -> str:
        """Name the value at fault if the span is little more than one."""
        words = brief.pair.claim[start:end]
        if brief.miscited:
            return f'"{words}": not in the source that it cites'
        for finding in (finding for finding in brief.findings if finding.status != "derived"):
            if start < finding.end and finding.start < end and end - start <= 3 * len(finding.text):
                return self._builder.explain(finding, brief)
        return f'"{words}": not supported'

    def _with_slips(self, sentence: Sentence, score: Score) -> Score:
        if not (faults := list(self._slips(sentence))):
            return score
        risk = max(score.risk or 0, _CERTAIN)
        return Score(risk, _reasons(faults), _claims(sentence, faults, risk), score.evidence)

    def _slips(self, sentence: Sentence) -> Iterator[_Fault]:
        """Faults of spelling and citing, and deeds that no call did. The checker need not see these."""
        text, is_code = sentence.text, sentence.kind == "verbatim"
        for start, end, intended in self._identifiers.near_misses(text, is_code=is_code):
            yield _Fault((start, end), f"{text[start:end]}: the sources have {intended}")
        for start, end, *_ in () if is_code else self._builder.cited.unknown(list(find_citations(text))):
            mark = text[start:end].lstrip()
            yield _Fault((end - len(mark), end), f"{mark}: there is no such source")
        yield from (_Fault(*fault) for fault in (() if is_code else undone(text, self._evidence)))


def _between(one: float, other: float) -> float:
    """The risk whose odds are the geometric mean of two risks' odds."""
    bad, good = sqrt(one * other), sqrt((1 - one) * (1 - other))
    return bad / (bad + good) if bad else 0.0


def _reasons(faults: Sequence[_Fault]) -> str:
    return "; ".join(dict.fromkeys(fault.reason for fault in faults))


def _claims(sentence: Sentence, faults: Sequence[_Fault], risk: float) -> tuple[Claim, ...]:
    spans = sorted({fault.span for fault in faults if fault.span})
    return tuple(Claim(sentence.start + a, sentence.start + b, sentence.text[a:b], risk) for a, b in spans)


def _worst(scores: list[Score]) -> Score:
    """A long table row is as risky as its worst part."""
    return replace(
        max(scores, key=lambda score: score.risk or 0, default=Score(0.0)),
        claims=tuple(claim for score in scores for claim in score.claims),
        has_claim=any(score.has_claim for score in scores),
        doubt=any(score.doubt for score in scores),
    )


def _suspect_spans(claim: str, judgement: Judgement) -> list[tuple[int, int]]:
    """Runs of whole words at least half as suspect as the worst. One calm word does not end a run."""
    chances = judgement.by_character(len(claim))
    words = [(word.span(), max(chances[slice(*word.span())])) for word in _WORD.finditer(claim)]
    bar = max((chance for _, chance in words), default=0.0) / 2
    spans: list[tuple[int, int]] = []
    last = 0
    for position, ((start, end), chance) in enumerate(words):
        if chance >= bar:
            spans.append((spans.pop()[0] if spans and position - last <= 2 else start, end))
            last = position
    return spans
