"""One guarded call of a model: the exchange, in LlamaIndex's terms."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from llama_index.core.base.llms.types import CitationBlock, TextBlock
from llama_index.core.llms import ChatResponse
from llama_index.core.llms.function_calling import FunctionCallingLLM

from halluguard import HallucinationError, Report, hooks
from halluguard.hooks import KEY, TOOL_CALL, Call, CallSettings, Hook, Other, Part, Released, Text
from halluguard.models.generators import Prompt
from llama_index_halluguard.caller import Caller
from llama_index_halluguard.generator import LlamaIndexGenerator, Reader, Reply, turns
from llama_index_halluguard.messages import Request, as_messages, translate
from llama_index_halluguard.react import Steps, is_react, tools_in
from llama_index_halluguard.rebuilding import THINKING, Rebuilder
from llama_index_halluguard.stopping import ONE_WORD, stopped


class ModelCall(hooks.Exchange[Reply]):
    """`streams` and `kwargs` say how the caller asked. A further attempt asks in the same way."""

    model: LlamaIndexGenerator

    def __init__(
        self,
        hook: Hook,
        settings: CallSettings,
        model: LlamaIndexGenerator,
        caller: Caller,
        request: Request,
        kwargs: dict[str, Any],
        streams: bool,
    ) -> None:
        super().__init__(hook, translate(request, caller), settings, model)
        self._request, self._kwargs, self._streams = request, kwargs, streams
        self._turns, self.options = as_messages(request), kwargs
        self._steps = Steps() if is_react(caller, self._turns) else None  # of the latest attempt
        chat = not isinstance(request, str)
        self._rebuilder = Rebuilder(chat=chat, streams=streams, one_block=bool(self._steps))
        self._newest, self._answering = self._rebuilder.latest, False
        self._thoughts, self._thoughts_shown = "", 0  # of the first; later ones only add to its answer
        self._runs_calls = any(method.endswith("predict_and_call") for method in caller.methods)
        if self._steps:
            self.options = {"tools": list(tools_in(self._turns[0].content or ""))}
        self.may_call_tool = bool(self.options.keys() - {"formatted"})  # tools come as keywords
        # Gemini sends what it found in files and maps only after the text.
        own_tool = getattr(model.llm, "built_in_tool", None)
        self.waits_for_end = any(getattr(own_tool, name, None) for name in ("file_search", "google_maps"))
        if caller.output_cls:
            self.schema = schema = caller.output_cls
            self.outputs = {schema.model_json_schema()["title"]: schema}

    def send(self, prompt: Prompt) -> Iterator[Reply]:
        sent = self._send(prompt, "")
        yield from hooks.closing_all(sent) if self._streams else [sent]

    async def asend(self, prompt: Prompt) -> AsyncGenerator[Reply, None]:
        sent = await self._send(prompt, "a")
        if not self._streams:
            yield sent
            return
        async with aclosing(hooks.aclosing_all(sent)) as replies:
            async for reply in replies:
                yield reply

    def _send(self, prompt: Prompt, a: str) -> Any:
        """Call the method that the caller called. `a` is the prefix of its async form."""
        self._reader, self._steps = Reader(streams=self._streams), self._steps and Steps()
        llm, kwargs = self.model.model_for(prompt), dict(self._kwargs)
        name = f"{a}stream_" if self._streams else a
        if isinstance(text := self._request, str) and not (self.attempt and llm.metadata.is_chat_model):
            if prompt.prefix:  # a model of plain text carries on by itself
                if llm.completion_to_prompt and not kwargs["formatted"]:
                    text = llm.completion_to_prompt(text)
                text, kwargs["formatted"] = text + prompt.prefix, True
            return getattr(llm, f"{name}complete")(text, **kwargs)
        kwargs.pop("formatted", None)
        prompt = replace(prompt, prefix=prompt.prefix and self._thoughts + prompt.prefix)
        added = turns(prompt.as_turns()[len(self.messages) :])
        return getattr(llm, f"{name}chat")([*self._turns, *added], **kwargs)

    def read(self, reply: Reply) -> Iterator[Part]:
        self._newest = reply
        chunk = self._reader.read(reply)
        text = self._steps.feed(chunk.text) if self._steps else chunk.text
        yield replace(chunk, text="", tokens=chunk.tokens if text == chunk.text else ())
        if self._steps and not self.attempt:
            self._thoughts = self._steps.thoughts
        if self.attempt and self.outputs:  # the first reply stays, and is given the mended output
            yield Text(text)
            return
        yield from self._rebuilder.read(reply, text)
        self._answering |= bool(text)
        if (thinking := reply.additional_kwargs.get(THINKING)) or not self._answering:
            yield Other(thinking)
        yield from (Other(None, kind) for kind in self._kinds(reply) if kind not in self.untouched)

    def read_end(self) -> Iterator[Part]:
        return self._rebuilder.read(self._newest, self._steps.close()) if self._steps else iter(())

    def _kinds(self, reply: Reply) -> Iterator[str]:
        """Of the content that is not text. Older clients keep their calls among the message's fields."""
        if self._steps and self._steps.action:
            yield TOOL_CALL
        if isinstance(reply, ChatResponse):
            blocks, fields = reply.message.blocks, reply.message.additional_kwargs
            yield from (b.block_type for b in blocks if not isinstance(b, TextBlock | CitationBlock))
            if fields.get("tool_calls") or fields.get("function_call"):
                yield TOOL_CALL

    def calls(self) -> list[Call]:
        """Numbered in order, as some providers give their calls no ids."""
        llm, reply = self.model.llm, self._newest
        if self._steps:
            return self._steps.calls()
        if not (isinstance(reply, ChatResponse) and self.calls_tool()):
            return []
        found = []
        if isinstance(llm, FunctionCallingLLM):
            found = llm.get_tool_calls_from_response(reply, error_on_no_tool_call=False)
        if not found and (legacy := dict(reply.message.additional_kwargs.get("function_call") or ())):
            return [Call("0", legacy.get("name") or "", legacy.get("arguments"))]
        return [Call(str(number), call.tool_name, call.tool_kwargs) for number, call in enumerate(found)]

    def release(self, parts: list[Released]) -> Reply:
        return self._rebuilder.release([*self._new_thoughts(), *parts])

    def finish(self, parts: list[Released], report: Report) -> Reply:
        if self.refusals and self._runs_calls:  # no agent is there to tell the model
            raise HallucinationError(report)
        action = self._steps.action if self._steps else ""
        for call in self.calls() if action and self.refusals else ():
            name = stopped(call.name, self.refusals[call.id]).translate(ONE_WORD)
            action = action.replace(f"Action: {call.name}", f"Action: {name}")
        parts = [*self._new_thoughts(), *parts, Text(action)]
        last = self._rebuilder.finish(parts, changed=self.changed or bool(action))
        last.additional_kwargs |= self.metadata(report)
        if isinstance(last, ChatResponse):
            last.message.additional_kwargs[KEY] = hooks.summary(report)
            if self.outputs and self.changed:
                last.raw, last.message = None, self.edited(last.message)
        return last

    def _new_thoughts(self) -> list[Text]:
        new, self._thoughts_shown = self._thoughts[self._thoughts_shown :], len(self._thoughts)
        return [Text(new)]
