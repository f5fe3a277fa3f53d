"""Tool calls: the middleware stops an invented one, and the other hooks report it."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from halluguard import Guard, HallucinationError, InputError, Repair
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardCallbackHandler, GuardMiddleware, GuardOutputParser
from tests.langchain_fakes import Scripted, every_way, gathered, guarded

ASK = {"messages": [("human", "Refund order W-1042. I paid $129.")]}
THREAD = {"configurable": {"thread_id": "1"}}
RIGHT, INVENTED = {"order_id": "W-1042", "amount": 129}, {"order_id": "W-1042", "amount": 219}
RUNS = {
    "invoke": lambda agent: agent.invoke(ASK, THREAD),
    "ainvoke": lambda agent: asyncio.run(agent.ainvoke(ASK, THREAD)),
    "stream": lambda agent: list(agent.stream(ASK, THREAD, stream_mode="messages")),
    "astream": lambda agent: asyncio.run(gathered(agent.astream(ASK, THREAD, stream_mode="messages"))),
}


class Shop:
    """An agent whose model makes each list of refunds in turn, and then thanks the user."""

    def __init__(self, *turns, on_flag="drop", repair=None, others=(), order=1, direct=False, **options):
        self.turns, self.asked, self.paid, self.reports = turns, 0, [], []
        guard = Guard(detector=ScriptedDetector("ZEBRA"), on_flag=on_flag, repair=repair)
        hooks = [GuardMiddleware(guard=guard, on_report=self.reports.append, **options), *others][::order]
        tool = StructuredTool.from_function(self.refund, return_direct=direct)
        self.agent = create_agent(
            Scripted(script=self.reply), [tool], middleware=hooks, checkpointer=InMemorySaver()
        )

    def refund(self, order_id: str, amount: float) -> str:
        """Pay money back."""
        self.paid.append(amount)
        return "Refunded."

    def reply(self, messages, **_):
        self.asked += 1
        return (
            calling(*self.turns[self.asked - 1], turn=self.asked)
            if self.turns[self.asked - 1 :]
            else "Thanks!"
        )

    def resume(self, **decision):
        self.agent.invoke(Command(resume={"decisions": [decision]}), THREAD)

    @property
    def history(self):
        """The messages, in which each call has exactly one result."""
        messages = self.agent.get_state(THREAD).values["messages"]
        called = [call["id"] for message in messages if message.type == "ai" for call in message.tool_calls]
        assert called == [message.tool_call_id for message in messages if message.type == "tool"]
        return messages


def calling(*refunds, turn=0):
    """Each call's arguments come in two chunks."""
    for index, text in enumerate(map(json.dumps, refunds)):
        start = {"name": "refund", "id": f"call-{turn}-{index}", "index": index, "args": text[:-3]}
        yield AIMessageChunk("", tool_call_chunks=[start])
        yield AIMessageChunk("", tool_call_chunks=[{"index": index, "args": text[-3:]}])


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_an_invented_call_gets_an_error_and_the_corrected_one_runs(run):
    shop = Shop([INVENTED], [RIGHT])
    run(shop.agent)
    error = shop.history[2]
    assert (shop.paid, error.status, shop.history[-1].text) == ([129], "error", "Thanks!")
    assert "/amount" in error.text
    assert "/order_id" not in error.text
    report = shop.reports[0]
    assert [(v.path, report.answer[v.start : v.end] == v.text) for v in report.sentences if not v.ok] == [
        ("/amount", True)
    ]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("new_ids", [False, True])
def test_a_call_stays_stopped_when_other_middleware_rebuilds_the_message(order, new_ids):
    @wrap_model_call
    def rebuild(request, handler):
        (reply,) = handler(request).result
        calls = [call | {"id": call["id"] + "b" * new_ids} for call in reply.tool_calls]
        return AIMessage(reply.text, tool_calls=calls)

    shop = Shop([INVENTED, RIGHT], others=[rebuild], order=order)
    assert list(shop.agent.invoke(ASK, THREAD)) == ["messages"]
    assert (shop.paid, shop.history[2].status) == ([129], "error")


def test_a_stopped_call_runs_once_the_user_has_given_its_value():
    shop = Shop(*[[INVENTED]] * 4)
    shop.agent.invoke(ASK, THREAD)
    shop.agent.invoke({"messages": ["Sorry, I paid $219. Refund that."]}, THREAD)
    assert shop.paid == [219]


def test_the_other_calls_of_that_turn_run():
    shop = Shop([INVENTED, RIGHT])
    shop.agent.invoke(ASK, THREAD)
    assert (shop.paid, [message.status for message in shop.history[2:4]]) == ([129], ["error", "success"])


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
@pytest.mark.parametrize(("repair", "tries"), [(None, 3), (Repair(max_retries=0), 1)])
def test_a_model_that_keeps_guessing_is_not_asked_again(run, repair, tries):
    shop = Shop(*[[INVENTED, INVENTED]] * 9, repair=repair)
    run(shop.agent)
    assert (shop.asked, shop.paid, shop.history[-1].text) == (tries, [], FALLBACK)
    assert (shop.reports[-1].ok, shop.reports[-1].stopped) == (False, "max_retries")


def test_the_count_starts_again_when_the_tool_has_run_and_when_the_user_speaks():
    shop = Shop(*[[INVENTED], [INVENTED], [RIGHT]] * 2, *[[INVENTED]] * 3, [RIGHT])
    shop.agent.invoke(ASK, THREAD)
    assert (shop.paid, shop.history[-1].text) == ([129] * 2, FALLBACK)
    shop.agent.invoke(ASK, THREAD)
    assert shop.paid == [129] * 3


def test_a_good_call_beside_the_guess_does_not_keep_the_run_going():
    shop = Shop(*[[RIGHT, INVENTED]] * 9)
    shop.agent.invoke(ASK, THREAD)
    assert (shop.asked, shop.history[-1].text) == (3, FALLBACK)


def test_an_agent_that_owes_structured_output_gives_up_with_an_error():
    shop, schema = Shop(*[[INVENTED]] * 9), {"title": "Outcome", "type": "object", "properties": {}}
    hooks = [GuardMiddleware(guard=guarded().guard)]
    agent = create_agent(Scripted(script=shop.reply), [shop.refund], middleware=hooks, response_format=schema)
    with pytest.raises(HallucinationError) as caught:
        agent.invoke(ASK)
    assert (shop.asked, caught.value.report.stopped) == (3, "max_retries")


def test_a_tool_that_ends_the_run_is_tried_again():
    shop = Shop([INVENTED], [RIGHT], direct=True)
    shop.agent.invoke(ASK, THREAD)
    assert (shop.paid, shop.history[-1].text) == ([129], "Refunded.")


@pytest.mark.parametrize(("options", "ok"), [({"on_flag": "report"}, False), ({"exempt": ["refund"]}, True)])
def test_nothing_is_stopped_under_report_or_for_an_exempt_tool(options, ok):
    shop = Shop([INVENTED], **options)
    shop.agent.invoke(ASK, THREAD)
    assert (shop.paid, shop.reports[0].ok) == ([219], ok)


def test_one_name_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match="exempt"):
        GuardMiddleware(exempt="refund")


def test_raising_names_the_argument_and_runs_nothing():
    shop = Shop([RIGHT, INVENTED], on_flag="raise")
    with pytest.raises(HallucinationError, match="/amount"):
        shop.agent.invoke(ASK, THREAD)
    assert (shop.paid, len(shop.history), shop.reports[0].ok) == ([], 1, False)


EDIT = {"type": "edit", "edited_action": {"name": "refund", "args": {**RIGHT, "amount": 100}}}


@pytest.mark.parametrize(
    ("decision", "paid"), [({"type": "approve"}, [129, 219]), (EDIT, [100, 129]), ({"type": "reject"}, [129])]
)
def test_a_person_can_be_asked_in_place_of_refusing(decision, paid):
    shop = Shop([INVENTED, RIGHT], ask_human=True)
    (interrupt,) = shop.agent.invoke(ASK, THREAD)["__interrupt__"]
    (asked,) = interrupt.value["action_requests"]
    assert (asked["args"], "/amount" in asked["description"], shop.paid) == (INVENTED, True, [129])
    shop.resume(**decision)
    assert (sorted(shop.paid), shop.history[-1].text) == (paid, "Thanks!")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("decision", "paid"), [({"type": "approve"}, []), (EDIT, [100]), ({"type": "reject"}, [])]
)
def test_beside_the_applications_own_approvals_only_a_corrected_call_runs(order, decision, paid):
    shop = Shop([INVENTED], others=[HumanInTheLoopMiddleware({"refund": True})], order=order)
    shop.agent.invoke(ASK, THREAD)
    shop.resume(**decision)
    assert (shop.paid, shop.history[-1].text) == (paid, "Thanks!")


@every_way
def test_a_guarded_model_leaves_the_call_in_its_reply_and_says_that_it_must_not_run(run):
    reply = run(guarded(list(calling(RIGHT, INVENTED))), ASK["messages"])
    report = reply.response_metadata["halluguard"]
    assert [call["args"] for call in reply.tool_calls] == [RIGHT, INVENTED]
    assert (report["ok"], list(report["refusals"]), reply.text) == (False, ["call-0-1"], "")
    assert {verdict["action"] for verdict in report["sentences"]} == {"keep"}


@every_way
@pytest.mark.parametrize("arguments", [RIGHT, INVENTED])
def test_a_legacy_function_call_is_checked_too(run, arguments):
    text = json.dumps(arguments)
    pieces = [{"name": "refund", "arguments": text[:9]}, {"name": "", "arguments": text[9:]}]
    script = [AIMessageChunk("", additional_kwargs={"function_call": piece}) for piece in pieces]
    reply = run(guarded(script), ASK["messages"])
    assert reply.additional_kwargs["function_call"] == {"name": "refund", "arguments": text}
    assert list(reply.response_metadata["halluguard"].get("refusals", ())) == ["refund"] * (
        arguments != RIGHT
    )


@every_way
def test_the_callback_and_the_parser_report_a_call(run):
    reports, llm = [], Scripted(script=list(calling(INVENTED)))
    options = {"guard": guarded().guard, "on_report": reports.append}
    run(llm | GuardOutputParser(**options), ASK["messages"], {"callbacks": [GuardCallbackHandler(**options)]})
    assert len(reports) in (2, 4)
    assert all([v.path for v in report.sentences if not v.ok] == ["/amount"] for report in reports)
