import gc
import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from halluguard.detectors.halluse import belief
from halluguard.models import devices, generators
from halluguard.models.generators import refusals
from halluguard.review import review, trust
from halluguard.text.words import stems
from tests.waiting import PATIENCE

pytest_plugins = ["tests.servers"]

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# Hypothesis would also draw on the constants of whichever of our modules happen to be loaded.
providers.is_local_module_file = lambda _: False


def full_precision(device):
    import torch

    return torch.float32


# Some CPUs would run models in bfloat16, and each rounds it in its own way. No module has imported this yet.
devices.best_dtype = full_precision

SLOW = ("tests/cluster/", "tests/pages/test_pages_browser.py")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Keep the collector off all that is loaded so far. With the libraries, a pass takes seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def reviews_at_the_end(monkeypatch):
    """A stream's doubtful sentences share one review, however slow the machine is."""
    monkeypatch.setattr(review, "FIRST_WAIT", PATIENCE)


@pytest.fixture(autouse=True)
def unknown_servers():
    """What is learnt of a model is kept under its URL, and a mock may get the port of an earlier one."""
    for learnt in (trust._tests, refusals._learnt, belief._measurements):
        learnt.clear()
    generators._served.cache_clear()


@pytest.fixture
def embed():
    """A scripted embedder: texts are alike as far as they share words."""

    def vectors(texts):
        rows = np.full((len(texts), 256), 1e-3)
        for row, text in zip(rows, texts, strict=True):
            for stem in stems(text):
                row[zlib.crc32(stem.encode()) % 256] += 1
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    return vectors


@pytest.fixture(scope="session")
def tiny_bases(tmp_path_factory):
    """Folders with a very small DeBERTa, BERT and T5, with random weights and the real tokenizers."""
    import shutil

    import transformers

    from halluguard.models.checker.manifest import SHIPPED, Manifest
    from halluguard.models.hub import Repository

    transformers.set_seed(0)
    shipped, flan = Manifest.load(SHIPPED).repository, Repository("google/flan-t5-small")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    deberta = transformers.DebertaV2Config.from_pretrained(
        shipped.file("config.json"), initializer_range=0.2, **sizes
    )
    t5 = transformers.T5Config(
        d_model=32, d_ff=64, d_kv=16, num_layers=1, num_heads=2, feed_forward_proj="gated-gelu"
    )
    bert = transformers.BertConfig(initializer_range=0.2, **sizes)
    folders = {}
    for name, model, source in (
        ("deberta", transformers.DebertaV2Model(deberta), shipped),
        ("bert", transformers.BertModel(bert), Repository("cross-encoder/ms-marco-MiniLM-L6-v2")),
        ("t5", transformers.T5EncoderModel(t5), flan),
    ):
        folders[name] = tmp_path_factory.mktemp(name)
        model.save_pretrained(folders[name])
        shutil.copyfile(source.file("tokenizer.json"), folders[name] / "tokenizer.json")
    return folders


@pytest.fixture
def scratch_cache(tmp_path, monkeypatch):
    """Keep a test's exports and views out of the user's cache."""
    monkeypatch.setenv("HALLUGUARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
