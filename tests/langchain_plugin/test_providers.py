"""Each provider's real LangChain client, through the guard, against a mock with the provider's rules."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from pydantic import BaseModel

from halluguard import Guard
from halluguard.models.generators import Prompt
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardedChatModel, GuardMiddleware, LangChainGenerator
from tests.langchain_fakes import ASK, SHOWN, gathered, merged, policy
from tests.providers import Anthropic, Bedrock, ChatCompletions, Gemini, Ollama, Responses, Says
from tests.providers.server import require

pytestmark = pytest.mark.filterwarnings("ignore:.*structured output.*thinking")

GOOD, BAD, FREE = "Returns take 30 days.", "The fee is ZEBRA dollars.", "Delivery is free."
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
AWS = {"region_name": "us-east-1", "aws_access_key_id": "none", "aws_secret_access_key": "none"}
CLIENTS = {
    ChatCompletions: lambda url, **more: ChatOpenAI(model="gpt-5", base_url=f"{url}/v1", api_key="k", **more),
    Responses: lambda url, **more: CLIENTS[ChatCompletions](url, use_responses_api=True, **more),
    Anthropic: lambda url, **more: ChatAnthropic(
        model="claude-sonnet-4-5", base_url=url, api_key="k", max_tokens=2000, **THINKING, **more
    ),
    Gemini: lambda url, **more: ChatGoogleGenerativeAI(
        model="gemini-3-flash", base_url=url, api_key="k", **more
    ),
    Bedrock: lambda url, **more: ChatBedrockConverse(
        model="anthropic.claude-sonnet-4-5-20250929-v1:0",
        endpoint_url=url,
        additional_model_request_fields=THINKING,
        **AWS,
        **more,
    ),
    Ollama: lambda url, **more: ChatOllama(model="qwen3", base_url=url, reasoning=True, **more),
}
WAYS = {
    "whole": lambda llm, ask: llm.invoke(ask),
    "streamed": lambda llm, ask: merged(llm.stream(ask)),
}
whole_and_streamed = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)
every_provider = pytest.mark.parametrize("provider", CLIENTS)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def guarded(server, detector=None, **options):
    guard = Guard(detector=detector or ScriptedDetector("ZEBRA"), fallback="Ask us.")
    return GuardedChatModel(CLIENTS[type(server)](server.url, **options), guard=guard)


def turn_two(run, llm, server, reply):
    """Send the edited reply back, and give the request that the provider accepted."""
    results = [ToolMessage("30", tool_call_id=call["id"]) for call in reply.tool_calls]
    assert run(llm, [*ASK, reply, *(results or [HumanMessage("And then?")])]).text == FREE
    assert not server.refused
    assert "ZEBRA" not in repr([reply, server.requests])
    return json.dumps(server.requests[-1])


@every_provider
@whole_and_streamed
@pytest.mark.parametrize(
    ("says", "shown"),
    [
        (Says(GOOD, BAD, FREE, thinks=True), SHOWN),
        (Says(BAD, GOOD, BAD.upper(), thinks=True, cites=True), GOOD),
        (Says(BAD, thinks=True), "Ask us."),
        (Says(preamble=BAD, thinks=True, call=("policy", {"item": "sofa"})), ""),
    ],
    ids=["the middle", "both ends", "everything", "before a call"],
)
def test_the_provider_accepts_turn_two_after_text_was_withheld(provider, run, says, shown):
    with provider(says, Says(FREE)) as server:
        llm = guarded(server).bind_tools([policy])
        reply = run(llm, ASK)
        assert (reply.text, bool(reply.tool_calls)) == (shown, bool(says.call))
        assert shown in turn_two(run, llm, server, reply)


@pytest.mark.parametrize("provider", [Responses, Anthropic, Gemini])
def test_so_it_does_for_an_async_stream_of_standard_blocks(provider):
    def run(llm, ask):
        return merged(asyncio.run(gathered(llm.astream(ask))))

    with provider(Says(GOOD, BAD, FREE, thinks=True), Says(FREE)) as server:
        reply = run(guarded(server, output_version="v1").bind_tools([policy]), ASK)
        assert SHOWN in turn_two(
            run, guarded(server, output_version="v1").bind_tools([policy]), server, reply
        )


@every_provider
@whole_and_streamed
def test_a_reply_that_passes_is_what_the_client_alone_gives(provider, run):
    says = Says(GOOD, FREE, thinks=True, preamble="It is so.", cites=True)
    with provider(says) as one, provider(says) as other:
        reply = run(guarded(one).bind_tools([policy]), ASK)
        raw = run(guarded(other).inner.bind_tools([policy]), ASK)
    assert (reply.content, reply.additional_kwargs) == (raw.content, raw.additional_kwargs)
    assert reply.response_metadata.keys() - {"halluguard"} == raw.response_metadata.keys()
    assert reply.usage_metadata == raw.usage_metadata


ORDER = [("system", "Order W-1042 cost $129."), ("human", "What about my order?")]
PLAIN = {Anthropic: {"thinking": None}, Bedrock: {"additional_model_request_fields": None}}


class Order(BaseModel):
    """An order and its price."""

    order_id: str
    amount: float | None


@every_provider
@pytest.mark.parametrize("streams", [False, True])
def test_the_provider_accepts_the_error_for_a_stopped_call(provider, streams):
    paid = []

    def refund(order_id: str, amount: float) -> None:
        """Pay money back."""
        paid.append(amount)

    wrong, right = ({"order_id": "W-1042", "amount": amount} for amount in (4711, 129))
    script = [Says(thinks=True, call=("refund", arguments)) for arguments in (wrong, right)]
    with provider(*script, Says(FREE)) as server:
        llm = guarded(server)
        agent = create_agent(llm.inner, [refund], middleware=[GuardMiddleware(guard=llm.guard)])
        list(agent.stream({"messages": ORDER}, stream_mode="messages" if streams else "values"))
    assert (paid, server.refused, len(server.requests)) == ([129], [], 3)
    assert "was not run" in json.dumps(server.requests[1])


@every_provider
@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_a_withheld_field_is_in_no_copy_of_the_output(provider, streams, method):
    written = {"order_id": "W-1042", "amount": 4711}
    says = Says(json.dumps(written)) if method == "json_schema" else Says(call=("Order", written))
    with provider(says) as server:
        llm = guarded(server)
        llm = GuardedChatModel(llm.inner.model_copy(update=PLAIN.get(provider, {})), guard=llm.guard)
        chain = llm.with_structured_output(Order, method=method, include_raw=True)
        parts = list(chain.stream(ORDER)) if streams else [chain.invoke(ORDER)]
    assert [part["parsed"] for part in parts if "parsed" in part][-1] == Order(order_id="W-1042", amount=None)
    assert "4711" not in repr(parts)


def cited(reply):
    """Which text cites which source, however the provider says so."""
    for block in reply.content:
        for each in block.get("citations", ()):
            yield block["text"].strip(), each.get("title") or each["cited_text"]
        for each in block.get("annotations", ()):
            yield block["text"][each["start_index"] : each["end_index"]], each["title"]
    grounding = reply.response_metadata.get("grounding_metadata", {})
    for each in grounding.get("grounding_supports", ()):
        text = reply.text.encode()[each["segment"]["start_index"] : each["segment"]["end_index"]].decode()
        yield (
            text,
            grounding["grounding_chunks"][each["grounding_chunk_indices"][0]]["retrieved_context"]["title"],
        )


@pytest.mark.parametrize("provider", [Responses, Anthropic, Gemini, Bedrock])
@whole_and_streamed
def test_each_kept_sentence_has_its_own_citation(provider, run):
    with provider(Says("A café is ZEBRA.", GOOD, BAD, FREE, thinks=True, cites=True)) as server:
        reply = run(guarded(server).bind_tools([policy]), ASK)
    assert list(cited(reply)) == [(GOOD, "source 1"), (FREE, "source 3")]


SEARCHES = {
    Responses: {"type": "file_search", "vector_store_ids": ["vs_1"]},
    Anthropic: {"type": "web_fetch_20250910", "name": "web_fetch"},
    Gemini: {"file_search": {"file_search_store_names": ["terms"]}},
}


@pytest.mark.parametrize("provider", SEARCHES)
@whole_and_streamed
def test_what_the_providers_own_tool_found_is_evidence(provider, run):
    def unsupported(sentence, evidence):
        return float(all(sentence.text not in passage.text for passage in evidence.passages))

    says = Says("Pens are blue.", BAD, preamble=GOOD, found="Pens are blue.", thinks=True)
    with provider(says, Says(FREE)) as server:
        llm = guarded(server, ScriptedDetector(unsupported)).bind_tools([SEARCHES[provider]])
        reply = run(llm, ASK)
        texts = [block["text"] for block in reply.content if block["type"] == "text"]
        assert texts == ([f"{GOOD} Pens are blue."] if provider is Gemini else [GOOD, "Pens are blue."])
        assert provider is not Anthropic or reply.response_metadata["container"]["id"] == "container_1"
        turn_two(run, llm, server, reply)


@whole_and_streamed
def test_the_stored_copy_of_an_edited_response_is_not_continued(run):
    with Responses(Says(GOOD), Says(GOOD, BAD, thinks=True), Says(FREE)) as server:
        llm, history = guarded(server, use_previous_response_id=True), list(ASK)
        for _ in range(3):
            history += [run(llm, history), HumanMessage("And then?")]
    assert [request.get("previous_response_id") for request in server.requests] == [None, "resp_1", "resp_1"]
    assert "ZEBRA" not in repr(server.contexts)


@every_provider
def test_the_model_reviews_with_only_settings_that_it_takes(provider):
    detector = ScriptedDetector("Delivery", "ZEBRA")
    detector.review_threshold = 0.1
    with provider(Says(GOOD, BAD, FREE, thinks=True)) as server:
        llm = guarded(server, detector)
        assert llm.bind_tools([policy]).invoke(ASK, stop=["STOPWORD"]).text == SHOWN
        probe = Prompt.asking("Why?", temperature=0.7, max_tokens=20)
        assert LangChainGenerator(llm).sample([probe])[0].text.startswith(GOOD)
    assert (len(server.reviews), server.refused) == (2, [])
    assert not any(word in repr(server.reviews) for word in ("STOPWORD", "returns policy"))


def test_an_azure_deployment_may_be_a_model_that_reasons():
    with ChatCompletions(Says(GOOD)) as server:
        llm = AzureChatOpenAI(
            azure_endpoint=server.url, azure_deployment="chat", api_version="1", api_key="k"
        )
        (reply,) = LangChainGenerator(llm).sample([Prompt.asking("Why?", temperature=0.0, max_tokens=20)])
    assert (reply.text, server.refused) == (GOOD, [])


@pytest.mark.parametrize(("known", "limit"), [([], None), (["max_tokens"], 20)], ids=["neither", "the old"])
def test_the_limit_goes_by_a_name_that_the_server_takes(known, limit):
    refused = {"max_tokens", "max_completion_tokens"} - set(known)
    with ChatCompletions(Says(GOOD)) as server:
        server.check = lambda _, body: require(
            not refused & set(body), f"Unrecognized: {refused & set(body)}"
        )
        llm = ChatOpenAI(model="gpt-4o", base_url=f"{server.url}/v1", api_key="k")
        replies = LangChainGenerator(llm).sample([Prompt.asking("Why?", max_tokens=20)] * 4)
    assert [reply.text for reply in replies] == [GOOD] * 4
    assert [body.get("max_tokens") for body in server.requests] == [limit] * 4


def test_a_setting_that_the_model_refuses_is_sent_only_once():
    with Anthropic(Says(GOOD)) as server:
        llm = ChatAnthropic(model="claude-latest", base_url=server.url, api_key="k")
        for _ in range(2):
            assert LangChainGenerator(llm).sample([Prompt.asking("Why?", temperature=0.0)])[0].text == GOOD
    assert server.refused == ["`temperature` is deprecated for this model."]


def test_an_attached_text_file_is_evidence_and_one_that_cannot_be_read_is_noted():
    files = [
        {"type": "file", "mime_type": "text/plain", "base64": "UGVucyBhcmUgYmx1ZS4="},
        {"type": "image", "mime_type": "image/png", "base64": "AAAA"},
    ]
    with Anthropic(Says(GOOD)) as server:
        llm = guarded(server)
        reply = llm.invoke(
            [SystemMessage("Be brief."), HumanMessage([*files, {"type": "text", "text": "Why?"}])]
        )
    assert "Pens are blue." in [passage.text for passage in llm.guard.detector.evidence[-1].passages]
    assert "image" in reply.response_metadata["halluguard"]["notes"][0]
