"""`GuardMiddleware`, and a guarded model in a graph's own node."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from halluguard import Guard, HallucinationError
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardedChatModel, GuardMiddleware, send_verdict
from tests.langchain_fakes import ANSWER, ASK, SHOWN, Scripted, gathered, policy, use_the_tool

QUESTION = {"messages": [HumanMessage("I was promised 90 days for my sofa.")]}
ARGUMENT = ("supported", '"item": "sofa"')
VERDICTS = [("supported", "Returns take 30 days."), ("flagged", ""), ("supported", "Delivery is free.")]


def middleware(on_flag="drop", **options):
    return GuardMiddleware(guard=Guard(detector=ScriptedDetector("ZEBRA"), on_flag=on_flag), **options)


def brief(verdicts):
    return [(verdict["status"], verdict["text"]) for verdict in json.loads(json.dumps(verdicts))]


async def test_verdicts_reach_a_ui_as_custom_events_and_the_application_whole():
    whole = []
    agent = create_agent(
        Scripted(script=use_the_tool), [policy], middleware=[middleware(on_verdict=whole.append)]
    )
    for events in (
        agent.stream(QUESTION, stream_mode="custom"),
        await gathered(agent.astream(QUESTION, stream_mode="custom")),
    ):
        assert brief([event["halluguard"] for event in events]) == [ARGUMENT, *VERDICTS]
    events = await gathered(agent.astream_events(QUESTION))
    assert brief([event["data"] for event in events if event["event"] == "on_custom_event"])[1:] == VERDICTS
    assert whole[2].text == "The fee is ZEBRA dollars."


def test_a_verdict_is_sent_once_its_action_is_settled():
    text = "Options:\n- The fee is ZEBRA.\n\nSteps:\n- Pay.\n\n```\nf(x)\ng(x)\n```\n\nDelivery is free."
    told, reports = [], []
    hook = middleware(on_verdict=told.append, on_report=reports.append)
    list(
        create_agent(Scripted(script=text), system_prompt=SHOWN, middleware=[hook]).stream(
            QUESTION, stream_mode="messages"
        )
    )
    assert tuple(told) == reports[0].sentences
    assert [verdict.action for verdict in told] == ["drop", "drop", "keep", "keep", "keep", "keep"]


def test_the_checkpoint_holds_the_guarded_text_and_the_next_turn_builds_on_it():
    hook, saver, thread = middleware(), InMemorySaver(), {"configurable": {"thread_id": "1"}}
    llm = Scripted(script=lambda messages, **kwargs: use_the_tool(messages[:3], **kwargs))
    agent = create_agent(llm, [policy], middleware=[hook], checkpointer=saver)
    agent.invoke(QUESTION, thread)
    messages = agent.invoke({"messages": [HumanMessage("Again?")]}, thread)["messages"]
    assert [(call["name"], call["args"]) for call in messages[1].tool_calls] == [("policy", {"item": "sofa"})]
    assert messages[3].content == SHOWN
    assert "ZEBRA" not in repr([saver.storage, saver.writes, saver.blobs])
    found = [passage.text for passage in hook.guard.detector.evidence[-1].passages]
    assert found == ['{"days": 30}', "Returns take 30 days.\nDelivery is free."]


def test_raising_sends_the_verdict_and_stores_no_text():
    saver, events = InMemorySaver(), []
    agent = create_agent(
        Scripted(), system_prompt=SHOWN, middleware=[middleware("raise")], checkpointer=saver
    )
    with pytest.raises(HallucinationError):
        for event in agent.stream(QUESTION, {"configurable": {"thread_id": "1"}}, stream_mode="custom"):
            events.append(event["halluguard"])
    assert brief(events) == VERDICTS[:2]
    assert "ZEBRA" not in repr([saver.storage, saver.writes, saver.blobs])


@pytest.mark.parametrize("order", [1, -1])
def test_a_model_that_other_middleware_swaps_in_is_guarded(order):
    hooks = [middleware(), ModelFallbackMiddleware(Scripted())][::order]
    agent = create_agent(Scripted(script=lambda _: 1 / 0), system_prompt=SHOWN, middleware=hooks)
    events = list(agent.stream(QUESTION, stream_mode=["messages", "values"]))
    assert events[-1][1]["messages"][-1].content == SHOWN
    assert "ZEBRA" not in repr(events)


@pytest.mark.parametrize("same_guard", [False, True])
@pytest.mark.parametrize("own", [send_verdict, None])
def test_a_model_that_has_a_guard_is_checked_once(same_guard, own):
    guard, reports = middleware("mark").guard, []
    llm = GuardedChatModel(Scripted(), guard=guard, on_verdict=own, on_report=reports.append).bind(seed=1)
    hook = GuardMiddleware(guard=guard if same_guard else None, on_report=reports.append)
    events = list(
        create_agent(llm, system_prompt=SHOWN, middleware=[hook]).stream(
            QUESTION, stream_mode=["custom", "values"]
        )
    )
    statuses = [event["halluguard"]["status"] for mode, event in events if mode == "custom"]
    assert statuses == [status for status, _ in VERDICTS]
    assert events[-1][1]["messages"][-1].text.count("[unsupported]") == len(guard.detector.evidence) == 1
    assert [report.ok for report in reports] == [False, False]


def test_another_guard_is_added_and_the_calls_settings_reach_both():
    inner = Guard(detector=ScriptedDetector("Delivery"))
    agent = create_agent(GuardedChatModel(Scripted(), guard=inner), middleware=[middleware()])

    def answer(**settings):
        return agent.invoke(QUESTION, {"configurable": {"halluguard": settings}})["messages"][-1].text

    assert answer(context="Named.") == "Returns take 30 days."
    assert [passage.text for passage in inner.detector.evidence[0].passages] == ["Named."]
    assert answer(skip=True) == ANSWER


def test_a_plain_node():
    llm = GuardedChatModel(Scripted(), guard=middleware().guard, on_verdict=send_verdict)
    graph = StateGraph(MessagesState).add_node(
        "answer", lambda state: {"messages": [llm.invoke(state["messages"])]}
    )
    events = graph.add_edge(START, "answer").compile().stream({"messages": ASK}, stream_mode="custom")
    assert brief([event["halluguard"] for event in events]) == VERDICTS
