import pytest

from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import makes_no_claim, says_sources_lack


def passes(text, kind="prose"):
    return makes_no_claim(Sentence(0, len(text), text, kind), "Hi can I return an opened item?")


@pytest.mark.parametrize(
    "text",
    [
        "Hi there, thanks for reaching out! 😊",
        "Dear Sam,",
        "Kind regards,\nThe Front Desk Team",
        "I’m really sorry for the confusion.",
        "I'm sorry, but I don't know.",
        "Let me know if you have any other questions!",
        "If you need anything else, feel free to ask.",
        "Is there anything else I can help you with?",
        "Thanks and have a great day!",
        "**Key points**",
    ],
)
def test_courtesy_needs_no_check(text):
    assert passes(text)


@pytest.mark.parametrize(
    "text",
    [
        *("Yes.", "Sure!", "No worries!", "Absolutely, happy to help!", "👍", "⭐⭐⭐", "Happy to help! ✅"),
        *("Done!", "All set!", "Got it.", "I found nothing.", "I don't see any late fees."),
        "The documents do not mention shipping.",
        "**Full refund**",
        "Here is how to return your opened item:",
        "Thanks, your order has shipped.",
        "Sorry for the double charge.",
        "I don't know, but gift wrapping is free.",
        "[Let me know](https://made-up.example)",
    ],
)
def test_whatever_could_answer_a_question_is_checked(text):
    assert not passes(text)


@pytest.mark.parametrize(
    ("prompt", "text", "is_opinion"),
    [
        ("Is it near its high? End with 'Confidence: n/10'.", "Confidence: 8/10", True),
        ("Rate the review's tone from 1 to 5.", "**Rating:** 2/5", True),
        ("What confidence did the classifier give?", "Confidence: 80%", False),
        ("What is the hotel's rating?", "Rating: 4/5", False),
        ("Rate the hotel.", "Rooms: 40", False),
    ],
)
def test_a_mark_that_the_prompt_asks_for_is_an_opinion(prompt, text, is_opinion):
    assert makes_no_claim(Sentence(0, len(text), text), prompt) is is_opinion


def test_a_word_names_a_section_only_as_a_label():
    assert passes("Summary", "heading")
    assert not passes("Summary", "item")
    assert not passes("Free shipping", "heading")


@pytest.mark.parametrize(
    ("text", "lacks"),
    [
        ("Sorry, no material was shared with me, so I can't say what it weighs.", True),
        ("I'm afraid the notes I have don't cover that.", True),
        ("I don't have any information about the pier.", True),
        ("No documents are required.", False),
        ("The warranty doesn't cover water damage.", False),
        ("I didn't charge your card.", False),
        ("I can confirm there is no fee.", False),
        ("I have not shared your details.", False),
    ],
)
def test_saying_that_the_sources_lack_something(text, lacks):
    assert says_sources_lack(text) is lacks
