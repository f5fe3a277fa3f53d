"""The traces of LangSmith and Langfuse: a root, with the steps that led to its output."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from halluguard.rows.row import Record

OUTPUTS = {"output", "outputs"}  # where a tracer puts a reply

_PARENT_KEYS = ("parent_run_id", "parentObservationId", "parent_observation_id")
_ID_KEYS = ("traceId", "trace_id")
_STEP_LISTS = ("observations", "child_runs")
TRACE_KEYS = (*_PARENT_KEYS, *_ID_KEYS, "run_type", "type")

_STEPS_WITHOUT_ANSWER = ("tool", "retriever", "embedding", "prompt", "parser", "event")


def by_trace(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The steps of each trace that stand together or inside its root. Any other record is by itself."""
    for name, group in groupby(records, _trace_of):
        if name:
            yield [step for record in group for step in _with_inner_steps(record)]
        else:
            yield from (list(_with_inner_steps(record)) for record in group)


def is_model_call(fields: object) -> bool:
    return _kind(fields) in ("llm", "generation")


def is_inner_step(fields: Mapping[Any, Any]) -> bool:
    """Whether this is a part of a trace other than its root and its calls to a model."""
    if not _kind(fields) or is_model_call(fields):
        return False
    return any(map(fields.get, _PARENT_KEYS)) or _kind(fields) in _STEPS_WITHOUT_ANSWER


def _kind(fields: object) -> str:
    if not isinstance(fields, Mapping):
        return ""
    is_observation = any(key in fields for key in _ID_KEYS)
    return str(fields.get("run_type") or (is_observation and fields.get("type")) or "").lower()


def _trace_of(record: Record) -> object:
    match record:
        case (_, {**fields}) if _kind(fields) and fields.keys() & OUTPUTS:
            return next(filter(None, map(fields.get, _ID_KEYS)), None)
    return None


def _with_inner_steps(record: Record) -> Iterator[Record]:
    yield record
    match record:
        case (where, {**fields}) if fields.keys() & OUTPUTS:
            lists = [steps for key in _STEP_LISTS if isinstance(steps := fields.get(key), list)]
            for number, step in enumerate((step for each in lists for step in each if _kind(step)), 1):
                yield from _with_inner_steps((f"{where}.{number}", step))
