"""ReAct's format, in which thoughts, tool calls and the answer are all one text."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from llama_index.core.agent import ReActAgent
from llama_index.core.agent.react.output_parser import parse_action_reasoning_step
from llama_index.core.agent.react.prompts import REACT_CHAT_SYSTEM_HEADER
from llama_index.core.llms import ChatMessage

from halluguard.hooks import Call, Message
from llama_index_halluguard.caller import Caller

_HEADER = REACT_CHAT_SYSTEM_HEADER.partition("\n")[0]
_STEP_METHODS = ("_get_response", "_get_streaming_response")  # its early stop takes a reply as it is
_STEP = re.compile(r"Thought:|\nAction: .*\nAction Input:", re.S)
_ANSWER = re.compile(r"Answer:\s*")
_TOOL = re.compile(r"^> Tool Name: (.+)\n(?s:.*?)^Tool Args: (\{.*\})$", re.M)
_STORED = re.compile(r"\nAction: (.+)\nAction Input: (.+)(?:\nObservation: ((?s:.*?))(?=\nThought: |\Z))?")


def is_react(caller: Caller, messages: Sequence[ChatMessage]) -> bool:
    """Whether the call is ReActAgent's, or that of a workflow that uses its formatter."""
    first = next(iter(messages), ChatMessage())
    formatted = first.role == "system" and (first.content or "").startswith(_HEADER)
    return formatted or (isinstance(caller.component, ReActAgent) and caller.methods[-1] in _STEP_METHODS)


def tools_in(header: str) -> Iterator[dict[str, Any]]:
    for name, schema in _TOOL.findall(header):
        with suppress(ValueError):
            yield {"name": name, "parameters": json.loads(schema)}


def stored_steps(text: str) -> Iterator[Message]:
    """An assistant's message in the history: one action, or all the steps of an earlier turn."""
    steps, _, answer = text.partition("\nAnswer: ")
    for step in _STORED.finditer(steps):
        call: dict[str, Any] = {"tool": step[1], "arguments": step[2]}
        with suppress(SyntaxError, ValueError):
            call["arguments"] = ast.literal_eval(step[2])
        yield Message("call", "", call)
        if answer and step[3]:
            yield Message("tool", step[3], call)
    if answer:
        yield Message("assistant", answer)


class Steps:
    """Parts a reply into the thoughts that open it, and then an action or the answer.

    It parts them where ReActOutputParser does. That takes a reply with no thought or action for an answer.
    """

    def __init__(self) -> None:
        self.thoughts = ""  # so far, up to and including "Answer:"
        self.action = ""  # from "Action:" on
        self._read = ""
        self._answering = False

    def feed(self, chunk: str) -> str:
        """The part of the answer that has become known."""
        if self._answering:
            return chunk
        self._read = read = self._read + chunk
        label = _ANSWER.search(read)
        end = label.end() if label else len(read)
        if (start := read.find("Action:", 0, end)) >= 0:
            if _STEP.search(read):  # what follows an action is made up, and the agent ignores it
                self.thoughts, self.action = read[:start], read[start:].partition("\nAnswer:")[0]
            return ""
        if _STEP.search(read, 0, end):
            self.thoughts = read[:end]
        self._answering = label is not None and end < len(read)
        return read[len(self.thoughts) :] if self._answering else ""

    def close(self) -> str:
        """The whole reply, if it turned out to have no steps."""
        return "" if self._answering or self.action else self._read[len(self.thoughts) :]

    def calls(self) -> list[Call]:
        try:
            step = parse_action_reasoning_step(self.thoughts + self.action)
        except ValueError:
            return []
        return [Call("0", step.action, step.action_input)]
