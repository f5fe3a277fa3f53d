"""Focus with evidence: the signals that the proxy gives, and the fitted head that reads them."""

import numpy as np
import pytest
import torch

from halluguard import Guard
from halluguard.detectors.focus import Focus, signals
from halluguard.detectors.focus.head import Head
from halluguard.detectors.focus.text import as_lines, beginnings
from halluguard.evidence.index import Index
from halluguard.evidence.passages import read_evidence
from halluguard.models.causal import load_causal
from halluguard.models.proxies import LocalProxy
from halluguard.models.proxies.stepwise import Stepwise
from halluguard.testing import ScriptedReviewer
from halluguard.text.split.splitter import split
from tests.tiny_proxies import ANSWER, PASSAGE, QUESTION, folder, proxy

__all__ = ["folder", "proxy"]  # fixtures

GOOD, ADDED = (
    "Ada Lovelace was born in London in 1815.",
    "She won a gold medal for swimming and kept parrots.",
)


def index(context):
    return Index(read_evidence(context, QUESTION).passages, lambda texts: np.zeros((len(texts), 1)))


@pytest.mark.parametrize("engine", ["packed", "stepwise"])
def test_the_signals_are_those_of_one_plain_pass(folder, engine):
    local = LocalProxy(folder("llama"), dtype=torch.float32)
    if engine == "stepwise":
        local.engine = Stepwise(local.engine._model, cached=True)
    found = list(signals.reader(local, index(PASSAGE), QUESTION).read_all(split(ANSWER)))

    (start,) = beginnings(local, as_lines(index(PASSAGE).snippets), QUESTION, tags=False)
    before = [*local.vocabulary.opening[:1], *(id for part in start.chain() for id in part.ids)]
    ids = torch.tensor([*before, *(id for each in found for id in each.encoded.ids)])
    model, _ = load_causal(folder("llama"), "cpu", torch.float32, attn_implementation="eager")
    with torch.inference_mode():
        plain = model(ids[None], output_attentions=True, output_hidden_states=True)
    rows, evidence = slice(start.end - 1, -1), slice(local.opening.end - 1, start.end - 1)
    weights = torch.cat(plain.attentions, 1)[0, :, rows, evidence]
    copied = weights * (ids[start.end :, None] == ids[evidence])
    assert copied.any()
    shares = torch.cat([weights.sum(-1), copied.sum(-1)]).T
    assert np.vstack([each.shares for each in found]) == pytest.approx(shares.numpy(), abs=1e-4)
    hidden = torch.cat([plain.hidden_states[1][0, rows], plain.hidden_states[2][0, rows]], 1)
    assert np.vstack([each.hidden for each in found]) == pytest.approx(hidden.numpy(), abs=1e-3)


def test_the_proxy_reads_each_cell_with_its_column():
    text = as_lines(index("| Plan | Seats |\n|-|-|\n| Team | 25 |\n| Solo | 1 |").snippets)
    assert "Seats: 25" in text and "Seats: 1" in text


def test_a_sentence_gets_the_same_odds_alone_and_among_others():
    torch.manual_seed(0)
    head = Head(torch.zeros(5), torch.ones(5), torch.zeros(4), torch.randn(4, 2), 3).requires_grad_(False)
    rows, lengths = head.standardised(torch.randn(9, 5), torch.randn(9, 2, 4)), [1, 5, 3]
    alone = [float(head(own, torch.tensor([len(own)]))[0]) for own in rows.split(lengths)]
    assert head(rows, torch.tensor(lengths))[0].tolist() == pytest.approx(alone, abs=1e-5)


@pytest.mark.model
def test_the_default_works_at_once_with_evidence():
    guard, answer = Guard(detector="focus"), f"{GOOD} {ADDED} She was born in 1851."
    report = guard.check(answer, context=PASSAGE, prompt=QUESTION)
    assert report.text.strip() == GOOD
    assert report.sentences[2].claims[0].text == "1851" and "1815" in report.sentences[2].evidence[0].text
    stream = guard.stream(list(answer), context=PASSAGE, prompt=QUESTION)
    assert "".join(stream) == report.text
    assert [s.risk for s in stream.report.sentences] == pytest.approx(
        [s.risk for s in report.sentences], abs=0.02
    )
    raw = Guard(detector=Focus(), on_flag="report", threshold=1).check(answer)
    assert min(s.risk for s in raw.sentences) >= 0.5  # raw scores are there without evidence too


@pytest.mark.model
@pytest.mark.parametrize(
    "answer", ["It is.", "🎉 \ud800 ok then, 7", "| A | B |\n|-|-|\n| x | " + "word " * 400 + "|"]
)
def test_odd_sentences_get_a_risk_and_true_offsets(answer):
    report = Guard(detector="focus", on_flag="report").check(answer, context=PASSAGE)
    assert report.error is None and 0 <= report.risk <= 1
    assert all(answer[c.start : c.end] == c.text != "" for s in report.sentences for c in s.claims)


@pytest.mark.model
def test_only_a_named_reviewer_is_asked_and_it_has_the_last_word():
    reviewer, answer = ScriptedReviewer("1851"), f"{GOOD} {ADDED} She was born in 1851."
    settings = {"context": PASSAGE, "prompt": QUESTION}
    assert not Guard(detector="focus").check(answer, generator=reviewer, **settings).usage.reviews
    report = Guard(detector="focus", reviewer=reviewer).check(answer, **settings)
    assert report.text.strip() == f"{GOOD} {ADDED}"
    assert all(sentence.reviewed for sentence in report.sentences[1:])


@pytest.mark.model
def test_a_doubtful_sentence_is_reviewed_though_it_passed():
    guard = Guard(detector="focus", threshold=1, reviewer=ScriptedReviewer("parrots"))
    assert guard.check(f"{GOOD} {ADDED}", context=PASSAGE, prompt=QUESTION).text.strip() == GOOD
