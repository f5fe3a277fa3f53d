"""The reviews of one answer: whether to ask, when, and what an opinion does to a verdict."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import monotonic

from halluguard.detectors.base import Detector, Score, Steps
from halluguard.evidence.passages import Evidence
from halluguard.meter import Meter, estimated_tokens
from halluguard.models.generators import Chunk, Generator, Prompt, as_generator
from halluguard.policy import Policy
from halluguard.report import Claim, Excerpt, Status, Verdict
from halluguard.review.pending import Pending
from halluguard.review.reply import Opinion, read_reply
from halluguard.review.request import review_prompt
from halluguard.review.routing import is_blind_spot
from halluguard.review.sources import parts_of, ranked
from halluguard.review.trust import trial

logger = logging.getLogger("halluguard")

MAX_ITEMS = 200  # in one request
_ITEMS_A_TIMEOUT = 20  # a request with more gets more time, in proportion
# In a stream, a doubtful sentence waits for others to share its call. The first waits only for text that is
# about to arrive. Each gap between calls is then one step longer than the last, as the user has ever more to
# read. The end of the answer ends all waiting.
FIRST_WAIT, GAP_STEP = 0.05, 1.0  # seconds
_TO_THE_END = 60.0  # a patience that never runs down
_REASON_CHARACTERS = 400
_NO_OPINION = "The reviewer gave no verdict on it."


@dataclass(frozen=True, slots=True)
class SentRequest:
    items: Sequence[Verdict]
    answer: str
    model: Generator | None = None
    reply: Pending[Chunk] | None = None  # None if no reviewer could be asked

    @property
    def ready(self) -> bool:
        return self.reply is None or self.reply.ready


class Review:
    """Whatever goes wrong with the reviewer, the detector's verdicts stand, and `notes` says so."""

    def __init__(self, policy: Policy, generator: Generator | None, evidence: Evidence, meter: Meter) -> None:
        self.notes: list[str] = []
        self._policy, self._limits, self.evidence, self._meter = policy, policy.review, evidence, meter
        self.is_foreign = False  # a sentence in another language has been seen
        model = _reviewer(policy.reviewer, policy.detector, generator, evidence)
        self._models = model.reviewers() if model else []  # those not given up on; the first is asked
        self._tokens = 0
        self._due: float | None = None  # when the next review should begin
        self._not_before = 0.0

    def doubts(self, verdict: Verdict, score: Score | None) -> bool:
        """Whether the reviewer should decide. `score` is the detector's, if it gave one."""
        if not self._models or verdict.status == "passed_through" or verdict.cause == "failure":
            return False
        self.is_foreign |= verdict.cause == "language"  # a short line may not show its language
        if not verdict.ok or (score and (score.doubt or self.is_foreign)):
            return True
        bar = self._policy.detector.review_threshold
        if bar is None or score is None or score.risk is None:
            return False
        return score.risk >= bar or (score.has_claim and is_blind_spot(verdict.text, self.evidence))

    def patience(self) -> float:
        """For how many more seconds a stream should be read before its doubtful sentences are sent."""
        reviews = self._meter.usage.reviews
        # The last call that the limits allow is kept for the end. It may be twice the usual size.
        is_last = self._tokens + 3 * self._tokens / max(reviews, 1) > self._limits.max_tokens
        if self._models and (is_last or reviews + 1 == self._limits.max_calls):
            return _TO_THE_END
        self._due = self._due or max(monotonic() + FIRST_WAIT, self._not_before)
        return max(self._due - monotonic(), 0.0)

    def of_correction(self, text: str, before: str) -> Steps[Verdict]:
        """The verdict on a correction that the detector cannot check. It would follow the text `before`."""
        item = Verdict(
            len(before), len(before + text), text, "unchecked", cause="failure", reason=_NO_OPINION
        )
        (opinion,) = yield from self.opinions([item], before + text)
        return replace(self.applied(replace(item, start=0, end=len(text)), opinion), rewrites=())

    def opinions(self, items: Sequence[Verdict], answer: str) -> Steps[list[Opinion | None]]:
        return (yield from self.receive((yield from self.send(items, answer))))

    def send(self, items: Sequence[Verdict], answer: str) -> Steps[list[SentRequest]]:
        """Begin a review. This waits only for the model's test of trust, which it takes once."""
        requests = []
        for start in range(0, len(items), MAX_ITEMS):
            requests.append((yield from self._ask(items[start : start + MAX_ITEMS], answer)))
        self._due, self._not_before = None, monotonic() + GAP_STEP * self._meter.usage.reviews
        return requests

    def receive(self, requests: Sequence[SentRequest]) -> Steps[list[Opinion | None]]:
        """Wait for the opinion on each item that was sent. It is None where the reviewer gave none."""
        found: list[Opinion | None] = []
        for request in requests:
            reply = yield from self._reply(request)
            opinions = read_reply(reply.text if reply else "", len(request.items))
            left = [item for item, opinion in zip(request.items, opinions, strict=True) if not opinion]
            was_cut = reply and reply.finish == "length" and 0 < len(left) < len(opinions)
            if was_cut or (not reply and self._models):  # ask for the rest, or ask the next model
                rest = iter((yield from self.opinions(left, request.answer)))
                opinions = [opinion or next(rest) for opinion in opinions]
            elif reply and left:
                self._note("its reply could not be read in full")
            found += opinions
        return found

    def applied(self, verdict: Verdict, opinion: Opinion | None) -> Verdict:
        """The verdict with the reviewer's status. Its risk stays the detector's."""
        if opinion is None:
            return verdict
        verdict = replace(verdict, reviewed=True, evidence=self._excerpts(verdict, opinion))
        if not opinion.faults:
            status: Status = "no_claim" if opinion.verdict == "no_claim" else "supported"
            return replace(verdict, status=status, cause=None, reason="", claims=())
        correction = opinion.correction if self._policy.rewrites else ""
        return replace(
            verdict,
            status="flagged",
            cause="unsupported",
            reason=opinion.reason[:_REASON_CHARACTERS] or "The reviewer found no support for it.",
            claims=_at_fault(verdict, opinion.words),
            rewrites=(Verdict(0, len(correction), correction, "unchecked", "drop"),) if correction else (),
        )

    def _ask(self, items: Sequence[Verdict], answer: str) -> Steps[SentRequest]:
        if (model := (yield from self._trusted())) is None:
            return SentRequest(items, answer)
        room, correct = self._limits.max_characters, self._policy.rewrites
        prompt = review_prompt(items, answer, self.evidence, max_characters=room, correct=correct)
        if not self._admits(prompt):
            self._give_up("this answer has used up its `ReviewLimits`")
            return SentRequest(items, answer)
        self._meter.add(calls=1, reviews=1)
        timeout = self._limits.timeout * max(len(items) / _ITEMS_A_TIMEOUT, 1)
        return SentRequest(items, answer, model, Pending(lambda: model.sample([prompt])[0], timeout))

    def _trusted(self) -> Steps[Generator | None]:
        while self._models:
            passed = yield from trial(model := self._models[0], self._limits.timeout).wait()
            if isinstance(passed, str):
                self._pass_over(model, passed)
            elif passed:
                return model
            else:
                self._give_up("it got known cases wrong", warn=False)  # its test has warned
        return None

    def _reply(self, request: SentRequest) -> Steps[Chunk | None]:
        if request.reply is None:
            return None
        if isinstance(reply := (yield from request.reply.wait()), str):
            self._pass_over(request.model, reply)
            return None
        written = reply.output_tokens or estimated_tokens(len(reply.text))
        self._meter.add(prompt_tokens=reply.prompt_tokens, output_tokens=written)
        self._tokens += written
        return reply

    def _admits(self, prompt: Prompt) -> bool:
        self._tokens += estimated_tokens(sum(len(message["content"]) for message in prompt.messages))
        within = (
            self._meter.usage.reviews < self._limits.max_calls and self._tokens <= self._limits.max_tokens
        )
        return within and self._meter.allows(1)

    def _pass_over(self, model: Generator | None, why: str) -> None:
        self._models = [other for other in self._models if other is not model]
        if not self._models:
            self._note(why)

    def _give_up(self, why: str, *, warn: bool = True) -> None:
        self._models = []
        self._note(why, warn=warn)

    def _note(self, why: str, *, warn: bool = True) -> None:
        note = f"The detector's own verdicts stand where the reviewer gave none: {why}."
        if note not in self.notes:
            self.notes.append(note)
            if warn:
                logger.warning(note)

    def _excerpts(self, verdict: Verdict, opinion: Opinion) -> tuple[Excerpt, ...]:
        """What the detector found in the source that the reviewer names, or else its nearest part."""
        number, passages = (opinion.source or 0) - 1, self.evidence.passages
        if opinion.verdict == "needs_no_source":
            return ()
        if not 0 <= number < len(passages):
            return verdict.evidence
        found = tuple(excerpt for excerpt in verdict.evidence if excerpt.passage == number)
        return found or tuple(ranked(parts_of(number, passages[number]), [verdict])[:1])


def _reviewer(
    setting: object, detector: Detector, generator: Generator | None, evidence: Evidence
) -> Generator | None:
    if setting is True:
        return None if detector.review_threshold is None else generator
    closed_book = evidence.blank and not detector.needs_evidence
    return None if setting is False or closed_book else as_generator(setting)


def _at_fault(verdict: Verdict, words: str) -> tuple[Claim, ...]:
    """Where the reviewer's words are in the sentence, which may have emphasis between them."""
    pattern = r"[\s*_`]*+".join(
        map(re.escape, re.findall(r"[^\s*_`\u200b]+", words[: len(verdict.text) * 2]))
    )
    if verdict.path is not None or not pattern or not (found := re.search(pattern, verdict.text, re.I)):
        return verdict.claims
    return (Claim(verdict.start + found.start(), verdict.start + found.end(), found[0], 1.0),)
