"""`GuardOutputParser`: `StrOutputParser`, with only checked text coming out."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, closing
from functools import partial
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForChainRun, CallbackManagerForChainRun
from langchain_core.messages import BaseMessage
from langchain_core.output_parsers import BaseOutputParser
from langchain_core.outputs import Generation
from langchain_core.runnables import RunnableConfig
from pydantic import InstanceOf, PrivateAttr

from halluguard import Guard
from halluguard.hooks import KEY, CallSettings, Hook, achained, chained, off_loop
from langchain_halluguard.messages import ObservedMessage
from langchain_halluguard.recorder import Lease, recorder
from langchain_halluguard.runs import output_of
from langchain_halluguard.settings import given_in

Input = str | BaseMessage
Config = RunnableConfig | None
Manager = CallbackManagerForChainRun | AsyncCallbackManagerForChainRun


class GuardOutputParser(BaseOutputParser[str]):
    """Takes the place of `StrOutputParser`, and checks the text against what the chain's model was given.

        chain = prompt | llm | GuardOutputParser()

    It guards what the chain returns and streams. The model's own events still carry raw text, in
    `astream_events` and in LangGraph's `messages` stream: to guard those, use `GuardedChatModel`.
    A parser cannot reach the chain's model, so reviews, rewrites and probes need `generator=`. It also
    takes `context` and the `HookOptions`.
    """

    hook: InstanceOf[Hook]
    _lease: Lease = PrivateAttr(default_factory=Lease)

    def __init__(self, *, name: str | None = None, **options: Any) -> None:
        super().__init__(name=name, hook=Hook(**options))  # type: ignore[call-arg]

    @property
    def guard(self) -> Guard:
        return self.hook.guard

    @property
    def _type(self) -> str:
        return KEY

    def parse(self, text: str) -> str:
        """Check a text outside any chain, against the parser's `context`."""
        return self._checked(text, None, None)

    def parse_result(self, result: list[Generation], *, partial: bool = False) -> str:
        return self._checked(output_of(result[0]), None, None)

    def invoke(self, input: Input, config: Config = None, **kwargs: Any) -> str:
        return self._call_with_config(self._checked, input, config, run_type="parser")

    async def ainvoke(self, input: Input, config: Config = None, **kwargs: Any) -> str:
        async def checked(input: Input, run_manager: Manager, config: RunnableConfig) -> str:
            return await off_loop(partial(self._checked, input, run_manager, config), self.guard)

        return await self._acall_with_config(checked, input, config, run_type="parser")

    # LangChain would read the input a second time, for tracing, while the guard's own thread is reading it.
    # So it gets only the first chunk, which also keeps it from draining the model after an early exit.

    def transform(self, input: Iterator[Input], config: Config = None, **kwargs: Any) -> Iterator[str]:
        first = next(input, "")

        def checked(_: object, run_manager: Manager, config: RunnableConfig) -> Iterator[str]:
            exchange = self._exchange(first, chained([first], input), run_manager, config)
            return filter(None, map(_text, stack.enter_context(closing(exchange.stream()))))

        with ExitStack() as stack:
            texts: Any = self._transform_stream_with_config(iter([first]), checked, config, run_type="parser")
            yield next(stack.enter_context(closing(texts)), "")  # a next step fails on a stream with no chunk
            yield from texts

    async def atransform(
        self, input: AsyncIterator[Input], config: Config = None, **kwargs: Any
    ) -> AsyncIterator[str]:
        first = await anext(input, "")

        async def checked(_: object, run_manager: Manager, config: RunnableConfig) -> AsyncIterator[str]:
            make = partial(self._exchange, first, achained([first], input), run_manager, config)
            async with aclosing((await off_loop(make)).astream()) as parts:
                async for part in parts:
                    if text := _text(part):
                        yield text

        run: Any = self._atransform_stream_with_config(
            achained([first], []), checked, config, run_type="parser"
        )
        async with aclosing(run):
            yield await anext(run, "")
            async for text in run:
                yield text

    def _checked(self, input: Input, run_manager: Manager | None, config: Config) -> str:
        return _text(self._exchange(input, [input], run_manager, config).run())

    def _exchange(
        self, first: Input, replies: Any, manager: Manager | None, config: Config
    ) -> ObservedMessage:
        around = recorder().runs.get(str(manager and manager.parent_run_id))
        call = around and around.call_behind(first, _text)
        settings = CallSettings.read(given_in(config))
        return ObservedMessage(self.hook, call.messages() if call else [], settings, None, replies)


def _text(output: Any) -> Any:
    return str(output.text) if isinstance(output, BaseMessage) else output
