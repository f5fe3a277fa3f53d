"""ONNX Runtime, the one runtime for the CPU, and the sharing of the cores among its callers."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import onnxruntime
from joblib import cpu_count

T = TypeVar("T")
R = TypeVar("R")


def open_session(path: str | Path, threads: int = 1) -> onnxruntime.InferenceSession:
    """Load a graph. With one thread it runs on its caller's, and `each` supplies those."""
    onnxruntime.disable_telemetry_events()  # in case the application imported it before we set its switch
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # give the cores back after a run
    options.enable_mem_pattern = False  # it plans for one shape, and every sentence has its own
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        str(path),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel is slower than the two it replaces
    )


class Cores:
    """A thread for each core, and a first-come queue in which no caller holds more places than that."""

    def __init__(self) -> None:
        asked = os.environ.get("OMP_NUM_THREADS", "")  # as Ray and job schedulers set it
        self.count = int(asked) if asked.isdecimal() and int(asked) else cpu_count()
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="halluguard-model")
        self._callers: set[object] = set()

    @property
    def uncontested(self) -> bool:
        """Asked from within `each`, whether it has no other caller."""
        return len(self._callers) <= 1

    def each(self, function: Callable[[T], R], inputs: Sequence[T], size: Callable[[T], int]) -> list[R]:
        places, futures = threading.Semaphore(self.count + 1), dict[int, Future[R]]()
        self._callers.add(places)
        try:
            for index in sorted(range(len(inputs)), key=lambda index: -size(inputs[index])):
                places.acquire()
                futures[index] = self._pool.submit(function, inputs[index])
                futures[index].add_done_callback(lambda _: places.release())
            return [futures[index].result() for index in range(len(inputs))]
        finally:
            self._callers.discard(places)


def cores() -> Cores:
    """Threads do not survive a fork, so each process has its own."""
    return _cores(os.getpid())


@cache
def _cores(process: int) -> Cores:
    return Cores()


def each(function: Callable[[T], R], inputs: Sequence[T], size: Callable[[T], int]) -> list[R]:
    """Run a batch side by side, one input to a core, the largest first so that the cores end together.

    Nothing is padded, and no int8 scale is shared, so a result never depends on the rest of its batch.
    """
    return cores().each(function, inputs, size)
