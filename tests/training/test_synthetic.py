"""Labelled sentences for training: from rows, from edits and from documents."""

import json
from random import Random

import pytest

from halluguard.errors import InputError
from halluguard.evidence.passages import read_evidence
from halluguard.rows import parse_row
from halluguard.training import edits
from halluguard.training.data import hold_out, read_training_rows
from halluguard.training.documents import document_drafts, is_document
from halluguard.training.drafts import drafts_from
from halluguard.training.synthetic import edited, from_document
from recipe.written import example_drafts

SOURCE = "Tolvery Robotics bought Pelwick Dairies for $40 in May. Anouk Threlby is its chief for 3 years."


def drafts(*rows):
    return list(drafts_from([parse_row({"context": "A source.", **row}) for row in rows]))


def unsupported(draft):
    return [draft.sentence.text[start:end] for start, end in draft.spans]


def test_spans_label_each_sentence():
    good, bad = drafts({"response": "Tea is hot. Jam is blue.", "spans": [[19, 23]]})
    assert (good.bad, bad.bad, unsupported(bad)) == (False, True, ["blue"])


def test_a_bad_answer_without_spans_is_located_by_its_twin_or_left_out():
    right = "Tea is sold hot in the cafe. Jam is sold in red jars."
    wrong = {"response": right.replace("red", "blue"), "label": 1}
    assert drafts(wrong) == []
    assert [unsupported(d) for d in drafts(wrong, {"response": right, "label": 0}) if d.bad] == [["blue"]]


@pytest.mark.parametrize(
    ("editor", "sentence", "result"),
    [
        (
            edits.swap_roles,
            "Tolvery Robotics bought Pelwick Dairies.",
            "Pelwick Dairies bought Tolvery Robotics.",
        ),
        (edits.flip, "The fee is not due.", "The fee is due."),
        (edits.flip, "You may park.", "You must park."),
        (edits.respell, "It shuts at 5 pm today.", "It shuts at 17:00 today."),
        (edits.respell, "It sold 1.5 million.", "It sold 1,500,000."),
    ],
)
def test_edits(editor, sentence, result):
    assert result in [
        edit.apply(sentence) for edit in editor(sentence, edits.Material(SOURCE, [], Random(0)))
    ]


def test_names_joined_by_and_are_not_swapped():
    assert not edits.swap_roles("Anouk Threlby and Davit Orlane met.", edits.Material(SOURCE, [], Random(0)))


def test_a_wrong_twin_differs_only_in_its_span():
    originals = drafts({"response": SOURCE, "context": SOURCE, "label": 0})
    twins = [twin for seed in range(40) for twin in edited(originals, Random(seed)) if twin.bad]
    assert {"change_number", "change_unit", "swap_roles", "swap_name", "flip"} <= {t.origin for t in twins}
    for twin in twins:
        ((start, end),) = twin.spans
        text = twin.sentence.text
        assert text not in SOURCE and text[:start] in SOURCE and text[end:] in SOURCE


def test_the_wrong_record_takes_a_siblings_value():
    evidence = read_evidence(json.dumps([{"flight": "A1", "price": 9}, {"flight": "B2", "price": 12}]))
    made = {(d.sentence.text, d.bad) for s in range(9) for d in from_document(evidence, "g", Random(s))}
    assert {("For flight A1, the price is 9.", False), ("For flight A1, the price is 12.", True)} <= made


def test_one_long_document_gives_sources_to_hold_out(tmp_path):
    lines = [f"The depot in zone {n} is open for {n + 2} days each month." for n in range(100)]
    (tmp_path / "notes.md").write_text("\n\n".join(lines), encoding="utf-8-sig")
    learned, held = hold_out(document_drafts([tmp_path], Random(0)), 0.2)
    assert {d.evidence.passages[0].text for d in learned}.isdisjoint(
        d.evidence.passages[0].text for d in held
    )
    assert all(d.sentence.text in lines for d in learned if d.origin == "copy")


def test_unusable_rows_are_all_named(tmp_path):
    good = {"response": "Tea is hot.", "context": "Tea is hot.", "label": 0}
    rows = [good, {**good, "label": None}, {**good, "context": " "}, {**good, "label": 1, "spans": [[0, 99]]}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=r"(?s)jsonl:2: .*label.*jsonl:3: .*context.*jsonl:4: .*range"):
        read_training_rows([tmp_path / "rows.jsonl"])


def test_one_class_is_refused():
    with pytest.raises(InputError, match="no unsupported sentence"):
        hold_out(drafts({"response": "Tea is hot.", "label": 0}), 0.2)


def test_the_written_examples_expand_without_leftover_markup():
    found = list(example_drafts())
    assert {(d.bad, d.has_claim) for d in found} >= {(True, True), (False, True), (False, False)}
    assert not [d.sentence.text for d in found if any(m in d.sentence.text for m in ("~+", "~-", "[["))]
    assert all(bool(d.spans) == d.bad for d in found)


def test_labelled_answers_are_not_mistaken_for_a_document(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps([{"response": "Tea is hot.", "label": 0}]))
    with pytest.raises(InputError, match="holds labelled answers"):
        document_drafts([tmp_path], Random(0))


def test_a_json_file_is_a_document_unless_its_answers_have_labels(tmp_path):
    faq = {"question": "Is tea hot?", "answer": "Tea is hot."}
    for rows, expected in (([faq], True), ([{**faq, "label": 0}], False)):
        (tmp_path / "file.json").write_text(json.dumps(rows, indent=1))
        assert is_document(tmp_path / "file.json") is expected
