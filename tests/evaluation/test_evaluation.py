import json

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from halluguard import Guard
from halluguard.errors import InputError
from halluguard.evaluation import evaluate, metrics, wikibio
from halluguard.evaluation.platt import fit_platt
from halluguard.evaluation.replay import with_drops
from halluguard.evaluation.resampling import Bootstrap
from halluguard.rows import parse_row
from halluguard.rows.checking import check_rows
from halluguard.testing import ScriptedDetector

GUARD = Guard(detector=ScriptedDetector({"90": 0.9, "40": 0.4, "Rome": None}))


def run(*fields):
    rows = [parse_row({"context": "The sources.", **row}) for row in fields]
    return evaluate(rows, [GUARD.check(row.response, context=row.context) for row in rows])


def marked(response, *bad, **others):
    return {
        "response": response,
        "spans": [[response.index(b), response.index(b) + 2] for b in bad],
        **others,
    }


def test_weighted_metrics_agree_with_scikit_learn():
    draw = np.random.default_rng(0)
    bad, weights = draw.random(200) < 0.3, draw.integers(0, 4, 200)
    risk = (draw.random(200) * 0.7 + bad * 0.3).round(1)
    for ours, theirs, given in [
        (metrics.auroc, reference.roc_auc_score, risk),
        (metrics.brier_skill, reference.d2_brier_score, risk),
        (metrics.f1, reference.f1_score, risk > 0.5),
        (metrics.balanced_accuracy, reference.balanced_accuracy_score, risk > 0.5),
    ]:
        assert ours(bad, given)(weights) == pytest.approx(theirs(bad, given, sample_weight=weights))


@pytest.mark.parametrize("seed", range(6))
def test_platts_map_and_the_area_under_precision_agree_with_scikit_learn(seed):
    """The classes range from mixed to far apart, and from even to lopsided."""
    draw = np.random.default_rng(seed)
    bad = np.arange(300) < draw.integers(10, 290)
    odds = (draw.normal(size=300) + bad * draw.uniform(0.5, 20) - draw.uniform(0, 13)).round(1)
    model = LogisticRegression(tol=1e-10, max_iter=1000).fit(odds[:, None], bad)
    assert fit_platt(odds, bad) == pytest.approx((model.coef_.item(), model.intercept_.item()), abs=1e-3)
    precision, recall, _ = reference.precision_recall_curve(bad, odds)
    found = wikibio.measure([bad.astype(float)], [odds], [0.0])
    assert found.nonfact == pytest.approx(reference.auc(recall, precision))


def test_copies_of_one_source_do_not_narrow_the_interval():
    hits = np.repeat(np.arange(20) % 2 == 0, 30)
    items = np.arange(len(hits))
    by_source = Bootstrap([str(i // 30) for i in items]).share(hits, items)
    apart = Bootstrap([str(i) for i in items]).share(hits, items)
    assert by_source.high - by_source.low > 4 * (apart.high - apart.low)


def test_four_out_of_four_leaves_doubt():
    found = Bootstrap(list("abcd")).share(np.ones(4, dtype=bool), np.arange(4))
    assert (found.value, found.low, found.high) == pytest.approx((1, 0.51, 1), abs=0.001)


def test_every_sentence_counts():
    found = run(
        marked("Hello! Tickets cost 90 euros. Maps cost 40 euros.", "90", "40", task="qa"),
        marked("The shop is in Rome.", task="qa"),
        marked("Tickets cost 5 euros.", task="summary"),
    )
    figures = found.overall
    assert (figures.sentences, figures.bad_sentences, figures.unchecked_sentences) == (5, 2, 1)
    assert figures.sentence_auroc.value == pytest.approx(4 / 6)
    assert figures.brier_skill.value == pytest.approx(1 - (0.01 + 0.36 + 1) / 5 / 0.24)
    assert (figures.bad_caught.value, figures.good_lost.value) == (1 / 2, 1 / 3)
    assert (figures.response_f1.value, figures.balanced_accuracy.value) == (2 / 3, 3 / 4)
    assert figures.correct_untouched.value == 1 / 2
    assert found.tasks["summary"].sentence_auroc is found.tasks["summary"].response_f1 is None
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["tasks"]["qa"]["answers"] == 2


def test_a_knock_on_drop_is_a_good_sentence_lost():
    figures = run(
        marked("Maps are free.\n\nThe shop has these fees:\n\n- Tickets cost 90 euros.", "90")
    ).overall
    assert (figures.good_lost.value, figures.good_flagged.value) == (1 / 2, 0)


def test_labels_of_whole_answers_give_no_figures_for_sentences():
    good = {"response": "Maps are free.", "label": 0}
    figures = run({"response": "Maps are free. Tickets cost 90 euros.", "label": 1}, good).overall
    assert (figures.sentences, figures.good_lost, figures.response_f1.value) == (0, None, 1)
    assert run(marked("Tickets cost 90 euros.", "90"), good).overall.sentence_auroc.value == 1


def test_user_cases_by_kind():
    answer = "Maps are free. Pens cost 40 euros.\n\nThe shop has these fees:\n\n- Tickets cost 90 euros."
    found = run(
        {"id": "a", "kind": "easy", "response": answer, "must_flag": ["90"], "must_keep": ["are free"]},
        {"id": "b", "kind": "hard", "response": answer, "must_flag": ["40"], "must_keep": ["these fees"]},
    )
    assert {kind: (f.caught.value, f.kept.value) for kind, f in found.kinds.items()} == {
        "easy": (1, 1),
        "hard": (0, 0),
    }
    assert (found.overall, found.cases.caught.value, found.cases.failed) == (None, 0.5, ("b",))


def test_a_case_is_judged_by_what_the_user_sees():
    cases = run(
        {"response": "Jam is free. Tea is 90. It is hot. Rome is big.", "must_flag": ["It is hot", "Rome"]},
        {"response": "<p>Jam is free. Tea is 90.</p>", "must_flag": ["90"], "must_keep": ["</p>"]},
    ).cases
    assert cases.failed == ()


def test_what_cannot_be_measured_is_refused():
    row = parse_row({"response": "Maps are free.", "label": 0})
    with pytest.raises(InputError, match="no labels"):
        run({"response": "Maps are free."})
    with pytest.raises(InputError, match="one report for each"):
        evaluate([row], [])
    with pytest.raises(InputError, match="another answer"):
        evaluate([row], [GUARD.check("Pens are free.", context="x")])


def test_a_row_of_messages_is_replayed_with_its_conversation():
    call = {"id": "1", "type": "function", "function": {"name": "fees", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Tickets cost 5 euros."},
        {"role": "user", "content": "How much are tickets?"},
        {"role": "assistant", "content": "Tickets cost 90 euros.", "tool_calls": [call]},
    ]
    row = parse_row({"messages": messages, "label": 1})
    ((_, scored),) = check_rows(GUARD.replace(on_flag="report"), [row])
    report = with_drops(row, scored)
    assert (report.text, report.abstained) == ("", False)  # a turn that calls a tool gets no fallback
    assert evaluate([row], [report]).overall.response_f1.value == 1
