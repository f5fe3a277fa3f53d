"""The facade: one `Guard`, and the ways to hand it an answer."""

import os
from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from itertools import islice
from typing import Any, Self

from halluguard import detectors
from halluguard.calibration import Calibration
from halluguard.detectors.base import Detector
from halluguard.engine.drivers import off_loop, run_alone, run_together
from halluguard.engine.inputs import Inputs, Structure, ToolCall
from halluguard.engine.judge import threshold_of
from halluguard.engine.loop import Loop
from halluguard.engine.streams import AsyncStream, Feed, Stream
from halluguard.engine.upstream import AsyncUpstream, Upstream, as_chunk
from halluguard.errors import HalluguardError, InputError, ModelError
from halluguard.evidence.passages import Evidence
from halluguard.models.generators import Chunk, Generator, as_generator
from halluguard.policy import FALLBACK, Fallback, OnFlag, Policy, Repair, ReviewLimits
from halluguard.repair.generation import generation
from halluguard.repair.rewriting import Rewriter
from halluguard.report import Report
from halluguard.structured.fields import as_json
from halluguard.structured.schema import Schema

ANSWERS_AT_ONCE = 16  # in `check_many`; each holds an index of its evidence while it is checked


class Guard:
    """Checks each sentence of an answer against its evidence. One guard serves many threads and tasks.

    `on_flag` says what becomes of a sentence that is flagged or unchecked: "drop" withholds it, "repair" has
    the model rewrite or replace it, "block" withholds the whole answer, "mark" shows it with a mark, "raise"
    stops with a `HallucinationError`, and "report" leaves the text alone. By default `generate` repairs, and
    everything else drops. `threshold` overrides that of the `calibration` file, which overrides the
    detector's. `fallback`, a string or a function of the report, is shown when claims were dropped and none
    is left. `reviewer` decides what the detector doubts: a model, True for the `generator`, or False.

    Every method takes the evidence as `context` (strings, documents or JSON-like data) and the user's words
    as `prompt`, or both as chat `messages`. `generator` is the model that wrote the text: it reviews, a
    detector may probe it, and "repair" rewrites with it. A message that calls a tool needs no fallback: say
    so with `tool_call=True`. In a stream, pass a function, which is asked after the last chunk. `schema`
    is what any JSON in the answer must fit.
    """

    def __init__(
        self,
        *,
        detector: str | Detector = "support",
        on_flag: OnFlag | None = None,
        threshold: float | None = None,
        calibration: str | os.PathLike[str] | Calibration | None = None,
        fallback: Fallback = FALLBACK,
        repair: Repair | None = None,
        reviewer: object = True,
        review: ReviewLimits | None = None,
    ) -> None:
        if isinstance(detector, str):
            detector = detectors.by_name(detector)
        if not isinstance(detector, Detector):
            raise InputError('`detector` must be a name such as "support", or an instance of a `Detector`.')
        if isinstance(calibration, str | os.PathLike):
            calibration = Calibration.load(calibration)
        if not isinstance(calibration, Calibration | None):
            raise InputError("`calibration` must be the path of a file that `halluguard calibrate` wrote.")
        self._on_flag = on_flag  # None leaves it to each method
        self._policy = Policy(
            detector,
            threshold,
            "drop" if on_flag is None else on_flag,
            calibration,
            fallback,
            Repair() if repair is None else repair,
            reviewer,
            ReviewLimits() if review is None else review,
        )
        if not isinstance(reviewer, bool):
            _check_reviewer(reviewer)
        self._threshold = detector.threshold if threshold is None else threshold
        if calibration or self._threshold is None:
            with suppress(ModelError):  # a detector may learn only later which model it has
                self._threshold = threshold_of(self._policy, detector, Evidence())

    @property
    def detector(self) -> Detector:
        return self._policy.detector

    @property
    def threshold(self) -> float | None:
        """A sentence is flagged at this risk or above. None if that is known only once there is an answer."""
        return self._threshold

    @property
    def on_flag(self) -> OnFlag:
        return self._policy.on_flag

    @property
    def fallback(self) -> Fallback:
        return self._policy.fallback

    @property
    def repair(self) -> Repair:
        return self._policy.repair

    @property
    def reviewer(self) -> object:
        return self._policy.reviewer

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the report of a `check`, as plain data."""
        fitted, reviewer = self._policy.calibration, self.reviewer
        named = {} if isinstance(reviewer, bool) else {"reviewer": as_generator(reviewer).name}
        return named | {
            "detector": self.detector.identity,
            "threshold": self.threshold,
            "on_flag": self.on_flag,
            "fallback": getattr(self.fallback, "__qualname__", str(self.fallback)),
            "calibration": fitted and [fitted.slope, fitted.intercept],
        }

    def replace(self, **settings: Any) -> Self:
        """A guard like this one, on the same loaded models, with other settings."""
        kept: dict[str, Any] = {field.name: getattr(self._policy, field.name) for field in fields(Policy)}
        kept["on_flag"], verified = self._on_flag, kept.pop("verified")
        guard = type(self)(**kept | settings)
        if not settings.keys() & {"detector", "threshold", "calibration", "reviewer"}:  # it judges alike
            guard._policy = replace(guard._policy, verified=verified)
        return guard

    def check(
        self,
        answer: str,
        *,
        context: object = None,
        prompt: str | None = None,
        messages: Sequence[Any] | None = None,
        tool_call: bool = False,
        schema: Any = None,
        generator: object = None,
    ) -> Report:
        """Check a finished answer."""
        if not isinstance(answer, str):
            raise InputError(f"The answer is of type {type(answer).__name__}. Pass its text as a string.")
        inputs = Inputs(context, prompt, messages, tool_call, _optional(generator), schema=schema)
        return run_alone(_loop(self._policy, inputs, Chunk(answer)))

    def check_many(self, rows: Iterable[Mapping[str, Any]], *, generator: object = None) -> list[Report]:
        """Check mappings with `response`, and optionally the arguments of `check`, in shared batches.

        There is one report for each row, in order. No row can lose the others: a malformed one gets a report
        with an `error`, and `on_flag="raise"` acts as "drop".
        """
        if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
            raise InputError(
                '`rows` must be a list of mappings, such as [{"response": ..., "context": ...}].'
            )
        policy = _never_raising(self._policy)
        numbered, reports, model = enumerate(rows), [], _optional(generator)
        while window := dict(islice(numbered, ANSWERS_AT_ONCE)):
            loops = {
                index: _loop(policy, Inputs.of_row(row, model), Chunk(row["response"]))
                for index, row in window.items()
                if isinstance(row, Mapping) and isinstance(row.get("response"), str)
            }
            outcomes = dict(zip(loops, run_together(list(loops.values())), strict=True))
            for index, row in window.items():
                outcome = outcomes.get(index, "A row must be a mapping with the answer's text as `response`.")
                if not isinstance(outcome, Report):
                    cause = outcome if isinstance(outcome, str | HalluguardError) else repr(outcome)
                    error, answer = f"rows[{index}]: {cause}", row["response"] if index in loops else ""
                    outcome = Report("", (), self.detector.name, self.threshold, error=error, answer=answer)
                reports.append(outcome)
        return reports

    def check_data(
        self,
        value: Any,
        *,
        context: object = None,
        prompt: str | None = None,
        messages: Sequence[Any] | None = None,
        schema: Any = None,
        generator: object = None,
    ) -> Report:
        """Check each field of a dict, a list, a Pydantic model or a JSON text. `schema` is JSON Schema.

        The report's `text` is the value as JSON, without what did not pass. It is empty if no such value fits
        the schema. `halluguard.structured.checked_value` parses it, or raises an error that names the fields.
        """
        described = value if schema is None and hasattr(value, "model_json_schema") else schema
        inputs = Inputs(
            context, prompt, messages, True, _optional(generator), Structure(Schema.read(described))
        )
        return run_alone(*Loop.over_values(self._policy, [(inputs, as_json(value, "`value`"))]))

    def check_call(
        self,
        name: str,
        arguments: Any,
        *,
        messages: Sequence[Any] | None = None,
        context: object = None,
        prompt: str | None = None,
        schema: Any = None,
        generator: object = None,
    ) -> Report:
        """Check where each argument of a tool call came from. `messages` are those before the call.

        If the report is not `ok`, give the model `halluguard.structured.tool_error(report)` as the result.
        """
        inputs = Inputs(context, prompt, messages, True, _optional(generator))
        return run_alone(*Loop.over_values(self._policy, [_call(inputs, name, arguments, schema)]))

    def check_calls(
        self,
        calls: Iterable[tuple[str, Any]],
        *,
        messages: Sequence[Any] | None = None,
        context: object = None,
        prompt: str | None = None,
        schemas: Mapping[str, Any] | None = None,
        generator: object = None,
    ) -> list[Report]:
        """`check_call` for each name and arguments of one turn, with one review. `schemas` are by name.

        No call can lose the others' reports, so `on_flag="raise"` acts as "drop".
        """
        inputs = Inputs(context, prompt, messages, True, _optional(generator))
        values = [_call(inputs, name, arguments, (schemas or {}).get(name)) for name, arguments in calls]
        return list(map(run_alone, Loop.over_values(_never_raising(self._policy), values)))

    def stream(
        self,
        chunks: Iterable[str | Chunk] | Chunk,
        *,
        context: object = None,
        prompt: str | None = None,
        messages: Sequence[Any] | None = None,
        tool_call: ToolCall = False,
        schema: Any = None,
        generator: object = None,
    ) -> Stream:
        """Guard a model's stream. Iterate over the result for the checked text, then read its `report`.

        One string or `Chunk` is a finished answer, and is checked as `check` would.
        """
        inputs = Inputs(context, prompt, messages, tool_call, _optional(generator), schema=schema)
        if isinstance(chunks, str | Chunk):
            return Stream(_loop(self._policy, inputs, as_chunk(chunks)))
        return Stream(_loop(self._policy, inputs), Upstream(chunks))

    def feed(
        self,
        *,
        context: object = None,
        prompt: str | None = None,
        messages: Sequence[Any] | None = None,
        tool_call: ToolCall = False,
        schema: Any = None,
        generator: object = None,
    ) -> Feed:
        """`stream`, for a callback that is handed the chunks: `push` each one, and `close` at the end."""
        return Feed(
            _loop(
                self._policy,
                Inputs(context, prompt, messages, tool_call, _optional(generator), schema=schema),
            )
        )

    def generate(
        self,
        prompt: str | Sequence[Any] | None = None,
        *,
        generator: object,
        context: object = None,
        messages: Sequence[Any] | None = None,
        tool_call: ToolCall = False,
    ) -> Stream:
        """Have a model write the answer, and send it back when a sentence is flagged.

        A string is put to the model together with the `context`. A list of chat messages is sent as it is,
        and is itself the evidence unless `context` names that.
        """
        return Stream(self._generation(prompt, generator, context, messages, tool_call))

    async def acheck(
        self,
        answer: str,
        *,
        context: object = None,
        prompt: str | None = None,
        messages: Sequence[Any] | None = None,
        tool_call: bool = False,
        schema: Any = None,
        generator: object = None,
    ) -> Report:
        """`check`, off the event loop."""
        check = partial(self.check, context=context, prompt=prompt, messages=messages, generator=generator)
        return await off_loop(lambda: check(answer, tool_call=tool_call, schema=schema), self)

    async def acheck_many(
        self, rows: Iterable[Mapping[str, Any]], *, generator: object = None
    ) -> list[Report]:
        """`check_many`, off the event loop."""
        return await off_loop(lambda: self.check_many(rows, generator=generator), self)

    async def acheck_data(self, value: Any, **options: Any) -> Report:
        """`check_data`, off the event loop."""
        return await off_loop(partial(self.check_data, value, **options), self)

    async def acheck_call(self, name: str, arguments: Any, **options: Any) -> Report:
        """`check_call`, off the event loop."""
        return await off_loop(partial(self.check_call, name, arguments, **options), self)

    def astream(
        self,
        chunks: AsyncIterable[str | Chunk] | Iterable[str | Chunk] | Chunk,
        *,
        context: object = None,
        prompt: str | None = None,
        messages: Sequence[Any] | None = None,
        tool_call: ToolCall = False,
        schema: Any = None,
        generator: object = None,
    ) -> AsyncStream:
        """`stream`, for `async for`. All the checking happens off the event loop."""
        inputs = Inputs(context, prompt, messages, tool_call, _optional(generator), schema=schema)
        if isinstance(chunks, str | Chunk):
            return AsyncStream(_loop(self._policy, inputs, as_chunk(chunks)), self)
        return AsyncStream(_loop(self._policy, inputs), self, AsyncUpstream(chunks))

    def agenerate(
        self,
        prompt: str | Sequence[Any] | None = None,
        *,
        generator: object,
        context: object = None,
        messages: Sequence[Any] | None = None,
        tool_call: ToolCall = False,
    ) -> AsyncStream:
        """`generate`, for `async for`."""
        return AsyncStream(self._generation(prompt, generator, context, messages, tool_call), self)

    def _generation(
        self,
        prompt: Any,
        generator: object,
        context: object,
        messages: Sequence[Any] | None,
        tool_call: ToolCall,
    ) -> Loop:
        policy = replace(self._policy, on_flag=self._on_flag or "repair")
        if messages is None and isinstance(prompt, list | tuple):
            prompt, messages = None, list(prompt)
        if not messages and not (isinstance(prompt, str) and prompt):
            raise InputError("There is no `prompt`. Pass the user's words, or a list of chat messages.")
        model = as_generator(generator)
        inputs = Inputs(context, prompt, messages, tool_call, model)
        if messages:  # read now, so that malformed ones are refused by the call that gave them
            inputs = replace(inputs, context=inputs.evidence())
        return generation(policy, inputs, model)


def _check_reviewer(reviewer: object) -> None:
    try:
        as_generator(reviewer)
    except InputError as error:
        raise InputError(f"`reviewer` must be True, False or what `generator` takes. {error}") from None


def _loop(policy: Policy, inputs: Inputs, whole: Chunk | None = None) -> Loop:
    rewriter = Rewriter(inputs.generator, policy.repair) if policy.rewrites else None
    return Loop.over(policy, inputs, whole, rewriter)


def _call(inputs: Inputs, name: str, arguments: Any, schema: Any) -> tuple[Inputs, str]:
    if not isinstance(name, str):
        raise InputError(f"`name` is of type {type(name).__name__}. Pass the tool's name as a string.")
    structure = Structure(Schema.read(schema), name)
    return replace(inputs, structure=structure), as_json(arguments or {}, "`arguments`")


def _never_raising(policy: Policy) -> Policy:
    return replace(policy, on_flag="drop") if policy.on_flag == "raise" else policy


def _optional(generator: object) -> Generator | None:
    return None if generator is None else as_generator(generator)
