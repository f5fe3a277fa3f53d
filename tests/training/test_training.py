"""CCHD, its views, and whole training runs on very small models."""

import json
from dataclasses import replace
from random import Random

import pytest
import torch
from typer.testing import CliRunner

from halluguard import Guard
from halluguard.cli import app
from halluguard.detectors import Support
from halluguard.models.checker.manifest import SHIPPED, Manifest
from halluguard.models.checker.network import Network
from halluguard.models.checker.pair import PairTokenizer
from halluguard.rows import parse_row
from halluguard.training import views
from halluguard.training.batches import Batches
from halluguard.training.cchd import Objective, jeffreys
from halluguard.training.drafts import drafts_from
from halluguard.training.examples import make_examples
from halluguard.training.settings import Level, Method, Settings
from halluguard.training.trainer import fit

pytestmark = pytest.mark.model


def rows(count):
    draw = Random(0)
    for number in range(count):
        fee = draw.choice((10, 20, 30))
        for label, said in enumerate((fee, fee + 100)):
            yield {
                "context": f"Depot {number} charges a fee of ${fee}.",
                "response": f"The fee is ${said}.",
                "paraphrases": [f"You pay ${said}.", f"The charge comes to ${said}."],
                "label": label,
            }


@pytest.fixture(scope="module")
def examples():
    return make_examples(list(drafts_from([parse_row(row) for row in rows(12)])))


def network_on(folder):
    torch.manual_seed(0)
    manifest = Manifest(str(folder), None, 4)
    return Network(manifest), PairTokenizer(manifest.repository)


def test_rows_that_differ_only_in_metadata_are_each_read_with_their_own():
    contexts = [[{"text": "The fee is $5.", "metadata": {"title": title}}] for title in ("Orla", "Venn")]
    found = [parse_row({"response": "The fee is $5.", "context": c, "label": 0}) for c in contexts]
    first, second = make_examples(list(drafts_from(found)))
    assert "Orla" in first.pair.premise and "Venn" in second.pair.premise


def test_jeffreys_is_the_sum_of_both_kl_divergences():
    a, b = torch.tensor([0.3, -2.0]), torch.tensor([1.5, -2.0])
    p, q = torch.distributions.Bernoulli(logits=a), torch.distributions.Bernoulli(logits=b)
    kl = torch.distributions.kl_divergence
    assert torch.allclose(jeffreys(a, b), kl(p, q) + kl(q, p), atol=1e-6)


@pytest.mark.parametrize("level", list(Level))
def test_multipliers_rise_while_violated_and_stay_at_zero_while_met(tiny_bases, examples, level):
    network, tokenize = network_on(tiny_bases["deberta"])
    settings = Settings(Method.CCHD, level, consistency_bound=5.0, label_bound=0.1, ascent_rate=0.5)
    objective = Objective(network, settings, views=2)
    batch = Batches(examples, tokenize, batch_tokens=10_000, views=2, seed=0)[0]
    first = objective(**batch)["loss"]
    violation = objective.violations[0]
    assert (violation[:, 0] < 0).all() and (violation[:, 1] > 0).all()
    assert torch.allclose(objective.multipliers, (0.5 * violation).clamp(min=0))
    assert objective.multipliers[0, 1] != objective.multipliers[1, 1]
    expected = first + (objective.multipliers * violation).sum()
    assert torch.allclose(objective(**batch)["loss"], expected)


@pytest.mark.parametrize("name", ["deberta", "t5"])
def test_an_interrupted_run_resumes_to_the_same_weights(tiny_bases, examples, tmp_path, monkeypatch, name):
    settings = Settings(Method.CCHD, epochs=2, learning_rate=5e-3, batch_tokens=100, checkpoint_steps=4)
    whole, tokenize = network_on(tiny_bases[name])
    log = fit(whole, examples, tokenize, settings, tmp_path / "whole")
    assert log[-2]["multiplier label 2"] > 0

    steps, forward = [], Objective.forward

    def failing(self, *args, **kwargs):
        steps.append(1)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return forward(self, *args, **kwargs)

    monkeypatch.setattr(Objective, "forward", failing)
    with pytest.raises(KeyboardInterrupt):
        fit(network_on(tiny_bases[name])[0], examples, tokenize, settings, tmp_path / "cut")
    resumed, _ = network_on(tiny_bases[name])
    fit(resumed, examples, tokenize, settings, tmp_path / "cut")
    assert len(steps) == 6 + log[-1]["step"] - 4
    for key, weight in whole.trained().items():
        assert torch.allclose(resumed.trained()[key], weight, atol=1e-5), key


@pytest.mark.parametrize(
    ("view", "kept"),
    [
        ("Anouk Threlby does not charge five dollars.", True),
        ("Anouk Threlby does not charge $6.", False),
        ("Anouk Threlby does charge $5.", False),
        ("Davit Threlby does not charge $5.", False),
        ("Anouk Threlby doesn't ask for $5.", False),  # no new wording
        ("", False),
    ],
)
def test_a_view_that_changes_a_fact_is_thrown_away(view, kept):
    assert views.keeps_the_facts("Anouk Threlby doesn't ask for $5.", view) is kept


def test_views_are_cached_and_survive_a_cut_line(monkeypatch, scratch_cache):
    asked = []

    def reword(sentences):
        asked.extend(sentences)
        return [sentence.replace("shop", "store") for sentence in sentences]

    first, second = "The shop opens on Monday at 9 am.", "The shop sells bread and 12 kinds of cheese."
    assert views.make_views([first], reword) == {first: "The store opens on Monday at 9 am."}
    with next((scratch_cache / "views").iterdir()).open("a") as file:
        file.write('\n{"The shop se')
    assert views.make_views([first, second], reword).keys() == {first, second}
    assert views.make_views([first, second], reword).keys() == {first, second}
    assert asked == [first, second]


@pytest.mark.parametrize(
    "paraphraser",
    [
        replace(views.BackTranslation(), back="google/flan-t5-small"),
        views.Instructed("HuggingFaceTB/SmolLM2-135M-Instruct"),
    ],
)
def test_real_models_reword_a_batch(paraphraser):
    museum, train = paraphraser(["The museum is open every day.", "The train to Paris is very fast."])
    assert "museum" in museum.lower() and "Paris" in train


def test_train_writes_a_checker_that_guard_loads(tiny_bases, tmp_path):
    data, out = tmp_path / "rows.jsonl", tmp_path / "checker"
    data.write_text("\n".join(map(json.dumps, rows(30))))
    command = ["train", str(data), "-o", str(out), "--base", str(tiny_bases["deberta"]), "--json"]
    result = CliRunner().invoke(
        app, [*command, "--method", "cchd", "--epochs", "150", "--learning-rate", "0.003"]
    )
    assert result.exit_code == 0, result.output
    outcome = json.loads(result.stdout)
    assert outcome["sources"] == 6 and outcome["trained"]["value"] > 0.9
    assert "not clearly better" in outcome["verdict"]
    assert {path.name for path in out.iterdir()} == {
        "checker.json",
        "graph.json",
        "graph.onnx",
        "weights.safetensors",
        "log.json",
        "training.png",
    }
    report = Guard(detector=Support(checker=out)).check(
        "The fee is $10. The fee is $110.", context="Depot 3 charges a fee of $10."
    )
    assert [sentence.status for sentence in report.sentences] == ["supported", "flagged"]
    again = CliRunner().invoke(app, command)
    assert again.exit_code == 2 and "already holds a checker" in again.output


def test_the_shipped_checker_can_be_trained_further(examples, tmp_path):
    network = Network.load(SHIPPED)
    before = {name: weight.clone() for name, weight in network.trained().items()}
    tokenize = PairTokenizer(Manifest.load(SHIPPED).repository)
    fit(network, examples[:2], tokenize, Settings(epochs=2), tmp_path)
    assert all(not torch.equal(before[name], weight) for name, weight in network.trained().items())
