"""Prometheus metrics. No label holds anything that a client wrote."""

from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.responses import Response

from halluguard.report import Report

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    """Each application has a registry of its own, so the host's stays as it is.

    On Ray a scrape reaches any one replica, so each labels its figures with its name.
    """

    def __init__(self, replica: str = "") -> None:
        self._registry = CollectorRegistry()
        self._replica = [replica] if replica else []
        self._requests = self._add(Counter, "requests", "Requests that have ended.", "route", "status")
        self._seconds = self._add(Histogram, "request_seconds", "Their duration.", "route", buckets=_SECONDS)
        self._open = self._add(Gauge, "open_requests", "Requests that have not ended.")
        self._answers = self._add(Counter, "answers", "Answers that were checked.", "outcome")
        self._sentences = self._add(Counter, "sentences", "Their sentences.", "status", "action")
        self._reviews = self._add(Counter, "reviews", "Calls of a reviewer.")
        if not replica:
            ProcessCollector(registry=self._registry)

    def began(self) -> None:
        self._series(self._open).inc()

    def ended(self, route: str, status: int, seconds: float) -> None:
        self._series(self._open).dec()
        self._series(self._requests, route, str(status)).inc()
        self._series(self._seconds, route).observe(seconds)

    def checked(self, report: Report) -> None:
        self._series(self._answers, "failed" if report.error else "ok" if report.ok else "withheld").inc()
        self._series(self._reviews).inc(report.usage.reviews)
        for verdict in report.sentences:
            self._series(self._sentences, verdict.status, verdict.action).inc()

    def response(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _add(self, kind: type, name: str, about: str, *labels: str, **options: object) -> Any:
        labels += ("replica",) if self._replica else ()
        return kind(f"halluguard_{name}", about, labels, registry=self._registry, **options)

    def _series(self, metric: Any, *values: str) -> Any:
        return metric.labels(*labels) if (labels := [*values, *self._replica]) else metric
