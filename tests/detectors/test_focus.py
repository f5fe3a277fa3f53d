import gc
import json
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard import Guard
from halluguard.calibration import Calibration
from halluguard.detectors.focus import Focus
from halluguard.detectors.focus import text as focus_text
from halluguard.detectors.focus.method import Method, risk_of
from halluguard.engine.drivers import run_steps
from halluguard.errors import InputError, ModelError
from halluguard.evaluation.wikibio import ABLATION
from halluguard.evidence.passages import Evidence
from halluguard.models.causal import load_causal
from halluguard.models.proxies import LocalProxy, idf
from halluguard.models.proxies.packed import Packed
from halluguard.models.proxies.vocabulary import Vocabulary
from halluguard.text import parser
from halluguard.text.split.splitter import split
from tests.focus_reference import Reference
from tests.tiny_proxies import ANSWER, PASSAGE, QUESTION, SENTENCES, folder, proxy, save_tiny

__all__ = ["folder", "proxy"]  # fixtures


@pytest.fixture(scope="module")
def reference(folder, proxy):
    def make(name):
        model, tokenizer = load_causal(folder(name), "cpu", torch.float32, attn_implementation="eager")
        return Reference(model, tokenizer, idf.idf_table(proxy(name).vocabulary))

    return cache(make)


@pytest.fixture
def passes(proxy):
    """The positions that the Llama proxy's model is fed, pass by pass."""
    gc.collect()  # evidence that an earlier test has read is shared for as long as it lives
    seen = []
    hook = proxy().engine._model.register_forward_pre_hook(
        lambda _, args, given: seen.append(given["position_ids"][0].tolist()), with_kwargs=True
    )
    yield seen
    hook.remove()


def raw(detector, **options):
    return Guard(detector=detector, on_flag="report", **{"threshold": 1, **options})


def risks(report):
    assert report.error is None
    return [sentence.risk for sentence in report.sentences]


def by_token(scores):
    return [pytest.approx([token.score for token in s.tokens], rel=2e-3) for s in scores.sentences]


METHODS = [
    *list(ABLATION.values())[:-1],
    Method(keywords=False),
    Method(candidates=False),
    Method(entropy=False, gamma=0.5, rho=0.05),
    Method(rho=0.99),  # no candidate but the token written
]


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_the_fast_path_agrees_with_the_formulas(proxy, reference, name, method):
    assert isinstance(proxy(name).engine, Packed)
    found = Focus(proxy(name), method=method).scores(ANSWER, context=PASSAGE, prompt=QUESTION)
    expected = reference(name)(SENTENCES, QUESTION, method, PASSAGE)
    assert expected == by_token(found)
    assert [s.score for s in found.sentences] == pytest.approx([sum(s) / len(s) for s in expected], rel=2e-3)
    assert found.score == pytest.approx(sum(map(sum, expected)) / sum(map(len, expected)), rel=2e-3)


@pytest.mark.parametrize(
    ("name", "packed"), [("mistral", True), ("gemma2", True), ("bloom", False), ("lfm2", False)]
)
def test_other_architectures_agree_too(proxy, reference, name, packed):
    assert isinstance(proxy(name).engine, Packed) if packed else proxy(name).engine.cached
    found = Focus(proxy(name), method=Method()).scores(ANSWER, prompt=QUESTION)
    assert reference(name)(SENTENCES, QUESTION, Method()) == by_token(found)


def test_without_attention_nothing_is_propagated_and_the_report_says_so(proxy, reference):
    focus = Focus(proxy("mamba"), method=Method())
    expected = reference("mamba")(SENTENCES, QUESTION, Method(propagation=False))
    assert expected == by_token(focus.scores(ANSWER, prompt=QUESTION))
    assert "no-propagation" in raw(focus).check(ANSWER).detector


@settings(max_examples=8)
@given(st.integers(1, 90), st.sampled_from([("llama", None), ("gpt2", 256), ("lfm2", 256)]))
def test_a_stream_gets_the_scores_of_the_whole_text(proxy, size, model):
    focus, answer = Focus(proxy(*model)), f"{ANSWER}\n\n- **Paris** has 20 districts.\n- Rome has 15."
    whole = focus.scores(answer, context=PASSAGE, prompt=QUESTION)
    stream = raw(focus).stream(
        (answer[at : at + size] for at in range(0, len(answer), size)), context=PASSAGE, prompt=QUESTION
    )
    assert "".join(stream) == answer
    assert risks(stream.report) == pytest.approx([risk_of(s.score) for s in whole.sentences], rel=1e-4)


@pytest.mark.parametrize("name", ["llama", "lfm2"])
def test_a_rejected_sentence_is_rolled_back(proxy, name):
    focus, (first, rejected, *rest) = Focus(proxy(name), method=Method()), split(ANSWER)
    scorer = focus.start(Evidence(prompt=QUESTION))
    run_steps(scorer.score([first, rejected, *rest]))
    scorer.accept(first)
    run_steps(scorer.score_claims([rejected, rest[0]]))
    without = focus.scores(ANSWER.replace(rejected.text, ""), prompt=QUESTION).sentences[1:]
    expected = pytest.approx([risk_of(sentence.score) for sentence in without], rel=1e-4)
    assert [score.risk for score in run_steps(scorer.score(rest))] == expected

    unscored = focus.start(Evidence(prompt=QUESTION))
    unscored.accept(first)
    assert [score.risk for score in run_steps(unscored.score(rest))] == expected


def test_a_stream_reads_each_token_once(proxy, passes):
    list(raw(Focus(proxy())).stream(list(ANSWER), context=PASSAGE, prompt=QUESTION))
    positions = [position for one in passes for position in one]
    assert len(passes) == len(SENTENCES)
    assert positions == list(range(positions[0], positions[-1] + 1))


def test_answers_share_passes_and_their_evidence(proxy, passes):
    guard = raw(Focus(proxy()))
    rows = [{"response": sentence, "context": PASSAGE, "prompt": QUESTION} for sentence in SENTENCES]
    together = guard.check_many(rows)
    (positions,) = passes
    assert positions.count(proxy().opening.end + 5) == 1
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: guard.check(text, context=PASSAGE, prompt=QUESTION), SENTENCES))
    assert [report.risk for report in together] == pytest.approx([report.risk for report in alone], rel=1e-4)


def test_scores_point_into_the_untouched_text(proxy):
    answer = "# Ada 🎉\n\n- **Ada Lovelace** wrote <|end|> in 1843 \ud800."
    answer += "\n\n| City | Year |\n|-|-|\n| Zürich | 1900 |"
    focus = Focus(proxy())
    tokens = [token for sentence in focus.scores(answer).sentences for token in sentence.tokens]
    claims = [claim for sentence in raw(focus).check(answer).sentences for claim in sentence.claims]
    assert all(answer[found.start : found.end] == found.text != "" for found in tokens + claims)
    assert {"Ada Lovelace", "1843", "1900"} <= {claim.text for claim in claims}
    assert 0 not in proxy().vocabulary.encode("<|end|>")[0]


def test_a_sentence_without_keywords_is_scored_on_all_its_tokens(proxy):
    (verdict,) = raw(Focus(proxy()), threshold=0.01).check("It never ran.").sentences
    assert verdict.status == "flagged"
    (sentence,) = Focus(proxy(), method=Method(pooling="max")).scores("It never ran.").sentences
    assert "".join(token.text for token in sentence.tokens) == "Itneverran."
    assert sentence.score == max(token.score for token in sentence.tokens)
    assert Focus(proxy()).scores("").score is None


def test_the_guards_score_does_not_rise_along_an_answer(proxy):
    def growth(method):
        scores = [s.score for s in Focus(proxy(), method=method).scores(f"{SENTENCES[0]} " * 30).sentences]
        return sum(scores[-10:]) / 10 / scores[0]

    assert growth(Method()) > 1.5
    assert growth(None) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("long", ["evidence", "question", "answer", "sentence"])
def test_nothing_beyond_the_window_is_cut(proxy, monkeypatch, long):
    small, read = proxy("gpt2", 256), []
    engine = small.engine
    monkeypatch.setattr(small, "engine", lambda segments: (read.extend(segments), engine(segments)))
    filler = " ".join(f"Room {number} has a lamp." for number in range(60))
    answer = {"answer": filler, "sentence": "The " + "lamp and the " * 70 + "door shut."}.get(long, ANSWER)
    context, prompt = (filler if long == part else "A hotel." for part in ("evidence", "question"))
    found = Focus(small).scores(answer, context=context, prompt=prompt)
    assert all(math.isfinite(sentence.score) for sentence in found.sentences)
    assert found.sentences[-1].tokens[-1].end > len(answer) - 8
    assert max(segment.end for segment in read) <= 256
    texts = {small.vocabulary.tokenizer.decode([i for p in s.chain() for i in p.ids]) for s in read}
    if long in ("evidence", "question"):
        assert all(any(f"{number} has a" in text for text in texts) for number in range(60))


def test_too_much_evidence_is_refused(proxy, monkeypatch):
    monkeypatch.setattr(focus_text, "MAX_TOKENS", 20)
    (verdict,) = raw(Focus(proxy())).check(SENTENCES[0], context=PASSAGE * 2).sentences
    assert verdict.status == "unchecked"
    assert "the most that Focus reads" in verdict.reason


def test_the_order_of_passages_changes_nothing(proxy):
    guard, passages = raw(Focus(proxy())), [PASSAGE, {"tea": 40}, {"text": "Hi.", "metadata": {"page": 3}}]
    assert risks(guard.check(ANSWER, context=passages)) == risks(guard.check(ANSWER, context=passages[::-1]))


def test_there_is_no_default_where_none_was_measured(proxy):
    with pytest.raises(InputError, match=r"7B parameters or more.*HalluSE"):
        Guard(detector="focus").check(ANSWER)
    for detector in (Focus(proxy()), Focus(method=Method())):
        with pytest.raises(InputError, match="halluguard calibrate"):
            detector.threshold_for(Evidence())


def test_a_calibration_holds_for_one_proxy_and_method(proxy, folder, tmp_path):
    Calibration(Focus(proxy()).identity, 0.5).save(path := tmp_path / "calibration.json")
    assert Guard(detector=Focus(folder("llama")), calibration=path).threshold == 0.5  # in any precision
    retrained = save_tiny("llama", tmp_path / folder("llama").name, seed=1)
    for other in (
        Focus(retrained),
        Focus(proxy(), method=Method()),
        Focus(proxy(), method=Method(gamma=0.8)),
    ):
        with pytest.raises(InputError, match="another detector"):
            Guard(detector=other, calibration=path)


def test_idf_is_derived_for_any_tokenizer(proxy):
    vocabulary = proxy().vocabulary
    table = idf.idf_table(vocabulary)
    (common,), (rare,) = (vocabulary.encode(word)[0] for word in (" the", " Lovelace"))
    assert 0 < table.min() <= table[common] < 0.1 < 3 < table[rare]


def test_idf_is_counted_from_a_corpus_once(proxy, scratch_cache, tmp_path, monkeypatch):
    (path := tmp_path / "corpus.txt").write_text("in London in London\n\n" + "in tea\n" * 9)
    vocabulary, focus = proxy().vocabulary, Focus(proxy(), corpus=path)
    assert idf.idf_table(vocabulary, focus.corpus)[vocabulary.encode(" London")[0]] == pytest.approx(
        math.log(5)
    )
    monkeypatch.setattr(idf, "_counted", None)
    assert Focus(proxy(), corpus=path).scores(ANSWER).score != Focus(proxy()).scores(ANSWER).score
    assert focus.identity != Focus(proxy()).identity


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda _: Method(gamma=1), "gamma"),
        (lambda _: Method(rho=math.nan), "rho"),
        (lambda _: Method(tags="no"), "True or False"),
        (lambda _: Method(pooling="sum"), "pooling"),
        (lambda _: Focus(7), "hub name"),
        (lambda _: Focus(" "), "empty"),
        (lambda _: Focus(method="paper"), "Method"),
        (lambda _: Focus(method=Method(idf=False), corpus="a.txt"), "idf"),
        (lambda folder: Focus(folder, corpus=folder / "none.txt").scores(ANSWER), "Cannot read the corpus"),
        (lambda folder: Focus(folder).scores(None), "string"),
        (lambda folder: LocalProxy(folder, window=513), "512"),
    ],
)
def test_bad_settings(folder, make, words):
    with pytest.raises(InputError, match=words):
        make(folder("llama"))


def test_a_tokenizer_without_offsets():
    with pytest.raises(ModelError, match="no character offsets"):
        Vocabulary(transformers.ByT5Tokenizer())


def test_a_tokenizer_that_adds_a_space_adds_none_to_a_sentence():
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "b", "\n", "▁a", "▁b"]
    merges = [("▁", "a"), ("▁", "b")]
    tokenizer = transformers.LlamaTokenizer(
        vocab={piece: id for id, piece in enumerate(pieces)}, merges=merges
    )
    vocabulary = Vocabulary(tokenizer)
    assert vocabulary.encode("b b") == ([5, 8], [(0, 1), (1, 3)])
    assert vocabulary.encode(" b", after="a")[0] == [8]


def test_a_missing_pipeline(proxy, monkeypatch):
    monkeypatch.setattr("halluguard.text.keywords.pipeline", parser.pipeline.__wrapped__)
    monkeypatch.setattr(parser, "NAME", "no_such_pipeline")
    report = raw(Focus(proxy())).check(ANSWER)
    assert {sentence.status for sentence in report.sentences} == {"unchecked"}
    assert "spacy download" in report.error


def test_a_model_that_gives_nan(folder):
    broken = LocalProxy(folder("gpt2"))
    broken.engine._model.transformer.ln_f.weight.fill_(math.nan)
    report = raw(Focus(broken)).check(ANSWER)
    assert {sentence.status for sentence in report.sentences} == {"unchecked"}
    assert "not a number" in report.error


def test_models_that_are_not_loaded(tmp_path):
    model, _ = load_causal(save_tiny("gpt2", tmp_path))
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        load_causal(tmp_path)
    with pytest.raises(ModelError, match='device="cpu"'):
        load_causal(tmp_path, "abacus")
    for config, words in (
        ({"model_type": "bert"}, "not a causal"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "never runs"),
    ):
        (tmp_path / "config.json").write_text(json.dumps(config))
        with pytest.raises(ModelError, match=words):
            load_causal(tmp_path)
