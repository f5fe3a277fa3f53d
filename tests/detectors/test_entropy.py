import math

import pytest

from halluguard import Guard
from halluguard.detectors.entropy import TokenEntropy
from halluguard.errors import InputError
from halluguard.models.generators import Chunk, Generator
from halluguard.text.sentence import Token


def chunks(text, unsure=()):
    words = [f" {word}" for word in text.split()]
    return [Chunk(word, (Token(word, -0.1, 4.0 if word.strip() in unsure else 0.2),)) for word in words]


def test_the_risk_is_of_the_mean_entropy():
    guard = Guard(detector=TokenEntropy(), threshold=0.5)
    stream = guard.stream(chunks("Paris lies in France. It has 90 bridges.", unsure=["90"]))
    assert "".join(stream).strip() == "Paris lies in France."
    sure, unsure = stream.report.sentences
    assert [sure.risk, unsure.risk] == pytest.approx([1 - math.exp(-0.2), 1 - math.exp(-4.6 / 4)])
    assert '"90"' in unsure.reason


def test_it_costs_no_further_call():
    class Writer(Generator):
        def stream(self, prompt):
            assert prompt.logprobs
            return [*chunks("Paris lies in France."), Chunk("", finish="stop")]

    stream = Guard(detector="entropy", threshold=0.5).generate("Where is Paris?", generator=Writer())
    assert "".join(stream).strip() == "Paris lies in France."
    assert stream.report.usage.calls == 1


def test_text_without_log_probabilities_is_unchecked():
    (verdict,) = Guard(detector="entropy", threshold=0.5).check("Paris lies in France.").sentences
    assert verdict.status == "unchecked"
    assert "log-probabilities" in verdict.reason


def test_there_is_no_default_threshold():
    with pytest.raises(InputError, match="no default threshold"):
        Guard(detector="entropy").check("Paris lies in France.")


@pytest.mark.model
def test_with_a_real_server(llama_url):
    from halluguard import Repair
    from halluguard.models.generators import OpenAIGenerator

    guard = Guard(detector="entropy", threshold=1, repair=Repair(max_tokens=24))
    stream = guard.generate(
        "What is the capital of France?", generator=OpenAIGenerator(llama_url, temperature=0)
    )
    list(stream)
    assert 0 < stream.report.risk <= 1
