"""LangChain's rows of the leak table."""

import asyncio
import json

from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from langchain_halluguard import GuardCallbackHandler, GuardedChatModel, GuardMiddleware, GuardOutputParser
from tests.langchain_fakes import Pages, Scripted, gathered, rag
from tests.leaks.table import ANSWER, BAD, EVIDENCE, QUESTION, SHOWN, Hook, Seen

CALLS = ["invoke", "batch", "stream", "ainvoke", "abatch", "astream"]
EVENTS = ["astream_events", "callbacks"]
STATE_MODES = ["values", "updates", "custom", "checkpoints", "tasks", "debug"]
STATE = [*(f'stream_mode="{mode}"' for mode in STATE_MODES), "get_state_history"]
TOKENS = ['stream_mode="messages"', 'stream_events(version="v3")']
WAYS = [*CALLS, *EVENTS, *STATE, *TOKENS]
THREAD = {"configurable": {"thread_id": "1"}}
ASK = {"messages": [HumanMessage(QUESTION)]}


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_llm_end(self, *args, **kwargs):
        self.heard.append((args, kwargs))

    on_chat_model_start = on_llm_new_token = on_chain_end = on_custom_event = on_llm_end


def calling(name, **arguments):
    call = {"name": name, "args": json.dumps(arguments), "id": f"call-{name}", "index": 0}
    return [AIMessageChunk("", tool_call_chunks=[call])]


def model(scene):
    def script(messages, tools=None, **_):
        if tools and not any(message.type == "tool" for message in messages):
            return calling("terms")
        return scene.reply([message.text for message in messages])

    return Scripted(script=script)


def extractor(scene):
    """Gives the answer as a field, in a call or in JSON text."""

    def script(messages, tools=None, response_format=None, **_):
        reply = scene.reply([message.text for message in messages])
        if not (tools or response_format):
            return reply
        return calling("Terms", text=ANSWER) if tools else json.dumps({"text": ANSWER})

    return Scripted(script=script)


class Terms(BaseModel):
    text: str


def chain_of(llm):
    return rag(llm, Pages(find=lambda _: EVIDENCE))


def consume(way, runnable, ask, text_of, config):
    """A runnable's own methods. `text_of` takes the list of all that came out."""
    if way in CALLS:
        call = getattr(runnable, way)
        result = call([ask] if "batch" in way else ask, config)
        if way.startswith("a"):
            result = asyncio.run(gathered(result) if way == "astream" else result)
        outputs = [result] if "invoke" in way else list(result)
        return Seen(outputs, text_of(outputs))
    if way == "callbacks":
        listener = Listener()
        list(runnable.stream(ask, config | {"callbacks": [*config.get("callbacks", ()), listener]}))
        return Seen(listener.heard)
    events = asyncio.run(gathered(runnable.astream_events(ask, config)))
    return Seen(
        events, "".join(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream")
    )


def consume_graph(way, graph):
    if way == "get_state_history":
        graph.invoke(ASK, THREAD)
        return Seen(list(graph.get_state_history(THREAD)), last_text([graph.get_state(THREAD).values]))
    if way == TOKENS[1]:
        return Seen(list(graph.stream_events(ASK, THREAD, version="v3")))
    mode = way.split('"')[1]
    runs = [
        list(graph.stream(ASK, THREAD, stream_mode=mode)),
        asyncio.run(gathered(graph.astream(ASK, {"configurable": {"thread_id": "2"}}, stream_mode=mode))),
    ]
    if mode == "messages":
        (text,) = {"".join(m.text for m, _ in run if isinstance(m, AIMessageChunk)) for run in runs}
        return Seen(runs, text)
    return Seen(runs, last_text(runs[1]) if mode in ("values", "updates") else None)


def last_text(states):
    state = states[-1]
    return (state.get("model") or state)["messages"][-1].text


def joined(outputs):
    return "".join(getattr(output, "text", output) for output in outputs)


def in_chain(way, chain, callbacks=()):
    """The chain by itself, or as the one node of a graph."""
    if way in CALLS or way in EVENTS:
        return consume(way, chain, QUESTION, joined, {"callbacks": [*callbacks]})

    def node(_):
        reply = chain.invoke(QUESTION)
        return {"messages": [("ai", reply) if isinstance(reply, str) else reply]}

    graph = StateGraph(MessagesState).add_node("model", node).add_edge(START, "model")
    return consume_graph(way, graph.compile(checkpointer=InMemorySaver()).with_config(callbacks=[*callbacks]))


def chat_model(way, scene):
    llm = GuardedChatModel(model(scene), guard=scene.guard).bind(halluguard={"context": EVIDENCE})
    return in_chain(way, chain_of(llm))


def in_agent(way, scene, llm, tools=(), **options):
    hooks = [GuardMiddleware(guard=scene.guard)]
    agent = create_agent(llm, tools, middleware=hooks, checkpointer=InMemorySaver(), **options)
    return consume(way, agent, ASK, last_text, THREAD) if way in CALLS + EVENTS else consume_graph(way, agent)


def middleware(way, scene):
    @tool
    def terms() -> str:
        """Look up the terms."""
        return EVIDENCE

    return in_agent(way, scene, model(scene), [terms])


def stopped_call(way, scene):
    """The planted word is in the tool's result, so it shows wherever the call has run."""

    @tool
    def refund(order_id: str) -> str:
        """Pay money back."""
        return BAD

    def script(messages, tools=None, **_):
        if not tools:
            return scene.reply([message.text for message in messages])
        return SHOWN if messages[-1].type == "tool" else calling("refund", order_id="W-7781")

    return in_agent(way, scene, Scripted(script=script), [refund], system_prompt=EVIDENCE)


def model_field(way, scene):
    llm = GuardedChatModel(extractor(scene), guard=scene.guard).bind(halluguard={"context": EVIDENCE})
    seen = in_chain(way, chain_of(llm.with_structured_output(Terms)) | (lambda terms: terms.text))
    return holding_good_text(way, seen)


def agent_field(way, scene):
    options = {"system_prompt": EVIDENCE, "response_format": ProviderStrategy(Terms)}
    return holding_good_text(way, in_agent(way, scene, extractor(scene), **options))


def holding_good_text(way, seen):
    assert SHOWN in repr(seen) or "custom" in way
    return Seen(seen)


def parser(way, scene):
    llm = model(scene)
    return in_chain(way, chain_of(llm) | GuardOutputParser(guard=scene.guard, generator=llm))


def callback(way, scene):
    llm = model(scene)
    handler, chain = GuardCallbackHandler(guard=scene.guard, generator=llm), chain_of(llm) | StrOutputParser()
    if way.startswith("handler."):
        texts = getattr(handler, way.removeprefix("handler."))(chain, QUESTION)
        texts = asyncio.run(gathered(texts)) if way.endswith("astream") else list(texts)
        return Seen(texts, "".join(texts))
    return in_chain(way, chain, [handler])


# Only the middleware sends custom events, so for the others that stream is empty.
QUIET = [way for way in WAYS if "custom" not in way]
OWN = ["handler.stream", "handler.astream"]
HOOKS = [
    Hook("GuardMiddleware", WAYS, WAYS, middleware),
    Hook("GuardMiddleware with a stopped call", WAYS, WAYS, stopped_call, ["drop"]),
    Hook("GuardMiddleware with a withheld field", WAYS, WAYS, agent_field, ["drop", "review"]),
    Hook("GuardedChatModel", WAYS, WAYS, chat_model),
    Hook("GuardedChatModel with a withheld field", WAYS, WAYS, model_field, ["drop"]),
    Hook("GuardOutputParser", QUIET, [*CALLS, *STATE], parser),
    Hook("GuardCallbackHandler", [*OWN, *QUIET], OWN, callback),
]
