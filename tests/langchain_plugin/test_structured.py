"""Structured output: `with_structured_output`, a bound format, and an agent's `response_format`."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel

from halluguard import HallucinationError
from langchain_halluguard import GuardCallbackHandler, GuardMiddleware
from tests.langchain_fakes import ANSWER, SHOWN, Scripted, every_way, gathered, guarded

NOTE = [
    ("system", f"Patient: Ann Lee. Atorvastatin, dose 40 mg daily. {SHOWN}"),
    ("human", "Extract the dose."),
]
RIGHT, WRONG = {"patient": "Ann Lee", "dose_mg": 40}, {"patient": "Ann Lee", "dose_mg": 4711}
LEFT = {"patient": "Ann Lee", "dose_mg": None}
LAST = {
    "invoke": lambda chain: chain.invoke(NOTE),
    "ainvoke": lambda chain: asyncio.run(chain.ainvoke(NOTE)),
    "stream": lambda chain: list(chain.stream(NOTE))[-1],
    "astream": lambda chain: asyncio.run(gathered(chain.astream(NOTE)))[-1],
}
every_call = pytest.mark.parametrize("run", LAST.values(), ids=LAST)


class Dose(BaseModel):
    patient: str
    dose_mg: int | None


class Required(BaseModel):
    patient: str
    dose_mg: int


def writing(*values, asked=None):
    """A script that gives each value in turn: as a call if it has a tool, and otherwise as text."""
    waiting = list(values)

    def script(messages, tools=None, **_):
        text = json.dumps(waiting.pop(0) if waiting[1:] else waiting[0])
        if asked is not None:
            asked.append(messages)
        if not tools:
            return text
        call = {"name": tools[0]["function"]["name"], "args": text, "id": "call-1", "index": 0}
        return [AIMessageChunk("", tool_call_chunks=[call])]

    return script


@every_call
@pytest.mark.parametrize(("written", "left"), [(RIGHT, RIGHT), (WRONG, LEFT)])
def test_a_wrong_value_becomes_null(run, written, left):
    assert run(guarded(writing(written)).with_structured_output(Dose)) == Dose(**left)
    assert run(guarded(writing(written)).with_structured_output(Dose.model_json_schema())) == left


@every_call
def test_a_value_that_cannot_be_null_is_an_error_that_fallbacks_catch(run):
    chain = guarded(writing(WRONG)).with_structured_output(Required)
    with pytest.raises(HallucinationError, match="/dose_mg"):
        run(chain)
    spare = guarded(writing(RIGHT)).with_structured_output(Required)
    assert run(chain.with_fallbacks([spare])) == Required(**RIGHT)


@every_call
@pytest.mark.parametrize(
    ("second", "left", "requests"), [(RIGHT, RIGHT, 2), (WRONG, LEFT, 3), ("No.", LEFT, 3)]
)
@pytest.mark.parametrize("as_text", [False, True])
def test_repair_asks_again_and_names_the_field(run, second, left, requests, as_text):
    asked = []
    llm = guarded(writing(WRONG, second, asked=asked), on_flag="repair")
    if as_text:
        assert run(llm.bind(response_format=Dose) | JsonOutputParser()) == left
    else:
        assert run(llm.with_structured_output(Dose)) == Dose(**left)
    assert (len(asked), "/dose_mg" in asked[1][-1].text) == (requests, True)


@every_way
@pytest.mark.parametrize("fence", ["{}", "```json\n{}\n```"])
def test_json_text_is_held_to_the_schema_of_a_bound_format(run, fence):
    llm = guarded(fence.format(json.dumps(WRONG)))
    reply = run(llm.bind(response_format=Dose), NOTE)
    assert (reply.text, "4711" in repr(reply)) == (fence.format(json.dumps(LEFT)), False)
    described = {
        "type": "json_schema",
        "json_schema": {"name": "dose", "schema": Required.model_json_schema()},
    }
    with pytest.raises(HallucinationError):
        run(llm.bind(response_format=described), NOTE)


@every_way
@pytest.mark.parametrize(
    "around",
    [
        "<think>Let me see.</think>\n{}",
        "Here is the JSON: {}",
        "It follows the schema:\n```json\n{}\n```\nThanks!",
    ],
)
def test_json_after_reasoning_or_a_lead_in_is_held_to_its_schema(run, around):
    def reply(value, schema):
        return run(guarded(around.format(json.dumps(value))).bind(response_format=schema), NOTE).text

    assert reply(RIGHT, Required) == around.format(json.dumps(RIGHT))
    assert reply(WRONG, Dose) == around.format(json.dumps(LEFT))
    with pytest.raises(HallucinationError, match="/dose_mg"):
        reply(WRONG, Required)


def test_prose_beside_the_data_is_checked_too_and_one_report_has_both():
    def script(messages, **kwargs):
        return [AIMessageChunk(ANSWER), *writing(WRONG)(messages, **kwargs)]

    broken = Scripted(script=lambda *_, **__: 1 / 0)
    for inner in (Scripted(script=script), broken.with_fallbacks([Scripted(script=script)])):
        result = guarded(inner=inner).with_structured_output(Dose, include_raw=True).invoke(NOTE)
        verdicts = result["raw"].response_metadata["halluguard"]["sentences"]
        assert (result["parsed"], result["raw"].content) == (Dose(**LEFT), SHOWN)
        assert [verdict["path"] for verdict in verdicts if verdict["status"] == "flagged"] == [
            None,
            "/dose_mg",
        ]
        assert "4711" not in repr(result)


@every_call
def test_a_wrong_value_in_output_that_was_cut_short_is_not_released(run):
    class Cut(Scripted):
        def _generate(self, *args, **kwargs):
            call = {"name": "Dose", "args": json.dumps(WRONG)[:-1], "id": "call-1"}
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", invalid_tool_calls=[call]))])

    with pytest.raises(HallucinationError, match="/dose_mg"):
        run(guarded(inner=Cut()).with_structured_output(Dose))


def test_a_decision_needs_no_source():
    class Route(BaseModel):
        route: str
        confidence: float

    chain = guarded(writing({"route": "billing", "confidence": 0.9})).with_structured_output(Route)
    assert chain.invoke("My card was charged twice.") == Route(route="billing", confidence=0.9)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("hook", ["middleware", "model"])
def test_an_agents_response_format_takes_the_way_that_the_model_prefers(native, hook):
    def script(messages, response_format=None, **kwargs):
        assert bool(response_format) == native
        return writing(WRONG)(messages, **kwargs)

    llm = guarded(inner=Scripted(script=script, profile={"structured_output": native}))
    model, hooks = (llm, []) if hook == "model" else (llm.inner, [GuardMiddleware(guard=llm.guard)])
    state = create_agent(model, response_format=Dose, middleware=hooks).invoke({"messages": NOTE})
    assert (state["structured_response"], "4711" in repr(state)) == (Dose(**LEFT), False)


@every_call
def test_the_callback_reports_a_field_and_changes_nothing(run):
    reports = []
    handler = GuardCallbackHandler(guard=guarded().guard, on_report=reports.append)
    chain = Scripted(script=writing(WRONG)).with_structured_output(Required).with_config(callbacks=[handler])
    assert run(chain) == Required(**WRONG)
    assert [verdict.path for verdict in reports[0].sentences if not verdict.ok] == ["/dose_mg"]
