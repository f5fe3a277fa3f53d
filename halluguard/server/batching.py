"""Running the model calls of many threads in shared batches."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from halluguard.detectors.base import Call
from halluguard.engine.drivers import perform_together

BATCH = 32  # calls; everyone in a batch waits for its end

Results = list[Any] | Exception


class Batcher:
    """First come, first served. A batch is what arrived during the last one, so none waits to be filled."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[list[Call], Future[Results]]] = deque()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="halluguard-batch")

    def perform(self, calls: list[Call]) -> Results:
        results: Future[Results] = Future()
        self._waiting.append((calls, results))
        self._thread.submit(self._run_next)
        return results.result()

    def _run_next(self) -> None:
        batch, size = [], 0
        while self._waiting and size < BATCH:
            batch.append(self._waiting.popleft())
            size += len(batch[-1][0])
        for (_, future), results in zip(batch, perform_together([calls for calls, _ in batch]), strict=True):
            future.set_result(results)
