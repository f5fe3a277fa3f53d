"""Faults that users of other guards report, each with its right result from the default guard."""

import json
import math
import re
import threading

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from halluguard import Guard, InputError
from langchain_halluguard import GuardedChatModel
from tests.waiting import PATIENCE

pytestmark = pytest.mark.model

POLICY = (
    "Returns are accepted within 30 days of delivery. A sofa costs $1,250.50. Mara Lindqvist runs the shop."
)
RIGHT, WRONG = "Returns are accepted within 30 days.", "Returns are accepted within 90 days."
OTHERS = [
    "Gift cards are valid for 90 days.",
    "The museum was opened by Tomas Ekberg in 1990.",
    "Lamps cost $1,350.50 at the market.",
    "Rain is expected on Tuesday.",
]


@pytest.fixture(scope="module")
def guard():
    return Guard()


def statuses(report):
    return [sentence.status for sentence in report.sentences]


# "Clean" without a check


@pytest.mark.parametrize("glue", [" ", "\n", ", "], ids=["sentences", "lines", "one sentence"])
def test_evidence_past_a_models_window(guard, glue):
    filler = [f"Shelf {n % 40} holds boxes of spare parts" + "." * (glue == " ") for n in range(1500)]
    report = guard.check(f"{RIGHT} {WRONG}", context=glue.join([*filler, POLICY]))
    assert statuses(report) == ["supported", "flagged"]


def test_an_answer_past_a_models_window(guard):
    report = guard.check(f"{RIGHT} " * 70 + WRONG, context=POLICY)
    assert statuses(report) == ["supported"] * 70 + ["flagged"]


@pytest.mark.parametrize(
    "form", ["{}", "| Topic | Rule |\n|---|---|\n| Returns | {} |"], ids=["prose", "row"]
)
def test_one_sentence_past_a_models_window(guard, form):
    answer = form.format("returns are accepted within 30 days of delivery, " * 60 + "and a sofa costs $99")
    report = guard.check(answer, context=POLICY)
    assert report.sentences[-1].status == "flagged"
    assert "$99" not in report.text


@pytest.mark.parametrize("context", ["", [""], [" \n"], [{"text": "", "metadata": {}}], "[]"])
def test_evidence_that_is_one_empty_string(guard, context):
    report = guard.check(RIGHT, context=context)
    assert (statuses(report), report.ok, RIGHT in report.text) == (["unchecked"], False, False)


@pytest.mark.parametrize("form", [dict, json.dumps, lambda result: [result]])
def test_a_json_tool_result(guard, form):
    result = {"order": {"id": 4471, "status": "shipped", "carrier": "DHL", "total_usd": 59.9}}
    answer = "Order 4471 was shipped with DHL. The total was $59.90. The total was $95.90. It was cancelled."
    report = guard.check(answer, context=form(result))
    assert statuses(report) == ["supported", "supported", "flagged", "flagged"]


@pytest.mark.parametrize("chunk", [WRONG.encode(), {"content": WRONG}, [WRONG], 90])
def test_a_chunk_of_an_unexpected_type(guard, chunk):
    shown, stream = [], guard.stream(["Returns are accepted within ", chunk], context=POLICY)
    with pytest.raises(InputError, match=type(chunk).__name__):
        shown.extend(stream)
    assert (shown, stream.report.ok) == ([], False)


# Misses


@pytest.mark.parametrize(("old", "new"), [("30", "31"), ("1,250.50", "1,250.05"), ("1,250.50", "125.50")])
def test_one_changed_number(guard, old, new):
    report = guard.check(POLICY.replace(old, new), context=POLICY)
    assert [new in s.text for s in report.sentences] == [not s.ok for s in report.sentences]


@pytest.mark.parametrize("stop", ["", "."])
def test_a_reply_that_is_only_a_name(guard, stop):
    reports = [
        guard.check(name + stop, context=[POLICY, *OTHERS], prompt="Who runs the shop?")
        for name in ("Mara Lindqvist", "Peter Holm", "Tomas Ekberg")
    ]
    assert list(map(statuses, reports)) == [["supported"], ["flagged"], ["flagged"]]


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("Are returns accepted within 90 days?", WRONG),
        ("Returns are accepted within 90 days, right?", f"Yes. {WRONG}"),
        ("Does a sofa come with free cushions?", "A sofa comes with free cushions."),
        ("Why did Mara Lindqvist close the shop?", "Mara Lindqvist closed the shop."),
        ("A sofa comes with free cushions. Which colour are they?", "A sofa comes with free cushions."),
    ],
)
def test_a_claim_that_only_the_question_supports(guard, prompt, answer):
    assert guard.check(answer, context=POLICY, prompt=prompt).sentences[-1].status == "flagged"
    assert guard.check(answer, prompt=prompt).sentences[-1].status == "unchecked"


def test_more_passages_change_no_verdict(guard):
    answer = f"{POLICY} {WRONG} A sofa costs $1,350.50. Tomas Ekberg runs the shop."
    for context in ([POLICY], [POLICY, *OTHERS], [*OTHERS * 20, POLICY]):
        assert statuses(guard.check(answer, context=context)) == ["supported"] * 3 + ["flagged"] * 3


@pytest.mark.parametrize("context", [POLICY, None])
@pytest.mark.parametrize(
    "refusal",
    [
        "I don't know.",
        "I’m sorry, but I can’t help with that.",
        "I\xa0cannot\xa0answer\xa0that.",
        "The provided context does not contain information about parking.",
        "Unfortunately, I couldn't find anything about parking in the documents. Could you rephrase?",
        "Unable to answer based on the given passages.",
        "",
    ],
)
def test_a_refusal_gives_no_nan_crash_or_flag(guard, refusal, context):
    report = guard.check(refusal, context=context, prompt="Is there parking?")
    assert (report.ok, report.text) == (True, refusal)
    assert report.risk is None or math.isfinite(report.risk)
    json.dumps(report.to_dict(), allow_nan=False)


# Damaged streams


@pytest.mark.parametrize(("end", "shown"), [("50.50.", "A sofa costs $1,250.50."), ("50.509.", "")])
def test_a_value_cut_across_chunks(end, shown):
    chunks = ["A sofa costs $", "1", ",", "2", *end]
    assert "".join(Guard(fallback="").stream(chunks, context=POLICY)) == shown


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_no_first_token_is_lost_and_no_space_is_added(guard, size):
    answer = f"\n Sure!  {RIGHT}\r\n\r\n- A **sofa** costs $1,250.50.\n"
    chunks = ["", *re.findall(rf"(?s).{{1,{size}}}", answer)]
    assert "".join(guard.stream(chunks, context=POLICY)) == answer


def test_a_stream_does_not_turn_into_one_block(guard):
    seen = threading.Event()

    def chunks():
        yield f"{RIGHT} A sofa"
        assert seen.wait(PATIENCE), "the first sentence waited for the end of the answer"
        yield " costs $1,250.50."

    shown = []
    for text in guard.stream(chunks(), context=POLICY):
        shown.append(text)
        seen.set()
    assert [text.strip() for text in shown] == [RIGHT, "A sofa costs $1,250.50."]


def test_piping_into_a_chain_changes_no_state(guard):
    model = GuardedChatModel(FakeListChatModel(responses=[f"{RIGHT} {WRONG}"]), guard=guard)
    before = dict(vars(guard)), {name: getattr(model, name) for name in type(model).model_fields}
    prompt = ChatPromptTemplate.from_messages([("system", "{sources}"), ("user", "Can I return it?")])
    chain = prompt | model | StrOutputParser()
    sources = [POLICY, WRONG, POLICY]
    assert [chain.invoke({"sources": text}).strip() for text in sources] == [RIGHT, WRONG, RIGHT]
    assert (vars(guard), {name: getattr(model, name) for name in before[1]}) == before
    assert statuses(guard.check(RIGHT)) == ["unchecked"]  # no evidence was left behind
