"""The network, its files, and its two runtimes."""

import json
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from halluguard import Guard
from halluguard.detectors import Support
from halluguard.errors import ModelError
from halluguard.models.checker.loading import sigmoid
from halluguard.models.checker.manifest import MANIFEST, SHIPPED, WEIGHTS, Manifest
from halluguard.models.checker.network import Network, pad
from halluguard.models.checker.onnx_runtime import OnnxRuntime
from halluguard.models.checker.pair import Mark, Pair, PairTokenizer
from halluguard.models.checker.preparing import keep_blueprint
from halluguard.models.checker.torch_runtime import TorchRuntime
from halluguard.models.checker.weights import BaseWeights
from halluguard.models.hub import Repository

pytestmark = pytest.mark.model


def tokens(manifest, repeats):
    premise, claim = "The ferry leaves Port Ansel at six. " * repeats, "It leaves at nine."
    marks = bytes([Mark.EVIDENCE]) * len(premise), bytes([Mark.CLAIM]) * len(claim)
    return PairTokenizer(manifest.repository)(Pair(premise, claim, *marks))


def shaken(manifest):
    """A network whose trained weights are not at their starting values."""
    torch.manual_seed(0)
    network = Network(manifest)
    for weight in network.trained().values():
        weight.data += 0.05 * torch.randn_like(weight)
    return network


@pytest.fixture
def saved(tiny_bases, tmp_path):
    def save(name="deberta", rank=4):
        manifest = Manifest(str(tiny_bases[name]), None, rank)
        shaken(manifest).save(tmp_path)
        manifest.save(tmp_path)
        return manifest

    return save


@pytest.mark.parametrize("repeats", [1, 80])  # the second is past the model's longest bucket
def test_the_lean_forward_pass_equals_the_librarys(tiny_bases, repeats):
    manifest = Manifest(str(tiny_bases["deberta"]), None, 4)
    network = shaken(manifest)
    network.marks.weight.data.zero_()
    ids, marks = pad([tokens(manifest, repeats), tokens(manifest, 2)])
    present = marks != Mark.PADDING
    expected = network.backbone.eval()(ids, attention_mask=present).last_hidden_state
    assert torch.allclose(network(ids, marks).hidden[present], expected[present], atol=1e-4)
    assert torch.allclose(network.freeze()(ids, marks).hidden[present], expected[present], atol=1e-4)


def test_a_bert_reads_a_pair_as_the_library_would_with_the_claim_first(tiny_bases):
    manifest = Manifest(str(tiny_bases["bert"]), None, 4)
    network, pair = shaken(manifest), tokens(manifest, 2)
    network.marks.weight.data.zero_()
    first = int(np.flatnonzero(pair.marks >= Mark.CLAIM)[0])
    order = torch.tensor([0, *range(first, len(pair.ids)), *range(1, first)])
    in_premise = ((order > 0) & (order < first)).long()
    swapped = torch.from_numpy(pair.ids)[order]
    expected = network.backbone.eval()(swapped[None], token_type_ids=in_premise[None]).last_hidden_state
    found = network(*pad([pair, tokens(manifest, 80)])).hidden  # the second is past the model's window
    assert torch.allclose(found[0, order], expected[0], atol=1e-4)


@pytest.mark.parametrize(("name", "rank"), [("deberta", 4), ("bert", 4), ("t5", None)])
def test_both_runtimes_agree_with_the_network(saved, tmp_path, scratch_cache, monkeypatch, name, rank):
    manifest = saved(name, rank)
    batch = [tokens(manifest, repeats) for repeats in (9, 1, 4)]
    expected = Network.load(tmp_path).freeze()(*pad(batch)).risk.numpy()
    keep_blueprint(tmp_path)
    monkeypatch.setenv("HALLUGUARD_CACHE", str(tmp_path / "elsewhere"))
    monkeypatch.setattr("subprocess.Popen", None)  # from here on, nothing is exported
    for runtime in (OnnxRuntime(tmp_path), TorchRuntime(Network.load(tmp_path), "cpu")):
        found = runtime(batch)
        assert np.allclose([logits.risk for logits in found], expected, atol=0.05)
        assert [len(logits.tokens) for logits in found] == [len(item.ids) for item in batch]


def test_the_shipped_weights_are_a_small_adapter_on_a_pinned_base():
    manifest = Manifest.load(SHIPPED)
    assert manifest.rank and len(manifest.revision) == 40
    assert (SHIPPED / WEIGHTS).stat().st_size <= 10_000_000


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda text: text[:20], "damaged"), (lambda text: json.dumps({"format": 99}), "newer")],
)
def test_a_bad_manifest_is_named(saved, tmp_path, change, message):
    saved()
    (tmp_path / MANIFEST).write_text(change((tmp_path / MANIFEST).read_text()))
    with pytest.raises(ModelError, match=message):
        Support(checker=tmp_path)


def test_a_folder_without_a_checker_is_named(tmp_path):
    with pytest.raises(ModelError, match="halluguard train"):
        Support(checker=tmp_path)


@pytest.mark.parametrize("damage", ["names", "shape"])
def test_damaged_weights_are_named_and_never_pass_a_claim(tmp_path, scratch_cache, damage):
    weights = load_file(SHIPPED / WEIGHTS)
    wrong = weights | {"head.weight": torch.zeros(3, 3)} if damage == "shape" else {"other": torch.zeros(1)}
    save_file(wrong, tmp_path / WEIGHTS)
    Manifest.load(SHIPPED).save(tmp_path)
    report = Guard(detector=Support(checker=tmp_path)).check("The fee is $5.", context="The fee is $5.")
    assert not report.ok and "$5" not in report.text
    assert "weights.safetensors is damaged" in report.error
    assert not [path for path in (scratch_cache / "checkers").iterdir() if path.is_dir()]


def test_the_shipped_blueprint_is_the_network():
    """If this fails after a change to the network, export again: see `halluguard.models.checker.export`."""
    batch = [tokens(Manifest.load(SHIPPED), repeats) for repeats in (1, 20)]
    expected = Network.load(SHIPPED).freeze()(*pad(batch))
    for index, found in enumerate(OnnxRuntime(SHIPPED)(batch)):
        claim = np.flatnonzero(batch[index].marks >= Mark.CLAIM)
        exact = np.append(expected.tokens[index].numpy()[claim], expected.risk[index])
        assert np.abs(sigmoid(np.append(found.tokens[claim], found.risk)) - sigmoid(exact)).mean() < 0.05


def test_a_base_may_be_sharded_and_in_bfloat16(tiny_bases, tmp_path):
    model = transformers.DebertaV2Model.from_pretrained(tiny_bases["deberta"], dtype=torch.bfloat16)
    model.save_pretrained(tmp_path, max_shard_size="1MB")
    assert not (tmp_path / "model.safetensors").exists()
    base, ids = BaseWeights(Repository(str(tmp_path))), np.array([5, 1, 5])
    assert np.array_equal(base.embed(ids), model.get_input_embeddings().weight[ids].float().detach())
    assert np.array_equal(base["encoder.LayerNorm.weight"], model.encoder.LayerNorm.weight.float().detach())


def test_loading_leaves_the_settings_of_transformers_alone(tiny_bases, capfd):
    logging = transformers.logging
    before = logging.get_verbosity(), logging.is_progress_bar_enabled()
    Network(Manifest(str(tiny_bases["deberta"]), None, 4))
    assert (logging.get_verbosity(), logging.is_progress_bar_enabled()) == before
    assert logging.set_tqdm_hook(None) is None
    assert capfd.readouterr().err == ""


def is_export(process):
    """A library may start a short process of its own, to learn about the CPU."""
    with suppress(psutil.NoSuchProcess):
        return "halluguard.models.checker.export" in process.cmdline()


def test_an_export_ends_with_its_parent_and_the_next_run_clears_up(saved, tmp_path, scratch_cache):
    saved()
    program = f"from halluguard.detectors import Support; Support({str(tmp_path)!r}, device='cpu').load()"
    parent = psutil.Popen([sys.executable, "-c", program])
    while not (children := list(filter(is_export, parent.children()))):
        assert parent.poll() is None
        time.sleep(0.05)
    parent.terminate()
    parent.wait()
    with suppress(psutil.NoSuchProcess):
        while children[0].status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
    draft = scratch_cache / "checkers" / "draft"
    assert list(draft.iterdir()) == []  # it did not go on to write its graph
    OnnxRuntime(SHIPPED)
    assert not draft.exists()
