"""Evaluation and calibration of answers that a reviewer had a say in."""

import json

import pytest
from typer.testing import CliRunner

from halluguard import Guard, detectors
from halluguard.cli import app, options
from halluguard.evaluation import Budget, Reviews, calibrate, evaluate
from halluguard.evaluation.replay import Replay, with_drops
from halluguard.rows import parse_row
from halluguard.testing import ScriptedDetector, ScriptedGenerator, ScriptedReviewer

ANSWER = "Shipping costs $5. Two parcels cost $10.\n\nThe shop has this rule:\n\n- Returns take 90 days."
FIELDS = {"response": ANSWER, "context": "Shipping costs $5.", "spans": [[len(ANSWER) - 8, len(ANSWER)]]}
ROW = parse_row(FIELDS)


def checker():
    """Raises a false alarm, and misses the error, though it doubts it."""
    detector = ScriptedDetector({"$10": 0.9, "90 days": 0.2, "$5": 0.05})
    detector.review_threshold = 0.1
    return detector


def check(row=ROW, reviewer=None, **settings):
    guard = Guard(detector=checker(), reviewer=reviewer or ScriptedReviewer("90 days"), **settings)
    return guard.check(row.response, context=row.evidence)


@pytest.mark.parametrize("response", [ANSWER, "Two cost $10. La tienda cierra los domingos por la tarde."])
def test_replayed_drops_are_those_of_the_guard_with_its_reviewer(response):
    row = parse_row({"response": f"{response} It takes 90 days.", "context": "Shipping costs $5."})
    assert with_drops(row, check(row, on_flag="report")).text == check(row).text != row.response
    assert with_drops(ROW, check(on_flag="report")) == check()


def test_figures_count_the_reviewers_verdicts_and_rank_by_the_detectors_risk():
    found = evaluate([ROW], [check()])
    assert found.reviews == Reviews(calls=1, sentences=4, reviewed=2, cleared=1, caught=1)
    assert (found.overall.bad_caught.value, found.overall.good_flagged.value) == (1, 0)
    assert found.overall.sentence_auroc.value == pytest.approx(2 / 3)


def test_a_reviewer_that_was_not_used_is_named():
    found = evaluate([ROW], [check(reviewer=ScriptedGenerator("Looks fine!"))])
    assert found.reviews is None
    assert [("verdicts stand" in note, count) for note, count in found.notes.items()] == [(True, 1)]


def test_a_reviewed_verdict_stands_at_every_threshold():
    replay = Replay(ROW, check())
    assert [verdict.ok for verdict in replay.at(0.03).sentences] == [False, True, True, False]
    assert [verdict.ok for verdict in replay.at(1).sentences] == [True, True, True, False]


def test_a_threshold_is_fitted_to_the_detector_alone():
    rows = [parse_row({"response": "Two parcels cost $10.", "context": f"Source {n}."}) for n in range(20)]
    alone = [Guard(detector=checker()).check(row.response, context=row.context) for row in rows]
    found = calibrate(rows, map(check, rows), Budget(lose=0.1))
    assert found == calibrate(rows, alone, Budget(lose=0.1))
    assert found.calibration.threshold > 0.9


def test_a_json_answer_is_replayed_field_by_field():
    response = '{"order": "A-1001", "total": 41, "carrier": "Dover Freight"}'
    row = parse_row({"response": response, "context": "Order A-1001 by Dover Freight, total 14."})
    report = with_drops(row, check(row, ScriptedReviewer("41"), on_flag="report"))
    assert [verdict.path for verdict in report.sentences if verdict.action == "drop"] == ["/total"]


@pytest.mark.parametrize("command", [["eval", "--html", "page.html"], ["calibrate", "--lose", "50%"]])
def test_the_commands_say_what_was_reviewed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(detectors, "by_name", lambda _: checker())
    monkeypatch.setattr(options.ReviewerOptions, "load", lambda _: ScriptedReviewer("90 days"))
    (tmp_path / "rows.jsonl").write_text(f"{json.dumps(FIELDS)}\n" * 5)
    result = CliRunner().invoke(app, [*command, "rows.jsonl"])
    assert (result.exit_code, "Reviewed: 10 of 20 sentences, in 5 calls" in result.stdout) == (0, True)
    found = json.loads(CliRunner().invoke(app, [*command, "rows.jsonl", "--json"]).stdout)
    assert found.get("with_reviewer", found)["overall"]["bad_caught"]["value"] == 1
