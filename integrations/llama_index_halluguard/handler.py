"""`GuardEventHandler`: watches every answer in the process, and changes none."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import BaseEvent
from llama_index.core.instrumentation.events.llm import LLMChatEndEvent, LLMCompletionEndEvent
from llama_index.core.llms import LLM
from pydantic import PrivateAttr

from halluguard import Guard, Report
from halluguard.hooks import KEY, Hook, Observed, or_default, passed, require_functions
from llama_index_halluguard.caller import Caller, call_settings, find_caller
from llama_index_halluguard.generator import LlamaIndexGenerator, text_of
from llama_index_halluguard.messages import Request, as_messages, translate
from llama_index_halluguard.react import Steps, is_react

logger = logging.getLogger("halluguard")

MAX_WAITING = 1000  # answers, each with its prompt
_OVERLOADED = f"{MAX_WAITING:,} answers were waiting, so this one was not checked. Give it more cores."

Ended = LLMChatEndEvent | LLMCompletionEndEvent
OnEvent = Callable[[Report, BaseEvent], object]


class GuardEventHandler(BaseEventHandler):
    """Only observes: each finished answer is checked in the background, after the user may have seen it.

        get_dispatcher().add_event_handler(GuardEventHandler(on_report=lambda report, event: ...))

    The event has the answer's `span_id` and `tags`. `llm` reviews, and answers HalluSE's probes. The
    application is never held up: past `MAX_WAITING`, an answer's report comes at once, and has an `error`.
    """

    _guard: Guard = PrivateAttr()
    _on_report: OnEvent = PrivateAttr()
    _llm: LlamaIndexGenerator | None = PrivateAttr()
    _worker: ThreadPoolExecutor = PrivateAttr()
    _places: threading.Semaphore = PrivateAttr(default_factory=lambda: threading.Semaphore(MAX_WAITING))

    def __init__(self, on_report: OnEvent, *, guard: Guard | None = None, llm: LLM | None = None) -> None:
        super().__init__()
        require_functions(on_report=on_report)
        self._guard, self._on_report = or_default(guard).replace(on_flag="report"), on_report
        self._llm = None if llm is None else LlamaIndexGenerator(llm)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="halluguard-observer")

    @classmethod
    def class_name(cls) -> str:
        return "GuardEventHandler"

    def handle(self, event: BaseEvent, **kwargs: object) -> None:
        if not isinstance(event, Ended) or event.response is None or KEY in event.response.additional_kwargs:
            return
        if (caller := find_caller()).inner or caller.nested:
            return
        # Now, since the application may go on to edit the messages and the reply.
        request = event.prompt if isinstance(event, LLMCompletionEndEvent) else list(event.messages)
        report = partial(self._report, event, request, text_of(event.response), caller)
        if self._places.acquire(blocking=False):
            self._worker.submit(copy_context().run, report).add_done_callback(
                lambda _: self._places.release()
            )
        else:
            report(checks=False)

    def wait(self) -> None:
        """Block until every answer so far has been reported."""
        self._worker.submit(lambda: None).result()

    def _report(self, event: Ended, request: Request, text: str, caller: Caller, checks: bool = True) -> None:
        try:
            steps, hook = Steps(), Hook(self._guard, on_report=lambda report: self._on_report(report, event))
            answer = steps.feed(text) + steps.close() if is_react(caller, as_messages(request)) else text
            settings = call_settings(caller.arguments.get(KEY))
            if answer and checks:
                Observed(hook, translate(request, caller), settings, self._llm, [answer]).run()
            elif answer and not settings.skip:
                hook.tell_all(replace(passed(self._guard), text=answer, answer=answer, error=_OVERLOADED))
        except Exception as error:  # an observer fails no call. A message may quote the text.
            logger.warning("GuardEventHandler could not report an answer: %s.", type(error).__name__)
