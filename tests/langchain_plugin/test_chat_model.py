import asyncio
import itertools
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.documents import Document
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnableLambda

from halluguard import Guard, HallucinationError, HalluguardError
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardedChatModel
from tests.langchain_fakes import (
    ANSWER,
    ASK,
    CALL,
    SHOWN,
    USAGE,
    WAYS,
    Scripted,
    every_way,
    gathered,
    guarded,
    merged,
    policy,
    use_the_tool,
)
from tests.waiting import PATIENCE


@every_way
@pytest.mark.parametrize("streams", [True, False])
def test_the_bad_sentence_goes_and_the_rest_of_the_message_stays(run, streams):
    reply = run(guarded(inner=Scripted(disable_streaming=not streams)), ASK)
    report = reply.response_metadata.pop("halluguard")
    assert reply.content == report["text"] == SHOWN
    assert [s["status"] for s in report["sentences"]] == ["supported", "flagged", "supported"]
    assert (reply.id, reply.usage_metadata) == ("reply-1", USAGE)
    assert reply.response_metadata == {"model_name": "m", "finish_reason": "stop"}
    assert "ZEBRA" not in repr([reply, report])


@every_way
def test_a_good_reply_keeps_its_log_probabilities(run):
    reply, raw = run(guarded(SHOWN), ASK), Scripted(script=SHOWN).invoke(ASK)
    assert reply.response_metadata.pop("halluguard")["ok"]
    assert (reply.content, reply.response_metadata) == (raw.content, raw.response_metadata)
    assert reply.additional_kwargs == raw.additional_kwargs


@pytest.mark.parametrize(
    "inner", [Scripted(), Scripted().bind(x=1), Scripted().with_retry(), Scripted().with_config(tags=["a"])]
)
async def test_no_event_or_callback_holds_withheld_text(inner):
    heard = []

    class Listener(BaseCallbackHandler):
        def on_llm_new_token(self, token, **kwargs):
            heard.append((token, kwargs))

        def on_llm_end(self, response, **kwargs):
            heard.append(response)

    llm = guarded(inner=inner)
    config = {"callbacks": [Listener()]}
    for chain in (llm, RunnableLambda(lambda x: x) | llm | StrOutputParser(), RunnableLambda(llm.invoke)):
        events = await gathered(chain.astream_events(ASK, config))
        assert (
            "".join(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream") == SHOWN
        )
        heard += [events, list(chain.stream(ASK, config)), await chain.ainvoke(ASK, config)]
    assert "ZEBRA" not in repr(heard)


@every_way
def test_a_handler_from_a_with_block_hears_one_run(run):
    with get_usage_metadata_callback() as inner_only:
        run(Scripted(), ASK)
    with get_usage_metadata_callback() as wrapped:
        run(guarded(), ASK)
    assert wrapped.usage_metadata["m"] == inner_only.usage_metadata["m"]


async def test_an_agent_is_checked_against_its_tool_results_and_leaks_nothing():
    llm = guarded(use_the_tool)
    agent = create_agent(llm, [policy])
    ask, modes = {"messages": [HumanMessage("I was promised 90 days.")]}, ["messages", "updates", "values"]
    for events in (
        list(agent.stream(ask, stream_mode=modes)),
        await gathered(agent.astream(ask, stream_mode=modes)),
    ):
        assert events[-1][1]["messages"][-1].content == SHOWN
        assert "ZEBRA" not in repr(events)
    (passage,) = llm.guard.detector.evidence[-1].passages
    assert (passage.text, passage.metadata) == (
        '{"days": 30}',
        {"tool": "policy", "arguments": {"item": "sofa"}},
    )


@every_way
@pytest.mark.parametrize(("text", "shown"), [("", ""), ("The fee is ZEBRA dollars.", ""), (ANSWER, SHOWN)])
def test_a_tool_call_is_untouched_and_gets_no_fallback(run, text, shown):
    reply = run(guarded([AIMessageChunk(text), AIMessageChunk("", tool_call_chunks=[CALL])]), ASK)
    report = reply.response_metadata["halluguard"]
    assert (reply.content, report["text"], report["abstained"]) == (shown, shown, False)
    assert [(call["id"], call["args"]) for call in reply.tool_calls] == [("call-1", {"item": "sofa"})]
    assert report["sentences"][-1]["status"] == "passed_through"


@every_way
def test_policies(run):
    assert run(guarded("The fee is ZEBRA dollars.", fallback="Ask us."), ASK).content == "Ask us."
    assert run(guarded(on_flag="report"), ASK).content == ANSWER
    with pytest.raises(HallucinationError):
        run(guarded(on_flag="raise"), ASK)


@every_way
def test_a_bare_question_has_no_evidence_so_nothing_passes(run):
    reply = run(guarded(SHOWN), "What are the terms?")
    assert "30" not in reply.content
    assert {s["status"] for s in reply.response_metadata["halluguard"]["sentences"]} == {"unchecked"}


THINKING = {"type": "thinking", "thinking": "ZEBRA, maybe.", "signature": "sig", "index": 0}


@every_way
def test_reasoning_and_blocks_come_out_as_they_went_in(run):
    blocks = [
        THINKING,
        {"type": "text", "text": "Returns take 30 days. Deliv", "index": 1, "citations": [{"source": "a"}]},
        {"type": "text", "text": "ery is free. ", "index": 1},
        {"type": "server_tool_use", "id": "s", "index": 2},
        {"type": "text", "text": "Pens are blue.", "index": 3},
    ]
    script = [AIMessageChunk([block]) for block in blocks]
    assert run(guarded(script), ASK).content == merged(script).content


@settings(max_examples=40)
@given(st.sets(st.integers(1, len(ANSWER) - 1), max_size=8), st.sampled_from(["invoke", "stream", "astream"]))
def test_any_chunking_of_blocks_gives_the_same_reply(cuts, way):
    edges = [0, *sorted(cuts), len(ANSWER)]
    texts = [ANSWER[start:end] for start, end in itertools.pairwise(edges)]
    blocks = [{"type": "text", "text": text, "index": 1, "logprobs": [text]} for text in texts]
    thinking, text = WAYS[way](
        guarded([AIMessageChunk([block]) for block in [THINKING, *blocks]]), ASK
    ).content
    assert (thinking, text["text"], text["index"]) == (THINKING, SHOWN, 1)
    assert "ZEBRA" not in "".join(text.get("logprobs", []))


CONDENSE = [
    ("system", "Given the chat history, formulate a standalone question. Do NOT answer it."),
    ("human", "Do you sell the Oslo sofa?"),
    ("ai", "Yes."),
    ("human", "And its warranty?"),
]


@every_way
@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        ("Oslo sofa warranty length", True),
        ("What is the warranty of the Oslo sofa?", True),
        ("The Oslo sofa has a long warranty.", False),
        ("The Oslo sofa has a warranty of 5 years", False),
        ("Its warranty is handled by Allianz", False),
    ],
)
def test_a_condensed_query_passes_and_an_answer_in_its_place_does_not(run, reply, passes):
    llm = GuardedChatModel(Scripted(script=reply), guard=Guard(detector=ScriptedDetector("warranty")))
    assert (run(llm, CONDENSE).content == reply) == passes


@every_way
def test_a_fallback_model_is_guarded_inside_or_outside(run):
    broken, spare = Scripted(script=lambda *_, **__: 1 / 0), Scripted(script=lambda *_, **__: ANSWER)
    for llm in (guarded(inner=broken.with_fallbacks([spare])), guarded(inner=broken).with_fallbacks([spare])):
        assert run(llm, ASK).content == run(llm.bind_tools([policy]), ASK).content == SHOWN


@every_way
def test_the_whole_report_must_be_asked_for(run):
    reports = []
    llm = GuardedChatModel(Scripted(), guard=guarded().guard, on_report=reports.append)
    flagged = run(llm, ASK).response_metadata["halluguard"]["sentences"][1]
    assert (flagged["text"], flagged["risk"], flagged["action"]) == ("", 1.0, "drop")
    assert reports[0].answer[flagged["start"] : flagged["end"]] == "The fee is ZEBRA dollars."
    assert run(guarded(redact=False), ASK).response_metadata["halluguard"] == reports[0].to_dict()


async def test_cached_replies_are_checked_again_even_while_something_listens():
    replies = iter([ANSWER])
    llm = GuardedChatModel(
        Scripted(script=lambda _: next(replies)), guard=guarded().guard, cache=InMemoryCache()
    )
    assert llm.invoke(ASK).content == llm.invoke(ASK).content == SHOWN
    events = await gathered(RunnableLambda(llm.ainvoke).astream_events(ASK))
    assert events[-1]["data"]["output"].content == SHOWN
    assert len(llm.guard.detector.evidence) == 3


def test_a_providers_options_reach_the_inner_model_or_are_warned_of():
    inner = Scripted(script=lambda _, max_tokens: f"The limit is {max_tokens}.")
    with pytest.warns(UserWarning, match="api_key"):
        llm = GuardedChatModel(inner, guard=guarded().guard, max_tokens=9, api_key="k")
    assert llm.invoke(ASK).content == "The limit is 9."


def test_tools_bind_to_a_model_that_is_already_bound():
    llm = guarded(inner=Scripted(script=use_the_tool).bind(x=1).with_retry()).bind_tools([policy])
    assert llm.invoke([*ASK, ToolMessage("30", tool_call_id="c")]).content == SHOWN


@every_way
def test_a_call_names_its_evidence_or_skips_the_guard(run):
    llm = guarded(lambda _, **kwargs: ANSWER if not kwargs else "The settings reached the model.")
    chain = ChatPromptTemplate([("human", "{question}")]) | llm
    named = {"configurable": {"halluguard": {"context": [Document("Named.")]}}}
    for model, ask in ((llm, ASK), (chain, {"question": "Why?"})):
        assert run(model, ask, named).content == SHOWN
        assert [p.text for p in llm.guard.detector.evidence[-1].passages] == ["Named."]
        skipped = run(model, ask, {"configurable": {"halluguard": {"skip": True}}})
        assert (skipped.content, "halluguard" in skipped.response_metadata) == (ANSWER, False)
    assert run(llm.bind(halluguard={"skip": True}), ASK).content == ANSWER
    assert "30" not in run(llm.bind(halluguard={"context": None}), ASK).content


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
async def test_version_3_events_are_guarded_and_read_the_config():
    llm, skip = guarded(), {"configurable": {"halluguard": {"skip": True}}}
    assert "".join(llm.stream_events(ASK, version="v3").text) == SHOWN
    assert "ZEBRA" not in repr(list(llm.stream_events(ASK, version="v3")))
    assert "".join(llm.stream_events(ASK, skip, version="v3").text) == ANSWER
    assert await (await llm.astream_events(ASK, skip, version="v3")).text == ANSWER


@pytest.mark.parametrize("wrong", [False, {"contxt": "a"}, {"skip": "no"}, {"context": 5}])
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(HalluguardError):
        guarded().invoke(ASK, {"configurable": {"halluguard": wrong}})


def test_wrong_models_are_refused():
    with pytest.raises(HalluguardError, match="chat model"):
        GuardedChatModel("gpt-4o")
    with pytest.raises(HalluguardError, match="Wrap the chat model itself"):
        guarded(inner=Scripted() | StrOutputParser()).invoke(ASK)


def test_configurable_fields_reach_the_inner_model():
    llm = guarded(inner=Scripted().configurable_fields(script=ConfigurableField("script")))
    assert llm.invoke(ASK, {"configurable": {"script": "Pens are blue."}}).content == "Pens are blue."


def test_a_cache_never_gives_one_guards_reply_to_another():
    set_llm_cache(InMemoryCache())
    try:
        assert [guarded(on_flag=policy).invoke(ASK).content for policy in ("report", "drop")] == [
            ANSWER,
            SHOWN,
        ]
    finally:
        set_llm_cache(None)


def test_history_and_attachments_are_evidence_but_artifacts_are_not():
    llm = guarded(on_flag="report")
    attached = HumanMessage([{"type": "text-plain", "text": "Attached.", "mime_type": "text/plain"}, "Why?"])
    result = ToolMessage("Seen.", tool_call_id="c", artifact="Unseen.")
    llm.invoke([attached, llm.invoke(ASK), AIMessage("Never checked."), result])
    found = [p.text for p in llm.guard.detector.evidence[-1].passages]
    assert found == ["Attached.", "Returns take 30 days.\nDelivery is free.", "Seen."]


async def test_concurrent_calls_keep_their_own_evidence():
    detector = ScriptedDetector(lambda sentence, evidence: float(sentence.text != evidence.passages[0].text))
    llm = GuardedChatModel(Scripted(script=lambda messages: messages[0].text), guard=Guard(detector=detector))
    facts = [f"The fee is {n} euros." for n in range(16)]
    replies = await asyncio.gather(*(gathered(llm.astream([SystemMessage(fact)])) for fact in facts))
    assert [merged(reply).content for reply in replies] == facts


def test_reasoning_and_checked_text_flow_before_the_reply_ends_and_leaving_closes_the_model():
    thought, spoke, closed = threading.Event(), threading.Event(), threading.Event()

    def script(_):
        try:
            yield AIMessageChunk([THINKING])
            assert thought.wait(PATIENCE)
            yield AIMessageChunk("Returns take 30 days. Delivery is free. And")
            assert spoke.wait(PATIENCE)
            while True:
                yield AIMessageChunk(" more")
        finally:
            closed.set()

    stream = guarded(script).stream(ASK)
    assert next(stream).content == [THINKING]
    thought.set()
    assert next(stream).text.startswith("Returns take 30 days.")
    spoke.set()
    stream.close()
    assert closed.wait(PATIENCE)


@every_way
def test_the_models_error_reaches_the_caller(run):
    def script(_):
        yield AIMessageChunk("The fee is")
        raise ConnectionError("cut")

    with pytest.raises(ConnectionError):
        run(guarded(script), ASK)


def test_only_the_middleware_needs_more_than_langchain_core():
    program = """
import sys
sys.modules["langchain"] = sys.modules["langgraph"] = None
from langchain_halluguard import *
from langchain_halluguard import GuardMiddleware
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.strip().endswith('pip install ".[agents]"')


@every_way
@pytest.mark.parametrize("field", ["model_output", "raw_model_response", "created_text"])
def test_a_field_that_only_sounds_harmless_does_not_carry_the_raw_text(run, field):
    chunk = AIMessageChunk(ANSWER, response_metadata={field: ANSWER, "modelVersion": "2"})
    reply = run(guarded([chunk]), ASK)
    assert "ZEBRA" not in repr(reply)
    assert reply.response_metadata["modelVersion"] == "2"


def test_tokens_are_counted_as_the_inner_model_counts_them():
    inner = Scripted(custom_get_token_ids=lambda text: list(text.encode()))
    llm = guarded(inner=inner.bind(seed=1))
    assert (llm.get_token_ids("ab"), llm.get_num_tokens("abc")) == ([97, 98], 3)
    assert llm.get_num_tokens_from_messages(ASK) == inner.get_num_tokens_from_messages(ASK)
