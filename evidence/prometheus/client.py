"""Prometheus' query API, which Thanos, Mimir and VictoriaMetrics also speak."""

import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from domain.errors import SourceUnavailable
from domain.query_templates import place_patterns, quoted
from domain.wording import counted
from evidence.checks import CheckResult
from evidence.json_client import JsonClient
from infra.settings.services import PrometheusSettings

_USUAL_SCRAPE_INTERVAL = 30
_RULES_FRESH_SECONDS = 60
_MOST_STEPS = 140
_MOST_STEPS_IF_SET = 2000
# The oldest that a target's latest sample ever gets is its scrape interval.
_SCRAPE_INTERVAL = "quantile(0.9, max_over_time((time() - timestamp(up))[2m:1s]))"
# Beside `exported_namespace`, a series has its exporter's `namespace`. No one selector takes those
# and the place's own without the exporter's neighbours, so a query with this mark is asked twice.
_RELAYED = ',relayed=""'
_MARKED = re.compile(rf'(\w+)=~"(?:[^"\\]|\\.)*+"{_RELAYED}')


@dataclass(frozen=True)
class Grid:
    """The times of a range query, and the window that rates need at that step."""

    end: int
    step: int
    steps: int
    window: int

    @property
    def start(self) -> int:
        return self.end - self.step * self.steps

    @property
    def times(self) -> NDArray[np.float64]:
        return np.arange(self.start, self.end + 1, self.step, dtype=np.float64)


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    # One for each time of the grid. NaN is missing or not finite.
    values: NDArray[np.float64]


class Sample(TypedDict):
    labels: dict[str, str]
    value: float


class RuleDefinition(TypedDict):
    name: str
    query: str
    labels: dict[str, str]
    # A recording rule, and not an alerting one.
    records: bool


Answers = dict[str, list[Series]]


class Prometheus(JsonClient):
    def __init__(self, settings: PrometheusSettings) -> None:
        super().__init__("Prometheus", "prometheus", settings)
        self._scope_labels = settings.scope_labels
        self._step = settings.step
        self._window = settings.rate_window
        self._rules: list[RuleDefinition] = []
        self._rules_fresh_until = 0.0

    async def survey(
        self, start: float, end: float, ask: Callable[[Grid, float], Awaitable[Answers]]
    ) -> tuple[Grid, Answers]:
        """Call `ask(grid, deadline)` on a grid that suits the server's scrape interval.

        If all that it finds is very young, it is called again on a finer one.
        """
        deadline = self.deadline()
        interval = await self.interval(end, deadline)
        # Rounded, so that the incidents of a storm ask the very same questions.
        grid = self._grid(end, math.ceil((end - start) / 300) * 300, interval)
        answers = await ask(grid, deadline)
        firsts = [np.isnan(one.values).argmin() for found in answers.values() for one in found]
        covered = grid.steps + 2 - int(min(firsts, default=0))
        if covered < grid.steps / 8 and grid.step > interval:
            grid = self._grid(end, covered * grid.step, interval)
            answers = await ask(grid, deadline)
        return grid, answers

    def _grid(self, end: float, span: int, interval: int) -> Grid:
        step = max(interval, math.ceil(span / (_MOST_STEPS_IF_SET if self._step else _MOST_STEPS)))
        window = math.ceil(self._window or max(4 * interval, 3 * step))
        # Rounded up, or the sample that has just fired the alert could be left out.
        rounding = min(step, 5)
        return Grid(math.ceil(end / rounding) * rounding, step, math.ceil(span / step), window)

    async def interval(self, end: float, deadline: float) -> int:
        """The finest step that is worth asking for, in seconds."""
        if self._step:
            return math.ceil(self._step)
        parameters = {"query": _SCRAPE_INTERVAL, "time": int(end) // 5 * 5}
        try:
            found = await self.ask("/api/v1/query", parameters, deadline, _first_value)
        except SourceUnavailable:
            # A large server refuses it for its samples. One that is down fails the next query too.
            return _USUAL_SCRAPE_INTERVAL
        return math.ceil(max(found, 1)) if math.isfinite(found) else _USUAL_SCRAPE_INTERVAL

    async def instant(self, query: str, at: float, deadline: float) -> list[Sample]:
        """The finite values."""
        parameters = {"time": at, "timeout": f"{self._settings.timeout:g}"}
        found: list[Sample] = []
        for form in _forms(query):
            known = {frozenset(one["labels"].items()) for one in found}
            more = await self.ask(
                "/api/v1/query", {"query": form, **parameters}, deadline, _samples
            )
            found += (one for one in more if frozenset(one["labels"].items()) not in known)
        return found

    async def rules(self) -> list[RuleDefinition]:
        if time.monotonic() >= self._rules_fresh_until:
            parameters = {"exclude_alerts": "true"}
            self._rules = await self.ask("/api/v1/rules", parameters, self.deadline(), _rules)
            self._rules_fresh_until = time.monotonic() + _RULES_FRESH_SECONDS
        return self._rules

    async def label_values(self, label: str) -> list[str]:
        """Those of the last hour or two."""
        path, start = f"/api/v1/label/{label}/values", (int(time.time()) // 3600 - 1) * 3600
        return await self.ask(
            path, {"start": start}, self.deadline(), lambda d: [*map(str, d or ())]
        )

    async def metric_names(self, at: float) -> frozenset[str]:
        """Those of the hour or two before."""
        hour = int(at) // 3600 * 3600
        span = {"start": hour - 3600, "end": hour + 3600}
        path = "/api/v1/label/__name__/values"
        return frozenset(await self.ask(path, span, self.deadline(), _set))

    async def matchers(self, labels: Mapping[str, str], start: float) -> str:
        """For the series in the place of these labels. Never empty, so that a comma may follow."""
        patterns = place_patterns(labels, self._scope_labels)
        # With every spelling, the default queries would pass VictoriaMetrics' limit of 16 kB.
        # A server that will not list its labels is asked in all of them.
        with suppress(SourceUnavailable):
            since = {"start": int(start) // 3600 * 3600}
            if patterns and (
                used := await self.ask("/api/v1/labels", since, self.deadline(), _set)
            ):
                patterns = {name: pattern for name, pattern in patterns.items() if name in used}

        matchers = (
            f"{name}=~{quoted(pattern)}" + _RELAYED * bool(labels.get(f"exported_{name}"))
            for name, pattern in patterns.items()
        )
        return ",".join(matchers) or 'unscoped=""'

    async def scrape_errors(self, job: str, deadline: float) -> dict[str, str]:
        """Why the last scrape failed, by instance."""
        # The operator's pools have other names than their jobs, but all targets are many to read.
        for pool in ({"scrapePool": job}, {}):
            found = await self.ask(
                "/api/v1/targets", {"state": "active", **pool}, deadline, _errors
            )
            if job in found:
                return found[job]
        return {}

    async def range(self, query: str, grid: Grid, deadline: float) -> list[Series]:
        parameters = {"query": query, "start": grid.start, "end": grid.end, "step": grid.step}
        # Without it, Prometheus goes on with a query that nobody waits for.
        parameters["timeout"] = f"{self._settings.timeout:g}"
        found: list[Series] = []
        for form in _forms(query):
            known, asked = (
                {frozenset(one.labels.items()) for one in found},
                parameters | {"query": form},
            )
            more = await self.ask("/api/v1/query_range", asked, deadline, partial(_on_grid, grid))
            found += (one for one in more if frozenset(one.labels.items()) not in known)
        return found

    async def check(self) -> list[CheckResult]:
        parameters = {"query": "count(up == 1)"}
        up = await self.ask("/api/v1/query", parameters, self.deadline(), _first_value)
        if math.isnan(up):
            mend = "Check its scrape targets; with several tenants, name one in prometheus.headers."
            return [
                CheckResult("prometheus", "warn", "answers, but has no target that is up", mend)
            ]
        return [CheckResult("prometheus", "ok", f"{counted(int(up), 'target')} up")]


def _forms(query: str) -> list[str]:
    """The query, and then its form for the series that an exporter relays, if it has the mark."""
    return [query, _MARKED.sub(r'exported_\1!=""', query)] if _RELAYED in query else [query]


def _set(data: Any) -> set[str]:
    return {*map(str, data or ())}


def _first_value(data: dict[str, Any]) -> float:
    return float(data["result"][0]["value"][1]) if data["result"] else math.nan


def _samples(data: dict[str, Any]) -> list[Sample]:
    rows = data["result"]
    if data["resultType"] == "scalar":
        rows = [{"metric": {}, "value": rows}]
    found = [
        Sample(labels=dict(row["metric"]), value=float(row["value"][1]))
        for row in rows
        if "value" in row
    ]
    return [sample for sample in found if math.isfinite(sample["value"])]


def _rules(data: dict[str, Any]) -> list[RuleDefinition]:
    return [
        RuleDefinition(
            name=str(rule["name"]),
            query=str(rule["query"]),
            labels={str(name): str(value) for name, value in (rule.get("labels") or {}).items()},
            records=rule["type"] == "recording",
        )
        for group in data["groups"] or ()
        for rule in group["rules"] or ()
    ]


def _errors(data: dict[str, Any]) -> dict[str, dict[str, str]]:
    """By job, then by instance."""
    found: dict[str, dict[str, str]] = {}
    for target in data["activeTargets"]:
        own = found.setdefault(str(target["labels"].get("job")), {})
        if error := target.get("lastError"):
            own[str(target["labels"].get("instance"))] = str(error)
    return found


def _on_grid(grid: Grid, data: dict[str, Any]) -> list[Series]:
    found = []
    for row in data["result"]:
        # A native histogram has no `values`.
        samples = np.array(row.get("values", ()), dtype=np.float64).reshape(-1, 2)
        places = np.rint((samples[:, 0] - grid.start) / grid.step).astype(int)
        usable = (places >= 0) & (places <= grid.steps) & np.isfinite(samples[:, 1])
        if usable.any():
            values = np.full(grid.steps + 1, np.nan)
            values[places[usable]] = samples[usable, 1]
            found.append(Series(dict(row["metric"]), values))
    return found
