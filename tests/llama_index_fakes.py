"""Scripted LlamaIndex parts, which need no key and no download."""

import asyncio
import re
from typing import Any

from llama_index.core import get_response_synthesizer
from llama_index.core.base.llms import generic_utils as convert
from llama_index.core.base.llms.types import TextBlock, ThinkingBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, ChatResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import ToolSelection

from halluguard import Excerpt, Guard
from halluguard.detectors.base import Score
from halluguard.testing import ScriptedDetector

RETURNS, DELIVERY, WRONG = "Returns take 30 days.", "Delivery is free.", "Sofas cost 999 dollars."
ANSWER, SHOWN = f"{RETURNS} {WRONG} {DELIVERY}", f"{RETURNS} {DELIVERY}"


def quoting_guard(**options):
    """A sentence is supported by the first passage that holds it word for word."""

    def score(sentence, evidence):
        for index, passage in enumerate(evidence.passages):
            if (start := passage.text.find(sentence.text)) >= 0:
                return Score(
                    0.0, evidence=(Excerpt(index, start, start + len(sentence.text), sentence.text),)
                )
        return 1.0

    return Guard(detector=ScriptedDetector(score), **options)


def call(name, **arguments):
    return ToolCallBlock(tool_call_id=f"call-{name}", tool_name=name, tool_kwargs=arguments)


class ScriptedLLM(FunctionCallingLLM):
    """Gives its replies in turn, or asks a function of the messages' texts.

    A reply is a text, an error, or a list of texts, errors and blocks. Like OpenAI's client, it repeats the
    text in `delta`, `message` and `raw`.
    """

    script: Any = None
    requests: Any = None  # the messages and the keywords of each call
    open_streams: Any = None
    is_chat_model: bool = True
    calls_functions: bool = True
    window: int = 3900
    pause: float = 0.0

    def __init__(self, *replies, **fields):
        script = replies[0] if callable(replies[0]) else lambda _, left=list(replies): left.pop(0)
        super().__init__(script=script, requests=[], open_streams=[], **fields)

    @property
    def metadata(self):
        return LLMMetadata(
            is_chat_model=self.is_chat_model,
            is_function_calling_model=self.calls_functions,
            context_window=self.window,
        )

    def _parts(self, messages, kwargs):
        self.requests.append((list(messages), kwargs))
        reply = self.script([message.content or "" for message in messages])
        text, blocks = "", []
        self.open_streams.append(None)
        try:
            for item in [reply] if isinstance(reply, str | Exception) else reply:
                if isinstance(item, Exception):
                    raise item
                for delta in re.findall(r"\s*\S+|\s+", item) if isinstance(item, str) else [""]:
                    text, blocks = text + delta, blocks if isinstance(item, str) else [*blocks, item]
                    yield ChatResponse(
                        message=ChatMessage(role="assistant", blocks=[TextBlock(text=text), *blocks]),
                        delta=delta,
                        raw={"id": "r1", "choices": [{"delta": delta, "text": text}], "usage": {"total": 7}},
                        additional_kwargs={"echo": text}
                        | ({"thinking_delta": item.content} if isinstance(item, ThinkingBlock) else {}),
                    )
        finally:
            self.open_streams.pop()

    def _whole(self, messages, kwargs=None):
        *_, last = self._parts(messages, kwargs)
        return last.model_copy(update={"delta": None})

    async def _aparts(self, messages, kwargs=None):
        parts = self._parts(messages, kwargs)
        try:
            for part in parts:
                await asyncio.sleep(self.pause)
                yield part
        finally:
            parts.close()

    @llm_chat_callback()
    def chat(self, messages, **kwargs):
        return self._whole(messages, kwargs)

    @llm_chat_callback()
    def stream_chat(self, messages, **kwargs):
        return self._parts(messages, kwargs)

    @llm_chat_callback()
    async def achat(self, messages, **kwargs):
        await asyncio.sleep(self.pause)
        return self._whole(messages, kwargs)

    @llm_chat_callback()
    async def astream_chat(self, messages, **kwargs):
        return self._aparts(messages, kwargs)

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        return convert.chat_response_to_completion_response(self._whole([ChatMessage(prompt)], kwargs))

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        return convert.stream_chat_response_to_completion_response(self._parts([ChatMessage(prompt)], kwargs))

    @llm_completion_callback()
    async def acomplete(self, prompt, formatted=False, **kwargs):
        return self.complete(prompt, **kwargs)

    @llm_completion_callback()
    async def astream_complete(self, prompt, formatted=False, **kwargs):
        parts = self._aparts([ChatMessage(prompt)], kwargs)
        return convert.astream_chat_response_to_completion_response(parts)

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, tool_required=False, **_):
        messages = [*(chat_history or ()), *([ChatMessage(user_msg)] if user_msg else ())]
        return {"messages": messages, "tools": [tool.metadata.name for tool in tools]}

    def get_tool_calls_from_response(self, response, **_):
        return [
            ToolSelection(
                tool_id=block.tool_call_id, tool_name=block.tool_name, tool_kwargs=block.tool_kwargs
            )
            for block in response.message.blocks
            if isinstance(block, ToolCallBlock)
        ]


def always(text, **fields):
    return ScriptedLLM(lambda _: text, **fields)


class Finds(BaseRetriever):
    """Retrieves these texts, or those that a function of the query gives, as nodes n0, n1 and so on."""

    def __init__(self, *texts):
        super().__init__()
        self._texts = texts[0] if texts and callable(texts[0]) else lambda _: texts
        self.queries = []

    def _retrieve(self, query_bundle):
        self.queries.append(query_bundle.query_str)
        texts = enumerate(self._texts(query_bundle.query_str))
        nodes = [
            text if isinstance(text, TextNode) else TextNode(id_=f"n{n}", text=text) for n, text in texts
        ]
        return [NodeWithScore(node=node, score=0.5) for node in nodes]


def query_engine(llm, *texts, **options):
    return RetrieverQueryEngine(Finds(*texts), get_response_synthesizer(llm=llm, **options))
