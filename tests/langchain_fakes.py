"""Scripted LangChain models and tools, and the ways of calling one."""

import asyncio
import functools
import operator
from typing import Any

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from halluguard import Guard
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardedChatModel

ANSWER = "Returns take 30 days. The fee is ZEBRA dollars. Delivery is free."
SHOWN = "Returns take 30 days. Delivery is free."
ASK = [SystemMessage("Returns take 30 days. Delivery is free."), HumanMessage("What are the terms?")]
CALL = {"name": "policy", "args": '{"item": "sofa"}', "id": "call-1", "index": 2}
USAGE = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}


class Scripted(BaseChatModel):
    """Streams `script(messages, **kwargs)`, or a text word by word with its log-probabilities."""

    script: Any = ANSWER

    @property
    def _llm_type(self):
        return "scripted"

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self.script(messages, **kwargs) if callable(self.script) else self.script
        for chunk in words(reply) if isinstance(reply, str) else reply:
            yield ChatGenerationChunk(message=chunk.model_copy(deep=True))

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return generate_from_stream(self._stream(messages, **kwargs))

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools], **kwargs)


def words(text):
    for index, word in enumerate(text.split(" ")):
        token = " " * bool(index) + word
        logprobs = {"logprobs": {"content": [{"token": token}]}}
        yield AIMessageChunk(
            token, id="reply-1", response_metadata=logprobs, additional_kwargs={"raw": token}
        )
    yield AIMessageChunk(
        "", usage_metadata=USAGE, response_metadata={"model_name": "m", "finish_reason": "stop"}
    )


def guarded(script=ANSWER, *, inner=None, redact=True, **options):
    guard = Guard(detector=ScriptedDetector("ZEBRA"), **options)
    return GuardedChatModel(inner or Scripted(script=script), guard=guard, redact=redact)


def merged(chunks):
    return functools.reduce(operator.add, chunks)


async def gathered(items):
    return [item async for item in items]


WAYS = {
    "invoke": lambda llm, *args: llm.invoke(*args),
    "ainvoke": lambda llm, *args: asyncio.run(llm.ainvoke(*args)),
    "batch": lambda llm, ask, *args: llm.batch([ask, ask], *args)[1],
    "abatch": lambda llm, ask, *args: asyncio.run(llm.abatch([ask, ask], *args))[1],
    "stream": lambda llm, *args: merged(llm.stream(*args)),
    "astream": lambda llm, *args: merged(asyncio.run(gathered(llm.astream(*args)))),
}
every_way = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)


@tool
def policy(item: str) -> dict:
    """Look up the returns policy."""
    return {"days": 30}


def use_the_tool(messages, tools, **_):
    assert tools[0]["function"]["name"] == "policy"
    return ANSWER if messages[-1].type == "tool" else [AIMessageChunk("", tool_call_chunks=[CALL])]


class Pages(BaseRetriever):
    """Finds the one page that `find(query)` gives."""

    find: Any = lambda query: ASK[0].text

    def _get_relevant_documents(self, query, **_):
        return [Document(self.find(query), metadata={"source": "shop"})]


def rag(llm, retriever=None):
    """A chain that pastes its documents into the user's message, with no label to tell them by."""
    pages = (retriever or Pages()) | (lambda documents: "\n".join(d.page_content for d in documents))
    prompt = ChatPromptTemplate([("human", "{pages} {question}")])
    return {"pages": pages, "question": RunnableLambda(lambda question: question)} | prompt | llm
