"""Cutting evidence into snippets, and finding those that bear on a sentence."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard.errors import InputError
from halluguard.evidence.index import MAX_CHARACTERS, Index
from halluguard.evidence.passages import Passage
from halluguard.evidence.records import record_snippets
from halluguard.evidence.snippets import prose_snippets

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.text('ab .\n"😀', min_size=230),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=8), inner, max_size=4),
    max_leaves=12,
)


def search(index, claim, around=""):
    return [index.excerpt(n) for n in index.search(claim, around=around, topic="", values=[], budget=400)]


def test_a_record_keeps_its_fields_together_and_reads_as_words():
    text = json.dumps({"flights": [{"number": "A1", "priceEur": 9}, {"number": "B2", "non_stop": False}]})
    found = record_snippets(text)
    assert [(s.label, s.text) for s in found] == [
        ("flights", "number: A1;\nprice Eur: 9"),
        ("flights", "number: B2;\nnon stop: no"),
    ]
    assert text[found[0].start : found[0].end] == '"number": "A1", "priceEur": 9'


def test_a_nested_value_names_the_record_that_it_belongs_to():
    text = json.dumps([{"id": "A1", "seat": {"row": 4}}, {"id": "B2", "seat": {"row": 9}}])
    assert [s.label for s in record_snippets(text) if s.text == "row: 9"] == ["(id: B2) seat"]


def test_offsets_in_a_long_string_allow_for_escapes():
    text = json.dumps({"review": 'Caf\u00e9 "Nord" \U0001f600 is fine. ' * 12 + "The soup was cold."})
    last = record_snippets(text)[-1]
    assert text[last.start : last.end] == last.text == "The soup was cold."


@settings(max_examples=150)
@given(st.lists(JSON, max_size=3), st.booleans(), st.sampled_from([None, 2]))
def test_any_json_has_spans_within_its_text(data, ascii_only, indent):
    text = json.dumps([*data, 7654321], ensure_ascii=ascii_only, indent=indent)
    found = record_snippets(text)
    assert all(0 <= s.start < s.end <= len(text) for s in found)
    assert any("7654321" in s.text and "7654321" in text[s.start : s.end] for s in found)


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_json_is_refused(depth):
    with pytest.raises(InputError, match="nested"):
        record_snippets("[" * depth + "1" + "]" * depth)


def test_text_that_only_looks_like_json_is_prose():
    assert record_snippets("[1] Returns are free.") is None


def test_tables_are_read_with_their_header_and_code_is_kept():
    found = prose_snippets("| Plan | Fee |\n|---|---|\n| **Plus** | $9 |\n\n```\nretries = 3\n```")
    assert {"Plan: Plus; Fee: $9", "retries = 3"} <= {s.text for s in found}


def test_the_fact_at_the_end_of_100_000_words_is_found(embed):
    words = ["desk", "notice", "review", "archive", "team", "reader", "wording", "copy", "staff", "leave"]
    draw = random.Random(0)
    filler = " ".join(" ".join(draw.choices(words, k=20)).capitalize() + "." for _ in range(5000))
    fact = "The sabbatical lasts three months."
    best = search(Index([Passage("Other."), Passage(f"{filler} {fact}")], embed), "Staff get a sabbatical.")[
        0
    ]
    assert (best.passage, best.start, best.text) == (1, len(filler) + 1, fact)


def test_a_pronoun_brings_its_antecedent_and_a_passage_its_title(embed):
    text = "Doors open at nine. The Orla is a kettle. It is red. It holds two litres."
    found = search(Index([Passage(text, {"title": "Catalogue"})], embed), "Holds two litres.")
    assert [e.text for e in found[:2]] == ["It holds two litres.", "The Orla is a kettle."]
    assert (found[2].text, found[2].metadata) == ("", {"title": "Catalogue"})


def test_the_order_of_passages_changes_nothing(embed):
    passages = [Passage(f"Room {name} has a {thing}.") for name in "ABCDEF" for thing in ("view", "bath")]
    expected = [e.text for e in search(Index(passages, embed), "A room has a bath.")]
    for seed in range(5):
        random.Random(seed).shuffle(passages)
        assert [e.text for e in search(Index(passages, embed), "A room has a bath.")] == expected


def test_evidence_past_the_limit_is_refused(embed):
    with pytest.raises(InputError, match="characters"):
        Index([Passage("a" * (MAX_CHARACTERS + 1))], embed)


def test_a_huge_table_row_is_cut_and_none_of_it_is_lost():
    found = prose_snippets("| Notes |\n|---|\n| " + "word " * 1500 + "last |")
    assert max(len(s.text) for s in found) <= 1200
    assert " ".join(s.text for s in found).count("word") == 1500 and "last" in found[-1].text


def test_long_evidence_is_embedded_whole_only_for_a_claim_that_its_words_do_not_find(embed):
    seen = set()

    def counting(texts):
        seen.update(texts)
        return embed(texts)

    lines = [f"Locker {number} holds spare fuses." for number in range(300)]
    index = Index([Passage(" ".join([*lines, "The kiln is fired on Mondays."]))], counting)
    assert search(index, "The kiln is fired on Mondays.")[0].text == "The kiln is fired on Mondays."
    assert len(seen) < 50
    search(index, "Pottery gets baked weekly.")
    assert len(seen) > 300
