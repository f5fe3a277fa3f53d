"""HalluSE's state for one answer: it splits each sentence, and sends out its questions in batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from halluguard.claims import MAX_SENTENCE, Fact, Question, SplitterName, split_claims
from halluguard.detectors.base import Call, Score, Scorer, Steps
from halluguard.detectors.halluse.belief import Belief
from halluguard.detectors.halluse.entropy import UNSURE, Doubt, Tally, Unreadable, familiarity
from halluguard.detectors.halluse.probes import Prober
from halluguard.models import nli
from halluguard.report import Claim
from halluguard.text.reading import parts, read
from halluguard.text.sentence import Sentence

_UNSPLIT = {
    "parser": f"It could not be split into claims: it has no words, or over {MAX_SENTENCE:,} characters.",
    "model": "The model's reply did not split it into claims. Use a larger model, or the parser: run "
    '`python -m spacy download en_core_web_sm`, and pass `splitter="parser"`.',
}
_UNREADABLE = (
    "The model's reply to a probe was empty or did not answer it. If the model reasons before it answers, "
    "raise `HalluSE(max_tokens=...)`; otherwise use a model that follows instructions."
)
_SAID_CHARACTERS = 4000  # of the accepted text that probes see, so that a long answer's cost stays linear
_SURE = Doubt(0.0, "")


@dataclass(slots=True)
class _Case:
    """A fact, and what its probes have shown so far."""

    fact: Fact
    offset: int  # of its sentence in the answer
    questions: Sequence[Question]
    belief: Belief | None = None  # without one, the probes alone decide
    unfamiliar: Doubt = _SURE  # whether the model knows the fact's topic at all
    doubts: list[Doubt] = field(default_factory=list)  # one for each question that has been asked

    @property
    def doubt(self) -> Doubt:
        """The graver of what the model made of the claim, and of its topic."""
        probed = fmean(doubt.risk for doubt in self.doubts) if self.doubts else None
        worst = max(self.doubts, key=lambda doubt: doubt.risk, default=_SURE)
        if self.belief is None:
            own = Doubt(probed or 0.0, worst.reason)
        else:
            own = self.belief.doubt(probed)
            own = Doubt(own.risk, f"{own.reason}; {worst.reason}") if worst.risk else own
        return max(self.unfamiliar, own, key=lambda doubt: doubt.risk)

    def is_settled(self, threshold: float | None) -> bool:
        """Whether it needs no more probes, as when no answers could take it across the threshold."""
        if self.belief is not None:
            return not self.belief.is_open or (threshold is not None and self.unfamiliar.risk >= threshold)
        if threshold is None:
            return False
        total, left = sum(doubt.risk for doubt in self.doubts), len(self.questions) - len(self.doubts)
        lowest, highest = total / len(self.questions), (total + left) / len(self.questions)
        return max(self.unfamiliar.risk, lowest) >= threshold or (bool(self.doubts) and highest < threshold)

    def claim(self) -> Claim:
        fact, risk = self.fact, self.doubt.risk
        return Claim(self.offset + fact.start, self.offset + fact.end, fact.entity, risk, fact.wording)


class HalluSEScorer(Scorer):
    def __init__(
        self,
        prober: Prober,
        splitter: SplitterName,
        questions: int,
        threshold: float | None,
        *,
        asks_first: bool,
    ) -> None:
        self._prober, self._splitter = prober, splitter
        self._questions, self._threshold = questions, threshold
        self._asks_first = asks_first
        self._lean: float | None = None  # None while the probes alone decide
        self._said = ""
        self._topics: dict[str, Doubt] = {"": _SURE}

    def score(self, sentences: Sequence[Sentence]) -> Steps[list[Score]]:
        scores, said = [], self._said
        for sentence in sentences:
            try:
                scores.append((yield from self._score(sentence, said)))
            except Unreadable:
                scores.append(Score(None, _UNREADABLE))
            said = _after(said, sentence)
        return scores

    def accept(self, sentence: Sentence) -> None:
        self._said = _after(self._said, sentence)

    def _score(self, sentence: Sentence, said: str) -> Steps[Score]:
        pieces, prober = parts(sentence), self._prober
        split = yield from split_claims(
            pieces, prompt=prober.query, generator=prober.generator, splitter=self._splitter
        )
        if None in split:
            return Score(None, _UNSPLIT[self._splitter])
        cases = [
            _Case(fact, piece.start, fact.questions[: self._questions])
            for piece, facts in zip(pieces, split, strict=True)
            for fact in facts or ()
        ]
        yield from self._ask_if_true(cases)
        # An unknown topic cannot add to the risk of a claim that the model contradicts.
        yield from self._ask_about_topics([case for case in cases if case.doubt.risk <= UNSURE])
        # Every claim gets its verdict even once the sentence has failed, since a rewrite needs them all.
        for upto in (self._questions,) if self._threshold is None else (1, self._questions):
            yield from self._probe(
                [case for case in cases if not case.is_settled(self._threshold)], upto, said
            )
        worst = max(cases, key=lambda case: case.doubt.risk)
        reason = f'"{worst.fact.entity}": {worst.doubt.reason}' if worst.doubt.risk else ""
        return Score(worst.doubt.risk, reason, tuple(case.claim() for case in cases))

    def _ask_if_true(self, cases: Sequence[_Case]) -> Steps[None]:
        if self._asks_first and self._lean is None:
            self._lean = yield from self._prober.measure_lean()
        if self._lean is None:
            return
        whole = [case for case in cases if not case.fact.fragment]
        wordings = list(dict.fromkeys(case.fact.wording for case in whole))
        beliefs = yield from self._prober.ask_if_true(wordings, self._lean)
        for case in whole:
            case.belief = beliefs[wordings.index(case.fact.wording)]
            if case.belief is not None:  # probes can only tip its odds, which is not worth a second question
                case.questions = case.questions[:1]

    def _ask_about_topics(self, cases: Sequence[_Case]) -> Steps[None]:
        """Once for each name in an answer, unless the evidence introduces it."""
        names = dict.fromkeys(case.fact.topic for case in cases)
        new = [name for name in names if name not in self._topics and not self._prober.in_evidence(name)]
        strange = yield from self._prober.ask_if_known(new, by_odds=self._lean is not None)
        self._topics |= zip(new, map(familiarity, new, strange), strict=True)
        for case in cases:
            case.unfamiliar = self._topics.get(case.fact.topic, _SURE)

    def _probe(self, cases: Sequence[_Case], upto: int, said: str) -> Steps[None]:
        """Ask each case's next questions in one batch, and compare the answers in another."""
        asked = [(case, question) for case in cases for question in case.questions[len(case.doubts) : upto]]
        replies = yield from self._prober.ask([question for _, question in asked], said)
        tallies = [Tally(q, case.fact.entity, some) for (case, q), some in zip(asked, replies, strict=True)]
        pairs = list(dict.fromkeys(pair for tally in tallies for pair in tally.pairs()))
        found = (yield [Call(nli.relations, pair) for pair in pairs]) if pairs else []
        relations = dict(zip(pairs, found, strict=True))
        for (case, _), tally in zip(asked, tallies, strict=True):
            case.doubts.append(tally.doubt(relations))


def _after(said: str, sentence: Sentence) -> str:
    return f"{said} {read(sentence).text}".lstrip()[-_SAID_CHARACTERS:]
