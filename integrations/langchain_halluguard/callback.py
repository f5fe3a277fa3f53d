"""`GuardCallbackHandler`: verdicts on a chain that stays as it is."""

import asyncio
import copy
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import ContextThreadPoolExecutor, merge_configs

from halluguard import Report
from halluguard.hooks import KEY, CallSettings, Hook, Run, Runs, require_functions
from langchain_halluguard.messages import ObservedMessage
from langchain_halluguard.runs import RunTree, output_of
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

    def __init__(self, *, on_text: Listener | None = None, **options: Any) -> None:
        super().__init__()
        require_functions(on_text=on_text)
        self.hook, self._on_text = Hook(**options), on_text
        self.guard = self.hook.guard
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
        handler.runs, handler._outlet = Runs(), outlet
        return merge_configs(ensure_config(config), {"callbacks": [handler, outlet]})

    def model_started(self, run: Run, about: dict[str, Any]) -> None:
        try:
            settings = CallSettings.read((about.get("metadata") or {}).get(KEY, given_in(None)))
            # A model inside a retriever writes queries, not answers.
            if not (settings.skip or any(above.retrieves for above in run.above())):
                run.watcher = _Watcher(self, settings, about, run)
        except Exception:
            self.runs.end(about["run_id"])  # LangChain reports no end for a run that could not start
            raise

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        if watcher := self._watcher(run_id):
            watcher.hear("tokens", getattr(chunk, "message", token))

    def on_stream_event(self, event: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Version 3 of LangChain's events sends text this way, with or without tokens."""
        match event, self._watcher(run_id):
            case {"delta": {"type": "text-delta", "text": str(text)}}, _Watcher() as watcher:
                watcher.hear("events", text)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if (run := self.runs.end(run_id)) and run.watcher:
            # Of several replies, only the first can have been streamed.
            for index, generation in enumerate(response.generations[0]):
                (run.watcher.another() if index else run.watcher).end(output_of(generation))

    def _watcher(self, run_id: UUID) -> "_Watcher | None":
        run = self.runs.get(str(run_id))
        return run.watcher if run else None


class _Watcher(ObservedMessage):
    """One call of a model. Each sentence is checked before the next token is let on."""

    withholds = False

    def __init__(
        self, handler: GuardCallbackHandler, settings: CallSettings, about: dict[str, Any], run: Run
    ):
        self.another = partial(_Watcher, handler, settings, about, run)
        details = {"run_id": about["run_id"], "metadata": about.get("metadata") or {}}
        listeners = handler.hook.on_verdict, handler.hook.on_report, handler._on_text
        on_verdict, on_report, self._on_text = (_given(details, each) for each in listeners)
        if not (any(listeners) or handler._outlet):
            on_report = partial(_warn, about["run_id"])
        hook = replace(handler.hook, on_verdict=on_verdict, on_report=on_report)
        super().__init__(hook, run.messages(), settings)
        in_tool = any(above.tool for above in run.above())  # that text is for the agent, not for the user
        self._outlet, self._channel, self._heard = None if in_tool else handler._outlet, "", 0
        self.options = about.get("invocation_params") or {}
        if asked := (about.get("options") or {}).get("ls_structured_output_format"):
            self.schema, self.outputs = asked["schema"], {asked["schema"].get("title"): asked["schema"]}

    def hear(self, channel: str, part: BaseMessage | str) -> None:
        """Some providers send the same text on two channels. The first to speak is the one that counts."""
        if self._channel in ("", channel):
            text = part if isinstance(part, str) else part.text
            self._channel, self._heard = channel if text else self._channel, self._heard + len(text)
            self._show(self.push(part))

    def end(self, output: Any) -> None:
        text, calls = getattr(output, "text", output), getattr(output, "tool_calls", [])
        if self._heard or self.calls_tool():
            unheard = AIMessage(text[self._heard :], tool_calls=[] if self.calls_tool() else calls)
            self._show(self.push(unheard) + self.close())
        elif text or calls:
            self._replies = [output]
            self._show(self.run())

    def _show(self, text: str) -> None:
        if text and self._on_text:
            self._on_text(text)
        if text and self._outlet:
            self._outlet.write(text, self)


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
