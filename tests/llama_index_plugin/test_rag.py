"""GuardedQueryEngine and GuardedSynthesizer, and the evaluator, parser and handler."""

import json
import subprocess
import sys
import threading

import pytest
from llama_index.core import PromptTemplate, get_response_synthesizer
from llama_index.core.base.response.schema import AsyncStreamingResponse, Response
from llama_index.core.chat_engine import CondenseQuestionChatEngine
from llama_index.core.instrumentation.dispatcher import instrument_tags
from llama_index.core.llms import ChatMessage
from llama_index.core.query_engine import CustomQueryEngine, RetrieverQueryEngine, SubQuestionQueryEngine
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.schema import QueryBundle, TextNode
from llama_index.core.tools import QueryEngineTool

from halluguard import Guard, HallucinationError, InputError
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector
from llama_index_halluguard import (
    GuardedLLM,
    GuardedQueryEngine,
    GuardedSynthesizer,
    GuardEvaluator,
    GuardEventHandler,
    GuardOutputParser,
)
from tests.leaks.llama_index_hooks import observing
from tests.llama_index_fakes import (
    ANSWER,
    DELIVERY,
    RETURNS,
    SHOWN,
    WRONG,
    Finds,
    ScriptedLLM,
    always,
    call,
    query_engine,
    quoting_guard,
)
from tests.waiting import PATIENCE, until


@pytest.fixture(params=["engine", "synthesizer"])
def guarded(request):
    """Builds a query engine with either hook."""

    def build(llm, *texts, hook=(), on_flag="drop", **options):
        hook = {"guard": quoting_guard(on_flag=on_flag), **dict(hook)}
        if request.param == "engine":
            return GuardedQueryEngine(query_engine(llm, *texts, **options), **hook)
        synthesizer = GuardedSynthesizer(get_response_synthesizer(llm=llm, **options), **hook)
        return RetrieverQueryEngine(Finds(*texts), synthesizer)

    return build


async def answer_of(engine, way):
    response = engine.query("Terms?") if way == "sync" else await engine.aquery("Terms?")
    if isinstance(response, AsyncStreamingResponse):
        return await response.get_response()
    return response if isinstance(response, Response) else response.get_response()


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize("streaming", [False, True])
class TestEveryWay:
    @pytest.mark.parametrize(
        "mode", ["compact", "refine", "tree_summarize", "simple_summarize", "generation"]
    )
    async def test_each_sentence_is_tied_to_its_node(self, guarded, mode, streaming, way):
        engine = guarded(always(ANSWER), DELIVERY, RETURNS, response_mode=mode, streaming=streaming)
        response = await answer_of(engine, way)
        report = response.metadata["halluguard"]
        assert response.response == report["text"] == SHOWN
        assert [node.node_id for node in response.source_nodes] == ["n0", "n1"]
        assert [sentence["node_ids"] for sentence in report["sentences"]] == [["n1"], [], ["n0"]]
        assert "999" not in json.dumps(response.metadata)
        assert response.metadata.keys() == {"n0", "n1", "halluguard"}

    async def test_empty_retrieval_gives_the_fallback(self, guarded, streaming, way):
        response = await answer_of(guarded(always(ANSWER), streaming=streaming, on_flag="raise"), way)
        assert response.response == FALLBACK
        assert response.metadata["halluguard"]["abstained"]

    async def test_an_answer_from_no_nodes_is_withheld(self, guarded, streaming, way):
        response = await answer_of(
            guarded(always(ANSWER), streaming=streaming, response_mode="generation"), way
        )
        assert response.response == FALLBACK
        assert not response.metadata["halluguard"]["ok"]

    async def test_raise(self, guarded, streaming, way):
        with pytest.raises(HallucinationError):
            await answer_of(guarded(always(ANSWER), RETURNS, streaming=streaming, on_flag="raise"), way)


@pytest.mark.parametrize("mode", ["accumulate", "compact_accumulate"])
def test_accumulated_answers_keep_their_labels(guarded, mode):
    options = {"hook": {"redact": False}, "response_mode": mode}
    response = guarded(ScriptedLLM(ANSWER, WRONG), RETURNS, DELIVERY, **options).query("Terms?")
    second = f"\n---------------------\nResponse 2: {FALLBACK}" if mode == "accumulate" else ""
    report = response.metadata["halluguard"]
    assert response.response == f"Response 1: {SHOWN}{second}"
    assert all(report["answer"][s["start"] : s["end"]] == s["text"] for s in report["sentences"])


@pytest.mark.parametrize(("mode", "text"), [("no_text", ""), ("context_only", f"{RETURNS}\n\n{DELIVERY}")])
def test_modes_with_no_model(guarded, mode, text):
    response = guarded(always(ANSWER), RETURNS, DELIVERY, response_mode=mode).query("Terms?")
    assert response.response == text
    assert response.metadata["halluguard"]["ok"]


def test_a_model_that_quotes_a_whole_node_is_checked(guarded):
    (sentence,) = guarded(always(RETURNS), RETURNS).query("Terms?").metadata["halluguard"]["sentences"]
    assert (sentence["status"], sentence["node_ids"]) == ("supported", ["n0"])


def test_drafts_are_left_alone(guarded):
    llm = always(ANSWER)
    assert str(guarded(llm, RETURNS, DELIVERY, response_mode="refine").query("Terms?")) == SHOWN
    assert ANSWER in llm.requests[1][0][-1].content


def test_an_answer_inside_a_filtered_reply_is_checked(guarded):
    llm = always([call("StructuredRefineResponse", answer=ANSWER, query_satisfied=True)])
    assert str(guarded(llm, RETURNS, DELIVERY, structured_answer_filtering=True).query("Terms?")) == SHOWN


def test_the_applications_own_empty_response_stays():
    engine = query_engine(always(ANSWER))
    engine._response_synthesizer._empty_response = "Nothing on file."
    assert str(GuardedQueryEngine(engine, guard=quoting_guard()).query("Terms?")) == "Nothing on file."


def test_evidence_is_what_the_model_saw(guarded):
    node = TextNode(text="Terms.", metadata={"shown": 1, "hidden": 2}, excluded_llm_metadata_keys=["hidden"])
    guard, template = quoting_guard(), PromptTemplate(f"{DELIVERY} {{context_str}} {{query_str}}")
    engine = guarded(always(ANSWER, system_prompt=RETURNS), node, hook={"guard": guard})
    engine.update_prompts({"response_synthesizer:text_qa_template": template})
    assert str(engine.query(WRONG)) == SHOWN
    assert guard.detector.evidence[0].passages[0].metadata == {"shown": 1}
    assert guard.detector.evidence[0].prompt == WRONG


def test_a_sub_answer_does_not_vouch_for_itself():
    questions = json.dumps({"items": [{"sub_question": "Which terms?", "tool_name": "terms"}]})
    llm = ScriptedLLM(f"```json\n{questions}\n```", ANSWER, ANSWER)
    tool = QueryEngineTool.from_defaults(query_engine(llm, RETURNS, DELIVERY), name="terms")
    generator, synthesizer = LLMQuestionGenerator.from_defaults(llm=llm), get_response_synthesizer(llm=llm)
    engine = SubQuestionQueryEngine(generator, synthesizer, [tool], verbose=False)
    response = GuardedQueryEngine(engine, guard=quoting_guard()).query("Terms?")
    assert str(response) == SHOWN
    assert response.metadata["halluguard"]["sentences"][0]["node_ids"] == ["n0"]


def test_tags_name_the_evidence_or_skip_the_guard(guarded):
    engine = guarded(always(ANSWER), RETURNS)
    with instrument_tags({"halluguard": {"context": WRONG}}):
        assert str(engine.query("Terms?")) == WRONG
    with instrument_tags({"halluguard": {"skip": True}}):
        assert str(engine.query("Terms?")) == ANSWER


def test_a_stream_is_not_ok_until_it_ends_and_closing_it_stops_the_model(guarded):
    reports, llm = [], always(f"{RETURNS} " * 2000)
    response = guarded(llm, RETURNS, streaming=True, hook={"on_report": reports.append}).query("Terms?")
    assert next(response.response_gen).strip() == RETURNS
    response.response_gen.close()
    until(lambda: not llm.open_streams)
    assert (response.metadata["halluguard"]["ok"], reports) == (False, [])


def test_a_stream_that_was_already_read_is_still_checked():
    class Reads(CustomQueryEngine):
        def custom_query(self, query_str):
            response = query_engine(always(ANSWER), SHOWN, streaming=True).query(query_str)
            response.get_response()
            return response

    assert str(GuardedQueryEngine(Reads(), guard=quoting_guard()).query("Terms?")) == SHOWN
    with pytest.raises(InputError, match="Pass `llm=`"):
        GuardedQueryEngine(Reads(), guard=quoting_guard(on_flag="repair"))


async def test_the_other_methods_are_guarded():
    guard, query = quoting_guard(), QueryBundle("Terms?")
    engine = GuardedQueryEngine(query_engine(always(ANSWER), SHOWN), guard=guard)
    assert str(engine.synthesize(query_bundle=query, nodes=engine.retrieve(query))) == SHOWN
    assert str(await engine.asynthesize(query, await engine.aretrieve(query))) == SHOWN
    synthesizer = GuardedSynthesizer(get_response_synthesizer(llm=always(ANSWER)), guard=guard)
    assert synthesizer.get_response("Terms?", [SHOWN]) == SHOWN
    assert await synthesizer.aget_response("Terms?", [SHOWN]) == SHOWN
    synthesizer = GuardedSynthesizer(
        get_response_synthesizer(llm=always(ANSWER), multimodal=True), guard=guard
    )
    assert synthesizer.get_response_from_messages("Terms?", [ChatMessage(SHOWN)]) == SHOWN
    assert await synthesizer.aget_response_from_messages("Terms?", [ChatMessage(SHOWN)]) == SHOWN


def test_a_chat_engine_can_switch_the_synthesizers_streaming():
    llm = always(ANSWER)
    synthesizer = GuardedSynthesizer(get_response_synthesizer(llm=llm), guard=quoting_guard())
    chat = CondenseQuestionChatEngine.from_defaults(RetrieverQueryEngine(Finds(SHOWN), synthesizer), llm=llm)
    assert "".join(chat.stream_chat("Terms?").response_gen) == SHOWN


@pytest.mark.parametrize("hook", [GuardedQueryEngine, GuardedSynthesizer, GuardedLLM])
def test_wrapping_the_wrong_thing_names_the_fix(hook):
    with pytest.raises(InputError, match="Pass"):
        hook("gpt")


def test_a_missing_framework_names_the_install_line():
    code = "import sys; sys.modules['llama_index'] = None; import llama_index_halluguard"
    assert (
        '".[llamaindex]"' in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    )


def test_the_evaluator():
    evaluator = GuardEvaluator(guard=quoting_guard(on_flag="raise"))
    good, bad = (evaluator.evaluate("Terms?", text, [SHOWN]) for text in (SHOWN, ANSWER))
    assert (good.passing, good.score, bad.passing, bad.score) == (True, 1.0, False, 0.0)
    assert WRONG in bad.feedback
    blind = evaluator.evaluate("Terms?", SHOWN, [])
    assert (blind.passing, blind.score, blind.invalid_result) == (False, None, True)
    response = query_engine(always(SHOWN), SHOWN, streaming=True).query("Terms?")
    assert evaluator.evaluate_response("Terms?", response).passing


def test_the_parser_keeps_nothing_between_calls():
    parser = GuardOutputParser(guard=quoting_guard())
    assert str(query_engine(always(ANSWER, output_parser=parser), SHOWN).query("Terms?")) == SHOWN
    assert parser.parse(ANSWER) == FALLBACK
    assert GuardOutputParser(guard=quoting_guard(), context=SHOWN).parse(ANSWER) == SHOWN


async def test_the_handler_reports_each_answer_once_and_no_inner_call():
    seen = []
    handler = GuardEventHandler(
        lambda report, event: seen.append((report.ok, event.tags)), guard=quoting_guard()
    )
    llm = ScriptedLLM(RETURNS, "The terms.", ANSWER, ANSWER, ANSWER)
    chat = CondenseQuestionChatEngine.from_defaults(query_engine(llm, SHOWN), llm=llm)
    with observing(handler), instrument_tags({"user": 7}):
        chat.chat("Returns?")
        assert str(chat.chat("And the rest?")) == ANSWER
        await llm.acomplete("Terms?")  # calls `complete`
        GuardedLLM(llm, guard=quoting_guard()).complete("Terms?")
    assert seen == [(ok, {"user": 7}) for ok in (True, False, False)]


def test_a_handler_that_falls_behind_holds_nobody_up_and_says_what_it_skipped(monkeypatch):
    monkeypatch.setattr("llama_index_halluguard.handler.MAX_WAITING", 2)
    go_on, reports, asked = threading.Event(), [], [ChatMessage(SHOWN, role="system"), ChatMessage("Terms?")]
    guard = Guard(detector=ScriptedDetector(lambda *_: go_on.wait(PATIENCE) and 0.0))
    with observing(handler := GuardEventHandler(lambda report, _: reports.append(report), guard=guard)):
        for _ in range(3):
            always(RETURNS).chat(asked)
        go_on.set()
        handler.wait()
        always(RETURNS).chat(asked)
    assert [report.ok for report in reports] == [False, True, True, True]
    assert (reports[0].answer, "not checked" in reports[0].error) == (RETURNS, True)


@pytest.mark.parametrize(
    "build",
    [
        lambda hear: GuardedLLM(always(ANSWER), on_verdict=hear),
        lambda hear: GuardedQueryEngine(query_engine(always(ANSWER)), on_report=hear),
        lambda hear: GuardedSynthesizer(get_response_synthesizer(), on_report=hear),
        lambda hear: GuardOutputParser(on_report=hear),
        GuardEventHandler,
    ],
)
def test_a_listener_that_would_never_be_awaited_is_refused(build):
    async def hear(*_):
        pass

    with pytest.raises(InputError, match="plain function"):
        build(hear)


def test_the_parsers_context_serves_every_call():
    parser = GuardOutputParser(guard=quoting_guard(), context=iter([SHOWN]))
    assert parser.parse(ANSWER) == parser.parse(ANSWER) == SHOWN
