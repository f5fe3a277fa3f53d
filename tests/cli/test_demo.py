import json

import pytest
from typer.testing import CliRunner

from halluguard import Claim, Excerpt, detectors
from halluguard.cli import app
from halluguard.cli.demo import SOURCES
from halluguard.detectors import Score
from halluguard.errors import ModelError
from halluguard.models import generators
from halluguard.testing import ScriptedDetector, ScriptedGenerator

WRONG = "Unused bicycles can be returned within 90 days."
DRAFT = f"Every frame has a two-year warranty. {WRONG}"


def finding(sentence, _):
    if (at := sentence.text.find("90")) < 0:
        return 0.0
    claim = Claim(sentence.start + at, sentence.start + at + 2, "90", 1.0)
    return Score(1.0, "it is 30", (claim,), (Excerpt(1, 0, len(SOURCES[1]), SOURCES[1]),))


@pytest.fixture
def demo(monkeypatch):
    """Run the demo with a scripted detector, and a writer that gives these replies."""
    monkeypatch.setattr(detectors, "by_name", lambda _: ScriptedDetector(finding))

    def run(*options, replies=(DRAFT,)):
        writer = ScriptedGenerator(*replies, sample=lambda _: WRONG.replace("90", "30"))
        monkeypatch.setitem(vars(generators), "TransformersGenerator", lambda *_, **__: writer)
        return CliRunner().invoke(app, ["demo", *options])

    return run


def test_the_draft_stands_beside_its_repair(demo):
    result = demo("--shars")
    sides, verdicts = result.stdout.split("Without SHARS")[1].split("supported", 1)
    rows = [line.split("││") for line in sides.splitlines() if "││" in line]
    left, right = map("".join, zip(*rows, strict=True))
    assert result.exit_code == 0
    assert "90" in left and "30" not in left and "30" in right and "90" not in right
    assert "flagged" in verdicts and "rewritten" in verdicts


def test_it_says_so_when_there_was_nothing_to_repair(demo):
    assert "flagged nothing" in demo("--shars", replies=["Frames have a warranty."]).stdout
    assert "flagged nothing" not in demo("--shars").stdout


def test_json_holds_both_answers_and_nothing_else(demo):
    found = json.loads(demo("--shars", "--json").stdout)
    assert (found["plain"], found["text"]) == (DRAFT, DRAFT.replace("90", "30"))


def test_a_writer_that_fails_is_status_2(demo):
    result = demo("--shars", replies=[ModelError("The server is down.")])
    assert result.exit_code == 2 and "The server is down." in result.stderr


@pytest.mark.parametrize("option", [["--seed", "0"], ["--model", "a/b"]])
def test_an_option_for_the_real_model_is_not_ignored(demo, option):
    result = demo(*option)
    assert result.exit_code == 2 and "Add --shars" in result.stderr


@pytest.mark.model
def test_a_real_models_flagged_sentences_are_not_shown():
    options = ["--shars", "--json", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    found = json.loads(CliRunner().invoke(app, ["demo", *options]).stdout)
    assert all(s["text"] in found["plain"] for s in found["sentences"][:1])
    assert all(s["action"] != "keep" for s in found["sentences"] if s["status"] == "flagged")
