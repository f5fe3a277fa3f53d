import json
import os
import random
from dataclasses import replace

import numpy as np
import pytest

from halluguard import Guard
from halluguard.calibration import Calibration
from halluguard.errors import InputError
from halluguard.evaluation import Budget, calibrate, conformal, evaluate
from halluguard.rows import parse_row
from halluguard.testing import ScriptedDetector

FILE = Calibration("scripted", 0.3, slope=2.0, intercept=-1.0, fitted={"budget": "some"})
BY_NUMBER = ScriptedDetector(lambda sentence, _: int(sentence.text.split()[-2]) / 1000)


def answer(*risks, **labels):
    """A row whose sentences spell out their risks, in thousandths. A negative one is bad."""
    sentences = [{"text": f"Tickets cost {abs(n)} euros.", "label": int(n < 0)} for n in risks]
    fields = {"response": " ".join(s["text"] for s in sentences), "context": f"Source {risks}"}
    return parse_row({**fields, **(labels or {"sentences": sentences})})


def check(rows, **options):
    guard = Guard(detector=BY_NUMBER, **options)
    return [guard.check(row.response, context=row.context) for row in rows]


def fit(rows, **budget):
    return calibrate(rows, check(rows, on_flag="report"), Budget(**budget))


def sample(count, seed=0):
    """Answers from a detector that ranks well and is far too sure of itself."""
    draw = random.Random(seed)
    risks = [[draw.randrange(1, 1000) for _ in range(3)] for _ in range(count)]
    return [answer(*(-n if draw.random() < (n / 1000) ** 6 else n for n in row)) for row in risks]


def test_the_file_round_trips_and_a_guard_applies_it(tmp_path):
    FILE.save(path := tmp_path / "c.json")
    assert Calibration.load(path) == FILE
    (report,) = check([answer(600)], calibration=path)
    assert (report.threshold, report.risk, report.ok) == (0.3, pytest.approx(0.4529, abs=1e-4), False)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    FILE.save(path := tmp_path / "c.json")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        replace(FILE, threshold=0.9).save(path)
    assert Calibration.load(path) == FILE
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('{"format": "hallug', "damaged"),
        ("[]", "not a halluguard calibration"),
        ({"version": 2, "new": 1}, "newer"),
        ({"version": None}, "damaged"),
        ({"treshold": 0.2}, "damaged"),
        ({"threshold": float("nan")}, "damaged"),
        ({"threshold": 1.5}, "damaged"),
        ({"slope": -1}, "damaged"),
        ({"detector": "focus"}, "another detector, .focus."),
    ],
)
def test_a_wrong_file_is_named_as_such(tmp_path, change, message):
    path = tmp_path / "c.json"
    path.write_text(change if isinstance(change, str) else json.dumps({**FILE.to_dict(), **change}))
    with pytest.raises(InputError, match=message):
        Guard(detector=BY_NUMBER, calibration=path)


def simulated(draw, answers, per_source):
    """Risks that move together within an answer and a source, and are higher in long answers."""
    sizes = draw.integers(1, 13, answers)
    shared = draw.normal(size=answers) + np.repeat(draw.normal(size=answers // per_source), per_source) * 0.7
    owner = np.repeat(np.arange(answers), sizes)
    odds = (shared + sizes / 10)[owner] + draw.normal(size=len(owner)) * 0.3
    return 1 / (1 + np.exp(-odds)), owner, sizes


@pytest.mark.parametrize(
    ("answers", "per_source", "budget", "lowest"),
    [(20, 1, 0.05, True), (150, 1, 0.02, True), (300, 6, 0.05, True), (40, 1, 0.2, False)],
)
def test_coverage_on_new_answers(answers, per_source, budget, lowest):
    """Run with -s for the table in docs/results.md."""
    draw = np.random.default_rng(0)
    future = np.sort(simulated(draw, 60_000, per_source)[0])

    def realised(risks, units, sizes):
        found = conformal.find_threshold(
            lambda threshold: np.bincount(units, (risks >= threshold) == lowest), sizes, budget, lowest=lowest
        )
        below = np.searchsorted(future, found) / len(future)
        return 1 - below if lowest else below

    ours, as_if_independent = [], []
    for _ in range(1000):
        risks, owner, sizes = simulated(draw, answers, per_source)
        ours.append(realised(risks, owner, sizes))
        as_if_independent.append(realised(risks, np.arange(len(risks)), np.ones(len(risks))))
    print(f"{answers}: {np.mean(ours):.1%}, {np.percentile(ours, 95):.1%}, {np.mean(as_if_independent):.1%}")
    assert budget * 0.6 < np.mean(ours) <= budget < np.mean(as_if_independent)


def test_good_answers_alone_give_the_textbook_quantile_and_no_map():
    found = fit([answer(n, label=None) for n in range(1, 100)], lose=0.05)
    assert found.calibration == replace(found.calibration, threshold=0.095001, slope=1, intercept=0)
    assert not found.beats_chance


def test_knock_on_drops_count_against_the_budget():
    text = "Tickets cost 1 euros:\n\n- Adults pay {} euros."
    rows = [parse_row({"response": text.format(n), "context": "x", "label": 0}) for n in range(2, 101)]
    figures = fit(rows, lose=0.1).figures
    assert figures.good_lost.value == 2 * figures.good_flagged.value == pytest.approx(9 / 99)


@pytest.mark.parametrize("budget", [{"lose": 0.05}, {"catch": 0.8}])
def test_a_guard_with_the_file_does_what_the_fit_says_and_its_risk_is_a_probability(tmp_path, budget):
    rows, others = sample(200), sample(200, seed=1)
    found = fit(rows, **budget)
    found.calibration.save(path := tmp_path / "c.json")
    assert evaluate(rows, check(rows, calibration=path)).overall == found.figures
    assert found.figures.good_lost.value <= budget.get("lose", 1)
    assert found.figures.bad_caught.value >= budget.get("catch", 0)
    before, after = (evaluate(others, check(others, calibration=c)).overall for c in (None, path))
    assert before.brier_skill.value < 0 < 0.3 < after.brier_skill.value


def test_labels_of_whole_answers_give_a_budget_of_answers():
    rows = [answer(5, 500 + n, label=1) for n in range(19)] + [answer(5, n, label=0) for n in range(19)]
    found = fit(rows, catch=0.8)
    assert (found.promise, found.calibration.threshold) == ("catch at least 80% of bad answers", 0.503)
    assert not found.calibration.maps_risk


@pytest.mark.parametrize(
    ("rows", "budget", "message"),
    [
        ([answer(n) for n in range(48)], {"lose": 0.02}, "at least 49 good answers, and there are 48"),
        ([answer(-n - 1) for n in range(30)], {"catch": 0.8}, "10 of each"),
        ([answer(n * (-1) ** n) for n in range(1, 60)], {"catch": 0.8}, "no better than chance"),
        ([answer(900, -n) for n in range(1, 30)], {"lose": 0.1}, "no better than chance"),
        ([answer(1000)] * 30, {"lose": 0.1}, "No threshold can lose"),
        ([answer(1), answer(2, label=None)], {"lose": 0.5}, "no `label`"),
        ([answer(1)], {"lose": 2}, "below 100%"),
        ([answer(1)], {"lose": 0.1, "catch": 0.8}, "one budget"),
    ],
)
def test_refusals(rows, budget, message):
    with pytest.raises(InputError, match=message):
        fit(rows, **budget)


def test_a_calibration_for_the_default_checker_of_0_2_loads_and_says_how_to_refit_it(tmp_path):
    old = Calibration(
        "support:5aae323f523fe822", 0.4, fitted={"budget": "lose at most 2.5% of good sentences"}
    )
    old.save(path := tmp_path / "c.json")
    assert Calibration.load(path) == old
    with pytest.raises(
        InputError, match=r"default checker of halluguard 0\.2\.0.*calibrate ROWS --lose 2\.5%"
    ):
        Guard(detector=BY_NUMBER, calibration=path)
