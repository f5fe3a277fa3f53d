"""The LangChain rows of `python -m benchmarks.hooks`. The model replays a row's answer at no cost."""

from collections.abc import Iterable, Iterator
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from benchmarks.timing import Work, tokens
from halluguard import Guard
from halluguard.rows import Row
from langchain_halluguard import GuardCallbackHandler, GuardedChatModel, GuardMiddleware, GuardOutputParser


class Replay(BaseChatModel):
    answer: str = ""

    @property
    def _llm_type(self) -> str:
        return "replay"

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.answer))])

    def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        for token in tokens(self.answer):
            yield ChatGenerationChunk(message=AIMessageChunk(content=token))


def pairs(guard: Guard) -> dict[str, tuple[Work, Work]]:
    """For each hook: the work through it, and the same framework call with a direct call of `guard`."""
    llm = Replay()
    guarded, handler = GuardedChatModel(llm, guard=guard), GuardCallbackHandler(guard=guard, on_verdict=repr)
    chain, parsed = llm | StrOutputParser(), llm | GuardOutputParser(guard=guard)
    agent: Any = create_agent(llm)
    guarded_agent: Any = create_agent(llm, middleware=[GuardMiddleware(guard=guard)])

    def ask(row: Row) -> list[BaseMessage]:
        llm.answer = row.response
        return [*(SystemMessage(passage.text) for passage in row.context), HumanMessage(_question(row))]

    def check(row: Row, answer: str) -> object:
        return guard.check(answer, context=[passage.text for passage in row.context], prompt=_question(row))

    def stream(row: Row, texts: Iterable[str]) -> object:
        return list(guard.stream(texts, context=[p.text for p in row.context], prompt=_question(row)))

    def check_chain(row: Row) -> object:
        return check(row, chain.invoke(ask(row)))

    def stream_chain(row: Row) -> object:
        return stream(row, chain.stream(ask(row)))

    return {
        "GuardedChatModel.invoke": (
            lambda row: guarded.invoke(ask(row)),
            lambda row: check(row, llm.invoke(ask(row)).text),
        ),
        "GuardedChatModel.stream": (
            lambda row: list(guarded.stream(ask(row))),
            lambda row: stream(row, (chunk.text for chunk in llm.stream(ask(row)))),
        ),
        "GuardMiddleware": (
            lambda row: guarded_agent.invoke({"messages": ask(row)}),
            lambda row: check(row, agent.invoke({"messages": ask(row)})["messages"][-1].text),
        ),
        "GuardOutputParser, invoke": (lambda row: parsed.invoke(ask(row)), check_chain),
        "GuardOutputParser, stream": (lambda row: list(parsed.stream(ask(row))), stream_chain),
        "GuardCallbackHandler, invoke": (
            lambda row: chain.invoke(ask(row), {"callbacks": [handler]}),
            check_chain,
        ),
        "GuardCallbackHandler, stream": (
            lambda row: list(chain.stream(ask(row), {"callbacks": [handler]})),
            stream_chain,
        ),
    }


def _question(row: Row) -> str:
    """A question, so that the hook reads it as the user's words and both sides have the same evidence."""
    return row.prompt if row.prompt.endswith("?") else "What do the sources say?"
