"""The LlamaIndex rows of the leak table."""

import asyncio
import inspect
from contextlib import contextmanager

from llama_index.core import get_response_synthesizer
from llama_index.core.agent import AgentStream, FunctionAgent, ReActAgent
from llama_index.core.callbacks import CallbackManager, CBEventType, LlamaDebugHandler
from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine, SimpleChatEngine
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import FunctionTool
from pydantic import BaseModel

from llama_index_halluguard import (
    GuardedLLM,
    GuardedQueryEngine,
    GuardedSynthesizer,
    GuardEventHandler,
    GuardOutputParser,
)
from tests.leaks.table import ANSWER, BAD, EVIDENCE, QUESTION, SHOWN, Hook, Seen
from tests.llama_index_fakes import Finds, ScriptedLLM, call, query_engine

QUERIES = ["query", "aquery", "streaming query", "streaming aquery"]
CHATS = ["chat", "achat", "stream_chat", "astream_chat"]
COMPLETIONS = ["complete", "acomplete", "stream_complete", "astream_complete"]
CHAT_ENGINES = {
    "simple": lambda llm, facts, _, **options: SimpleChatEngine.from_defaults(
        llm=llm, system_prompt=facts, **options
    ),
    "context": lambda llm, _, retriever, **options: ContextChatEngine.from_defaults(
        retriever, llm=llm, **options
    ),
    "condense_plus_context": lambda llm, _, retriever, **options: CondensePlusContextChatEngine.from_defaults(
        retriever, llm=llm, **options
    ),
}
AGENT_WAYS = ["AgentStream", "all events", "result", "memory"]


async def collect(parts):
    return [part async for part in parts]


def consume(result):
    """What a call gives: awaited if it is async, and read to its end if it is a stream."""

    async def finish():
        done = await result
        return await collect(done) if hasattr(done, "__aiter__") else done

    if inspect.iscoroutine(result):
        return asyncio.run(finish())
    return list(result) if hasattr(result, "__next__") else result


def ask_engine(engine, way):
    async def ask():
        response = await engine.aquery(QUESTION)
        text = "".join(await collect(response.async_response_gen())) if "streaming" in way else str(response)
        return Seen(response, text)

    if "aquery" in way:
        return asyncio.run(ask())
    response = engine.query(QUESTION)
    return Seen(response, str(response))


def ask_llm(llm, way):
    if way in CHATS:
        replies = consume(getattr(llm, way)([ChatMessage(EVIDENCE, role="system"), ChatMessage(QUESTION)]))
    else:
        replies = consume(getattr(llm, way)(f"Context:\n{EVIDENCE}\n\nQuestion: {QUESTION}"))
    if "stream" in way:
        return Seen(replies, "".join(reply.delta for reply in replies))
    return Seen(replies, replies.message.content if way in CHATS else replies.text)


def engine_row(way, scene):
    engine = query_engine(ScriptedLLM(scene.reply), EVIDENCE, streaming="streaming" in way)
    return ask_engine(GuardedQueryEngine(engine, guard=scene.guard), way)


def synthesizer_row(way, scene):
    inner = get_response_synthesizer(llm=ScriptedLLM(scene.reply), streaming="streaming" in way)
    return ask_engine(
        RetrieverQueryEngine(Finds(EVIDENCE), GuardedSynthesizer(inner, guard=scene.guard)), way
    )


def llm_row(way, scene):
    llm = GuardedLLM(ScriptedLLM(scene.reply), guard=scene.guard)
    if way in QUERIES:
        return ask_engine(query_engine(llm, EVIDENCE, streaming="streaming" in way), way)
    if way != "its callbacks":
        return ask_llm(llm, way)
    llm.callback_manager = CallbackManager([debug := LlamaDebugHandler(print_trace_on_end=False)])
    text = ask_llm(llm, "stream_chat").text
    return Seen([event.payload for event in debug.get_events(CBEventType.LLM)], text)


def chat_engine_row(mode):
    def run(way, scene):
        memory = ChatMemoryBuffer.from_defaults()
        engine = CHAT_ENGINES[mode](
            GuardedLLM(ScriptedLLM(scene.reply), guard=scene.guard), EVIDENCE, Finds(EVIDENCE), memory=memory
        )

        async def chat():
            response = await getattr(engine, way)(QUESTION)
            return response, await collect(response.async_response_gen()) if "stream" in way else [
                str(response)
            ]

        if way.startswith("a"):
            response, parts = asyncio.run(chat())
        else:
            response = getattr(engine, way.replace("memory", "stream_chat"))(QUESTION)
            parts = [str(response)] if way == "chat" else list(response.response_gen)
        if way == "memory":
            return Seen(memory.get_all(), memory.get_all()[-1].content)
        return Seen(response, "".join(parts))

    return run


def ask_agent(agent, way):
    async def converse():
        handler = agent.run(QUESTION, memory=memory)
        return await collect(handler.stream_events()), await handler

    memory = ChatMemoryBuffer.from_defaults()
    events, result = asyncio.run(converse())
    streamed = [event for event in events if isinstance(event, AgentStream)]
    everything, text = {
        "AgentStream": (streamed, "".join(event.delta for event in streamed)),
        "all events": (events, streamed[-1].response),
        "result": (result, result.response.content),
        "memory": (memory.get_all(), memory.get_all()[-1].content),
    }[way]
    return Seen(everything, text.rpartition("Answer: ")[2])


def agent_row(kind):
    def run(way, scene):
        react = kind is ReActAgent

        def reply(texts):
            if QUESTION not in texts:
                return scene.reply(texts)
            if not any(EVIDENCE in text for text in texts):
                return "Thought: I need them.\nAction: terms\nAction Input: {}" if react else [call("terms")]
            return ("Thought: I have them.\nAnswer: " if react else "") + scene.reply(texts)

        tool = FunctionTool.from_defaults(lambda: EVIDENCE, name="terms", description="The terms.")
        return ask_agent(kind(llm=GuardedLLM(ScriptedLLM(reply), guard=scene.guard), tools=[tool]), way)

    return run


def stopped_call_row(way, scene):
    """The planted word is in the tool's result, so it shows wherever the call has run."""

    def refund(order_id: str) -> str:
        """Pay money back."""
        return BAD

    def reply(texts):
        if QUESTION not in texts:
            return scene.reply(texts)
        return [call("refund", order_id="W-7781")] if texts[-1] == QUESTION else SHOWN

    llm = GuardedLLM(ScriptedLLM(reply), guard=scene.guard)
    return ask_agent(FunctionAgent(llm=llm, tools=[refund], system_prompt=EVIDENCE), way)


class Terms(BaseModel):
    """The shop's terms."""

    text: str


def withheld_field_row(way, scene):
    def reply(texts):
        return [call("Terms", text=ANSWER)] if QUESTION in texts else scene.reply(texts)

    llm = GuardedLLM(ScriptedLLM(reply), guard=scene.guard).as_structured_llm(Terms)
    replies = consume(getattr(llm, way)([ChatMessage(EVIDENCE, role="system"), ChatMessage(QUESTION)]))
    return Seen(replies, (replies[-1] if "stream" in way else replies).raw.text)


def parser_row(way, scene):
    llm = ScriptedLLM(scene.reply, output_parser=GuardOutputParser(guard=scene.guard))
    if way in QUERIES:
        return ask_engine(query_engine(llm, EVIDENCE), way)
    ask_engine(query_engine(llm, EVIDENCE), "query")  # the same model, where the parser does run
    return ask_llm(llm, way)


@contextmanager
def observing(handler):
    get_dispatcher().add_event_handler(handler)
    try:
        yield
        handler.wait()
    finally:
        get_dispatcher().event_handlers.remove(handler)


def handler_row(way, scene):
    llm, reports = ScriptedLLM(scene.reply), []
    with observing(GuardEventHandler(lambda report, _: reports.append(report), guard=scene.guard, llm=llm)):
        seen = ask_engine(query_engine(llm, EVIDENCE, streaming="streaming" in way), way)
    assert [(report.text, report.ok) for report in reports] == [(ANSWER, False)]
    return seen


def protecting(name, ways, run):
    return Hook(name, ways, ways, run)


HOOKS = [
    protecting("GuardedQueryEngine", QUERIES, engine_row),
    protecting("GuardedSynthesizer", QUERIES, synthesizer_row),
    protecting("GuardedLLM", [*CHATS, *COMPLETIONS, *QUERIES, "its callbacks"], llm_row),
    *(protecting(f"GuardedLLM in {m} chat", [*CHATS, "memory"], chat_engine_row(m)) for m in CHAT_ENGINES),
    *(
        protecting(f"GuardedLLM in {k.__name__}", AGENT_WAYS, agent_row(k))
        for k in (FunctionAgent, ReActAgent)
    ),
    Hook("GuardedLLM with a stopped call", AGENT_WAYS, AGENT_WAYS, stopped_call_row, ["drop"]),
    Hook("GuardedLLM with a withheld field", CHATS, CHATS, withheld_field_row, ["drop", "review"]),
    Hook("GuardOutputParser", ["query", "aquery", "chat", "stream_chat"], ["query", "aquery"], parser_row),
    Hook("GuardEventHandler", QUERIES, [], handler_row, policies=["drop"]),
]
