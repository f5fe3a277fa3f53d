"""What the checker is given to read."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from halluguard.detectors.support.briefing import PairBuilder
from halluguard.evidence.passages import Passage, read_evidence
from halluguard.models.checker.pair import Mark
from halluguard.text.split.splitter import split


@pytest.fixture
def last_pair(embed):
    def brief(answer, context, prompt=""):
        briefer = PairBuilder(read_evidence(context, prompt), embed)
        return [briefer.brief(sentence).pair for sentence in split(answer)][-1]

    return brief


def mark_of(pair, word):
    return pair.claim_marks[pair.claim.index(word)]


def test_words_and_values_are_marked_by_where_they_occur(last_pair):
    pair = last_pair(
        "Returns for order 4471 cost $5 and include insurance for 30 weeks.",
        "Returns cost $5 within 30 days.",
        "Can I return order 4471?",
    )
    assert mark_of(pair, "Returns") == Mark.WORD_SHOWN
    assert mark_of(pair, "order") == Mark.WORD_PROMPT
    assert mark_of(pair, "insurance") == Mark.WORD_NEW
    assert mark_of(pair, "$5") == Mark.VALUE_SHOWN
    assert mark_of(pair, "4471") == Mark.VALUE_PROMPT
    assert mark_of(pair, "30 weeks") == Mark.VALUE_CONFLICT
    assert pair.premise_marks[pair.premise.index("Can I")] == Mark.PROMPT


def test_a_sentence_is_shown_with_what_it_leans_on(last_pair):
    context = "The Orla is a red kettle that costs $40."
    assert last_pair("The Orla is a kettle. It is red. It costs $40.", context).premise.endswith(
        "Assistant: The Orla is a kettle."
    )
    assert last_pair("The Orla has:\n- a lid\n- a spout", context).premise.endswith(
        "Assistant: The Orla has:"
    )
    assert "Assistant" not in last_pair("The Orla is blue. The price is $40.", context).premise


def test_a_table_row_is_read_with_its_header(last_pair):
    assert last_pair("| Plan | Fee |\n|-|-|\n| **Plus** | $9 |", "Plus is $9.").claim == "Plan: Plus; Fee: $9"


@pytest.mark.parametrize(
    ("answer", "context", "shown"),
    [
        ("The jug holds 1.5 litres.", "Jug: 1500 ml.", "1500 ml (1.5 litres)"),
        ("The ferry goes at 6:30 pm.", "The ferry goes at 18:30.", "goes at 6:30 pm."),
        ("Together they come to $24.", ["The plan costs $18.", "Roaming costs $6."], "$24 = "),
    ],
)
def test_conversions_and_sums_are_written_out(last_pair, answer, context, shown):
    assert shown in last_pair(answer, context).premise


def test_a_period_that_the_source_lacks_is_not_written_in(last_pair):
    assert "year" not in last_pair("The loan is $250k a year.", "The loan is $250,000.").premise


TEXT = st.lists(st.sampled_from([*"|*`\n .:é😀\ud800", "$5", "5 pm", "17:00", "It", "tea", "[1]"])).map(
    "".join
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXT, st.lists(TEXT, max_size=3), TEXT)
def test_every_character_has_a_mark_and_a_way_back(embed, answer, context, prompt):
    briefer = PairBuilder(read_evidence(context, prompt), embed)
    for sentence in split(answer):
        brief = briefer.brief(sentence)
        assert len(brief.pair.claim_marks) == len(brief.pair.claim)
        assert len(brief.pair.premise_marks) >= len(brief.pair.premise)
        for letter, offset in zip(brief.pair.claim, brief.reading.origin, strict=True):
            assert offset is None or letter in (sentence.text[offset], " ")


@pytest.mark.parametrize(
    ("answer", "prompt", "shown"),
    [
        ("The plan includes a free router.", "The plan includes a free router.", False),
        ("You said the plan includes a free router.", "The plan includes a free router.", True),
        ("The plan includes a router.", "does the plan include a router", True),
        ("The plan is short and simple.", "Keep the answer about the plan short and simple.", True),
    ],
)
def test_a_claim_is_not_shown_the_users_own_assertion_of_it(last_pair, answer, prompt, shown):
    assert (prompt in last_pair(answer, "The plan costs $15.", prompt).premise) == shown


def test_a_tools_result_is_set_apart_from_its_arguments(last_pair):
    result = {"text": "ok", "metadata": {"tool": "cancel_order", "arguments": {"order": 701}}}
    assert "order: 701. result: ok." in last_pair("Order 701 has been cancelled.", [result]).premise


REPS = (
    "rep,deals,bookings,quota\nIda Voss,14,612000,500000\nTom Renn,21,540000,500000\nMei Hall,9,455000,500000"
)


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("Ida Voss reached 122% of quota.", "122% = Ida Voss bookings 612000 / Ida Voss quota 500000"),
        ("They booked $1,607,000.", "$1,607,000 = the total bookings"),
        ("Ida Voss closed the most deals.", "deals: highest Tom Renn 21"),
        ("Two of them beat their quota.", "above quota for 2 of 3"),
    ],
)
def test_what_a_table_implies_is_written_out(last_pair, answer, shown):
    assert shown in last_pair(answer, REPS).premise


def test_few_altered_values_are_derived_by_chance(embed):
    builder = PairBuilder(read_evidence(REPS), embed)
    briefs = [builder.brief(split(f"Ida Voss is {n}% above quota.")[0]) for n in range(2, 200)]
    assert 0 < sum(brief.findings[0].status == "derived" for brief in briefs) < 20


def test_a_row_of_a_long_table_is_found_and_the_rows_are_not_embedded(embed):
    asked = []
    rows = [{"order": f"A{n}", "total": 1000 + 3 * n} for n in range(1500)]
    builder = PairBuilder(read_evidence([rows]), lambda texts: (asked.extend(texts), embed(texts))[1])
    brief = builder.brief(split("Order A1234 came to $4,702.")[0])
    assert [finding.status for finding in brief.findings] == ["same", "same"]
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("answer", "shown"), [("Acme was founded in 1998.", False), ("I searched for Acme in 1998.", True)]
)
def test_the_models_own_arguments_show_only_what_it_did(last_pair, answer, shown):
    call = {"text": "[]", "metadata": {"tool": "search", "arguments": {"query": "Acme founded 1998"}}}
    pair = last_pair(answer, [call], "When was Acme founded?")
    assert ("1998" in pair.premise) == shown == (mark_of(pair, "1998") == Mark.VALUE_SHOWN)
    assert "nothing was found" in pair.premise


@pytest.mark.parametrize(
    "mark",
    [
        " [1]",
        "[^1]",
        " [doc1]",
        "【4:0†source】",
        " (Source 1)",
        " [[1]]",
        " [faq.pdf]",
        " [S1]",
        "[^note]",
        " (Doc 1, p. 4)",
    ],
)
def test_a_citation_is_no_part_of_the_claim(last_pair, mark):
    assert last_pair(f"Shipping costs $5{mark}.", "Shipping costs $5.").claim == "Shipping costs $5."


@pytest.mark.parametrize(("number", "shown"), [(1, True), (2, False)])
def test_a_sentence_is_held_to_the_source_that_it_cites(last_pair, number, shown):
    context = ["[1] The Glass Museum opened in 1994.", "[2] The Rail Museum opened in 2008."]
    assert ("1994" in last_pair(f"The Glass Museum opened in 1994 [{number}].", context).premise) == shown


@pytest.mark.parametrize(
    ("answer", "claim"), [("💯", "Yes."), ("🆗", "Yes."), ("👎", "No."), ("Rating: ★★★★☆", "Rating: 4 stars")]
)
def test_an_answer_in_symbols_is_read_as_words(last_pair, answer, claim):
    assert last_pair(answer, ["The museum is shut on Mondays."], "Is it open on Monday?").claim == claim


@pytest.mark.parametrize(("answer", "shown"), [("Salt cures rust.", False), ("It cites work on rust.", True)])
def test_a_bibliography_is_shown_only_for_a_claim_about_it(last_pair, answer, shown):
    paper = "We describe a new hinge.\n\nReferences\n1. Voss, I. Salt cures rust. Metal Notes (2009)."
    assert (
        "Voss" in last_pair(answer, [paper], "").premise or "Salt" in last_pair(answer, [paper], "").premise
    ) == shown


@pytest.mark.parametrize(
    ("source", "question", "note"),
    [
        ("Refunds are given within 14 days.", "We paid 3 weeks ago. Refund?", "3 weeks is more than 14 days"),
        ("Bags may weigh 23 kg.", "Can I check a bag of 40 lb?", "40 lb is less than 23 kg"),
        ("Entries close on March 5, 2026.", "Can I enter on 7 March?", "7 March is after March 5, 2026"),
    ],
)
def test_a_bare_reply_is_shown_how_the_users_figure_compares_with_the_limit(
    last_pair, source, question, note
):
    assert note in last_pair("Unfortunately not.", source, question).premise


def test_figures_of_different_kinds_are_not_compared(last_pair):
    assert " than " not in last_pair("Yes.", "Bags may weigh 23 kg.", "Can I add one 3 days before?").premise


def test_done_is_shown_the_last_call_that_changed_something(last_pair):
    policy = Passage("Moves of a booking need the guest's consent. " * 3 + "Ask before you move a booking.")
    calls = [("move_booking", '{"state": "refused"}'), ("get_booking", '{"room": 12}')]
    passages = [policy, *(Passage(result, {"tool": tool}) for tool, result in calls)]
    assert "state: refused" in last_pair("Done!", passages, "Please go ahead").premise


def test_words_that_only_the_models_own_arguments_have_are_new(last_pair):
    call = {"tool": "create_ticket", "arguments": {"summary": "Outage caused by a failed core switch"}}
    pair = last_pair("A core switch failed.", [Passage('{"ticket": "IT-5"}', call)], "Why is the wifi down?")
    assert "switch" not in pair.premise
    assert mark_of(pair, "switch") == Mark.WORD_NEW


@pytest.mark.parametrize(
    ("source", "prompt", "hearsay"),
    [
        ("The desk opens at nine.", "Your site says shipping is free.", True),
        ("Shipping is free.", "Your site says shipping is free.", False),
        ("The desk opens at nine.", "Is shipping free?", False),
    ],
)
def test_a_claim_that_only_the_user_has_made_is_hearsay(embed, source, prompt, hearsay):
    builder = PairBuilder(read_evidence(source, prompt), embed)
    assert builder.brief(split("Shipping is free.")[0]).hearsay == hearsay
