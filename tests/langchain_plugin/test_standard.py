"""LangChain's own standard suites, with tool calling on, over a scripted model."""

import json

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from halluguard import Guard
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardedChatModel
from tests.langchain_fakes import USAGE, Scripted

pytestmark = pytest.mark.filterwarnings(
    "ignore:GuardedChatModel ignores", "ignore::langchain_core._api.LangChainBetaWarning"
)

ARGUMENTS = {"input": 3, "a": 3, "b": 4}


class Obliging(Scripted):
    """Greets, or calls the first tool with its question as every text argument."""

    model_name: str = "obliging"

    def _stream(self, messages, stop=None, run_manager=None, *, tools=None, model=None, **kwargs):
        chunks = [AIMessageChunk("Hello! "), AIMessageChunk("How can I help?")]
        if tools and messages[-1].type != "tool":
            function = tools[0]["function"]
            names = function["parameters"].get("properties", ())
            arguments = json.dumps({name: ARGUMENTS.get(name, messages[-1].text) for name in names})
            call = {"name": function["name"], "args": arguments, "id": "call-1", "index": 0}
            chunks = [AIMessageChunk("", tool_call_chunks=[call])]
        last = AIMessageChunk(
            "", usage_metadata=USAGE, response_metadata={"model_name": model or self.model_name}
        )
        yield from Scripted(script=[*chunks, last])._stream(messages)


class Guarded:
    chat_model_class = GuardedChatModel
    model_override_value = "another"

    @property
    def chat_model_params(self):
        return {"inner": Obliging(), "guard": Guard(detector=ScriptedDetector())}


class TestUnit(Guarded, ChatModelUnitTests):
    pass


class TestIntegration(Guarded, ChatModelIntegrationTests):
    pass
