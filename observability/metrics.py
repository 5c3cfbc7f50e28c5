"""Prometheus metrics. They are counted in Redis, so any API process reports for all workers."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from domain.reports import ROUTES
from domain.usage import NANO
from infra.settings import Settings
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.periods import Today, read_today
from infra.store.presence import roll_call
from infra.store.rollups import LIMITS, read_counters
from infra.wakeups import Backlog, Wakeups

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_CALL = ("purpose", "route", "tier", "model")
_STATES = ("answered", "rejected", "unanswered", "lost")

# By a tuple of the values of a family's labels.
_Samples = Mapping[Any, float]


async def scrape(database: Database, settings: Settings, wakeups: Wakeups) -> bytes:
    reader = IncidentReader(database)
    counters, today, backlog, workers, running, waiting = await asyncio.gather(
        read_counters(database),
        read_today(database),
        wakeups.backlog(),
        roll_call(database),
        reader.count("status=running"),
        reader.count("status=waiting"),
    )
    workers_up = sum(workers.values())
    return generate_latest(
        _Scrape(settings, counters, today, backlog, workers_up, running, waiting)
    )


@dataclass(frozen=True)
class _Scrape(Collector):
    settings: Settings
    counters: dict[str, int]
    today: Today
    backlog: Backlog
    workers: int
    running: int
    waiting: int

    def collect(self) -> Iterator[Metric]:
        yield from self._incidents()
        yield from self._nodes()
        yield from self._models()
        yield from self._budget()
        yield from self._queue()

    def _incidents(self) -> Iterator[Metric]:
        routes = [(route,) for route in ROUTES]
        counted = self._read("incidents", routes)
        yield _counter("incidents", "Incidents investigated, by first route.", counted, "route")
        ended = self._read("deliveries", labels=2)
        yield _counter("notifications", "Notices, by their end.", ended, "status", "destination")
        yield _counter("incident_failures", "Investigations that failed.", self._one("failures"))
        moved = self._read("escalations", [("strong",), ("human",)])
        yield _counter("escalations", "Refused answers that were passed on.", moved, "to")
        meaning = "From an incident's arrival to its first report."
        yield self._histogram("report", meaning, "route", routes)

    def _nodes(self) -> Iterator[Metric]:
        nodes = list(self._read("node_micros"))
        yield self._histogram("node", "Running time of a graph node.", "node", nodes)
        errors = self._read("node_errors", nodes)
        yield _counter("node_errors", "Nodes that raised an error.", errors, "node")

    def _models(self) -> Iterator[Metric]:
        models = self.settings.models.configured.items()
        usual = [("live", route, tier, model.model) for route in ROUTES for tier, model in models]
        usual += [("replay", tier, tier, model.model) for tier, model in models]
        stated = [(state, *labels) for state, labels in product(_STATES, usual)]
        calls = self._read("calls", stated, labels=5)
        yield _counter("model_calls", "Requests to models, by their end.", calls, "state", *_CALL)
        tokens = {
            (direction, *labels): count
            for direction in ("input", "output")
            for labels, count in self._read(f"{direction}_tokens", usual, labels=4).items()
        }
        yield _counter(
            "model_tokens", "Tokens, as the model reported.", tokens, "direction", *_CALL
        )
        nano = self._read("cost_nano", usual, labels=4)
        dollars = {labels: amount / NANO for labels, amount in nano.items()}
        yield _counter("model_cost_usd", "Cost of the priced calls.", dollars, *_CALL)
        unpriced = self._read("unpriced_calls", usual, labels=4)
        yield _counter("model_unpriced_calls", "Calls of unknown cost.", unpriced, *_CALL)

    def _budget(self) -> Iterator[Metric]:
        budget, today = self.settings.budget, self.today
        held = {("usd",): today.held_nano / NANO, ("tokens",): today.held_tokens}
        yield _gauge("budget_held", "What counts against this UTC day's caps.", held, "unit")
        caps = {("usd",): budget.per_day_usd, ("tokens",): budget.per_day_tokens}
        yield _gauge("budget_cap", "The daily caps.", caps, "unit")

    def _queue(self) -> Iterator[Metric]:
        due = {(lane,): count for lane, count in self.backlog.due.items()}
        yield _gauge("queue_depth", "Incidents due and not yet claimed.", due, "lane")
        age = {(lane,): seconds for lane, seconds in self.backlog.age.items()}
        yield _gauge("queue_age_seconds", "How long the first of them has been due.", age, "lane")
        yield _gauge("incidents_running", "Incidents that a worker holds.", {(): self.running})
        yield _gauge("reviews_waiting", "Incidents waiting for a person.", {(): self.waiting})
        yield _gauge("workers", "Workers that are alive.", {(): self.workers})
        refused = self._one("refusals")
        yield _counter("intake_refusals", "Requests refused because Redis is nearly full.", refused)
        yield _counter("takeovers", "Incidents taken from a lost worker.", self._one("takeovers"))

    def _one(self, name: str) -> _Samples:
        return {(): self.counters.get(name, 0)}

    def _read(
        self, family: str, expected: Sequence[tuple[str, ...]] = (), labels: int = 1
    ) -> dict[tuple[str, ...], int]:
        """Expected series start at 0, since `increase()` cannot see one that appears at 1."""
        samples = dict.fromkeys(expected, 0)
        for field, count in self.counters.items():
            name, *values = field.split("|", labels)  # the last label may hold a bar
            if name == family:
                samples[tuple(values)] = count
        return samples

    def _histogram(
        self, name: str, meaning: str, label: str, expected: Sequence[tuple[str, ...]]
    ) -> Metric:
        counts: defaultdict[str, Counter[float]] = defaultdict(Counter)
        for (limit, value), count in self._read(f"{name}_bucket", labels=2).items():
            counts[value][float(limit)] = count
        family = HistogramMetricFamily(f"tocsin_{name}_duration_seconds", meaning, labels=[label])
        for (value,), micros in sorted(self._read(f"{name}_micros", expected).items()):
            below = accumulate(counts[value][limit] for limit in LIMITS)
            buckets = list(zip(map(floatToGoString, LIMITS), below, strict=True))
            family.add_metric([value], buckets, micros / 1e6)
        return family


def _counter(name: str, meaning: str, samples: _Samples, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"tocsin_{name}", meaning, labels=labels), samples)


def _gauge(name: str, meaning: str, samples: _Samples, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"tocsin_{name}", meaning, labels=labels), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: _Samples) -> Metric:
    for values, amount in sorted(samples.items()):
        family.add_metric(values, amount)
    return family
