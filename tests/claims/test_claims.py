import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard import claims
from halluguard.claims import MAX_SENTENCE, split_claims
from halluguard.engine.drivers import run_steps
from halluguard.errors import ModelError
from halluguard.testing import ScriptedGenerator
from halluguard.text import parser
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import split
from halluguard.text.words import stems


def facts(answer, prompt="", generator=None, splitter=None):
    """Of the answer's last sentence."""
    last = answer if isinstance(answer, Sentence) else list(split(answer))[-1]
    return run_steps(split_claims([last], prompt=prompt, generator=generator, splitter=splitter))[0]


def wordings(answer, prompt=""):
    return list(dict.fromkeys(fact.wording for fact in facts(answer, prompt)))


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (
            "The hotel, which opened in 1990, offers a pool, a gym, and free parking.",
            "The hotel offers a pool. The hotel offers a gym. The hotel offers free parking. "
            "The hotel opened in 1990.",
        ),
        (
            "Marie Curie was born in Warsaw in 1867.",
            "Marie Curie was born in Warsaw. Marie Curie was born in 1867.",
        ),
        (
            "Born in Warsaw, Marie Curie moved to Paris in 1891.",
            "Marie Curie moved to Paris. Marie Curie moved to Paris in 1891. Marie Curie was born in Warsaw.",
        ),
        (
            "Adam Collis (born October 28, 1983) is an American actor and writer.",
            "Adam Collis is an actor. Adam Collis is a writer. Adam Collis is an American actor. "
            "Adam Collis was born on October 28, 1983.",
        ),
        (
            "Creflo Dollar, a pastor, has addressed the criticism.",
            "Creflo Dollar has addressed the criticism. Creflo Dollar is a pastor.",
        ),
        (
            "Police said that the man stole a car and fled to Ohio.",
            "Police said that the man stole a car. Police said that the man fled to Ohio.",
        ),
        (
            "If the item is unused, you can return it within 30 days and get a refund.",
            "If the item is unused, you can return it within 30 days. "
            "If the item is unused, you can get a refund.",
        ),
        (
            "**Parking:** The hotel has a garage and offers valet service [2].",
            "Parking: the hotel has a garage. Parking: the hotel offers valet service.",
        ),
    ],
)
def test_a_sentence_comes_apart(sentence, expected):
    assert " ".join(wordings(sentence)) == expected


@pytest.mark.parametrize(
    "sentence",
    [
        "Curie did not win the prize in 1905.",
        "The plan does not cover theft and fire.",
        "Entry is free on Sundays.",
        "You can pay by card or by cheque.",
        "Curie was the first woman to teach in Paris.",
        "The fee is $90, according to the website.",
        "The firm earned $5 million in 2020.",
        "The road runs between Leeds and York.",
        "The minister denied that he took money and lied.",
        "The fee is $20 (excluding tax).",
    ],
)
def test_what_would_claim_more_in_parts_stays_whole(sentence):
    assert wordings(sentence) == [sentence]


@pytest.mark.parametrize(
    ("answer", "prompt", "expected"),
    [
        ("She died in 1934.", "Who was Marie Curie?", "Marie Curie died in 1934."),
        ("Marie Curie was a chemist. She was Polish. She died in 1934.", "", "Marie Curie died in 1934."),
        ("The hotel has a pool. It opened in 1990.", "", "The hotel opened in 1990."),
        (
            "Marie Curie shared the prize with her husband.",
            "",
            "Marie Curie shared the prize with her husband.",
        ),
        ("Mary Jones hired John Smith. He left in 1990.", "", "He left in 1990."),
        ("The pan is hot. It is important to wait.", "", "It is important to wait."),
        ("The Basic plan includes:\n\n- Email support", "", "The Basic plan includes: email support."),
    ],
)
def test_a_claim_stands_alone_where_its_meaning_is_clear(answer, prompt, expected):
    assert wordings(answer, prompt)[-1].lower() == expected.lower()


def test_each_cell_of_a_row_and_the_value_of_a_label_is_a_claim():
    row = facts("| Plan | Price | Status |\n|---|---|---|\n| Basic | $5 | **retired** |")
    assert [(fact.entity, fact.wording, fact.questions[0].text) for fact in row] == [
        ("$5", "Plan: Basic; Price: $5.", 'What is the "Price" of Basic?'),
        ("retired", "Plan: Basic; Status: retired.", 'What is the "Status" of Basic?'),
    ]
    (city,) = facts("## France\n\n- Capital: Paris")
    assert (city.entity, city.wording) == ("Paris", "France: Capital: Paris.")


def test_values_are_asked_for_and_the_rest_is_put_as_yes_or_no():
    (year,) = facts("Curie died in 1934.")
    assert [question.text for question in year.questions] == [
        "Curie died in what year?",
        "Fill in the blank with a year: Curie died in ___.",
    ]
    (stated,), (denied,) = facts("Bats have feathers."), facts("Bats don't have feathers.")
    assert stated.questions[0].text.lower() == denied.questions[0].text.lower() == "do bats have feathers?"
    assert (stated.questions[0].expects, denied.questions[0].expects) == (True, False)


@pytest.mark.parametrize(("answer", "expects"), [("Paris.", None), ("Yes.", True), ("No, it isn't.", False)])
def test_a_bare_answer_is_probed_with_the_users_question(answer, expects):
    (fact,) = facts(answer, "Is that the capital of France?")
    assert [(q.text, q.expects) for q in fact.questions] == [("Is that the capital of France?", expects)]


@pytest.mark.parametrize(
    ("answer", "prompt", "topic"),
    [
        ("Valdersson was a painter.", "Who was Henrik Valdersson?", "Henrik Valdersson"),
        ("The fighting lasted a day.", "Tell me about the Battle of Harrowmere.", "the Battle of Harrowmere"),
        ("The water should boil first.", "I'm Zorvath. How do I cook rice?", ""),
    ],
)
def test_the_topic_is_the_name_that_a_claim_is_about(answer, prompt, topic):
    assert {fact.topic for fact in facts(answer, prompt)} == {topic}


WORDS = """Curie Paris Acme she it they her the a an and but or not never was is has won born opened said that
which who where in on by with of if including , , ; : ( ) " 1903 $5 three prize hotel pool French first **
— é 🙂 \ud800 can't , and"""


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=18).map(" ".join))
def test_any_text_gives_real_spans_and_questions_and_loses_no_name(text):
    found = facts(Sentence(0, len(text), text), "Who was Curie?")
    assert found or not stems(text)
    for fact in found or ():
        assert fact.entity and text[fact.start : fact.end] == fact.entity
        assert fact.questions
    told = stems(" ".join(fact.wording for fact in found or ()))
    assert stems(text).keys() & {"curi", "pari", "acm", "1903", "5"} <= told.keys()


def test_an_endless_sentence_is_refused():
    text = "Paris and " * MAX_SENTENCE
    assert facts(Sentence(0, len(text), text)) is None


def asked(reply, sentence="Curie was born in **Warsaw** in 1867."):
    return facts(sentence, generator=ScriptedGenerator(sample=lambda _: reply), splitter="model")


def item(entity, *questions):
    return {
        "claim": f"Curie was born in {entity}.",
        "entity": entity,
        "subject": "Curie",
        "questions": questions,
    }


def test_the_models_claims_are_located_and_its_leading_questions_are_dropped():
    reply = json.dumps(
        [item("Warsaw", "Where was Curie born?", "Was it Warsaw?"), item("1867", "Was it 1867?")]
    )
    place, year = asked(f"Here you are:\n```json\n{reply}\n```")
    assert (place.start, place.end, place.topic) == (20, 26, "Curie")
    assert [question.text for question in place.questions] == ["Where was Curie born?"]
    assert [question.text for question in year.questions] == ["Fill in the blank: Curie was born in ___."]


@pytest.mark.parametrize(
    "reply",
    [
        *("", "supported", "[]", "[1]", '[{"claim": 1}]', "[" * 5000),
        json.dumps([item("Warsaw", "Where?")]),  # leaves out the year
        json.dumps([item("Warsaw", "Where?"), item("1867", "When?"), item("Lyon", "Where?")]),
    ],
    ids=lambda reply: reply[:20],
)
def test_a_reply_that_is_malformed_or_incomplete_splits_nothing(reply):
    assert asked(reply) is None


def test_without_the_pipeline_the_error_names_the_command_and_the_model_splits(monkeypatch):
    monkeypatch.setattr(parser, "NAME", "en_absent")
    monkeypatch.setattr(claims, "pipeline", parser.pipeline.__wrapped__)
    with pytest.raises(ModelError, match="python -m spacy download en_absent"):
        claims.pipeline()
    generator = ScriptedGenerator(sample=lambda _: json.dumps([item("1867", "When was Curie born?")]))
    assert [fact.entity for fact in facts("Curie was born in 1867.", generator=generator)] == ["1867"]
