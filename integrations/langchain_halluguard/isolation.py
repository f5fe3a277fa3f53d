"""Calling the inner model where the caller's callbacks cannot hear it.

A nested runnable inherits its parent's handlers through a context variable, and would stream its raw tokens
to `astream_events` and LangGraph. `callbacks=[]` is not enough, as a binding merges it with what it
inherits. So every step of the inner model runs in a context where that variable is cleared.
"""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Awaitable, Generator
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

T = TypeVar("T")


class IsolatedCall:
    """One call of a model."""

    def __init__(self, model: Runnable, messages: list[Any], config: RunnableConfig) -> None:
        self._model, self._args = model, (messages, config | RunnableConfig(callbacks=[]))
        self._context = contextvars.copy_context()
        self._context.run(var_child_runnable_config.set, None)
        for variable, value in list(self._context.items()):
            if isinstance(value, BaseCallbackHandler):  # from a `with` block; it would also count usage twice
                self._context.run(variable.set, None)

    def invoke(self) -> BaseMessage:
        return self._context.run(self._model.invoke, *self._args)

    async def ainvoke(self) -> BaseMessage:
        return await self._await(self._model.ainvoke(*self._args))

    def stream(self, *, whole: bool = False) -> Generator[BaseMessage, None, None]:
        if whole:
            yield self.invoke()
            return
        chunks = self._context.run(self._model.stream, *self._args)
        try:
            while (chunk := self._context.run(next, chunks, None)) is not None:
                yield chunk
        finally:
            if isinstance(chunks, Generator):
                self._context.run(chunks.close)

    async def astream(self, *, whole: bool = False) -> AsyncGenerator[BaseMessage, None]:
        if whole:
            yield await self.ainvoke()
            return
        chunks = self._context.run(self._model.astream, *self._args)
        try:
            while (chunk := await self._await(anext(chunks, None))) is not None:
                yield chunk
        finally:
            if isinstance(chunks, AsyncGenerator):
                await self._await(chunks.aclose())

    async def _await(self, step: Awaitable[T]) -> T:
        async def run() -> T:
            return await step

        return await asyncio.create_task(run(), context=self._context)
