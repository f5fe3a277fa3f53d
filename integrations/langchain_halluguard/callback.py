"""`GuardCallbackHandler`: verdicts on a chain that stays as it is."""

import asyncio
import copy
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import ContextThreadPoolExecutor, merge_configs

from halluguard import Guard, Report
from halluguard.hooks import KEY, CallSettings, Hook, kept_context, or_default, require_functions
from halluguard.models.generators import as_generator
from langchain_halluguard.observed import Observed
from langchain_halluguard.runs import Run, RunTree
from langchain_halluguard.settings import given_in

logger = logging.getLogger("halluguard")

Listener = Callable[..., object]


class GuardCallbackHandler(RunTree):
    """Scores each sentence that a chain's models write, against that run's documents and tool results.

        chain.invoke(question, {"callbacks": [GuardCallbackHandler(on_verdict=print)]})

    It observes: the chain's own output and streams carry the raw text, whatever the verdict. It stops the
    run if the guard has `on_flag="raise"`, or if one of your functions raises. For checked text, read
    `handler.stream(chain, input)` in place of the chain's stream, or use `GuardedChatModel`.

    `on_verdict`, `on_report` and `on_text` get each `Verdict`, each `Report` and each piece of checked text.
    One that has a parameter named `run_id` or `metadata` is also given that of the model's run. With
    none of the three, an answer that does not pass is logged as a warning.
    """

    raise_error = True

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        context: object = None,
        generator: object = None,
        on_verdict: Listener | None = None,
        on_report: Listener | None = None,
        on_text: Listener | None = None,
    ) -> None:
        super().__init__()
        require_functions(on_verdict=on_verdict, on_report=on_report, on_text=on_text)
        self.guard = or_default(guard)
        self._context = kept_context(context)
        self._generator = None if generator is None else as_generator(generator)
        self._listeners = (on_verdict, on_report, on_text)
        self._outlet: _Outlet | None = None

    def stream(self, chain: Runnable, input: Any, config: RunnableConfig | None = None) -> Iterator[str]:
        """Run the chain, and yield the checked text of its models. Leaving early stops them."""
        texts: SimpleQueue[str | None] = SimpleQueue()
        outlet, pool = _Outlet(texts.put), ContextThreadPoolExecutor(1)
        try:
            run = pool.submit(chain.invoke, input, self._config_for(outlet, config))
            run.add_done_callback(lambda _: texts.put(None))
            yield from iter(texts.get, None)
            run.result()
        finally:
            outlet.closed = True
            pool.shutdown(wait=False)

    async def astream(
        self, chain: Runnable, input: Any, config: RunnableConfig | None = None
    ) -> AsyncIterator[str]:
        """`stream`, for `async for`."""
        texts: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        outlet = _Outlet(lambda text: loop.call_soon_threadsafe(texts.put_nowait, text))
        run = asyncio.create_task(chain.ainvoke(input, self._config_for(outlet, config)))
        run.add_done_callback(lambda _: texts.put_nowait(None))
        try:
            while (text := await texts.get()) is not None:
                yield text
            await run
        finally:
            run.cancel()
            await asyncio.gather(run, return_exceptions=True)

    def _config_for(self, outlet: "_Outlet", config: RunnableConfig | None) -> RunnableConfig:
        handler = copy.copy(self)
        handler.runs, handler._outlet = {}, outlet
        return merge_configs(ensure_config(config), {"callbacks": [handler, outlet]})

    def _start_model(self, *args: Any, **kwargs: Any) -> Run:
        run, metadata = super()._start_model(*args, **kwargs), kwargs.get("metadata") or {}
        try:
            settings = CallSettings.read(metadata.get(KEY, given_in(None))).or_context(self._context)
            # A model inside a retriever writes queries, not answers.
            if not (settings.skip or any(above.retrieves for above in run.above())):
                run.watcher = _Watcher(
                    self, settings, {"run_id": kwargs["run_id"], "metadata": metadata}, run
                )
        except Exception:
            self._end(kwargs["run_id"])  # LangChain reports no end for a run that could not start
            raise
        return run

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        if watcher := self._watcher(run_id):
            watcher.hear("tokens", getattr(chunk, "message", token))

    def on_stream_event(self, event: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Version 3 of LangChain's events sends text this way, with or without tokens."""
        match event, self._watcher(run_id):
            case {"delta": {"type": "text-delta", "text": str(text)}}, _Watcher() as watcher:
                watcher.hear("events", text)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self._end(run_id)) and run.watcher:
            for generation in response.generations[0]:
                run.watcher.finish(getattr(generation, "message", generation.text))

    def _watcher(self, run_id: UUID) -> "_Watcher | None":
        run = self.runs.get(str(run_id))
        return run.watcher if run else None


class _Watcher:
    """One call of a model. Each sentence is checked before the next token is let on."""

    def __init__(
        self, handler: GuardCallbackHandler, settings: CallSettings, about: dict[str, Any], run: Run
    ):
        on_verdict, on_report, self._on_text = (_given(about, each) for each in handler._listeners)
        in_tool = any(above.tool for above in run.above())  # that text is for the agent, not for the user
        self._outlet = None if in_tool else handler._outlet
        if not (any(handler._listeners) or handler._outlet):
            on_report = partial(_warn, about["run_id"])
        hook = Hook(handler.guard, on_verdict=on_verdict, on_report=on_report)
        assert run.model
        self._observe = partial(Observed, hook, run.model.messages(), settings, handler._generator)
        self._exchange, self._channel, self._heard = self._observe(()), "", 0

    def hear(self, channel: str, part: BaseMessage | str) -> None:
        """Some providers send the same text on two channels. The first to speak is the one that counts."""
        if self._channel in ("", channel):
            text = part if isinstance(part, str) else part.text
            self._channel, self._heard = channel if text else self._channel, self._heard + len(text)
            self._show(self._exchange.push(part))

    def finish(self, output: Any) -> None:
        """The call's next reply, of which there may be several. Only the first can have been streamed."""
        text, calls = getattr(output, "text", output), getattr(output, "tool_calls", [])
        if self._heard:
            unheard = AIMessage(text[self._heard :], tool_calls=[] if self._exchange.calls_tool() else calls)
            self._show(self._exchange.push(unheard) + self._exchange.close())
        elif text or calls:
            self._exchange = self._observe([output])
            self._show(self._exchange.run())
        self._heard = 0

    def _show(self, text: str) -> None:
        if text and self._on_text:
            self._on_text(text)
        if text and self._outlet:
            self._outlet.write(text, self._exchange)


class _Outlet(BaseCallbackHandler):
    """Carries one run's checked text to its reader. Its two `tap` methods make an invoked model stream."""

    run_inline = True

    def __init__(self, put: Callable[[str], object]) -> None:
        self._put = put
        self._answer: object = None
        self.closed = False

    def write(self, text: str, answer: object) -> None:
        self._put(text if self._answer in (None, answer) else f"\n\n{text}")
        self._answer = answer

    def on_llm_new_token(self, *args: Any, **kwargs: Any) -> None:
        if self.closed:
            raise asyncio.CancelledError  # no `Exception`, so that nothing logs it, retries or falls back

    on_chat_model_start = on_llm_start = on_tool_start = on_llm_new_token

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


def _warn(run_id: UUID, report: Report) -> None:
    """For a handler that nothing listens to. Only offsets, as users' text stays out of logs."""
    if not report.ok:
        found = "; ".join(f"{s.status} at characters {s.start}-{s.end}" for s in report.sentences if not s.ok)
        logger.warning("The answer of run %s did not pass: %s.", run_id, found or "unchecked")


def _given(about: dict[str, Any], function: Listener | None) -> Listener | None:
    """The function, with those of the run's details that it names."""
    if function is None or inspect.isbuiltin(function):
        return function
    return partial(function, **{k: about[k] for k in about.keys() & inspect.signature(function).parameters})
