"""What goes into the pages. `test_pages_browser.py` looks at them in Chromium."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_score

from halluguard import Claim, Guard, InputError, Report, Verdict
from halluguard.evaluation.figures import measure
from halluguard.evaluation.outcomes import Outcomes
from halluguard.evaluation.sweep import reliability, sweep
from halluguard.evidence.passages import Passage
from halluguard.pages import fragment, write_check_page
from halluguard.pages.runs import MAX_COMPARED, Run, changes, marked
from halluguard.rows import parse_row
from halluguard.testing import ScriptedDetector

TEXTS = st.text("ab 1.,\n🚲e\u0301", max_size=30)
SPANS = st.lists(st.tuples(st.integers(0, 45), st.integers(0, 45)), max_size=4)


@given(TEXTS, SPANS, SPANS)
def test_marks_cover_their_spans_and_nothing_else(text, unsupported, labelled):
    claims = tuple(Claim(start, end, "", 0.9) for start, end in unsupported)
    verdict = Verdict(5, 5 + len(text), text, "flagged", claims=(*claims, Claim(0, 99, "", 0.1)))
    drawn = [
        (c, run.element == "mark", run.labelled) for run in marked(verdict, 0.5, labelled) for c in run.text
    ]
    assert drawn == [
        (c, any(a <= i < b for a, b in unsupported), any(a <= i < b for a, b in labelled))
        for i, c in enumerate(text, 5)
    ]


@given(TEXTS, TEXTS)
def test_changes_hold_both_wordings(before, after):
    runs = changes(before, after)
    assert "".join(run.text for run in runs if run.element != "ins") == before
    assert "".join(run.text for run in runs if run.element != "del") == after


def test_changes_are_whole_words_and_numbers():
    assert changes("It costs $1,200.50.", "It costs $1,300.50.") == [
        Run("It costs"),
        Run(" "),
        Run("$1,200.50", "del"),
        Run("$1,300.50", "ins"),
        Run("."),
    ]
    long = "a " * MAX_COMPARED
    assert changes(long + "b", long + "c") == [Run(long + "b", "del"), Run(long + "c", "ins")]


def test_huge_sources_are_cut_and_the_page_says_so(tmp_path):
    report = Report("", (), "scripted", 0.5)
    write_check_page(tmp_path / "page.html", [("a", "why " * 10**5, [Passage("x" * 10**6)] * 500, report)])
    page = (tmp_path / "page.html").read_text()
    assert len(page) < 60_000
    assert "990,000 more characters" in page
    assert "The other 499 were checked too" in page


def test_a_page_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot write"):
        write_check_page(tmp_path / "missing" / "page.html", [])


@pytest.fixture(scope="module")
def scored():
    """Rows with a lead-in and a pronoun, so that flags take other sentences with them, and their risks."""
    chance, rows, risks = random.Random(0), [], {}
    for n in range(20):
        claims = [f"Bicycle {n} has these parts:", f"Frame {n} is steel.", f"Mary built wheel {n}."]
        claims.append(f"She tested wheel {n}.")
        response = "{}\n- {}\n\n{} {}".format(*claims)
        bad = [claim for claim in claims[1:] if chance.random() < 0.25]
        risks |= {claim: chance.betavariate(*((3, 1) if claim in bad else (1, 3))) for claim in claims}
        spans = [[response.index(claim), response.index(claim) + len(claim)] for claim in bad]
        rows.append(parse_row({"response": response, "context": f"Source {n}.", "spans": spans}))
    return rows, risks | {"Frame 3 is steel.": None}


def checked(scored, threshold):
    rows, risks = scored
    guard = Guard(detector=ScriptedDetector(risks), threshold=threshold)
    return [(row, guard.check(row.response, context=row.context)) for row in rows]


@pytest.mark.parametrize("threshold", [0.2, 0.4321, 0.8])
def test_each_step_of_the_slider_is_what_eval_finds_at_that_threshold(scored, threshold):
    step = next(step for step in sweep(checked(scored, 0.4321), 0.4321) if step.threshold == threshold)
    pairs = checked(scored, threshold)
    figures, outcomes = measure(pairs), Outcomes.of_sentences(pairs)
    assert figures.good_lost.value > figures.good_flagged.value
    assert step.sentences.caught.value == pytest.approx(figures.bad_caught.value)
    assert step.sentences.lost.value == pytest.approx(figures.good_lost.value)
    assert step.answers.lost.value == pytest.approx(1 - figures.correct_untouched.value)
    assert step.sentences.precision.value == pytest.approx(precision_score(outcomes.bad, outcomes.flagged))


def test_the_calibration_plot_agrees_with_scikit_learn(scored):
    outcomes = Outcomes.of_sentences(checked(scored, 0.5))
    shares, risks = calibration_curve(outcomes.bad, outcomes.risk, n_bins=10)
    assert [risk for risk, _ in reliability(outcomes)] == pytest.approx(risks)
    assert [bad.value for _, bad in reliability(outcomes)] == pytest.approx(shares)


def test_a_call_that_needed_no_detector_has_passed():
    report = Guard(detector=ScriptedDetector()).check_call(
        "look_up", {"id": "A-1001"}, context="Order A-1001"
    )
    page = fragment(replace(report, threshold=None))
    assert ("Passed" in page, "Scored" in page, "/id" in page) == (True, False, True)
