"""ReAct's format, in which thoughts, tool calls and the answer are all one text."""

import re
from collections.abc import Sequence

from llama_index.core.agent import ReActAgent
from llama_index.core.agent.react.prompts import REACT_CHAT_SYSTEM_HEADER
from llama_index.core.llms import ChatMessage

from llama_index_halluguard.caller import Caller

_HEADER = REACT_CHAT_SYSTEM_HEADER.partition("\n")[0]
_STEP_METHODS = ("_get_response", "_get_streaming_response")  # its early stop takes a reply as it is
_STEP = re.compile(r"Thought:|\nAction: .*\n+Action Input:")
_ANSWER = re.compile(r"Answer:\s*")
_ANSWER_AFTER_ACTION = re.compile(r"\nAnswer:\s*")  # elsewhere in a line, it is part of the tool's input


def is_react(caller: Caller, messages: Sequence[ChatMessage]) -> bool:
    """Whether the call is ReActAgent's, or that of a workflow that uses its formatter."""
    first = next(iter(messages), ChatMessage())
    formatted = first.role == "system" and (first.content or "").startswith(_HEADER)
    return formatted or (isinstance(caller.component, ReActAgent) and caller.method in _STEP_METHODS)


class Steps:
    """Parts a reply into the thoughts and actions that open it, and the answer, which is all the rest.

    It parts them where ReActOutputParser does. That takes a reply with no thought or action for an answer.
    """

    def __init__(self) -> None:
        self.text = ""  # the steps so far, up to and including "Answer:"
        self._read = ""
        self._answering = False

    @property
    def calls_tool(self) -> bool:
        return "Action:" in self.text

    def feed(self, chunk: str) -> str:
        """The part of the answer that has become known."""
        if self._answering:
            return chunk
        self._read = read = self._read + chunk
        label = _ANSWER.search(read)
        if label and "Action:" in read[: label.start()]:
            label = _ANSWER_AFTER_ACTION.search(read)
        end = label.end() if label else len(read)
        if _STEP.search(read, 0, end):
            self.text = read[:end]
        self._answering = label is not None and end < len(read)
        return read[len(self.text) :] if self._answering else ""

    def close(self) -> str:
        """The whole reply, if it turned out to have no steps."""
        return "" if self._answering else self._read[len(self.text) :]


def answer_in(text: str) -> str:
    """The answer in a whole reply."""
    steps = Steps()
    return steps.feed(text) + steps.close()
