"""The wrapped model as the reviewer: which model is asked, through which client, and with what."""

import asyncio

import pytest
from langchain.chat_models import init_chat_model
from langchain_openai import ChatOpenAI

from halluguard import Guard
from halluguard.testing import ScriptedDetector, ScriptedReviewer, is_review
from langchain_halluguard import GuardedChatModel
from tests.langchain_fakes import ANSWER, ASK, SHOWN, Scripted
from tests.langchain_plugin.test_structured import LEFT, NOTE, WRONG, Dose
from tests.providers import ChatCompletions, Responses, Says


def reviewed(model):
    """The detector doubts the bad sentence, but only a review withholds it."""
    detector = ScriptedDetector({"ZEBRA": 0.2})
    detector.review_threshold = 0.1
    return GuardedChatModel(model, guard=Guard(detector=detector))


def reviewing(reply):
    return Scripted(script=lambda messages, **_: reply(messages) if is_review(messages) else ANSWER)


def test_a_review_joins_no_stored_conversation_and_takes_no_format():
    extra = {"guided_json": {"type": "object"}, "top_k": 5}
    with Responses(Says(ANSWER)) as server:
        model = ChatOpenAI(model="gpt-5", base_url=server.url, api_key="k", use_responses_api=True)
        assert reviewed(model).invoke(ASK, conversation="conv_1", extra_body=extra).text == SHOWN
    assert {"conversation", "guided_json"} <= server.requests[0].keys()
    assert [review.keys() & {"conversation", *extra} for review in server.reviews] == [{"top_k"}] * 2


def test_an_async_call_is_reviewed_through_the_async_client():
    async def key():
        return "k"

    with ChatCompletions(Says(ANSWER)) as server:
        llm = reviewed(ChatOpenAI(model="gpt-5", base_url=server.url, api_key=key))
        assert asyncio.run(llm.ainvoke(ASK)).text == SHOWN


@pytest.mark.parametrize("able", [True, False])
def test_a_fallback_model_earns_its_own_trust(able):
    def approves(_):
        return "".join(f'{{"id": {number}, "verdict": "supported"}}' for number in range(1, 11))

    honest = ScriptedReviewer("ZEBRA").reply
    first = reviewing(honest)
    llm = reviewed(first.with_fallbacks([reviewing(honest if able else approves)]))
    assert llm.invoke(ASK).text == SHOWN
    first.script = lambda *_, **__: 1 / 0
    report = llm.invoke(ASK).response_metadata["halluguard"]
    assert (report["sentences"][1]["reviewed"], bool(report["notes"])) == (able, not able)


def test_each_model_that_the_config_chooses_earns_its_own_trust_and_has_its_fields_checked():
    with ChatCompletions(Says(ANSWER), Says(ANSWER), Says(call=("Dose", WRONG))) as server:
        llm = reviewed(init_chat_model(model_provider="openai", base_url=server.url, api_key="k"))
        for name in ("gpt-4o", "gpt-4o-mini"):
            assert llm.invoke(ASK, config := {"configurable": {"model": name}}).text == SHOWN
        assert [review["model"] for review in server.reviews] == ["gpt-4o"] * 2 + ["gpt-4o-mini"] * 2
        server.reviewer = ScriptedReviewer("4711")
        assert llm.with_structured_output(Dose, method="function_calling").invoke(NOTE, config) == Dose(
            **LEFT
        )
