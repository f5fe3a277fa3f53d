"""Saving what is true in a flagged sentence: the model writes a new one from its verified claims alone."""

import re
from dataclasses import replace

from halluguard.detectors.base import Call, Steps
from halluguard.engine.judge import Judge, standing_in
from halluguard.models.generators.base import Generator
from halluguard.repair.prompting import composing
from halluguard.report import Claim, Verdict
from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import makes_no_claim
from halluguard.text.split.splitter import Piece, Splitter
from halluguard.text.words import stems

# Cut into enough pieces, a bad sentence has some that pass by chance. So a piece, and what is made of it,
# must come under this share of the threshold.
_SECOND_LOOK = 0.5
_FAITHFUL = 0.6  # the share of a rewrite's words that must come from the verified claims
_INTRODUCTION = re.compile(r"^[^:\d]{0,40}\b(?:sentence|rewrit\w+|here you go)\b[^:\d]{0,20}:[*_]* ", re.I)


def can_rewrite(piece: Piece) -> bool:
    """Only a whole sentence of running text can be swapped for another without harm to the layout."""
    return (
        piece.sentence is not None
        and piece.sentence.kind in ("prose", "item")
        and piece.role != "lead_in"
        and not (piece.fragment or piece.underline)
        and piece.open_before == piece.open_after
    )


def rewrite(
    sentence: Sentence, verdict: Verdict, judge: Judge, generator: Generator, prompt: str
) -> Steps[Verdict]:
    """The verdict with the attempt added. Its action is "rewrite" if the new sentence passed its check."""
    assert judge.threshold is not None
    bar = judge.threshold
    try:
        if not any(claim.wording for claim in verdict.claims):
            pieces = yield from _scored_claims(sentence, judge, generator, prompt)
            verdict, bar = replace(verdict, claims=(*verdict.claims, *pieces)), bar * _SECOND_LOOK
        if facts := _verified(verdict.claims, bar, judge.threshold):
            return (yield from _composed(sentence, verdict, facts, bar, judge, generator))
    except Exception as error:
        judge.failed(error, "Rewriting")
    return verdict


def _composed(
    sentence: Sentence, verdict: Verdict, facts: list[str], bar: float, judge: Judge, generator: Generator
) -> Steps[Verdict]:
    (reply,) = yield [Call(generator.sample, composing(facts))]
    text = _first_sentence(reply.text)
    if not text or (reply.finish == "length" and reply.text.rstrip().endswith(text)):
        return verdict
    (second,) = yield from judge.aside([standing_in(sentence, text)])
    second = replace(second, start=0, end=len(text), claims=tuple(_moved(second, -sentence.start)))
    if second.status == "supported" and (second.risk or 0) < bar and _keeps_to(text, facts):
        return replace(verdict, action="rewrite", rewrites=(second,))
    reason = second.reason or "It does not clearly say what the verified claims do."
    return replace(verdict, rewrites=(replace(second, action="drop", reason=reason),))


def _scored_claims(sentence: Sentence, judge: Judge, generator: Generator, prompt: str) -> Steps[list[Claim]]:
    """For a detector that only marks spans: split the sentence, and score each claim as a sentence."""
    from halluguard.claims import split_claims

    (facts,) = yield from split_claims([sentence], prompt=prompt, generator=generator)
    wordings = list(dict.fromkeys(fact.wording for fact in facts or ()))
    if len(wordings) < 2:
        return []
    verdicts = yield from judge.aside([standing_in(sentence, wording) for wording in wordings])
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
        if not any(wording == claim.wording or _mentions(wording, claim.text) for claim in failed)
    ]


def _mentions(text: str, entity: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(entity)}(?!\w)", text, re.IGNORECASE))


def _first_sentence(reply: str) -> str:
    """Without any reasoning, preamble, list marker or quotation marks, and with no emphasis left open."""
    splitter = Splitter()
    pieces = (*splitter.feed(reply), *splitter.close())
    found = [p.sentence for p in pieces if p.sentence and not (p.open_before or p.open_after)]
    found = [s for s in found if s.kind in ("prose", "item") and not s.text.rstrip("*_").endswith(":")]
    first = min(found, key=lambda sentence: makes_no_claim(sentence, ""), default=None)
    text = _INTRODUCTION.sub("", " ".join(first.text.split())) if first else ""
    return text[1:-1] if re.fullmatch(r'["“][^"“”]+["”]', text) else text


def _keeps_to(text: str, facts: list[str]) -> bool:
    """A model may answer with something else that the evidence happens to back, such as our own example."""
    written, given = stems(text), stems(" ".join(facts))
    shared = sum(written[stem] for stem in written.keys() & given.keys())
    return shared > 0 and shared >= _FAITHFUL * sum(written.values())


def _moved(verdict: Verdict, by: int) -> list[Claim]:
    return [replace(claim, start=claim.start + by, end=claim.end + by) for claim in verdict.claims]
