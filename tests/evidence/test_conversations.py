"""Multi-turn conversations through `GuardedChatModel`, with the real default checker."""

import json
import re
from collections import deque
from pathlib import Path

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from halluguard import Guard
from langchain_halluguard import GuardedChatModel

_, *BLOCKS = Path(__file__).with_name("conversations.txt").read_text().strip().split("\n\n# ")
CONVERSATIONS = dict(block.split("\n", 1) for block in BLOCKS)
WRONG = re.compile(r"\[\[(.*?)\]\]")


def messages_of(script):
    messages, open_calls = [], deque()
    for number, line in enumerate(script.split("\n")):
        role, text = line.replace("\\n", "\n").split(": ", 1)
        if role == "call":
            if messages[-1].type != "ai":
                messages.append(AIMessage(""))
            name, arguments = text.split(" ", 1)
            open_calls.append(f"call-{number}")
            call = {"name": name, "args": json.loads(arguments), "id": open_calls[-1], "type": "tool_call"}
            messages[-1].tool_calls.append(call)
        elif role == "result":
            messages.append(ToolMessage(text, tool_call_id=open_calls.popleft()))
        else:
            messages.append(
                {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}[role](text)
            )
    return messages


@pytest.mark.model
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_right_text_arrives_and_wrong_text_does_not(name):
    guard, history, shown, right = Guard(fallback="", reviewer=False), [], [], []
    for message in messages_of(CONVERSATIONS[name]):
        if message.type == "ai":
            written = message.model_copy(update={"content": WRONG.sub(r"\1", message.text)})
            reply = GuardedChatModel(GenericFakeChatModel(messages=iter([written])), guard=guard).invoke(
                history
            )
            assert reply.tool_calls == message.tool_calls
            shown.append(reply.content)
            right.append(WRONG.sub("", message.text).strip())
            message = reply
        history.append(message)
    assert shown == right
