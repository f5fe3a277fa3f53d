"""Files as each release wrote them, in tests/stored/VERSION. They are never edited, and must always open."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from halluguard import Guard
from halluguard.evidence.messages import Message, read_messages
from halluguard.models.checker.manifest import MANIFEST, WEIGHTS, Manifest
from halluguard.testing import ScriptedDetector

CONTEXT = "Shipping costs $5. Returns take 30 days."
ANSWER = "Shipping costs $5. Returns take 90 days."


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def holds(new, old):
    """Whether all of `old` is in `new`, which may have more fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == pytest.approx(old)


def test_a_calibration_gives_the_report_that_it_gave_then(release):
    detector = ScriptedDetector({"90 days": 0.4, "$5": 0.1})
    report = Guard(detector=detector, calibration=release / "calibration.json").check(ANSWER, context=CONTEXT)
    stored = json.loads((release / "report.json").read_text())
    stored.pop("version", None)
    assert holds(report.to_dict(), stored)


def test_a_report_still_names_an_earlier_answers_verified_sentences(release):
    report = json.loads((release / "report.json").read_text())
    evidence = read_messages([Message("assistant", report["text"], report=report), Message("user", "Why?")])
    assert [passage.text for passage in evidence.passages] == ["Shipping costs $5."]


def test_a_checkers_manifest_opens(release, tmp_path):
    shutil.copy(release / MANIFEST, tmp_path)
    save_file({"weight": np.zeros(1)}, tmp_path / WEIGHTS)
    manifest = Manifest.load(tmp_path)
    assert (manifest.rank, manifest.threshold, manifest.slope, manifest.intercept) == (24, 0.5, 1.25, -0.5)
    assert manifest.repository.name == "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
