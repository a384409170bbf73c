"""Prometheus metrics. Those of jobs come from Redis, so they cover every worker."""

import time
from collections import Counter
from collections.abc import Iterator
from http import HTTPMethod
from typing import get_args

from fastapi import FastAPI, Response
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foldry_schemas.options import Device
from foldry_store import keys
from foldry_store.store import Store

_TOTALS = {
    "jobs": "Jobs that have ended.",
    "cached_jobs": "Those that took the outcome of an identical job.",
    "lost_attempts": "Their attempts that ended with the worker gone.",
    "wait_seconds": "The time that they waited.",
    "run_seconds": "The time that they ran.",
}
_BUCKETS = (0.005, 0.025, 0.05, 0.1, 0.5, 2.5, 10, 60)


def install(app: FastAPI, store: Store) -> None:
    registry = CollectorRegistry()
    registry.register(_OfTheStore(store))
    ProcessCollector(registry=registry)
    seconds = Histogram(
        "foldry_http_request_seconds",
        "The time until an answer began.",
        ("method", "route", "status"),
        buckets=_BUCKETS,
        registry=registry,
    )
    app.add_middleware(_TimeRequests, seconds)

    @app.get("/metrics", tags=["service"], response_class=Response)
    def get_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _OfTheStore(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        totals = {
            name: CounterMetricFamily(f"foldry_{name}", text, labels=("device", "status"))
            for name, text in _TOTALS.items()
        }
        for field, amount in sorted(self._store.redis.hgetall(keys.TOTALS).items()):
            name, *labels = field.split(":")
            totals[name].add_metric(labels, float(amount))
        yield from totals.values()

        workers = [worker.info for worker in self._store.roster.present()]
        for name, text, by_device in (
            ("queued_jobs", "Jobs that wait for a worker.", self._store.line.lengths()),
            ("workers", "Workers that are alive.", Counter(w.device for w in workers)),
            ("busy_workers", "Those with a job.", Counter(w.device for w in workers if w.busy)),
        ):
            gauge = GaugeMetricFamily(f"foldry_{name}", text, labels=("device",))
            for device in get_args(Device):
                gauge.add_metric([device], by_device[device])
            yield gauge


class _TimeRequests:
    def __init__(self, app: ASGIApp, seconds: Histogram) -> None:
        self._app, self._seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timing(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Only our own words become labels, so callers cannot make up new series.
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "other")
                series = self._seconds.labels(method, route, message["status"])
                series.observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timing)
