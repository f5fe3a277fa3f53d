"""`GuardEventHandler`: watches every answer in the process, and changes none."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import BaseEvent
from llama_index.core.instrumentation.events.llm import LLMChatEndEvent, LLMCompletionEndEvent
from llama_index.core.llms import LLM, callbacks
from pydantic import PrivateAttr

from halluguard import Guard, Report
from halluguard.hooks import KEY, or_default, require_functions
from llama_index_halluguard import call, generator
from llama_index_halluguard.caller import Caller, find_caller, frames, module_of
from llama_index_halluguard.generator import LlamaIndexGenerator, text_of
from llama_index_halluguard.messages import Request, as_messages, translate
from llama_index_halluguard.react import answer_in, is_react
from llama_index_halluguard.settings import call_settings

logger = logging.getLogger("halluguard")

Ended = LLMChatEndEvent | LLMCompletionEndEvent


class GuardEventHandler(BaseEventHandler):
    """Only observes: each finished answer is checked in the background, after the user may have seen it.

        get_dispatcher().add_event_handler(GuardEventHandler(on_report=lambda report, event: ...))

    The event has the answer's `span_id` and `tags`. HalluSE probes `llm`.
    """

    _guard: Guard = PrivateAttr()
    _on_report: Callable[[Report, BaseEvent], object] = PrivateAttr()
    _generator: LlamaIndexGenerator | None = PrivateAttr()
    _worker: ThreadPoolExecutor = PrivateAttr()

    def __init__(
        self,
        on_report: Callable[[Report, BaseEvent], object],
        *,
        guard: Guard | None = None,
        llm: LLM | None = None,
    ) -> None:
        super().__init__()
        require_functions(on_report=on_report)
        self._guard, self._on_report = or_default(guard).replace(on_flag="report"), on_report
        self._generator = None if llm is None else LlamaIndexGenerator(llm)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="halluguard-observer")

    @classmethod
    def class_name(cls) -> str:
        return "GuardEventHandler"

    def handle(self, event: BaseEvent, **kwargs: Any) -> None:
        if not isinstance(event, Ended) or event.response is None or KEY in event.response.additional_kwargs:
            return
        caller = find_caller()
        if not caller.inner and not _is_part_of_another_call():
            # Now, since the application may go on to edit the messages and the reply.
            request = event.prompt if isinstance(event, LLMCompletionEndEvent) else list(event.messages)
            self._worker.submit(
                copy_context().run, self._check, event, request, text_of(event.response), caller
            )

    def wait(self) -> None:
        """Block until every answer so far has been reported."""
        self._worker.submit(lambda: None).result()

    def _check(self, event: Ended, request: Request, text: str, caller: Caller) -> None:
        try:
            settings = call_settings(caller.arguments.get(KEY))
            answer = answer_in(text) if is_react(caller, as_messages(request)) else text
            if answer and (evidence := settings.evidence(translate(request, caller))) is not None:
                self._on_report(self._guard.check(answer, context=evidence, generator=self._generator), event)
        except Exception as error:  # nobody waits for this thread. A message may quote the text.
            logger.warning("GuardEventHandler could not report an answer: %s.", type(error).__name__)


def _is_part_of_another_call() -> bool:
    """The guard's own calls, and a model's `complete` that serves its `chat`, or the other way round."""
    modules = [module_of(frame) for frame in frames()]
    return modules.count(callbacks.__name__) > 1 or generator.__name__ in modules or call.__name__ in modules
