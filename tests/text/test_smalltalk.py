import pytest

from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import makes_no_claim

QUESTION = "Do you offer gift wrapping for my order?"


def passes(text, prompt=QUESTION, kind="prose"):
    return makes_no_claim(Sentence(0, len(text), text, kind), prompt)


@pytest.mark.parametrize(
    "text",
    [
        "Hi there, thanks for reaching out!",
        "I’m really sorry about the trouble with your order.",
        "I understand how frustrating that must be.",
        "Sure, I can help with that.",
        "I couldn't find anything about gift wrapping in the documents.",
        "Sorry, the documents I have don't say whether we offer gift wrapping.",
        "Gift wrapping isn't mentioned in the documents.",
        "Unable to answer based on given passages.",
        "Could you tell me your order number?",
        "Let me know if you have any other questions!",
        "Here is a summary of the article in 80 words:",
        "**Key points**",
    ],
)
def test_small_talk_passes(text):
    assert passes(text)


@pytest.mark.parametrize(
    "text",
    [
        "Yes.",
        "No.",
        "Paris.",
        "✅",
        "Sure, it's free!",
        "Shall I apply your $50 credit?",
        "Did you know that shipping is free?",
        "Would you like gift wrapping?",
        "When did you cancel your order?",
        "Thanks, your order has shipped.",
        "I can't refund your order.",
        "I couldn't find your order.",
        "I can't find it because the store closed.",
        "I don't know, but gift wrapping is free.",
        "Here is your refund.",
        "Here are the details: gift wrapping.",
        "Please contact support at 555-1234.",
    ],
)
def test_claims_do_not_pass(text):
    assert not passes(text)


def test_sure_is_a_yes_after_a_question_of_fact():
    assert passes("Sure!", "Summarize this. Don't make anything up.")
    assert passes("Of course!", "Can you help me?")
    assert not passes("Of course!", "Is shipping free?")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Let me look up order 55 for you.", True),
        ("I'll use the calculator tool to work that out.", True),
        ("First, I need to search the knowledge base.", True),
        ("Sure, I'm going to check the current weather in Oslo.", True),
        ("Let me look up order 56 for you.", False),
        ("Let me check on your cancelled order.", False),
        ("Let me look up your free upgrade.", False),
        ("I'll find you another order.", False),
        ("I'll call you today.", False),
    ],
)
def test_an_agent_may_say_what_it_is_about_to_look_up(text, expected):
    assert passes(text, "Where is order 55, and what's the weather in Oslo?") is expected


def test_a_topic_must_come_from_the_question():
    lead_in = "Here are the steps to fold a quilt:"
    assert passes(lead_in, "how to fold quilts")
    assert not passes(lead_in, "how to wash quilts")


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("Return policy", "heading", True),
        ("Free shipping", "heading", False),
        ("No fees", "heading", False),
        ("30-day returns", "heading", False),
        ("| Plan | Price |", "table_header", True),
        ("| Plan | Price |", "table_row", False),
        ("Shipping", "item", False),
    ],
)
def test_headings_are_judged_by_content(text, kind, expected):
    assert passes(text, kind=kind) is expected
