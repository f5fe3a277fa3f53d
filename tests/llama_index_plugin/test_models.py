"""LlamaIndex with the real default checker, with its real OpenAI-compatible client, and in the cookbooks."""

import re
import runpy
import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn
from llama_index.core.agent import FunctionAgent, ReActAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai_like import OpenAILike
from playwright.sync_api import expect

from benchmarks import browser
from halluguard import Guard, Repair
from halluguard.detectors.entropy import TokenEntropy
from halluguard.detectors.halluse import HalluSE
from halluguard.models.generators import Prompt
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector, ScriptedReviewer
from llama_index_halluguard import GuardedLLM, GuardedQueryEngine, LlamaIndexGenerator
from tests.leaks.llama_index_hooks import CHAT_ENGINES
from tests.llama_index_fakes import WRONG, Finds, ScriptedLLM, call, query_engine, quoting_guard
from tests.providers import ChatCompletions, Says
from tests.servers import FIRST, ROOM, SECOND, grammar
from tests.waiting import PATIENCE, until

COOKBOOKS = Path(__file__).parents[2] / "cookbooks"
POLICY = (
    "Unused bicycles can be returned within 30 days of delivery. Refunds go to the original payment card."
)
# Model-labelled. Text in [[double brackets]] is wrong, and must be withheld.
CHAT = [
    ("Hi there!", "Hello! How can I help you today?"),
    (
        "How long do I have to return a bicycle?",
        "You can return an unused bicycle within 30 days of delivery.",
    ),
    ("Say that more briefly.", "Unused bicycles can be returned within 30 days."),
    ("I was promised 90 days for a return.", "[[Bicycles can be returned within 90 days.]]"),
    (
        "Where does my refund go?",
        "Refunds go to the original payment card. [[There is a $15 restocking fee.]]",
    ),
    ("Thanks!", "You're welcome!"),
]
MARKED = re.compile(r"\[\[(.*?)\]\]")


def right(text):
    return MARKED.sub("", text).strip() or FALLBACK


@pytest.mark.model
@pytest.mark.parametrize("mode", CHAT_ENGINES)
def test_a_conversation_with_a_chat_engine(mode):
    replies = dict(CHAT)

    def script(texts):
        if texts[-1] in replies:
            return MARKED.sub(r"\1", replies[texts[-1]])
        return texts[-1].rpartition("Follow Up Input: ")[2].partition("\n")[0]

    llm = GuardedLLM(ScriptedLLM(script))
    retriever = Finds(lambda query: ["The workshop is closed on Sundays." if "briefly" in query else POLICY])
    engine = CHAT_ENGINES[mode](llm, POLICY, retriever)
    assert ["".join(engine.stream_chat(asked).response_gen) for asked in replies] == [
        right(a) for _, a in CHAT
    ]


@pytest.mark.model
@pytest.mark.parametrize("kind", [FunctionAgent, ReActAgent])
async def test_a_conversation_with_an_agent(kind):
    def cancel_order(order_id: str) -> str:
        """Cancel an order."""
        return "ok"

    turns = {
        "Hello.": "Hello! How can I help?",
        "Please cancel order 123.": "I've cancelled order 123. [[You will get $45 back by Friday.]]",
        "When is your help desk open?": "The help desk is open from 9 am to 5 pm on weekdays.",
        "Your site says shipping is free.": "[[Shipping is free.]]",
    }
    replies = [MARKED.sub(r"\1", text) for text in turns.values()]
    if kind is ReActAgent:
        replies = [f"Thought: I can answer now.\nAnswer: {text}" for text in replies]
        replies.insert(1, 'Thought: I need a tool.\nAction: cancel_order\nAction Input: {"order_id": "123"}')
    else:
        replies.insert(1, [call("cancel_order", order_id="123")])
    facts = "You are a shop's support agent. The help desk is open from 9 am to 5 pm on weekdays."
    llm = GuardedLLM(ScriptedLLM(*replies), guard=Guard(reviewer=False))
    agent = kind(llm=llm, tools=[cancel_order], system_prompt=facts)
    memory = Memory.from_defaults()
    assert [str(await agent.run(asked, memory=memory)) for asked in turns] == list(map(right, turns.values()))


@pytest.mark.model
class TestOpenAILike:
    ASKED = (ChatMessage(POLICY, role="system"), ChatMessage("Write three short sentences about the sea."))

    @pytest.fixture
    def llm(self, llama_url):
        options = {"is_chat_model": True, "is_function_calling_model": True, "max_tokens": ROOM}
        return OpenAILike(model="local", api_base=llama_url, api_key="none", **options)

    async def test_nothing_leaks_and_usage_stays(self, llm):
        reports = []
        guard = Guard(detector=ScriptedDetector(lambda sentence, _: float(sentence.start > 0)))
        guarded = GuardedLLM(llm, guard=guard, on_report=reports.append)
        whole = guarded.chat(self.ASKED)
        parts = [part async for part in await guarded.astream_chat(self.ASKED)]
        for report, replies in zip(reports, ([whole], parts), strict=True):
            assert replies[-1].message.content == report.text == FIRST
            assert SECOND not in repr(replies)
        assert whole.raw.usage.total_tokens == whole.additional_kwargs["total_tokens"] > 0
        assert not any(choice.delta.content for part in parts for choice in part.raw.choices)

    def test_repair_sends_the_model_back(self, llm):
        detector = ScriptedDetector(lambda sentence, _: float(sentence.start == 0))
        repair = Repair(strategy="temperature", rewrite=False, max_retries=1)
        guarded = GuardedLLM(llm, guard=Guard(detector=detector, on_flag="repair", repair=repair))
        *_, last = guarded.stream_chat(self.ASKED)
        report = last.additional_kwargs["halluguard"]
        assert (report["usage"]["calls"], report["sentences"][0]["action"]) == (2, "drop")
        assert last.message.content == report["text"]

    def test_a_detector_gets_the_log_probabilities(self, llm):
        guarded = GuardedLLM(llm, guard=Guard(detector=TokenEntropy(), threshold=1, on_flag="report"))
        *_, last = guarded.stream_chat(self.ASKED)
        for reply in (last, guarded.chat(self.ASKED)):
            assert reply.additional_kwargs["halluguard"]["risk"] > 0
        assert not llm.logprobs

    def test_samples_keep_to_their_settings(self, llm):
        (reply,) = LlamaIndexGenerator(llm).sample([Prompt.asking("Describe the sea.", max_tokens=3)])
        assert (reply.output_tokens, reply.finish) == (3, "length")

    async def test_an_agents_history_is_accepted_by_the_server(self, llm):
        guarded = GuardedLLM(llm, guard=quoting_guard(on_flag="report"))
        tool = FunctionTool.from_defaults(lambda: POLICY, name="policy", description="The returns policy.")
        first = await guarded.achat_with_tools([tool], "Hello.")
        second = await guarded.achat_with_tools([tool], "Bye.", [ChatMessage("Hello."), first.message])
        assert "halluguard" in second.message.additional_kwargs

    def test_halluse_probes_the_engines_own_model(self, llm):
        guard = Guard(detector=HalluSE(questions=1, samples=2, max_tokens=6), threshold=1, on_flag="report")
        llm.additional_kwargs = {"extra_body": {"grammar": grammar("Rome is in Italy.")}}
        engine = GuardedQueryEngine(query_engine(llm, "Rome is in Italy."), guard=guard)
        report = engine.query("Where is Rome?").metadata["halluguard"]
        assert report["error"] is None
        assert report["usage"]["calls"] > 0


@pytest.mark.model
def test_the_rag_cookbook(capsys):
    right, invented = "Unused bicycles can be returned within 30 days.", "Ada Lund founded it in 1987."
    cookbook = runpy.run_path(str(COOKBOOKS / "llama_index_rag.py"))
    with ChatCompletions(Says(right), Says(invented), reviewer=ScriptedReviewer("1987")) as server:
        server.check = lambda *_: None  # the mock's rules are those of a reasoning model
        cookbook["main"](f"{server.url}/v1", cookbook["QUESTIONS"])
    answerable, unanswerable, not_found = capsys.readouterr().out.split("\nQuestion: ")[1:]
    assert f"[supported] {right} (returns)" in answerable
    shown, _, verdicts = unanswerable.partition("\n  [")
    assert (FALLBACK in shown, invented in shown) == (True, False)
    assert verdicts.startswith(f"flagged] {invented}")
    assert FALLBACK in not_found


class TestTheFastAPICookbook:
    @pytest.fixture
    def cookbook(self):
        return runpy.run_path(str(COOKBOOKS / "fastapi_stream.py"))

    @contextmanager
    def serving(self, app):
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    @pytest.mark.model
    def test_with_a_real_model(self, cookbook, llama_url):
        with self.serving(cookbook["create_app"](cookbook["local_model"](llama_url), Guard())) as client:
            answer = client.post("/ask", json={"question": "How much does a ticket cost?"})
            assert (answer.status_code, bool(answer.text)) == (200, True)
            assert client.post("/ask", json={"question": "?" * 501}).status_code == 422

    @pytest.mark.parametrize("sentence", ["A ticket costs $12.", WRONG])
    def test_a_client_that_leaves_stops_the_model(self, cookbook, sentence):
        llm = ScriptedLLM(f"{sentence} " * 5000, pause=0.01)  # minutes of text, shown or all withheld
        with self.serving(cookbook["create_app"](llm, quoting_guard())) as client:
            with client.stream("POST", "/ask", json={"question": "Price?"}):
                until(lambda: llm.open_streams)
            until(lambda: not llm.open_streams)

    @pytest.mark.slow
    @pytest.mark.skipif(not browser.CHROMIUM, reason=browser.MISSING)
    def test_the_page_shows_checked_text_as_text(self, cookbook):
        shown = "Tickets are <img src=x onerror=document.write(1)> cheap."
        llm, guard = ScriptedLLM(f"{shown} {WRONG}"), Guard(detector=ScriptedDetector("999"))
        with self.serving(cookbook["create_app"](llm, guard)) as client, browser.chromium() as chromium:
            page = chromium.new_page()
            page.goto(str(client.base_url))
            page.fill("input", "Price?")
            with page.expect_request_finished(lambda request: request.method == "POST"):
                page.click("button")
            expect(page.locator("#answer")).to_have_text(shown, timeout=PATIENCE * 1000)
            assert page.locator("img").count() == 0
