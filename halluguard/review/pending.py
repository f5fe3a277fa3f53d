"""A request to the reviewer, in a thread that can be left behind when it takes too long."""

import logging
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from halluguard.detectors.base import Call, Steps

logger = logging.getLogger("halluguard")


class Pending:
    """Begins at once. When `wait` returns, there is a `result`, or else a `failure` that says why not."""

    def __init__(self, function: Callable[[], Any], timeout: float) -> None:
        self.result: Any = None
        self.failure: str | None = f"it took over {timeout:g} s"
        self.deadline = time.monotonic() + timeout
        self.done = threading.Event()
        threading.Thread(
            target=copy_context().run, args=(self._run, function), name="halluguard-review", daemon=True
        ).start()

    @property
    def ready(self) -> bool:
        """Whether `wait` would return at once."""
        return self.done.is_set() or time.monotonic() >= self.deadline

    def wait(self) -> Steps[None]:
        yield [Call(_wait_for, self)]

    def _run(self, function: Callable[[], Any]) -> None:
        try:
            self.result, self.failure = function(), None
        except Exception as error:
            self.failure = f"it failed with {type(error).__name__}"  # its message may quote the user's text
            logger.debug("The reviewer failed.", exc_info=True)
        finally:
            self.done.set()


def _wait_for(requests: list[Pending]) -> list[bool]:
    return [request.done.wait(max(request.deadline - time.monotonic(), 0)) for request in requests]
