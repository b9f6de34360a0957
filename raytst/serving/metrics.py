"""Prometheus metrics. Replicas send their events to one Meter, so any of them can report all."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

Event = tuple[str, tuple[str, ...], float]  # a metric, its labels, and a value


class Meter:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._counters = {
            "requests": Counter(
                "raytst_requests", "HTTP requests", ["route", "code"], registry=registry
            ),
            "rewrites": Counter("raytst_rewrites", "Texts answered", ["status"], registry=registry),
        }
        self._sent = 0
        self._teacher = Counter(
            "raytst_teacher_requests", "Requests sent to the teacher", registry=registry
        )
        self._histograms = {
            "latency": Histogram(
                "raytst_request_latency_seconds", "Time to answer", ["route"], registry=registry
            ),
            "batch": Histogram(
                "raytst_batch_size",
                "Texts in a batch",
                buckets=[2**power for power in range(11)],
                registry=registry,
            ),
        }

    def may_send(self, most: int | None) -> bool:
        """Count a request to the teacher, unless all replicas together have sent `most`."""
        if most is not None and self._sent >= most:
            return False
        self._sent += 1
        self._teacher.inc()
        return True

    def record(self, events: Iterable[Event], render: bool = False) -> bytes:
        for name, labels, value in events:
            if name in self._counters:
                self._counters[name].labels(*labels).inc(value)
            else:
                histogram = self._histograms[name]
                (histogram.labels(*labels) if labels else histogram).observe(value)
        return generate_latest(self._registry) if render else b""
