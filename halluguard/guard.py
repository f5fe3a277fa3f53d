"""The facade: one `Guard`, and the ways to hand it an answer."""

import asyncio
import os
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from halluguard import detectors
from halluguard.calibration import Calibration
from halluguard.detectors.base import Detector
from halluguard.drivers import AsyncStream, Stream, run_alone, run_together
from halluguard.errors import HalluguardError, InputError
from halluguard.policy import FALLBACK, OnFlag, Policy
from halluguard.report import Report
from halluguard.shars import Loop
from halluguard.upstream import AsyncUpstream, Upstream

ANSWERS_AT_ONCE = 16  # in `check_many`; each holds an index of its evidence while it is checked


class Guard:
    """Checks each sentence of an answer against its evidence. One guard serves many threads and tasks.

    `on_flag` says what becomes of a sentence that is flagged or unchecked: "drop" withholds it, "mark" shows
    it with a mark, "raise" stops with a `HallucinationError`, and "report" leaves the text alone. `threshold`
    overrides that of the `calibration` file, which overrides the detector's. `fallback` is shown when claims
    were dropped and none is left; "" shows nothing.

    Every method takes the evidence as `context` (strings, documents or JSON-like data) and the user's words
    as `prompt`. A message that calls a tool needs no fallback: say so with `tool_call=True`. In a stream that
    is known only at the end, so pass a function, which is asked after the last chunk:

        guard.stream(texts, context=passages, tool_call=lambda: relay.calls_tool)
    """

    def __init__(
        self,
        *,
        detector: str | Detector = "support",
        on_flag: OnFlag = "drop",
        threshold: float | None = None,
        calibration: str | os.PathLike[str] | None = None,
        fallback: str = FALLBACK,
    ) -> None:
        if isinstance(detector, str):
            detector = detectors.by_name(detector)
        if not isinstance(detector, Detector):
            raise InputError('`detector` must be a name such as "support", or an instance of a `Detector`.')
        if not isinstance(calibration, str | os.PathLike | None):
            raise InputError("`calibration` must be the path of a file that `halluguard calibrate` wrote.")
        fitted = None if calibration is None else Calibration.load(calibration, detector=detector.identity)
        if threshold is None:
            threshold = fitted.threshold if fitted else detector.threshold
        if threshold is None:
            raise InputError(
                "This detector has no measured default threshold. Run `halluguard calibrate` and pass "
                "`calibration=PATH`, or pass `threshold=`."
            )
        self._policy = Policy(detector, threshold, on_flag, fitted, fallback)

    @property
    def detector(self) -> Detector:
        return self._policy.detector

    @property
    def threshold(self) -> float:
        """A sentence is flagged at this risk or above."""
        return self._policy.threshold

    @property
    def on_flag(self) -> OnFlag:
        return self._policy.on_flag

    def check(
        self, answer: str, *, context: object = None, prompt: str | None = None, tool_call: bool = False
    ) -> Report:
        """Check a finished answer."""
        if not isinstance(answer, str):
            raise InputError(f"The answer is of type {type(answer).__name__}. Pass its text as a string.")
        return run_alone(Loop(self._policy, answer, context, prompt, tool_call))

    def check_many(self, rows: Iterable[Mapping[str, Any]]) -> list[Report]:
        """Check mappings with `response`, and optionally `context` and `prompt`, in shared batches.

        There is one report for each row, in order. No row can lose the others: a malformed one gets a report
        with an `error`, and `on_flag="raise"` acts as "drop".
        """
        if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
            raise InputError(
                '`rows` must be a list of mappings, such as [{"response": ..., "context": ...}].'
            )
        policy = replace(self._policy, on_flag="drop") if self.on_flag == "raise" else self._policy
        numbered, reports = enumerate(rows), []
        while window := dict(islice(numbered, ANSWERS_AT_ONCE)):
            loops = {
                index: Loop(policy, row["response"], row.get("context"), row.get("prompt"))
                for index, row in window.items()
                if isinstance(row, Mapping) and isinstance(row.get("response"), str)
            }
            outcomes = dict(zip(loops, run_together(list(loops.values())), strict=True))
            for index in window:
                outcome = outcomes.get(index, "A row must be a mapping with the answer's text as `response`.")
                if not isinstance(outcome, Report):
                    cause = outcome if isinstance(outcome, str | HalluguardError) else repr(outcome)
                    error = f"rows[{index}]: {cause}"
                    outcome = Report("", (), self.detector.name, self.threshold, error=error)
                reports.append(outcome)
        return reports

    def stream(
        self,
        chunks: Iterable[str],
        *,
        context: object = None,
        prompt: str | None = None,
        tool_call: bool | Callable[[], bool] = False,
    ) -> Stream:
        """Guard a model's stream. Iterate over the result for the checked text, then read its `report`."""
        return Stream(Loop(self._policy, None, context, prompt, tool_call), Upstream(chunks))

    async def acheck(
        self, answer: str, *, context: object = None, prompt: str | None = None, tool_call: bool = False
    ) -> Report:
        """`check`, off the event loop."""
        return await asyncio.to_thread(
            self.check, answer, context=context, prompt=prompt, tool_call=tool_call
        )

    async def acheck_many(self, rows: Iterable[Mapping[str, Any]]) -> list[Report]:
        """`check_many`, off the event loop."""
        return await asyncio.to_thread(self.check_many, rows)

    def astream(
        self,
        chunks: AsyncIterable[str] | Iterable[str],
        *,
        context: object = None,
        prompt: str | None = None,
        tool_call: bool | Callable[[], bool] = False,
    ) -> AsyncStream:
        """`stream`, for `async for`. All the checking happens off the event loop."""
        return AsyncStream(Loop(self._policy, None, context, prompt, tool_call), AsyncUpstream(chunks))
