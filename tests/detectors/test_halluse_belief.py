import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard import Guard
from halluguard.detectors import HalluSE
from halluguard.detectors.halluse.belief import REFERENCES, Belief, odds_of
from halluguard.errors import ModelError
from halluguard.models.generators import Chunk, Generator, Prompt, refusals
from halluguard.text.sentence import Token

BORN = "Marie Curie was born in 1867."
OPEN = -0.25  # odds that are right at the threshold


def reply(*likely):
    logprobs = tuple((text, math.log(chance)) for text, chance in likely)
    return Chunk(likely[0][0], (Token(*logprobs[0], 0.5, logprobs),), finish="stop")


def either(word, rival, odds):
    return reply((word, 1 / (1 + math.exp(-odds))), (rival, 1 / (1 + math.exp(odds))))


class Believer(Generator):
    """Gives a claim that holds a keyword that keyword's odds, plus its lean. Every probe gets `answer`."""

    def __init__(self, odds, *, lean=0.0, skill=3.0, heard=5.0, answer="1867"):
        self.odds = {f"{name} {true}.": skill for name, true, _ in REFERENCES}
        self.odds |= {f"{name} {false}.": -skill for name, _, false in REFERENCES} | odds
        self.lean, self.heard, self.answer = lean, heard, answer
        self.asked, self.probes = [], []

    def stream(self, prompt):
        text = prompt.messages[-1]["content"]
        (self.asked if prompt.logprobs else self.probes).append(text)
        if not prompt.logprobs:
            return [Chunk("Yes" if "heard of" in text else self.answer)]
        if "heard of" in text:
            return [either("Yes", "No", self.heard)]
        odds = next(odds for key, odds in self.odds.items() if key in text)
        return [reply(("Well", 0.9)) if odds is None else either("True", "False", odds + self.lean)]


def verdict(model, text=BORN, context=None, prompt=None, **settings):
    return Guard(detector=HalluSE(model), **settings).check(text, context=context, prompt=prompt).sentences[0]


@pytest.mark.parametrize(
    ("odds", "status", "reason"),
    [(3, "supported", ""), (-0.8, "flagged", "does not know"), (-3, "flagged", "contradicts")],
)
@pytest.mark.parametrize("lean", [0, 4, -2])
def test_a_clear_claim_needs_no_probe_whatever_the_models_lean(odds, status, reason, lean):
    model = Believer({"1867": odds}, lean=lean)
    found = verdict(model)
    assert (found.status, model.probes) == (status, []) and reason in found.reason
    assert found.risk == pytest.approx(Belief(odds).doubt().risk, abs=0.01)


@pytest.mark.parametrize(("answer", "status"), [("1867", "supported"), ("1901", "flagged")])
def test_probes_decide_an_open_claim(answer, status):
    found = verdict(Believer({"1867": OPEN}, answer=answer))
    assert found.status == status and (status == "supported" or '"1901"' in found.reason)


def test_only_the_open_claim_of_a_sentence_is_probed():
    model = Believer({"Warsaw": 3, "1867": OPEN})
    assert len(verdict(model, "Marie Curie was born in Warsaw in 1867.").claims) == 2
    assert model.probes and not any("place" in probe for probe in model.probes)


def test_an_open_claim_gets_one_question():
    model = Believer({"1867": OPEN})
    verdict(model, on_flag="report")
    assert len(model.probes) == 3 and len(set(model.probes)) == 1


def test_a_slight_doubt_of_a_name_does_not_hide_the_claims_own_risk():
    found = verdict(Believer({"1867": 3}, heard=0.5))
    assert found.risk == pytest.approx(Belief(3).doubt().risk, abs=0.01)


def test_a_plausible_claim_about_an_unknown_name_is_flagged():
    found = verdict(Believer({"1867": 3}, heard=-1), "Henrik Valdersson was born in 1867.")
    assert found.status == "flagged" and 'does not know "Henrik Valdersson"' in found.reason


@pytest.mark.parametrize("settings", [{"odds": {"1867": 5}, "skill": 0.1}, {"odds": {"1867": None}}])
def test_a_model_that_guesses_or_says_neither_word_is_probed(settings):
    assert verdict(Believer(**settings, answer="1901")).risk == 1


def test_a_bare_answer_is_probed_with_its_question():
    model = Believer({"1901": 5})
    assert verdict(model, "1901.", prompt="When was Marie Curie born?").status == "flagged"
    assert "When was Marie Curie born?" in model.probes[0]


def test_with_evidence_the_models_own_belief_passes_nothing():
    model = Believer({"1867": 5}, answer="1901")
    assert verdict(model, context="Marie Curie was born in 1901.").risk == 1 and not model.asked


def test_the_papers_method_only_probes_and_keeps_its_calibrations():
    model = Believer({"1867": -5})
    paper = HalluSE(model, method="paper")
    assert Guard(detector=paper).check(BORN).ok and not model.asked
    assert paper.identity == "halluse:custom:parser:3x3" != HalluSE(model).identity


def test_the_lean_is_measured_once_for_each_model():
    models = [Believer({"1867": -3}, lean=lean) for lean in (0, 4)]
    for model in models * 2:
        reports = Guard(detector=HalluSE(model)).check_many([{"response": BORN}] * 3)
        assert not any(report.ok for report in reports)
    assert [len(model.asked) for model in models] == [2 * len(REFERENCES) + 6] * 2


def test_a_failure_passes_nothing_and_is_not_remembered():
    def fail(_):
        raise ModelError("The server is down.")

    model = Believer({"1867": 3})
    model.stream = fail
    assert verdict(model).status == "unchecked"
    del model.stream
    assert verdict(model).status == "supported" and not model.probes


def test_a_model_that_refuses_log_probabilities_is_probed():
    class Refusing(Believer):
        name = "refuses-logprobs"

        def _reply(self, prompt):
            return refusals.sample(self, self._ask, prompt)

        def _ask(self, prompt: Prompt):
            if prompt.logprobs:
                raise ValueError("Logprobs is not enabled for this model")
            return Chunk.joined(self.stream(prompt))

    assert verdict(Refusing({}, answer="1901")).risk == 1


def test_spellings_of_a_word_add_up_and_a_word_that_is_not_listed_is_unlikely():
    assert odds_of(reply(("True", 0.3), (" true", 0.3), ("FALSE", 0.2))) == pytest.approx(math.log(3))
    assert odds_of(reply(("False", 1.0))) < -5
    assert odds_of(reply(("True", math.nan))) is None


@settings(max_examples=40)
@given(st.floats(-2, 2), st.floats(-3, 3), st.sampled_from(["1867", "1901", "No idea"]), st.floats(0.05, 1))
def test_stopping_early_changes_no_verdict(odds, heard, answer, threshold):
    model = Believer({"1867": odds}, heard=heard, answer=answer)
    early, whole = (verdict(model, threshold=threshold, on_flag=mode) for mode in ("drop", "report"))
    assert early.status == whole.status


@pytest.mark.model
def test_a_real_models_first_token_comes_with_its_rivals():
    from halluguard.models.generators import as_generator

    model = as_generator("HuggingFaceTB/SmolLM2-135M-Instruct")
    (found,) = model.sample([Prompt.asking("Describe Rome.", temperature=0, max_tokens=3, logprobs=True)])
    first, *rest = found.tokens
    assert len(first.likely) == 20 and first.likely[0][1] == first.logprob
    assert not any(token.likely for token in rest)
