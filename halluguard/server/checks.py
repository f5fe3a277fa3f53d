"""The routes that compute: a whole check for any language, and scores for `Remote`."""

import asyncio
import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Literal, TypeVar

from fastapi import APIRouter, Request, Response
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, create_model

from halluguard.detectors.base import Detector
from halluguard.detectors.remote import wire
from halluguard.errors import HallucinationError
from halluguard.guard import Guard
from halluguard.report import Report
from halluguard.server.metrics import Metrics
from halluguard.server.replies import Refused, as_json
from halluguard.server.scoring import Scoring

T = TypeVar("T")

AT_ONCE = 32  # checks that compute at the same time

_EXAMPLE: dict[str, Any] = {"answer": "Refunds take 90 days.", "context": ["Refunds take 30 days."]}
_REPORT_FIELDS: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Report)}
_REPORT = create_model("Report", version=int, ok=bool, risk=float | None, **_REPORT_FIELDS)


class Check(BaseModel):
    """An answer, and what it was written from."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [_EXAMPLE]})

    answer: str = Field(validation_alias=AliasChoices("answer", "response"), description="The model's text.")
    context: Any = Field(None, description="The evidence: a string, any JSON, or a list of them.")
    prompt: str | None = Field(None, description="The user's words.")
    messages: list[Any] | None = Field(None, description="The chat so far, in place of those two.")
    tool_call: bool = Field(False, description="The answer calls a tool too, and so needs no fallback.")
    on_flag: Literal["drop", "block", "mark", "report"] | None = None
    threshold: float | None = Field(None, ge=0, le=1)
    fallback: str | None = Field(None, description="Shown when no claim is left.")


class Checks:
    def __init__(self, served: Guard | Detector, queue: int, metrics: Metrics) -> None:
        self._served, self._metrics = served, metrics
        self._scoring: Scoring | None = None
        self._threads = ThreadPoolExecutor(AT_ONCE, thread_name_prefix="halluguard-request")
        self._places = threading.Semaphore(AT_ONCE + queue)

    @cached_property
    def guard(self) -> Guard:
        """Made when first needed: a detector with no default threshold can still score for `Remote`."""
        return self._served if isinstance(self._served, Guard) else Guard(detector=self._served)

    def load(self) -> None:
        detector = self._served.detector if isinstance(self._served, Guard) else self._served
        self._scoring = self._scoring or Scoring(detector)

    def loaded(self) -> Scoring:
        if self._scoring is None:
            raise Refused(wire.OVERLOADED, "The models are still loading. Wait until /ready answers 200.")
        return self._scoring

    def routes(self) -> APIRouter:
        router = APIRouter()
        router.post("/v1/check", responses={200: {"model": _REPORT}})(self.check)
        router.get(wire.DESCRIBE, responses={200: {"model": wire.Description}})(self.detector)
        for path in (wire.SCORE, wire.THRESHOLD):
            router.post(path, include_in_schema=False)(self._for_remote)
        return router

    async def check(self, check: Check) -> Response:
        """Check each sentence of an answer. The report's `text` is what may be shown."""
        self.loaded()
        return await self._compute(lambda: as_json(self._report(check).to_dict()))

    async def detector(self) -> Response:
        """Name the detector and its weights."""
        return as_json(self.loaded().description)

    async def _for_remote(self, request: Request) -> Response:
        scoring, path, body = self.loaded(), request.scope["route"].path, await request.body()
        name = request.headers.get(wire.ANSWER_HEADER, "")
        status, reply = await self._compute(lambda: scoring.handle(path, name, body))
        return as_json(reply, status)

    def _report(self, check: Check) -> Report:
        settings = check.model_dump(include={"on_flag", "threshold", "fallback"}, exclude_none=True)
        guard = self.guard.replace(**settings) if settings else self.guard
        inputs = {name: getattr(check, name) for name in ("context", "prompt", "messages", "tool_call")}
        try:
            report = guard.check(check.answer, **inputs)
        except HallucinationError as error:
            report = error.report
        self._metrics.checked(report)
        return report

    async def _compute(self, work: Callable[[], T]) -> T:
        """A place is held until the work ends, even if its client has left by then."""
        if not self._places.acquire(blocking=False):
            raise Refused(wire.OVERLOADED, "The server is overloaded. Try again, or give it more replicas.")
        future = self._threads.submit(work)
        future.add_done_callback(lambda _: self._places.release())
        return await asyncio.wrap_future(future)
