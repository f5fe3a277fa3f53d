"""One call of a guarded model: asking the inner model, and building messages around the text that passed."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.messages.ai import add_usage
from langchain_core.runnables import RunnableBinding
from langchain_core.utils._merge import merge_dicts

from halluguard import HallucinationError, Report
from halluguard.hooks import KEY, Citation, Copy, Part, Released, Text, as_data, moved, regrounded
from halluguard.models.generators import Prompt
from langchain_halluguard.generator import LangChainGenerator
from langchain_halluguard.messages import FINISH_FIELDS, Block, MessageExchange, as_chunk
from langchain_halluguard.models import caches, configured, innermost, options_of
from langchain_halluguard.settings import Settings

if TYPE_CHECKING:
    from langchain_halluguard.chat_model import GuardedChatModel


class Reply(MessageExchange[Any]):
    """With `streams` it gives chunks, and otherwise one message."""

    model: LangChainGenerator

    def __init__(
        self, owner: "GuardedChatModel", messages: list[BaseMessage], kwargs: dict[str, Any], *, streams: bool
    ) -> None:
        settings: Settings = kwargs.pop(KEY)
        self._writer = RunnableBinding(bound=owner.inner, kwargs=kwargs)
        model = LangChainGenerator(
            RunnableBinding(bound=owner.unbound, kwargs=kwargs), configurable=settings.configurable
        )
        super().__init__(owner.hook, messages, settings.call, model)
        self._usages = model.usages = []
        chosen = configured(self._writer, {"configurable": settings.configurable})
        self.options, self.schema, self.outputs = options_of(chosen), owner.answer, owner.outputs
        self._streams = streams
        # A stream would skip the cache, and arguments can be edited only when they are whole.
        self._whole = not streams or bool(self.outputs) or (settings.invoked and caches(chosen))
        self._first: Any = None  # the first chunk, or the whole message
        self._identity: dict[str, str | None] = {"id": None, "name": None}
        self._ending: dict[str, Any] = {}  # why the latest attempt ended
        self._fields: dict[str, Any] = {}  # the provider's own, as they came
        self._shown: list[str] = []
        # Gemini sends what it found in files and maps only after the text.
        tools, gemini = repr(self.options.get("tools")), "google" in type(innermost(chosen)).__module__
        self.waits_for_end = gemini and ("file_search" in tools or "google_maps" in tools)

    def send(self, prompt: Prompt) -> Generator[BaseMessage, None, None]:
        return self.model.call(self._writer, prompt).stream(whole=self._whole and not self.attempt)

    def asend(self, prompt: Prompt) -> AsyncGenerator[BaseMessage, None]:
        self.model.loop = asyncio.get_running_loop()
        return self.model.call(self._writer, prompt).astream(whole=self._whole and not self.attempt)

    def read(self, reply: Any) -> Iterator[Part]:
        chunk = as_chunk(reply, or_text=False)
        about, self._first = chunk.response_metadata, self._first or reply
        self._identity = {key: known or getattr(chunk, key) for key, known in self._identity.items()}
        self._ending |= {key: about[key] or self._ending.get(key) for key in FINISH_FIELDS if key in about}
        self._usages += filter(None, [chunk.usage_metadata])
        return super().read(chunk)

    def _field_parts(self, field: str, values: dict[str, Any]) -> Iterator[Part]:
        self._fields |= {name: value for name, value in values.items() if value}
        if self.options.get("use_previous_response_id") and "id" in values:
            # With this id, the next turn would go on from the provider's own copy of the raw text.
            yield Copy((field, {"id": values.pop("id")}))
        yield from super()._field_parts(field, values)

    def release(self, parts: list[Released], **more: Any) -> AIMessageChunk:
        content: dict[object, Any] = {}  # by block, in order
        fields: dict[str, Any] = {}
        target: Any
        value: Any
        for part in parts:
            if isinstance(part, Text):
                self._shown.append(part.text)
                target, value = part.block or Block("plain", None, None), {"text": part.text}
            elif isinstance(part, Citation):
                target, value = part.block, {self._cites_in: [moved(part)]}
            else:
                target, value = part.data
            if isinstance(target, Block):
                content[target] = merge_dicts(content.get(target, {"text": ""}), value)
            elif target == "content":
                content[len(content)] = value[0]
            else:
                fields = merge_dicts(fields, {target: value})
        blocks = [_block(name, value) for name, value in content.items()]
        plain = all(isinstance(name, Block) and name.type == "plain" for name in content)
        as_text = plain and (blocks or not isinstance(getattr(self._first, "content", ""), list))
        fields |= {"content": "".join(blocks) if as_text else blocks, **self._identity, **more}
        return AIMessageChunk(**fields)

    def finish(self, parts: list[Released], report: Report) -> BaseMessage:
        last = self.release(parts, chunk_position="last" if self._streams else None)
        if self.changed and self.edited(last.tool_calls) != last.tool_calls:
            raise HallucinationError(report)  # LangChain reads JSON that was cut short. We cannot edit that.
        if self.changed and (grounding := self._fields.get("grounding_metadata")):
            last.response_metadata["grounding_metadata"] = regrounded(grounding, "".join(self._shown))
        if self.changed and "parsed" in self._fields and (shown := as_data(last.text)) is not None:
            last.additional_kwargs["parsed"] = shown  # OpenAI's parser reads this copy
        last.response_metadata |= self._ending | self.metadata(report)
        last.usage_metadata = reduce(add_usage, self._usages) if self._usages else None
        if self._streams or not self._first:
            return last if self._streams else message_chunk_to_message(last)
        edited = ["response_metadata", "usage_metadata"]
        edited += ["content", "additional_kwargs"] if self.changed else []
        if self.changed and (self.attempt or self.outputs):
            edited += ["tool_calls", "invalid_tool_calls"]
        return self._first.model_copy(update={name: getattr(last, name) for name in edited})


def _block(name: object, value: dict[str, Any]) -> Any:
    if not isinstance(name, Block):
        return value
    if name.type in ("plain", "str"):
        return value["text"]
    return {"type": name.type, **value, **({} if name.place else {"index": name.number})}
