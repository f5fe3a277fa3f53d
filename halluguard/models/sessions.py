"""ONNX Runtime, the one runtime for the CPU."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import onnxruntime

T = TypeVar("T")
R = TypeVar("R")


def open_session(path: str | Path) -> onnxruntime.InferenceSession:
    """Load a graph that runs on the calling thread alone. `each` supplies the threads."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it plans for one shape, and every sentence has its own
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        str(path),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel is slower than the two it replaces
    )


def each(function: Callable[[T], R], inputs: Sequence[T], size: Callable[[T], int]) -> list[R]:
    """Run a batch side by side, one input to a core, the largest first so that the cores end together.

    Nothing is padded, and no int8 scale is shared, so a result never depends on the rest of its batch.
    """
    order = sorted(range(len(inputs)), key=lambda index: -size(inputs[index]))
    results = dict(zip(order, _pool(os.getpid()).map(function, [inputs[i] for i in order]), strict=True))
    return [results[index] for index in range(len(inputs))]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix="halluguard-model")
