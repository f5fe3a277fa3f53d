"""Checking rows with Ray Data: one guard, and so one model, to each worker."""

import json
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import ray

from halluguard.cluster.connection import quiet, worker_resources
from halluguard.detectors.remote.wire import decode
from halluguard.engine.judge import failure_reason
from halluguard.errors import HalluguardError, ModelError
from halluguard.guard import ANSWERS_AT_ONCE, Guard
from halluguard.rows import Row
from halluguard.rows.checking import check_rows

_RETRIES = 2  # of a task whose worker died; Ray's default would repeat a row that kills its worker for ever
_MAX_LOST_TASKS = 20  # in a round; past that, the fault is not in the rows

Reports = dict[str, dict[str, Any]]
"""Reports as plain data, by the digests of their rows."""


def check_on_workers(
    rows: Mapping[str, str], make_guard: Callable[[], Guard], settings: Mapping[str, Any], workers: int | None
) -> Generator[Reports, None, None]:
    """Yield reports on encoded rows as they are done. A row that kills each worker it is given gets none."""
    resources, room = worker_resources()
    workers, left = workers or room, dict(rows)
    # The second pass takes the rows of failed tasks one by one, so that only the culprit is lost.
    for size in (min(ANSWERS_AT_ONCE, -(-len(rows) // workers)), 1):
        pairs = [f'"{digest}": {row}' for digest, row in left.items()]
        tasks = [{"rows": f"{{{', '.join(pairs[at : at + size])}}}"} for at in range(0, len(pairs), size)]
        if not tasks:
            return
        with _running(tasks, (make_guard, settings), min(workers, len(tasks)), resources) as batches:
            for reports in (json.loads(text) for batch in batches for text in batch["reports"]):
                if isinstance(reports, str):
                    raise ModelError(f"A worker cannot check anything. {reports}")
                for digest in reports:
                    del left[digest]
                yield reports


@contextmanager
def _running(
    tasks: Sequence[Mapping[str, str]], arguments: tuple[Any, ...], workers: int, resources: Mapping[str, Any]
) -> Iterator[Iterator[Any]]:
    dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
    dataset.context.max_errored_blocks = _MAX_LOST_TASKS
    dataset.context.execution_no_progress_timeout_s = -1  # a detector that samples can take hours
    dataset.context.enable_progress_bars = False
    pool = ray.data.ActorPoolStrategy(
        min_size=1,  # begin with whatever is free
        initial_size=workers,
        max_size=workers,
        max_tasks_in_flight_per_actor=1,  # a death then fails no task but its own
    )
    with warnings.catch_warnings(action="ignore"):  # `max_task_retries` is deprecated, with no successor
        dataset = dataset.map_batches(
            _Worker, fn_constructor_args=arguments, compute=pool, max_task_retries=_RETRIES, **resources
        )
    try:
        with (
            quiet("ray.data"),
            closing(iter(dataset.iter_batches(batch_size=None, prefetch_batches=0))) as batches,
        ):
            yield batches
    except ray.exceptions.RayError as error:
        raise ModelError(
            f"Ray's workers keep failing ({type(error).__name__}). Give each machine halluguard and enough "
            "memory, and run the audit again. Finished rows are kept."
        ) from error


class _Worker:
    """Returns a failure to load as text, because Ray would bury a raised one in tracebacks."""

    def __init__(self, make_guard: Callable[[], Guard], settings: Mapping[str, Any]) -> None:
        self._make_guard, self._settings = make_guard, settings
        self._guard: Guard | None = None

    def __call__(self, batch: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        try:
            self._guard = guard = self._guard or self._load()
        except Exception as error:
            return {"reports": [json.dumps(failure_reason(error))]}
        return {
            "reports": [json.dumps(_check(guard, decode(dict[str, Row], rows))) for rows in batch["rows"]]
        }

    def _load(self) -> Guard:
        guard = self._make_guard()
        if guard.settings != self._settings:
            raise HalluguardError(
                "Its guard has other weights or settings than ours. Put the same files on each machine."
            )
        guard.detector.load()
        return guard


def _check(guard: Guard, rows: Mapping[str, Row]) -> Reports:
    checked = check_rows(guard, rows.values())
    return {digest: report.to_dict() for digest, (_, report) in zip(rows, checked, strict=True)}
