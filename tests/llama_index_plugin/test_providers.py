"""Each provider's real LlamaIndex client, against a loopback mock that refuses what the provider would."""

import asyncio
import gc
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from llama_index.core.callbacks import CallbackManager, LlamaDebugHandler
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import FunctionTool
from llama_index.llms.anthropic import Anthropic
from llama_index.llms.bedrock_converse import BedrockConverse
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai import OpenAI, OpenAIResponses
from llama_index.llms.openai_like import OpenAILike
from pydantic import BaseModel

from halluguard import Guard
from halluguard.models.generators import Chunk, Prompt
from halluguard.testing import ScriptedDetector
from llama_index_halluguard import GuardedLLM, GuardedQueryEngine, LlamaIndexGenerator
from tests import providers
from tests.llama_index_fakes import DELIVERY, RETURNS, SHOWN, query_engine, quoting_guard
from tests.providers import Says
from tests.providers.server import require
from tests.waiting import PATIENCE

BAD = "Sofas cost ZEBRA dollars."
ASKED = [ChatMessage(SHOWN, role="system"), ChatMessage("What are the terms of order A-1042?")]
THINKING = {"type": "enabled", "budget_tokens": 1024}


def gemini(url):
    """Its client needs an older `google-genai` than LangChain's does, so the dev extra leaves it out."""
    client = pytest.importorskip("llama_index.llms.google_genai").GoogleGenAI
    limits = {"max_tokens": 4096, "context_window": 8192, "max_retries": 0}
    return client("gemini-3-flash", api_key="none", http_options={"base_url": url}, **limits)


def bedrock(url):
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none", "region_name": "us-east-1"}
    model = "anthropic.claude-sonnet-4-5-20250929-v1:0"
    return BedrockConverse(model, 1, 4096, endpoint_url=url, thinking=THINKING, max_retries=1, **keys)


CLIENTS = {
    "chat": (providers.ChatCompletions, lambda url: OpenAI("gpt-5", api_base=f"{url}/v1", api_key="none")),
    "responses": (
        providers.Responses,
        lambda url: OpenAIResponses("gpt-5", api_base=f"{url}/v1", api_key="none"),
    ),
    "anthropic": (
        providers.Anthropic,
        lambda url: Anthropic("claude-opus-4-7", 1, 4096, url, api_key="none", thinking_dict=THINKING),
    ),
    "gemini": (providers.Gemini, gemini),
    "bedrock": (providers.Bedrock, bedrock),
    "ollama": (providers.Ollama, lambda url: Ollama("qwen3", url, thinking=True)),
}


@pytest.fixture
def serve(request):
    """Starts a provider's mock, and gives it with a client. No request to it may be refused."""

    def start(name, *script):
        mock, client = CLIENTS[name]
        server = mock(*script).__enter__()
        request.addfinalizer(server.__exit__)
        servers.append(server)
        return server, client(server.url)

    servers = []
    yield start
    assert [reason for server in servers for reason in server.refused] == []


def terms(order_id: str) -> str:
    """The terms of an order."""
    return SHOWN


def ask(llm, messages, streams):
    """The last part of the reply, which must be free of the planted sentence, as all before it."""
    tools = [FunctionTool.from_defaults(terms)]
    if streams:
        parts = list(llm.stream_chat_with_tools(tools, chat_history=list(messages)))
    else:
        parts = [llm.chat_with_tools(tools, chat_history=list(messages))]
    assert "ZEBRA" not in repr(parts)
    return parts[-1]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("name", CLIENTS)
class TestTwoTurns:
    def test_after_a_withheld_sentence(self, serve, name, streams):
        server, llm = serve(name, Says(RETURNS, BAD, DELIVERY, thinks=True), Says(RETURNS))
        llm = GuardedLLM(llm, guard=quoting_guard())
        first = ask(llm, ASKED, streams).message
        assert first.content == SHOWN
        assert ask(llm, [*ASKED, first, ChatMessage("Again?")], streams).message.content == RETURNS
        sent = json.dumps(server.requests[1])
        assert "ZEBRA" not in sent
        assert "halluguard" not in sent

    @pytest.mark.parametrize("order_id", ["A-1042", "B-7781"])
    def test_after_a_withheld_preamble_and_a_call(self, serve, name, streams, order_id):
        server, llm = serve(
            name, Says(preamble=BAD, thinks=True, call=("terms", {"order_id": order_id})), Says(RETURNS)
        )
        llm = GuardedLLM(llm, guard=quoting_guard())
        first = ask(llm, ASKED, streams)
        (call,) = llm.get_tool_calls_from_response(first)
        assert (call.tool_name == "terms", first.message.content or "") == (order_id == "A-1042", "")
        result = SHOWN if call.tool_name == "terms" else f"Tool {call.tool_name} does not exist"
        answer = ChatMessage(result, role="tool", additional_kwargs={"tool_call_id": call.tool_id})
        assert ask(llm, [*ASKED, first.message, answer], streams).message.content == RETURNS
        assert ("this call was not run" in json.dumps(server.requests[1])) == (order_id != "A-1042")


@pytest.mark.parametrize("streams", [False, True])
class TestSources:
    def test_each_kept_sentence_keeps_its_own_anthropic_citation(self, serve, streams):
        _, llm = serve("anthropic", Says(BAD, RETURNS, DELIVERY, cites=True))
        reply = ask(GuardedLLM(llm, guard=quoting_guard()), ASKED, streams)
        assert [citation["cited_text"] for citation in reply.citations] == ["source 1", "source 2"]

    def test_openais_annotations_follow_their_text(self, serve, streams):
        _, llm = serve("responses", Says(BAD, RETURNS, DELIVERY, cites=True))
        reply = ask(GuardedLLM(llm, guard=quoting_guard()), ASKED, streams)
        cited = reply.additional_kwargs["annotations"]
        spans = [reply.message.content[each["start_index"] : each["end_index"]] for each in cited]
        assert spans == [RETURNS, DELIVERY]

    @pytest.mark.parametrize("name", ["responses", "anthropic", "gemini"])
    def test_what_the_providers_own_tool_found_is_evidence(self, serve, name, streams):
        if streams and name == "anthropic":
            pytest.skip("This client leaves the results out of a stream.")
        _, llm = serve(name, Says(RETURNS, BAD, found=RETURNS))
        if name == "gemini":
            llm.built_in_tool = pytest.importorskip("google.genai.types").Tool(file_search={})
        assert ask(GuardedLLM(llm, guard=quoting_guard()), ASKED[1:], streams).message.content == RETURNS


@pytest.mark.parametrize("name", CLIENTS)
def test_the_model_reviews_with_settings_that_it_takes_and_out_of_its_callbacks(serve, name):
    server, llm = serve(name, Says(RETURNS, BAD))
    llm.callback_manager = CallbackManager([debug := LlamaDebugHandler(print_trace_on_end=False)])
    detector = ScriptedDetector(lambda *_: 0.3)
    detector.review_threshold = 0.1
    guarded = GuardedLLM(llm, guard=Guard(detector=detector))
    assert [ask(guarded, ASKED, False).message.content for _ in range(2)] == [RETURNS] * 2
    assert len(server.reviews) == 3  # the test of trust is taken once
    assert not any(review.get("tools") or review.get("toolConfig") for review in server.reviews)
    assert len(debug.get_llm_inputs_outputs()) == 2


@pytest.mark.parametrize(
    ("name", "place", "length"),
    [("gemini", "generationConfig", "maxOutputTokens"), ("ollama", "options", "num_predict")],
)
def test_a_probe_gets_the_settings_that_it_asks_for(serve, name, place, length):
    server, llm = serve(name, Says(RETURNS))
    llm = llm.model_copy(update={"thinking": None}) if name == "ollama" else llm
    LlamaIndexGenerator(llm).sample([Prompt.asking("Terms?", temperature=0.9, max_tokens=20)])
    llm.chat(ASKED)
    probe, later = (request[place] for request in server.requests)
    assert (probe["temperature"], probe[length]) == (0.9, 20)
    assert (later.get("temperature"), later.get(length)) != (0.9, 20)


def test_a_review_joins_no_stored_conversation(serve):
    server, llm = serve("responses", Says(RETURNS))
    llm.track_previous_responses, llm.instructions = True, "Rhyme."
    llm.chat(ASKED)
    (reply,) = LlamaIndexGenerator(llm).sample([Prompt.asking("Terms?")])
    assert (reply.text, llm._previous_response_id) == (RETURNS, "resp_1")
    assert not (server.requests[1].get("previous_response_id") or server.requests[1].get("instructions"))


def test_a_structured_model_is_reviewed_by_the_model_inside_it(serve):
    class Terms(BaseModel):
        summary: str

    server, llm = serve("chat", Says(json.dumps({"summary": f"{RETURNS} {BAD} {DELIVERY}"})))
    detector = ScriptedDetector({"ZEBRA": 0.2})
    detector.review_threshold = 0.1
    inner = query_engine(llm.as_structured_llm(Terms), SHOWN)
    engine = GuardedQueryEngine(inner, guard=Guard(detector=detector))
    assert engine.query("What are the terms?").response == Terms(summary=SHOWN)
    assert not any(review.get("tools") or review.get("response_format") for review in server.reviews)


def test_a_setting_that_a_model_refuses_is_not_sent_again():
    with providers.Ollama(Says(RETURNS)) as server:
        llm = Ollama("qwen3", server.url)
        server.check = lambda _, body: require(body["options"]["temperature"] is None, "No `temperature`.")
        for _ in range(2):
            assert (
                LlamaIndexGenerator(llm).sample([Prompt.asking("Terms?", temperature=0)])[0].text == RETURNS
            )
        assert len(server.refused) == 1


@pytest.mark.parametrize("streams", [False, True])
def test_the_limit_goes_by_the_name_that_the_server_takes(streams):
    prompt = Prompt.asking("Terms?", max_tokens=300)
    with providers.ChatCompletions(Says(RETURNS)) as server:
        llm = OpenAILike(
            model="chat", api_base=f"{server.url}/v1", api_key="none", temperature=1, is_chat_model=True
        )
        for generator in (LlamaIndexGenerator(llm) for _ in range(2)):
            chunks = generator.stream(prompt) if streams else generator.sample([prompt])
            assert Chunk.joined(chunks).text == RETURNS
    assert [body["max_completion_tokens"] for body in server.requests] == [300, 300]
    assert len(server.refused) == 1


class Endless(BaseHTTPRequestHandler):
    """Writes sentences until the client hangs up."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        event = {"choices": [{"index": 0, "delta": {"content": f"{RETURNS} "}}]}
        try:
            while not self.server.ended.wait(0.002):
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        except ConnectionError:
            self.server.ended.set()

    def log_message(self, *args):
        pass


@pytest.mark.parametrize(
    "way", ["stream_chat", "astream_chat", "stream_complete", "llm", "engine", "generate"]
)
async def test_a_closed_stream_stops_its_model_without_the_collector(way, request):
    server = HTTPServer(("127.0.0.1", 0), Endless)
    server.ended = threading.Event()
    threading.Thread(target=server.handle_request, daemon=True).start()
    for undo in (server.server_close, server.ended.set, gc.enable):
        request.addfinalizer(undo)
    gc.disable()
    plain = OpenAI("gpt-4o", api_base=f"http://127.0.0.1:{server.server_port}/v1", api_key="none")
    llm = GuardedLLM(plain, guard=(guard := quoting_guard()))
    if way == "astream_chat":
        stream = await llm.astream_chat(ASKED)
        while not (await anext(stream)).delta:
            pass
        await stream.aclose()
    else:
        stream = {
            "stream_chat": lambda: llm.stream_chat(ASKED),
            "stream_complete": lambda: llm.stream_complete("Terms?", halluguard={"context": SHOWN}),
            "llm": lambda: query_engine(llm, SHOWN, streaming=True).query("Terms?").response_gen,
            "engine": lambda: (
                GuardedQueryEngine(query_engine(plain, SHOWN, streaming=True), guard=guard)
                .query("Terms?")
                .response_gen
            ),
            "generate": lambda: guard.generate("Terms?", generator=plain, context=SHOWN),
        }[way]()
        next(stream)
        stream.close()
    assert await asyncio.to_thread(server.ended.wait, PATIENCE)
