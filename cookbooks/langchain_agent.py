"""An agent whose tool calls and answers are checked, with verdicts streamed beside the text.

pip install ".[agents]" langchain-openai
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python cookbooks/langchain_agent.py

It needs a model that can call tools. One that answers without looking has its claims withheld.
"""

import os
import sys
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from langchain_halluguard import GuardMiddleware

QUESTIONS = ["When will order 8841 arrive, and who is the driver?"]


@tool
def track_order(order_id: str) -> dict[str, str]:
    """Find out where an order is."""
    return {"order_id": order_id, "status": "in transit", "arrives": "Thursday"}


def main(questions: list[str], llm: BaseChatModel) -> None:
    agent: Any = create_agent(llm, [track_order], middleware=[GuardMiddleware()])

    for question in questions:
        print(f"\nQuestion: {question}")
        verdicts = []
        for mode, event in agent.stream({"messages": [question]}, stream_mode=["messages", "custom"]):
            if mode == "custom":
                verdicts.append(event["halluguard"])
            elif isinstance(event[0], ToolMessage):
                print(f"Tool: {event[0].text}")
            elif isinstance(event[0], AIMessageChunk):
                print(event[0].text, end="", flush=True)
        print()
        for verdict in verdicts:
            print(f"  [{verdict['status']}] {verdict['text'] or '(withheld)'}")


if __name__ == "__main__":
    main(sys.argv[1:] or QUESTIONS, ChatOpenAI(model=os.getenv("MODEL", "local"), max_completion_tokens=100))
