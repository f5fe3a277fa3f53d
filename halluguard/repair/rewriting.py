"""Saving a flagged sentence: its wrong value is put right, or it is written anew from its verified claims."""

import re
from dataclasses import replace
from itertools import groupby

from halluguard.claims import split_claims
from halluguard.claims.fact import mentions
from halluguard.detectors.base import Call, Steps
from halluguard.engine.judge import Judge, standing_in
from halluguard.engine.ledger import dropped
from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import Generator, Prompt
from halluguard.policy import Repair
from halluguard.repair.prompting import GAP, composing, correcting, retrying
from halluguard.repair.repeats import SentenceHistory, shared
from halluguard.report import Claim, Report, Verdict
from halluguard.review import Review
from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import is_bare_answer, makes_no_claim
from halluguard.text.split.splitter import Piece, Splitter

# Cut into enough pieces, a bad sentence has some that pass by chance. So a piece, and what is made of it,
# must come under this share of the threshold.
_STRICTER = 0.5
_FAITHFUL = 0.6  # the share of a rewrite's words that must come from the verified claims
_SAME_SUBJECT = 0.5  # the share of a sentence's sound words that a source must have, to correct it
_LEFT = 0.3  # the share of a sentence that must be sound, or filling its gaps says something else
_INTRODUCTION = re.compile(r"^[^:\d]{0,40}\b(?:sentence|rewrit\w+|here you go)\b[^:\d]{0,20}:[*_]* ", re.I)


class Rewriter:
    """Rewrites the flagged sentences of one answer. Without a generator, only the reviewer's corrections."""

    def __init__(self, generator: Generator | None, repair: Repair, *, drops_repeats: bool = True) -> None:
        self.history = SentenceHistory()
        self._generator, self._corrects, self._drops_repeats = generator, repair.correct, drops_repeats

    def rewrite(self, piece: Piece, verdict: Verdict, judge: Judge, review: Review) -> Steps[Verdict]:
        """The verdict with the attempt added. Its action is "rewrite" if the new sentence passed."""
        if (sentence := piece.sentence) is None or not can_rewrite(piece):
            return verdict
        try:
            if verdict.reviewed:  # the detector may not see the fault, so it cannot pick out the true claims
                verdict = yield from _reviewers_correction(sentence, verdict, judge, review)
            elif self._generator:
                if self._corrects:
                    verdict = yield from _corrected(sentence, verdict, judge, self._generator)
                if verdict.action != "rewrite":
                    prompt = review.evidence.prompt
                    verdict = yield from _recomposed(sentence, verdict, judge, self._generator, prompt)
        except Exception as error:
            judge.failed(error, "Rewriting")
        may_repeat = self._drops_repeats and verdict.action == "rewrite"
        if may_repeat and self.history.repeats(sentence, verdict, reworded=True):
            return dropped(verdict, "repeated")
        return verdict

    def ask_again(self, evidence: Evidence, faults: Report, judge: Judge) -> Steps[str]:
        if not self._generator or judge.error:
            return ""
        try:
            (reply,) = yield [Call(self._generator.sample, retrying(evidence, faults))]
        except Exception as error:
            judge.failed(error, "Rewriting")
            return ""
        return reply.text

    def accept(self, sentence: Sentence, verdict: Verdict | None) -> None:
        self.history.keep(sentence, verdict)


def can_rewrite(piece: Piece) -> bool:
    """Only a whole sentence of running text can be swapped for another without harm to the layout."""
    return (
        piece.sentence is not None
        and piece.sentence.kind in ("prose", "item")
        and piece.role != "lead_in"
        and not (piece.fragment or piece.underline)
        and piece.open_before == piece.open_after
    )


def _reviewers_correction(
    sentence: Sentence, verdict: Verdict, judge: Judge, review: Review
) -> Steps[Verdict]:
    """A correction stands only if the detector supports it, or a review where the detector cannot read it."""
    text = _first_sentence(verdict.rewrites[-1].text) if verdict.rewrites else ""
    if not text or judge.error or not _mends(text, verdict):
        return verdict
    if judge.works and not review.is_foreign:
        second = yield from _checked(sentence, text, judge)
    else:
        before = dict.fromkeys([sentence.lead_in, *sentence.previous])
        second = yield from review.of_correction(text, "".join(f"{each}\n" for each in before if each))
    return _with_rewrite(replace(verdict, rewrites=()), second, stands=second.status == "supported")


def _corrected(sentence: Sentence, verdict: Verdict, judge: Judge, generator: Generator) -> Steps[Verdict]:
    """If the evidence speaks of the same thing, give it to the model, so that "90 days" becomes "30 days"."""
    assert judge.threshold is not None
    wrong = [claim for claim in verdict.claims if claim.risk >= judge.threshold]
    source, gapped = " ".join(excerpt.text for excerpt in verdict.evidence), _with_gaps(verdict, wrong)
    sound = gapped.replace(GAP, " ")
    if not wrong or shared(sentence.text, sound) < _LEFT or shared(sound, source) < _SAME_SUBJECT:
        return verdict
    text = yield from _written(generator, correcting(source, gapped))
    if not text or GAP in text:
        return verdict
    second = yield from _checked(sentence, text, judge)
    clear = second.status == "supported" and (second.risk or 0) < judge.threshold * _STRICTER
    same_subject = shared(sound, text) >= _FAITHFUL
    return _with_rewrite(verdict, second, stands=clear and same_subject and _mends(text, verdict))


def _with_gaps(verdict: Verdict, wrong: list[Claim]) -> str:
    hidden = {at - verdict.start for claim in wrong for at in range(claim.start, claim.end)}
    runs = groupby(enumerate(verdict.text), lambda each: each[0] in hidden)
    return "".join(GAP if is_gap else "".join(letter for _, letter in run) for is_gap, run in runs)


def _recomposed(
    sentence: Sentence, verdict: Verdict, judge: Judge, generator: Generator, prompt: str
) -> Steps[Verdict]:
    """Have the model write a new sentence from the claims of this one that were verified."""
    assert judge.threshold is not None
    bar = judge.threshold
    if not any(claim.wording for claim in verdict.claims):
        pieces = yield from _scored_claims(sentence, judge, generator, prompt)
        verdict, bar = replace(verdict, claims=(*verdict.claims, *pieces)), bar * _STRICTER
    if not (facts := _verified(verdict.claims, bar, judge.threshold)):
        return verdict
    if not (text := (yield from _written(generator, composing(facts)))):
        return verdict
    second = yield from _checked(sentence, text, judge)
    stands = (
        second.status == "supported"
        and (second.risk or 0) < bar
        and shared(text, " ".join(facts)) >= _FAITHFUL
    )
    return _with_rewrite(verdict, second, stands=stands)


def _written(generator: Generator, prompt: Prompt) -> Steps[str]:
    """The sentence that the model replies with, unless it was cut short."""
    (reply,) = yield [Call(generator.sample, prompt)]
    text = _first_sentence(reply.text)
    return "" if reply.finish == "length" and reply.text.rstrip().endswith(text) else text


def _mends(text: str, verdict: Verdict) -> bool:
    """Whether a correction is rid of at least some of the words at fault."""
    return text != verdict.text and not (
        verdict.claims and all(mentions(text, c.text) for c in verdict.claims)
    )


def _checked(sentence: Sentence, text: str, judge: Judge) -> Steps[Verdict]:
    """The verdict on a rewrite, with offsets into its own text."""
    (verdict,) = yield from judge.try_out([standing_in(sentence, text)])
    by = sentence.start
    claims = tuple(replace(claim, start=claim.start - by, end=claim.end - by) for claim in verdict.claims)
    return replace(verdict, start=0, end=len(text), claims=claims)


def _with_rewrite(verdict: Verdict, second: Verdict, *, stands: bool) -> Verdict:
    if stands:
        return replace(verdict, action="rewrite", rewrites=(*verdict.rewrites, second))
    reason = second.reason or "It is not clearly a true form of the same sentence."
    return replace(verdict, rewrites=(*verdict.rewrites, replace(second, action="drop", reason=reason)))


def _scored_claims(sentence: Sentence, judge: Judge, generator: Generator, prompt: str) -> Steps[list[Claim]]:
    """For a detector that only marks spans: split the sentence, and score each claim as a sentence."""
    (facts,) = yield from split_claims([sentence], prompt=prompt, generator=generator)
    wordings = list(dict.fromkeys(fact.wording for fact in facts or ()))
    if len(wordings) < 2:
        return []
    verdicts = yield from judge.try_out([standing_in(sentence, wording) for wording in wordings])
    risks = {v.text: v.risk for v in verdicts if v.risk is not None and v.status != "no_claim"}
    start = sentence.start
    return [
        Claim(start + f.start, start + f.end, sentence.text[f.start : f.end], risks[f.wording], f.wording)
        for f in facts or ()
        if f.wording in risks
    ]


def _verified(claims: tuple[Claim, ...], bar: float, threshold: float) -> list[str]:
    """The wordings that passed, less any that mention what was rejected."""
    failed = [claim for claim in claims if claim.wording and claim.risk >= threshold]
    passed = [claim.wording for claim in claims if claim.wording and claim.risk < bar]
    return [
        wording
        for wording in dict.fromkeys(passed)
        if not any(wording == claim.wording or mentions(wording, claim.text) for claim in failed)
    ]


def _first_sentence(reply: str) -> str:
    """Without any reasoning, preamble, list marker or quotation marks, and with no emphasis left open."""
    splitter = Splitter()
    pieces = (*splitter.feed(reply), *splitter.close())
    found = [p.sentence for p in pieces if p.sentence and not (p.open_before or p.open_after)]
    found = [s for s in found if s.kind in ("prose", "item") and not s.text.rstrip("*_").endswith(":")]
    first = min(found, key=lambda s: makes_no_claim(s, "") or is_bare_answer(s.text), default=None)
    text = _INTRODUCTION.sub("", " ".join(first.text.split())) if first else ""
    return text[1:-1] if re.fullmatch(r'["“][^"“”]+["”]', text) else text
