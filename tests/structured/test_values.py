"""What becomes of a value with a bad field: in `check_data`, in `check_call`, and in an answer."""

import asyncio
import json
from random import Random

import pytest
from pydantic import BaseModel, Field

from halluguard import Guard, HallucinationError, InputError
from halluguard.structured import checked_value, retry_request
from halluguard.testing import ScriptedDetector, ScriptedGenerator, ScriptedReviewer
from tests.structured.chats import SHOP, faults, user

NOTE = "Start atorvastatin 40 mg. Return in 30 days."
WRONG = '{"drug": "atorvastatin", "dose_mg": 400}'
MENDED = WRONG.replace("400", "null")
REFUND = {"order_id": "A-1041", "amount": 219}


class Dose(BaseModel):
    dose_mg: int | None = Field(alias="doseMg")


class Strict(BaseModel):
    dose_mg: int


def guard(**settings):
    return Guard(detector=ScriptedDetector("90 days"), **settings)


def test_a_bad_value_becomes_null_where_the_schema_allows():
    report = guard().check_data(Dose(doseMg=400), context=NOTE)
    assert checked_value(report) == {"doseMg": None}
    assert [(v.path, v.text, v.action) for v in report.sentences] == [("/doseMg", '"doseMg": 400', "drop")]
    assert (report.ok, report.detector, report.threshold) == (False, "scripted", 0.5)


def test_otherwise_the_error_names_the_field_and_not_its_value():
    report = guard().check_data(Strict(dose_mg=400), context=NOTE)
    with pytest.raises(HallucinationError, match="/dose_mg") as error:
        checked_value(report)
    assert "400" not in str(error.value)
    assert '"/dose_mg"' in retry_request(report)


def test_a_bad_sentence_leaves_a_prose_field():
    value = {"a/b": 'Take "atorvastatin" 💊.\nReturn in 90 days. Rest well today.'}
    report = guard().check_data(json.dumps(value), context=NOTE)
    assert " ".join(checked_value(report)["a/b"].split()) == 'Take "atorvastatin" 💊. Rest well today.'
    assert [(v.path, v.text) for v in report.sentences if not v.ok] == [("/a~1b", "Return in 90 days.")]


@pytest.mark.parametrize("rule", [{"type": "string", "minLength": 25}, {"$ref": "#/$defs/long"}])
def test_what_is_left_must_fit_the_schema(rule):
    schema = {"properties": {"answer": rule}, "$defs": {"long": {"type": "string", "minLength": 25}}}
    value = {"answer": "Take atorvastatin. Return in 90 days."}
    assert guard().check_data(value, context=NOTE, schema=schema).text == ""


def test_json_inside_a_prose_field_is_checked_too():
    value = {"answer": 'Take atorvastatin.\n{"return": "90 days"}'}
    assert "90" not in guard().check_data(value, context=NOTE).text


@pytest.mark.parametrize(
    ("on_flag", "text"),
    [("drop", MENDED), ("mark", MENDED), ("repair", MENDED), ("block", ""), ("report", WRONG)],
)
def test_each_policy(on_flag, text):
    assert guard(on_flag=on_flag).check_data(WRONG, context=NOTE).text == text
    call = guard(on_flag=on_flag).check_call("refund", REFUND, messages=SHOP)
    assert (call.ok, bool(call.text)) == (False, on_flag == "report")


def test_raise():
    with pytest.raises(HallucinationError, match="/dose_mg"):
        guard(on_flag="raise").check(WRONG, context=NOTE)
    with pytest.raises(HallucinationError, match="/amount"):
        guard(on_flag="raise").check_call("refund", REFUND, messages=SHOP)


def test_the_async_twins_agree():
    assert asyncio.run(guard().acheck_data(WRONG, context=NOTE)).text == MENDED
    assert faults(asyncio.run(guard().acheck_call("refund", REFUND, messages=SHOP))) == ["/amount"]


def test_a_message_that_a_tool_sends_is_prose_and_may_rest_on_the_users_words():
    checker = guard()
    mail = {"to": "dana@example.com", "body": "Your kettle is on its way. It takes 90 days."}
    report = checker.check_call("send_email", mail, messages=SHOP)
    assert [verdict.text for verdict in report.sentences if not verdict.ok] == ["It takes 90 days."]
    assert any("is broken" in passage.text for passage in checker.detector.evidence[0].passages)


def test_a_detector_that_fails_lets_nothing_through():
    report = Guard(detector=ScriptedDetector(lambda *_: 1 / 0)).check('{"answer": "Take it."}', context=NOTE)
    assert (report.text, report.sentences[0].status) == ('{"answer": null}', "unchecked")
    assert report.error


def test_one_review_decides_the_claims_and_sees_no_decision():
    reviewer = ScriptedReviewer("30")
    value = {"drug": "atorvastatin", "dose_mg": 40, "refill_days": 30, "price": 15, "priority": "low"}
    report = guard(reviewer=reviewer).check_data(value, context=NOTE)
    assert faults(report) == ["/refill_days"]  # and it cleared the price
    assert [len(items) for items in reviewer.reviewed] == [4]


def test_the_values_of_one_answer_share_a_review():
    reviewer = ScriptedReviewer('"days": 40')
    answer = 'First: {"dose_mg": 40, "days": 30}\n\nSecond: {"dose_mg": 40, "days": 40}'
    report = guard(reviewer=reviewer).check(answer, context=NOTE)
    assert report.text == answer.replace('"days": 40', '"days": null')
    assert [len(items) for items in reviewer.reviewed] == [4]


@pytest.mark.parametrize("on_flag", ["drop", "block", "raise"])
def test_the_calls_of_one_turn_share_a_review_and_keep_their_own_reports(on_flag):
    reviewer = ScriptedReviewer("219")
    calls = [("refund", REFUND | {"amount": 147.5}), ("refund", REFUND), ("get", {"order_id": "A-1077"})]
    reports = guard(reviewer=reviewer, on_flag=on_flag).check_calls(calls, messages=SHOP)
    assert [(faults(r), bool(r.text)) for r in reports] == [([], True), (["/amount"], False), ([], True)]
    assert reviewer.reviewed == [['"amount": 147.5', '"amount": 219']]
    assert sum(report.usage.reviews for report in reports) == 1
    assert guard().check_calls([], messages=SHOP) == []


def test_no_reviewer_can_clear_an_identifier_that_nobody_gave():
    reviewer = ScriptedReviewer()
    assert not guard(reviewer=reviewer).check_call("cancel", {"order_id": "B-9999"}, messages=SHOP).ok
    assert guard(reviewer=reviewer).check_call("get", {"order_id": "A-1041"}, messages=SHOP).ok
    assert reviewer.reviewed == []


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "Here it is: {}", "Here it is:\n\n{}\n\nThanks!"])
def test_an_answer_that_is_json_is_mended_whole_or_streamed(form):
    answer = form.format(WRONG)
    report = guard().check(answer, context=NOTE)
    assert report.text == form.format(MENDED)
    assert all(answer[verdict.start : verdict.end] == verdict.text for verdict in report.sentences)
    assert "".join(guard().stream(iter(answer), context=NOTE)) == report.text


def test_a_fenced_example_is_code():
    answer = 'Add this to settings.json:\n\n```json\n{"dose_mg": 400}\n```'
    assert guard().check(answer, context=NOTE).text == answer


@pytest.mark.parametrize("form", ['{{"name": "cancel", "arguments": {}}}', "Action Input: {}"])
def test_a_call_written_as_text_has_the_rules_of_a_call(form):
    right = form.format('{"order_id": "A-1041", "reason": "The customer changed their mind after 90 days."}')
    assert guard().check(right, messages=user("Cancel A-1041 after 90 days.")).text == right
    assert "B-9999" not in guard().check(form.format('{"order_id": "B-9999"}'), messages=SHOP).text


def test_an_agents_final_answer_is_no_call():
    answer = '{"action": "Final Answer", "action_input": "Return in 90 days."}'
    assert faults(guard().check(answer, context=NOTE)) == ["/action_input"]


@pytest.mark.parametrize(("second", "dose"), [("40", "40"), ("4000", "null"), ("no JSON", "null")])
def test_repair_asks_again_and_checks_the_new_value(second, dose):
    model = ScriptedGenerator(
        WRONG, sample=lambda _: f'```json\n{{"drug": "aspirin", "dose_mg": {second}}}\n```'
    )
    stream = guard().generate("Extract the dose.", generator=model, context=NOTE)
    assert "".join(stream) == WRONG.replace("400", dose)
    assert stream.report.sentences[1].shown == ('"dose_mg": 40' if dose == "40" else "")
    assert '"/dose_mg"' in model.sampled[0].messages[-1]["content"]
    assert len(model.prompts) == 1


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (5, "not an object"),
        ('{"a": ', "not an object"),
        ({"a": object()}, "not an object"),
        ([0] * 10_001, "in parts"),
    ],
)
def test_bad_input_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        guard().check_data(value, context=NOTE)


def test_any_value_keeps_its_shape_and_its_offsets():
    random = Random(0)
    keys = [
        "",
        "id",
        "order_id",
        "total_cents",
        "answer",
        "due",
        "currency",
        "name",
        "source",
        "a~/é",
        "0",
        "kg",
    ]
    atoms = [
        None,
        True,
        0,
        7,
        -40,
        1e300,
        10**30,
        float("inf"),
        "",
        " ",
        "#",
        "USD",
        "2025-02-30",
        "9999-12-31",
    ]
    atoms += [
        "0001-01-01T25:61",
        "1 + 2",
        "A-1041",
        "Rest.\u2028It is 90 days \\ 😀.",
        "\ud800",
        "12 Elm St",
        "[1]",
    ]

    def made(depth):
        if not depth or random.random() < 0.5:
            return random.choice(atoms)
        values = [made(depth - 1) for _ in range(random.randrange(4))]
        return values if random.random() < 0.4 else {random.choice(keys): value for value in values}

    for _ in range(150):
        value = {key: made(2) for key in random.sample(keys, 3)}
        text = json.dumps(value, ensure_ascii=random.random() < 0.5, indent=random.choice([None, 1]))
        data, call = guard().check_data(text, messages=SHOP), guard().check_call("do", text, messages=SHOP)
        assert checked_value(data).keys() == value.keys()
        assert data.ok == (data.text == text)
        assert all(text[v.start : v.end] == v.text for v in (*data.sentences, *call.sentences))
