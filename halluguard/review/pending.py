"""A request to the reviewer, in a thread that can be left behind when it takes too long."""

import logging
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Generic, TypeVar

from halluguard.detectors.base import Call, Steps
from halluguard.errors import HalluguardError

T = TypeVar("T")

logger = logging.getLogger("halluguard")


class Pending(Generic[T]):
    """Begins at once. Its `outcome` is the result, or else a text that says why there is none.

    A result may still come after the deadline, so read the outcome only once.
    """

    def __init__(self, function: Callable[[], T], timeout: float) -> None:
        self.outcome: T | str = f"it took over {timeout:g} s"
        self.deadline = time.monotonic() + timeout
        self.done = threading.Event()
        threading.Thread(
            target=copy_context().run, args=(self._run, function), name="halluguard-review", daemon=True
        ).start()

    @property
    def ready(self) -> bool:
        """Whether `wait` would return at once."""
        return self.done.is_set() or time.monotonic() >= self.deadline

    def wait(self) -> Steps[T | str]:
        yield [Call(_wait_for, self)]
        return self.outcome

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self.outcome = function()
        except Exception as error:  # the message of a stranger's error may quote the user's text
            cause = f". {error}".rstrip(".") if isinstance(error, HalluguardError) else ""
            self.outcome = f"it failed with {type(error).__name__}{cause}"
            logger.debug("The reviewer failed.", exc_info=True)
        finally:
            self.done.set()


def _wait_for(requests: list[Pending[T]]) -> list[bool]:
    return [request.done.wait(max(request.deadline - time.monotonic(), 0)) for request in requests]
