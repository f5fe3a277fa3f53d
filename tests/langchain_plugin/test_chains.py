"""The callback and the parser, which find their evidence in the run around them."""

import asyncio
import copy
import gc
import threading
import weakref

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import CallbackManager
from langchain_core.language_models import FakeStreamingListLLM
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda

from halluguard import Guard, HallucinationError, HalluguardError
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardCallbackHandler, GuardedChatModel, GuardOutputParser
from langchain_halluguard.recorder import Lease, Recorder, recorder
from tests.langchain_fakes import (
    ANSWER,
    ASK,
    CALL,
    SHOWN,
    Pages,
    Scripted,
    every_way,
    gathered,
    merged,
    policy,
    rag,
    use_the_tool,
)
from tests.waiting import PATIENCE, auntil

QUESTION = "Sofas have 90 days. Is that right?"
NAMED = {"halluguard": {"context": "Named."}}


def zebra(**options):
    return Guard(detector=ScriptedDetector("ZEBRA"), **options)


def endless():
    """A script that never ends, and an event for when it is closed."""
    closed = threading.Event()

    def script(_):
        try:
            while True:
                yield AIMessageChunk("Delivery is free. ")
        finally:
            closed.set()

    return script, closed


def evidence_of(guard):
    return [passage.text for passage in guard.detector.evidence[-1].passages if not passage.blank]


@every_way
def test_the_callback_scores_and_leaves_the_chain_alone(run):
    guard, verdicts, reports = zebra(), [], []
    handler = GuardCallbackHandler(guard=guard, on_verdict=verdicts.append, on_report=reports.append)
    assert run(rag(Scripted()) | StrOutputParser(), QUESTION, {"callbacks": [handler]}) == ANSWER
    assert reports[0].text == SHOWN
    assert sorted(verdicts, key=id) == sorted((v for r in reports for v in r.sentences), key=id)
    evidence = guard.detector.evidence[-1]
    assert [(p.text, p.metadata) for p in evidence.passages] == [(SHOWN, {"source": "shop"})]
    assert evidence.prompt.endswith(QUESTION)
    assert handler.runs == {}


def test_a_verdict_comes_as_its_sentence_ends_with_the_details_that_were_asked_for():
    seen = []

    def on_verdict(verdict, metadata):
        seen.append((verdict.status, metadata["user"]))

    config = {
        "callbacks": [GuardCallbackHandler(guard=zebra(), on_verdict=on_verdict)],
        "metadata": {"user": 7},
    }
    seen += (chunk.text for chunk in rag(Scripted()).stream(QUESTION, config))
    assert (
        seen.index(("supported", 7))
        < seen.index(" ZEBRA")
        < seen.index(("flagged", 7))
        < seen.index(" free.")
    )


@every_way
@pytest.mark.parametrize("how", ["policy", "function"])
def test_the_callback_can_stop_the_run(run, how):
    reports, after = [], []

    def stop(verdict):
        if how == "function" and not verdict.ok:
            raise PermissionError

    guard = zebra(on_flag="raise" if how == "policy" else "drop")
    handler = GuardCallbackHandler(guard=guard, on_verdict=stop, on_report=reports.append)
    with pytest.raises(HallucinationError if how == "policy" else PermissionError):
        run(rag(Scripted()) | after.append, QUESTION, {"callbacks": [handler]})
    assert (after, handler.runs, bool(reports)) == ([], {}, how == "policy")


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("tokens_too", [True, False])
def test_the_callback_hears_version_3_events_once(tokens_too):
    class Provider(Scripted):
        def _stream(self, messages, stop=None, run_manager=None, **_):
            for chunk in super()._stream(messages):
                if tokens_too:
                    run_manager.on_llm_new_token(chunk.text, chunk=chunk)
                yield chunk

    reports = []
    handler = GuardCallbackHandler(guard=zebra(), on_report=reports.append)
    list(Provider().stream_events(ASK, {"callbacks": [handler]}, version="v3"))
    assert [(report.answer, report.text) for report in reports] == [(ANSWER, SHOWN)]


def test_the_callback_reads_an_agents_tool_results_once():
    handler = GuardCallbackHandler(guard=zebra())
    agent = create_agent(Scripted(script=use_the_tool), [policy])
    assert "".join(handler.stream(agent, {"messages": [HumanMessage(QUESTION)]})) == SHOWN
    assert evidence_of(handler.guard) == ['{"days": 30}']


def test_a_tool_in_a_plain_chain_is_evidence_with_its_call():
    handler = GuardCallbackHandler(guard=zebra())
    chain = policy | (lambda result: f"{result} {QUESTION}") | Scripted()
    chain.invoke({"item": "sofa"}, {"callbacks": [handler]})
    (passage,) = handler.guard.detector.evidence[-1].passages
    assert (passage.text, passage.metadata) == (
        '{"days": 30}',
        {"tool": "policy", "arguments": {"item": "sofa"}},
    )


def test_models_that_write_queries_are_not_scored():
    rewriter, reports = Scripted(script="Not an answer."), []

    class Rewriting(Pages):
        def _get_relevant_documents(self, query, *, run_manager):
            return super()._get_relevant_documents(
                rewriter.invoke(query, {"callbacks": run_manager.get_child()})
            )

    router = rewriter.with_config(metadata={"halluguard": {"skip": True}}) | StrOutputParser()
    handler = GuardCallbackHandler(guard=zebra(), on_report=reports.append)
    (router | rag(Scripted(), Rewriting())).invoke(QUESTION, {"callbacks": [handler]})
    assert [report.answer for report in reports] == [ANSWER]


def test_the_callbacks_own_stream_is_live_and_leaving_it_stops_the_model():
    script, closed = endless()
    texts = GuardCallbackHandler(guard=zebra()).stream(rag(Scripted(script=script)) | (lambda x: x), QUESTION)
    assert next(texts) == "Delivery is free."
    texts.close()
    assert closed.wait(PATIENCE)


async def test_the_callbacks_own_stream_parts_answers_and_passes_errors_on():
    handler, answers = GuardCallbackHandler(guard=zebra()), rag(Scripted()) | StrOutputParser()
    assert "".join(await gathered(handler.astream(answers | answers, QUESTION))) == f"{SHOWN}\n\n{SHOWN}"
    failing = answers | (lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await gathered(handler.astream(failing, QUESTION))
    with pytest.raises(ZeroDivisionError):
        list(handler.stream(failing, QUESTION))


MODELS = {
    "chat": Scripted(),
    "unstreamed": Scripted(disable_streaming=True),
    "fallbacks": Scripted(script=lambda _: 1 / 0).with_fallbacks([Scripted()]),
    "plain text": FakeStreamingListLLM(responses=[ANSWER]),
    "then edited": Scripted() | (lambda message: f"{message.text} "),
}


@every_way
@pytest.mark.parametrize("name", MODELS)
def test_the_parser_finds_what_the_model_was_given(run, name):
    parser = GuardOutputParser(guard=zebra())
    assert run(rag(MODELS[name]) | parser, QUESTION).strip() == SHOWN
    assert evidence_of(parser.guard) == [SHOWN]
    assert recorder().runs == {}


@every_way
def test_the_parser_takes_named_evidence_and_can_be_skipped(run):
    reports = []
    parser = GuardOutputParser(guard=zebra(), context="The parser's own.", on_report=reports.append)
    chain = rag(Scripted()) | parser
    for config, named in [
        ({}, "The parser's own."),
        ({"configurable": NAMED}, "Named."),
        ({"metadata": NAMED}, "Named."),
    ]:
        assert run(chain, QUESTION, config) == reports[-1].text == SHOWN
        assert evidence_of(parser.guard) == [named]
    assert run(chain, QUESTION, {"configurable": {"halluguard": {"skip": True}}}) == ANSWER


@every_way
def test_the_callback_takes_named_evidence(run):
    handler = GuardCallbackHandler(guard=zebra(), context="The handler's own.")
    for metadata, named in [({}, "The handler's own."), (NAMED, "Named.")]:
        run(rag(Scripted()), QUESTION, {"callbacks": [handler], "metadata": metadata})
        assert evidence_of(handler.guard) == [named]


@every_way
def test_the_parser_gives_a_tool_call_no_fallback(run):
    llm = Scripted(
        script=[AIMessageChunk("It is ZEBRA dollars."), AIMessageChunk("", tool_call_chunks=[CALL])]
    )
    outputs = run(llm | GuardOutputParser(guard=zebra()) | (lambda text: f"[{text or ''}]"), ASK)
    assert outputs == "[]"


def test_a_parser_with_no_model_in_sight_withholds_claims():
    assert GuardOutputParser(guard=zebra()).invoke(Scripted().invoke(ASK)) == FALLBACK
    assert GuardOutputParser(guard=zebra(), context=SHOWN).parse(ANSWER) == SHOWN


def test_leaving_the_parsers_stream_closes_the_model():
    script, closed = endless()
    chain = ChatPromptTemplate(ASK) | Scripted(script=script) | GuardOutputParser(guard=zebra())
    texts = chain.stream({})
    assert next(texts) == "Delivery is free."
    texts.close()
    assert closed.wait(PATIENCE)


RUNS = [str(number) for number in range(64)]


def fact(number):
    return f"The fee for this parcel is {number} euros."


def fussy_guard():
    """Passes a sentence only if it is the whole of the evidence."""
    return Guard(
        detector=ScriptedDetector(lambda s, found: float([s.text] != [p.text for p in found.passages]))
    )


def copier():
    return Scripted(script=lambda messages: messages[0].text.partition(" euros.")[0] + " euros.")


def in_one_run(numbers):
    """Retrievers and models as siblings, where the tree of runs cannot tell them apart."""
    found = Pages(find=fact).batch(numbers)
    return copier().batch([f"{page.page_content} Why?" for (page,) in found])


async def each_streamed(chain, config):
    return [
        merged(parts) for parts in await asyncio.gather(*(gathered(chain.astream(n, config)) for n in RUNS))
    ]


AT_ONCE = {
    "batch": lambda chain, config: chain.batch(RUNS, config | {"max_concurrency": 64}),
    "abatch": lambda chain, config: asyncio.run(chain.abatch(RUNS, config)),
    "astream": lambda chain, config: asyncio.run(each_streamed(chain, config)),
    "nested": lambda chain, config: RunnableLambda(chain.batch).invoke(RUNS, config),
}


@pytest.mark.parametrize("run", AT_ONCE.values(), ids=AT_ONCE)
def test_64_runs_keep_their_own_evidence(run):
    reports, facts = [], list(map(fact, RUNS))
    handler = GuardCallbackHandler(guard=fussy_guard(), on_report=reports.append)
    chain = rag(copier(), Pages(find=fact)) | GuardOutputParser(guard=fussy_guard())
    assert run(chain, {"callbacks": [handler]}) == facts
    assert sorted(report.text for report in reports) == sorted(facts)
    guarded = RunnableLambda(lambda n: [("system", fact(n))]) | GuardedChatModel(
        copier(), guard=fussy_guard()
    )
    assert run(guarded | StrOutputParser(), {}) == facts
    assert handler.runs == recorder().runs == {}


def test_64_questions_in_one_function_keep_their_own_evidence():
    reports, parser = [], GuardOutputParser(guard=fussy_guard())
    handler = GuardCallbackHandler(guard=fussy_guard(), on_report=reports.append)
    chain = RunnableLambda(lambda numbers: parser.batch(in_one_run(numbers)))
    assert chain.invoke(RUNS, {"callbacks": [handler]}) == list(map(fact, RUNS))
    assert [report.ok for report in reports] == [True] * 64


@pytest.mark.parametrize("where", ["retriever", "model"])
@pytest.mark.parametrize("ending", ["error", "cancellation"])
async def test_no_state_is_left_after(ending, where):
    reached, held, guard = asyncio.Semaphore(0), [], zebra()

    async def stall():
        reached.release()
        await (asyncio.Event().wait() if ending == "cancellation" else asyncio.sleep(0))
        raise ConnectionError

    class Stalling(Pages):
        async def _aget_relevant_documents(self, query, **_):
            documents = await stall() if where == "retriever" else self._get_relevant_documents(query)
            held.append(weakref.ref(documents[0]))
            return documents

    class Stalled(Scripted):
        async def _astream(self, messages, **_):
            for chunk in list(self._stream(messages))[:6]:
                yield chunk
            await stall()

    handler = GuardCallbackHandler(guard=guard)
    chain = rag(GuardedChatModel(Stalled(), guard=guard), Stalling()) | GuardOutputParser(guard=guard)
    before = asyncio.all_tasks()
    runs = [asyncio.create_task(gathered(chain.astream(n, {"callbacks": [handler]}))) for n in RUNS]
    for _ in RUNS:
        await reached.acquire()
    for run in runs if ending == "cancellation" else ():
        run.cancel()
    kinds = {type(outcome) for outcome in await asyncio.gather(*runs, return_exceptions=True)}
    assert kinds == {ConnectionError if ending == "error" else asyncio.CancelledError}
    await auntil(lambda: handler.runs == recorder().runs == {})
    runs = run = None
    for task in asyncio.all_tasks() - before if where == "retriever" else ():
        task.cancel()  # LangChain leaves a parallel step's own tasks running
    await asyncio.wait_for(asyncio.gather(*asyncio.all_tasks() - before, return_exceptions=True), PATIENCE)

    def is_freed():
        gc.collect()
        return not any(document() for document in held)

    await auntil(is_freed)  # a thread may still be at work for a run that was cancelled


@pytest.mark.parametrize("hook", [GuardCallbackHandler, GuardOutputParser])
@pytest.mark.parametrize(
    "wrong", [{"guard": "support"}, {"on_verdict": asyncio.sleep}, {"context": 5}, {"generator": 5}]
)
def test_wrong_arguments_are_refused(hook, wrong):
    with pytest.raises(HalluguardError):
        hook(**wrong)


def test_a_callback_that_nothing_listens_to_logs_a_warning_without_the_text(caplog):
    handler = GuardCallbackHandler(guard=zebra())
    Scripted(script=SHOWN).invoke(ASK, {"callbacks": [handler]})
    assert "".join(handler.stream(Scripted(), ASK)) == SHOWN
    assert "did not pass" not in caplog.text
    Scripted().invoke(ASK, {"callbacks": [handler]})
    assert "flagged at characters 22-47" in caplog.text
    assert "ZEBRA" not in caplog.text


def test_runs_are_followed_only_while_a_parser_exists(monkeypatch):
    def handlers():
        gc.collect()
        return [type(handler) for handler in CallbackManager.configure().handlers]

    monkeypatch.setattr(Lease, "alive", weakref.WeakSet())  # without the parsers of other tests
    assert Recorder not in handlers()
    parser = copy.copy(GuardOutputParser(guard=zebra()))
    assert Recorder in handlers()
    del parser
    assert Recorder not in handlers()


def test_a_verified_answer_is_evidence_in_a_history_that_kept_only_its_text():
    guard = zebra()
    chain = GuardedChatModel(Scripted(), guard=guard) | StrOutputParser()
    chain.invoke([("system", "Be brief."), ASK[1], ("ai", chain.invoke(ASK)), ("human", "Say that again.")])
    assert "Returns take 30 days.\nDelivery is free." in evidence_of(guard)
