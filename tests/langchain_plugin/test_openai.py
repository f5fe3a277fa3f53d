"""The real `ChatOpenAI` through each hook, against llama.cpp."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from halluguard import Guard, Repair
from halluguard.models.generators import Prompt
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardCallbackHandler, GuardedChatModel, GuardOutputParser, LangChainGenerator
from tests.langchain_fakes import gathered, merged
from tests.servers import DICTATED, FIRST, ROOM, SECOND, grammar

pytestmark = pytest.mark.model

ASK = [
    SystemMessage("The Kestrel bridge opened in 1932. It is 503 metres long."),
    HumanMessage("Who designed the Kestrel bridge, and what did it cost?"),
]


@pytest.fixture
def llm(llama_url):
    return ChatOpenAI(base_url=llama_url, api_key="none", model="smol", max_tokens=ROOM, stream_usage=True)


async def test_every_hook_withholds_what_is_flagged(llm):
    guard = Guard(detector=ScriptedDetector(SECOND))
    reports, chain = [], ChatPromptTemplate(ASK) | llm
    guarded = GuardedChatModel(llm, guard=guard, on_report=reports.append)
    replies = [guarded.invoke(ASK), merged(guarded.stream(ASK)), merged(await gathered(guarded.astream(ASK)))]
    texts = [
        *(reply.content for reply in replies),
        "".join((chain | GuardOutputParser(guard=guard, on_report=reports.append)).stream({})),
        "".join(GuardCallbackHandler(guard=guard, on_report=reports.append).stream(chain, {})),
    ]
    assert texts == [report.text for report in reports] == [FIRST] * 5
    assert [report.answer for report in reports] == [DICTATED] * 5
    assert SECOND not in repr(replies)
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
    llm.max_tokens = 200  # the schema lets it write a few dozen spaces
    result = GuardedChatModel(llm).with_structured_output(Bridge, include_raw=True).invoke(ASK)
    assert isinstance(result["parsed"], Bridge)
    report = result["raw"].response_metadata["halluguard"]
    assert "/is_long" in [verdict["path"] for verdict in report["sentences"]]
    assert isinstance(list(GuardedChatModel(llm).with_structured_output(Bridge).stream(ASK))[-1], Bridge)


def test_samples_keep_to_their_own_limit_and_not_to_the_response_format(llm):
    llm.model_kwargs["response_format"] = {"type": "json_object"}
    generator = LangChainGenerator(llm.bind(response_format=Bridge))
    replies = generator.sample([Prompt.asking("Describe a river.", temperature=0, max_tokens=4)] * 2)
    assert [(reply.output_tokens, reply.finish) for reply in replies] == [(4, "length")] * 2
    assert all(reply.text and DICTATED.startswith(reply.text) for reply in replies)


def test_halluse_probes_the_wrapped_model(llm):
    guard = Guard(detector="halluse", threshold=0.5)
    llm.extra_body = {"grammar": grammar("Rome is in Italy.")}
    reply = GuardedChatModel(llm, guard=guard).invoke("Where is Rome?")
    report = reply.response_metadata["halluguard"]
    assert report["error"] is None
    assert report["usage"]["calls"] > 1
    assert reply.usage_metadata["input_tokens"] > report["usage"]["prompt_tokens"] > 0
