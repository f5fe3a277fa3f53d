import json

import pytest
from scipy import stats
from typer.testing import CliRunner

from halluguard.cli import app
from halluguard.detectors.focus import Focus
from halluguard.detectors.focus.paper import score_answer
from halluguard.evaluation.wikibio import ABLATION, SEVERITIES, measure
from halluguard.evidence.passages import Evidence
from halluguard.text.split.splitter import split
from tests.tiny_proxies import ANSWER, QUESTION, SENTENCES, folder, proxy

__all__ = ["folder", "proxy"]  # fixtures


def test_the_measures():
    labels = [[0, 0.5, 1], [1, 1], [0, 0], [0, 1, 0.5]]
    passages, means = [3, 9, 1, 3], [0.5, 1, 0, 0.5]
    # The wholly made-up passage scores under a minor error, which NonFact* must not see.
    found = measure(labels, [[1, 5, 8], [4, 4], [2, 0], [3, 9, 6]], passages)
    assert (found.nonfact, found.nonfact_star, found.factual) == (1, 1, 1)
    assert found.pearson == pytest.approx(stats.pearsonr(passages, means)[0])
    assert measure(labels, labels, [3, 2, 1, 2]).spearman == pytest.approx(
        stats.spearmanr([3, 2, 1, 2], means)[0]
    )
    assert measure([[0, 1]], [[2, 1]], [1]).nonfact == 0.25
    assert measure([[0, 0]], [[2, 1]], [1]).nonfact is None
    by_position = measure([[0] * 8], [range(8)], [1])
    assert (by_position.early_flagged, by_position.late_flagged) == (0, 1)


def test_the_ablation_takes_two_passes_and_changes_no_score(proxy):
    passes = []
    with proxy().engine._model.register_forward_hook(lambda *_: passes.append(1)):
        together = score_answer(proxy(), Evidence(prompt=QUESTION), split(ANSWER), [*ABLATION.values()])
    assert len(passes) == 2
    alone = [Focus(proxy(), method=method).scores(ANSWER, prompt=QUESTION) for method in ABLATION.values()]
    assert [scores.score for scores in together] == pytest.approx(
        [scores.score for scores in alone], rel=1e-4
    )


def test_eval_prints_the_table_closed_book(folder, tmp_path):
    def run(context, *options):
        rows = []
        for shift in range(3):
            texts, severities = SENTENCES[shift:], [*SEVERITIES, "accurate"]
            sentences = [
                {"text": text, "label": int(severity != "accurate"), "severity": severity}
                for text, severity in zip(texts, severities, strict=False)
            ]
            rows.append({"response": " ".join(texts), "sentences": sentences, "context": context})
        (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        command = ["eval", str(path), "--detector", "focus", "--proxy", str(folder("gpt2")), *options]
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.output
        return result.stdout

    table = run("Tea.")
    assert all(word in table for word in ("NonFact*", "Spearman", "chance", "position", "+ propagation"))
    found = json.loads(run("Tea.", "--json"))["wikibio"]
    assert found["rows"]["chance"]["nonfact"] == pytest.approx(5 / 9)
    assert found == json.loads(run("Ada was born in 1815.", "--json"))["wikibio"]
