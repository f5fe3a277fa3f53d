"""Giving each sentence of one answer its verdict, free of I/O."""

import logging
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from halluguard.detectors.base import Detector, Score, Scorer, Steps, as_steps
from halluguard.errors import HalluguardError, InputError, ModelError
from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import Generator
from halluguard.models.generators.size import is_small
from halluguard.policy import Policy
from halluguard.report import Cause, Status, Verdict
from halluguard.text.language import LanguageGate, is_foreign
from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import makes_no_claim

logger = logging.getLogger("halluguard")

NO_EVIDENCE = (
    "There is no evidence to check it against. Pass `context=[...]` with the passages the model saw."
)
_FOREIGN = "It is not in English, the only language that this detector reads. Name a `reviewer=` that can."


def threshold_of(policy: Policy, detector: Detector, evidence: Evidence) -> float:
    """The user's threshold, or else the calibration's, or else the detector's own for such evidence."""
    if policy.calibration:
        policy.calibration.require(detector.identity)
    if policy.threshold is not None:
        return policy.threshold
    threshold = policy.calibration.threshold if policy.calibration else detector.threshold_for(evidence)
    if threshold is None:
        raise InputError(
            "This detector has no measured default threshold. Run `halluguard calibrate` and pass "
            "`calibration=PATH`, or pass `threshold=`."
        )
    return threshold


def failure_reason(error: Exception, what: str = "The detector") -> str:
    if isinstance(error, HalluguardError):
        return str(error)
    return f"{what} failed ({type(error).__name__}: {error}). Fix that, and check again."


def standing_in(sentence: Sentence, text: str) -> Sentence:
    """Other words in a sentence's place."""
    return replace(sentence, end=sentence.start + len(text), text=text, tokens=())


class Judge:
    """Hands out verdicts in order, scoring up to `batch` sentences at once.

    The verdicts are those that scoring one sentence at a time would give, whatever the batches were.
    """

    def __init__(self, policy: Policy, generator: Generator | None, batch: int) -> None:
        self.identity = type(policy.detector).__name__  # until the detector has named its weights
        self.threshold = policy.threshold  # or None, until it is known
        self.error: str | None = None  # the first failure
        self.resamples = False  # whether the generator writes a flagged sentence anew
        self._policy, self._generator = policy, generator
        self._batch = self._max_batch = batch
        self._evidence = Evidence()
        self._language = LanguageGate()
        self._misuse: InputError | None = None  # why there is no threshold
        self._scorer: Scorer | Exception | None = None  # or why there is none; None when there is no evidence
        self._lacks_evidence = False
        self._settled: dict[int, Verdict] = {}  # by offset, verdicts that need no detector
        self._unscored: deque[Sentence] = deque()
        self._scores: deque[Score] = deque()  # for the first of the unscored

    @property
    def works(self) -> bool:
        """Whether another attempt at a sentence could pass."""
        return isinstance(self._scorer, Scorer) and self.error is None and not self._lacks_evidence

    def identify(self, evidence: Evidence) -> None:
        """Name the detector and its threshold, for a check that may need no model. `start` notes faults."""
        with suppress(Exception):
            self.identity = self._policy.detector.identity
            self.threshold = threshold_of(self._policy, self._policy.detector, evidence)

    def start(self, evidence: Evidence) -> None:
        """Load the detector and index the evidence. A failure counts only once a sentence needs them."""
        policy, self._evidence = self._policy, evidence
        self._scores.clear()
        self._lacks_evidence = policy.detector.needs_evidence and evidence.blank
        try:
            detector = policy.detector.with_generator(self._generator) if self._generator else policy.detector
            self.identity = detector.identity
            try:
                self.threshold = self._for_writer(detector) or threshold_of(policy, detector, evidence)
            except InputError as error:
                self._misuse = error
                return
            if detector.tells_claims or not self._lacks_evidence:
                whole = policy.calibration or policy.on_flag == "report"
                self._scorer = detector.at_threshold(None if whole else self.threshold).start(evidence)
        except Exception as error:
            self._scorer = error

    def expect(self, sentences: Iterable[Sentence]) -> None:
        """Note the sentences that `verdict` will be asked about, so that they can share a batch."""
        for sentence in sentences:
            if sentence.kind == "verbatim" and self._reads(sentence):
                self._unscored.append(sentence)
            elif sentence.kind == "verbatim":
                self._settled[sentence.start] = _verdict(sentence, "passed_through")
            elif self._is_foreign(sentence):
                self._settled[sentence.start] = _verdict(sentence, "unchecked", "language", _FOREIGN)
            elif makes_no_claim(sentence, self._evidence.prompt):
                self._settled[sentence.start] = _verdict(sentence, "no_claim")
            else:
                self._unscored.append(sentence)

    def verdict(self, sentence: Sentence) -> Steps[tuple[Verdict, Score | None]]:
        """The next expected sentence's verdict, and any score. Call `accept` before asking for another."""
        if sentence.start in self._settled:
            return self._settled.pop(sentence.start), None
        if not self._scores:
            self._scores.extend((yield from self._score(list(islice(self._unscored, self._batch)))))
        self._unscored.popleft()
        verdict = self._decide(sentence, score := self._scores.popleft())
        if sentence.kind == "verbatim" and verdict.status != "flagged":
            verdict = _verdict(sentence, "passed_through")
        if verdict.ok:
            self._batch = min(self._batch + 1, self._max_batch)
        elif self._policy.detector.sequential:
            # The remaining scores took this sentence as accepted. Smaller batches keep the waste linear.
            self._scores.clear()
            self._batch = max(self._batch // 4, 1)
        return verdict, score

    def try_out(self, claims: list[Sentence]) -> Steps[list[Verdict]]:
        """Verdicts on texts that might stand where the last sentence did. None of them is accepted."""
        assert isinstance(self._scorer, Scorer)
        detector = self._policy.detector
        result = self._scorer.score_claims(claims) if detector.sequential else self._scorer.score(claims)
        return [
            _verdict(claim, "unchecked", "language", _FOREIGN)
            if detector.english_only and is_foreign(claim.text)
            else self._decide(claim, score)
            for claim, score in zip(claims, (yield from _checked(result, len(claims))), strict=True)
        ]

    def accept(self, sentence: Sentence, verdict: Verdict) -> None:
        """Tell the detector of a sentence that it passed, or of the rewrite that stands in its place."""
        if verdict.action == "rewrite":
            sentence, verdict = standing_in(sentence, verdict.shown), verdict.rewrites[-1]
        try:
            if isinstance(self._scorer, Scorer) and verdict.ok and verdict.risk is not None:
                self._scorer.accept(sentence)
        except Exception as error:
            self._scorer = error
            self._scores.clear()

    def failed(self, error: Exception, what: str = "The detector") -> Score:
        """Note a failure for the report."""
        reason = failure_reason(error, what)
        if self.error is None:
            self.error = reason
            # Only the type: the message of a stranger's error may quote the user's text.
            logger.warning("%s failed with %s. `report.error` has details.", what, type(error).__name__)
        return Score(None, reason)

    def _for_writer(self, detector: Detector) -> float | None:
        """A small model errs often and cannot review, so it writes anew whatever the detector doubts."""
        is_default = self._policy.threshold is None and not self._policy.calibration
        if is_default and self.resamples and self._generator and is_small(self._generator.name):
            return detector.review_threshold
        return None

    def _reads(self, block: Sentence) -> bool:
        return block.block == "code" and self._policy.detector.reads_code and not self._lacks_evidence

    def _is_foreign(self, sentence: Sentence) -> bool:
        prompt, sources = self._evidence.prompt, (passage.text for passage in self._evidence.passages)
        return self._policy.detector.english_only and self._language.is_foreign(sentence, prompt, sources)

    def _score(self, sentences: list[Sentence]) -> Steps[list[Score]]:
        """Scores for these sentences, or for the first of them."""
        if self._misuse:
            raise self._misuse
        if self._scorer is None:
            return [Score(None)]
        if isinstance(self._scorer, Exception):
            return [self.failed(self._scorer)]
        try:
            return (yield from _checked(self._scorer.score(sentences), len(sentences)))
        except Exception as error:
            if len(sentences) == 1:
                return [self.failed(error)]
            self._batch = self._max_batch = 1  # find out which sentence it was, and keep the others
            return (yield from self._score(sentences[:1]))

    def _decide(self, sentence: Sentence, score: Score) -> Verdict:
        verdict = self._from_score(sentence, score)
        if self._lacks_evidence and verdict.status != "no_claim":
            return _verdict(sentence, "unchecked", "no_evidence", NO_EVIDENCE)
        return verdict

    def _from_score(self, sentence: Sentence, score: Score) -> Verdict:
        if score.risk is None:
            return _verdict(
                sentence, "unchecked", "failure", score.reason or "The detector could not check it."
            )
        calibration, threshold = self._policy.calibration, self.threshold
        assert threshold is not None
        calibrated = calibration.apply if calibration else float
        risk = calibrated(float(score.risk))
        if risk >= threshold:
            reason = score.reason or f"Its risk, {risk:.2f}, reaches the threshold of {threshold:.2f}."
            verdict = _verdict(sentence, "flagged", "unsupported", reason)
        else:
            verdict = _verdict(sentence, "supported" if score.has_claim else "no_claim")
        claims = tuple(replace(claim, risk=calibrated(float(claim.risk))) for claim in score.claims)
        return replace(verdict, risk=risk, evidence=tuple(score.evidence), claims=claims)


def _checked(result: list[Score] | Steps[list[Score]], count: int) -> Steps[list[Score]]:
    scores = yield from as_steps(result)
    if len(scores) != count or not all(map(_is_valid, scores)):
        raise ModelError(
            "The detector gave an unusable score. It must return one `Score` for each sentence, "
            "with a risk from 0 to 1."
        )
    return scores


def _is_valid(score: object) -> bool:
    return isinstance(score, Score) and (score.risk is None or 0 <= score.risk <= 1)  # false for NaN


def _verdict(sentence: Sentence, status: Status, cause: Cause | None = None, reason: str = "") -> Verdict:
    return Verdict(sentence.start, sentence.end, sentence.text, status, reason=reason, cause=cause)
