"""Reads the services' metrics from Prometheus."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from domain.errors import SourceUnavailable
from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import is_exporter, service_named
from domain.places import with_place
from domain.query_templates import fill
from domain.wording import clipped, listed
from evidence.checks import CheckResult, server_check, together
from evidence.findings import unchecked
from evidence.jaeger import Jaeger
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.queries import DEFAULT_QUERIES
from evidence.metrics.reading import MetricReader, Reading
from evidence.metrics.rule import Rule
from evidence.metrics.tools import query_tool
from evidence.prometheus.client import Answers, Grid, Prometheus
from evidence.prometheus.episodes import own_series, turned_at
from evidence.prometheus.series import Floats, Metric, Table
from evidence.prometheus.signals import signal_of
from evidence.scope import AlertScope
from evidence.tools import Tool
from infra.settings import Settings
from infra.settings.services import PrometheusSettings, QuerySettings

_FIRING, _MEASURED = "the alert's expression", "alerted value"


class LiveMetrics(MetricReader):
    def __init__(self, settings: Settings, own: PrometheusSettings, server: Prometheus) -> None:
        self._mask = settings.mask
        self._services = settings.services
        self._own = own
        self._server = server
        self._jaeger = Jaeger(settings.services.jaeger) if settings.services.jaeger else None

    async def read(self, subject: Subject, scope: AlertScope) -> Reading:
        rule, evidence = Rule.of(subject), Evidence(findings=[], unchecked=[])
        templates = {
            **(DEFAULT_QUERIES if self._own.default_queries else {}),
            **(rule.queries() if rule and self._own.default_queries else {}),
            **self._own.queries,
        }

        async def ask(grid: Grid, deadline: float) -> Answers:
            queries = self._queries(scope, await placing, rule, templates, grid)
            return await self._run(queries, grid, deadline, evidence)

        placing = asyncio.create_task(self._server.matchers(scope.labels, scope.start))
        calling = asyncio.create_task(self._call_graph(evidence))
        try:
            grid, found = await self._server.survey(scope.start, scope.end, ask)
            graph = await calling
        finally:
            placing.cancel()
            calling.cancel()

        at = scope.at
        if rule and _FIRING in found:
            firing = own_series(found[_FIRING], scope.labels)
            turned = turned_at(firing, grid, scope.at) if firing else None
            if turned and grid.start + (at - grid.start) / 4 < turned < at:
                at = turned
        rows = self._rows(scope, templates, found)
        if rule and not any(metric.signal == rule.signal for metric, _ in rows):
            own = {_MEASURED: QuerySettings(query="", signal=rule.signal)}
            peers = self._rows(scope, own, found)
            rows += peers if len({metric.service for metric, _ in peers}) > 1 else []
        table = Table([row[0] for row in rows], grid.times, np.array([row[1] for row in rows]))
        return Reading(table, graph, at, evidence)

    async def services(self) -> list[str]:
        labels, calls = (
            [name for name in self._services.labels if name != "pod"],
            self._services.calls,
        )
        values = await asyncio.gather(*map(self._server.label_values, labels))
        names = {*calls}.union(*calls.values(), *values)
        return sorted(name for name in names if not is_exporter(name))

    def tools(self, scope: AlertScope) -> list[Tool]:
        return [query_tool(self._server, scope, self._mask)]

    async def check(self) -> list[CheckResult]:
        calls = [server_check("services.jaeger", self._jaeger.check())] if self._jaeger else []
        return await together(server_check("prometheus", self._server.check()), *calls)

    async def aclose(self) -> None:
        if self._jaeger:
            await self._jaeger.aclose()

    def _queries(
        self,
        scope: AlertScope,
        matchers: str,
        rule: Rule | None,
        templates: Mapping[str, QuerySettings],
        grid: Grid,
    ) -> dict[str, str]:
        labels = with_place(scope.labels) | ({"service": scope.service} if scope.service else {})
        fragments = {
            "scope": matchers,
            # A series for each pod would end at every deploy.
            "by": ", ".join(name for name in self._services.labels if name != "pod"),
            "window": f"{grid.window}s",
        }
        queries = {_FIRING: rule.expression, _MEASURED: rule.measured} if rule else {}
        queries |= {name: fill(t.query, labels, **fragments) for name, t in templates.items()}
        return {name: query for name, query in queries.items() if query}

    async def _run(
        self, queries: dict[str, str], grid: Grid, deadline: float, evidence: Evidence
    ) -> Answers:
        """The results of the queries that were answered. Raises if none was."""
        found: Answers = {}
        failed: defaultdict[str, list[str]] = defaultdict(list)

        async def run(name: str) -> None:
            try:
                found[name] = await self._server.range(queries[name], grid, deadline)
            except SourceUnavailable as error:
                failed[str(error)].append(name)

        await asyncio.gather(*map(run, queries))
        if failed and not found:
            raise SourceUnavailable(next(iter(failed)))
        for reason, names in list(failed.items())[:3]:
            missed = unchecked("metrics", min(names), f"{listed(sorted(names))}: {reason}")
            evidence["unchecked"].append(missed)
        for name, series in found.items():
            if name in (_FIRING, _MEASURED) or len(series) <= self._own.max_series:
                continue
            found[name] = series = series[: self._own.max_series]
            reason = f"{name}: only {len(series):,} series were compared (prometheus.max_series)"
            evidence["unchecked"].append(unchecked("metrics", name, reason))
        return found

    async def _call_graph(self, evidence: Evidence) -> CallGraph:
        calls = [(one, other) for one, others in self._services.calls.items() for other in others]
        try:
            calls += await self._jaeger.calls() if self._jaeger else []
        except SourceUnavailable as error:
            evidence["unchecked"].append(unchecked("metrics", "calls", f"the call graph: {error}"))
        return CallGraph(calls)

    def _rows(
        self, scope: AlertScope, templates: Mapping[str, QuerySettings], found: Answers
    ) -> list[tuple[Metric, Floats]]:
        rows = []
        for name, template in templates.items():
            labels = [template.service_label] if template.service_label else self._services.labels
            # A query about "$service" alone has no need to say whose series it returns.
            fallback = scope.service if '"$service' in template.query else None
            for series in found.get(name, ()):
                if service := service_named(series.labels, labels) or fallback:
                    signal = template.signal or signal_of(name)
                    metric = Metric(clipped(service, 120), name, signal, template.unit)
                    rows.append((metric, series.values))
        return rows
