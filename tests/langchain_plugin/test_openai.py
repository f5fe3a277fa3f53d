"""The real `ChatOpenAI` through each hook, against llama.cpp."""

from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_model_call
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from halluguard import Guard, Repair
from halluguard.models.generators import Prompt
from halluguard.testing import ScriptedDetector
from langchain_halluguard import (
    GuardCallbackHandler,
    GuardedChatModel,
    GuardMiddleware,
    GuardOutputParser,
    LangChainGenerator,
)
from tests.langchain_fakes import gathered, merged

pytestmark = pytest.mark.model

ASK = [
    SystemMessage("The Kestrel bridge opened in 1932. It is 503 metres long."),
    HumanMessage("Who designed the Kestrel bridge, and what did it cost?"),
]


@pytest.fixture
def llm(llama_url):
    return ChatOpenAI(
        base_url=llama_url,
        api_key="none",
        model="smol",
        temperature=0,
        seed=0,
        max_tokens=40,
        stream_usage=True,
    )


async def test_every_hook_withholds_what_is_flagged(llm):
    guard = Guard(detector=ScriptedDetector(lambda sentence, evidence: 1.0))
    reports, chain = [], ChatPromptTemplate(ASK) | llm
    guarded = GuardedChatModel(llm, guard=guard, on_report=reports.append)
    replies = [guarded.invoke(ASK), merged(guarded.stream(ASK)), merged(await gathered(guarded.astream(ASK)))]
    texts = [
        *(reply.content for reply in replies),
        "".join((chain | GuardOutputParser(guard=guard, on_report=reports.append)).stream({})),
        "".join(GuardCallbackHandler(guard=guard, on_report=reports.append).stream(chain, {})),
    ]
    for text, report in zip(texts, reports, strict=True):
        flagged = [verdict.text for verdict in report.sentences if verdict.status == "flagged"]
        assert (text, report.error) == (report.text, None)
        assert report.sentences
        assert not any(sentence in repr([text, replies]) for sentence in flagged)
    assert all(reply.usage_metadata["output_tokens"] for reply in replies)
    assert replies[0].response_metadata["id"].startswith("chatcmpl")


def test_shars_sends_the_model_back_and_the_usage_adds_up(llm):
    verdicts = iter([1.0])
    detector = ScriptedDetector(lambda sentence, evidence: next(verdicts, 0.0))
    guard = Guard(
        detector=detector,
        on_flag="repair",
        repair=Repair(strategy="temperature", rewrite=False, max_retries=1),
    )
    llm = llm.bind(max_tokens=200, stop=[". "])
    reply = merged(GuardedChatModel(llm, guard=guard).stream(ASK))
    usage = reply.response_metadata["halluguard"]["usage"]
    assert usage["calls"] == 2
    assert (
        reply.usage_metadata["input_tokens"]
        == usage["prompt_tokens"]
        > llm.invoke(ASK).usage_metadata["input_tokens"]
    )


def test_tokens_reach_a_detector_that_reads_them(llm):
    detector = ScriptedDetector()
    detector.needs_logprobs = True
    reply = merged(GuardedChatModel(llm, guard=Guard(detector=detector)).stream(ASK))
    first = detector.batches[0][0]
    assert "".join(token.text for token in first.tokens).strip() == first.text
    assert reply.response_metadata["logprobs"]["content"]


class Bridge(BaseModel):
    is_long: bool | None


def test_structured_output_is_parsed_and_has_a_report(llm):
    result = GuardedChatModel(llm).with_structured_output(Bridge, include_raw=True).invoke(ASK)
    assert isinstance(result["parsed"], Bridge)
    report = result["raw"].response_metadata["halluguard"]
    assert "/is_long" in [verdict["path"] for verdict in report["sentences"]]
    assert isinstance(list(GuardedChatModel(llm).with_structured_output(Bridge).stream(ASK))[-1], Bridge)


def test_a_call_runs_only_if_its_arguments_passed(llm):
    looked_up, reports = [], []

    def bridge_record(bridge_id: Literal["B-17", "B-99"]) -> str:
        """Look up a bridge."""
        looked_up.append(bridge_id)
        return "It opened in 1932."

    @wrap_model_call
    def must_call(request, handler):
        return handler(request.override(tool_choice="required"))

    hook = GuardMiddleware(guard=Guard(reviewer=False), on_report=reports.append)
    hooks = [ModelCallLimitMiddleware(run_limit=1), must_call, hook]
    agent = create_agent(llm, [bridge_record], middleware=hooks)
    reply = agent.invoke({"messages": ["Look up bridge B-17."]})["messages"][1]
    refused = reply.response_metadata["halluguard"].get("refusals", {})
    assert looked_up == [call["args"]["bridge_id"] for call in reply.tool_calls if call["id"] not in refused]
    assert len([verdict for verdict in reports[0].sentences if verdict.path]) == len(reply.tool_calls)


def test_samples_keep_to_their_own_limit_and_not_to_the_response_format(llm):
    llm.model_kwargs["response_format"] = {"type": "json_object"}
    generator = LangChainGenerator(llm.bind(response_format=Bridge))
    replies = generator.sample([Prompt.asking("Describe a river.", temperature=0, max_tokens=4)] * 2)
    assert [(reply.output_tokens, reply.finish) for reply in replies] == [(4, "length")] * 2
    assert not any(reply.text.startswith("{") for reply in replies)


def test_halluse_probes_the_wrapped_model(llm):
    guard = Guard(detector="halluse", threshold=0.5)
    reply = GuardedChatModel(llm, guard=guard, max_tokens=10, redact=False).invoke(
        "What is the capital of France?"
    )
    report = reply.response_metadata["halluguard"]
    assert (report["error"], report["risk"] is None) == (None, False)
    assert report["usage"]["calls"] > 1
    assert reply.usage_metadata["input_tokens"] > report["usage"]["prompt_tokens"] > 0
