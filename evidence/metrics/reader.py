"""Reads the services' metrics from Prometheus, and reduces them to suspects."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence
from domain.labels import service_named
from domain.query_templates import fill
from domain.wording import clipped, listed
from evidence.findings import not_checked, unchecked
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.jaeger import Jaeger
from evidence.metrics.prometheus import Answers, Grid, Prometheus
from evidence.metrics.queries import DEFAULT_QUERIES
from evidence.metrics.ranking import Ranking, rank
from evidence.metrics.rule import Rule, own_series, rule_finding, turned_at
from evidence.metrics.series import Floats, Metric, Table
from evidence.metrics.signals import signal_of
from evidence.metrics.suspects import suspect_findings, worth_reporting
from evidence.scope import AlertScope
from infra.settings import Settings
from infra.settings.services import PrometheusSettings, QuerySettings

_FIRING, _MEASURED = "the alert's expression", "alerted value"


@dataclass
class Reading:
    evidence: Evidence
    # Services that stand out clearly and are no victims, likeliest first, with their onsets.
    suspects: dict[str, float] = field(default_factory=dict)


class Metrics:
    def __init__(
        self, settings: Settings, own: PrometheusSettings, server: Prometheus, jaeger: Jaeger | None
    ) -> None:
        self._services = settings.services
        self._own = own
        self._server = server
        self._jaeger = jaeger

    async def read(self, scope: AlertScope, rule: Rule | None) -> Reading:
        evidence = Evidence(findings=[], unchecked=[])
        templates = {
            **(DEFAULT_QUERIES if self._own.default_queries else {}),
            **(rule.queries() if rule and self._own.default_queries else {}),
            **self._own.queries,
        }

        async def ask(grid: Grid, deadline: float) -> Answers:
            return await self._run(
                self._queries(scope, rule, templates, grid), grid, deadline, evidence
            )

        calling = asyncio.create_task(self._call_graph(evidence))
        try:
            grid, found = await self._server.survey(scope.start, scope.end, ask)
            graph = await calling
        except SourceUnavailable as error:
            return Reading(not_checked("metrics", "prometheus", error))
        finally:
            calling.cancel()

        at, about_rule = scope.at, []
        if rule and _FIRING in found:
            firing = own_series(found[_FIRING], scope.labels)
            turned = turned_at(firing, grid, scope.at) if firing else None
            if shown := own_series(found.get(_MEASURED, []), scope.labels) or firing:
                about_rule = [rule_finding(rule, shown, grid, turned)]
            if turned and grid.start + (at - grid.start) / 4 < turned < at:
                at = turned
        rows = self._rows(scope, templates, found)
        if rule and not any(metric.signal == rule.signal for metric, _ in rows):
            own = {_MEASURED: QuerySettings(query="", signal=rule.signal)}
            peers = self._rows(scope, own, found)
            rows += peers if len({metric.service for metric, _ in peers}) > 1 else []
        suspects = await self._rank(rows, grid, at, graph, scope, evidence)
        evidence["findings"] += about_rule
        return Reading(evidence, suspects)

    def _queries(
        self,
        scope: AlertScope,
        rule: Rule | None,
        templates: Mapping[str, QuerySettings],
        grid: Grid,
    ) -> dict[str, str]:
        labels = {**scope.labels, **({"service": scope.service} if scope.service else {})}
        fragments = {
            "scope": scope.matchers(self._own.scope_labels),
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

    async def _rank(
        self,
        rows: list[tuple[Metric, Floats]],
        grid: Grid,
        at: float,
        graph: CallGraph,
        scope: AlertScope,
        evidence: Evidence,
    ) -> dict[str, float]:
        def ranked() -> tuple[Table, Ranking]:
            table = Table([row[0] for row in rows], grid.times, np.array([row[1] for row in rows]))
            calls = graph.spelt_as(metric.service for metric in table.metrics)
            return table, rank(table, at, calls, scope.service)

        try:
            if not rows:
                raise BadInput("no query found series around the alert; see prometheus.queries")
            table, ranking = await asyncio.to_thread(ranked)
        except BadInput as error:
            reason = f"services were not compared: {error}"
            evidence["unchecked"].append(unchecked("metrics", "ranking", reason))
            return {}
        symptoms = ("latency", "errors")
        if not any(metric.signal in symptoms for metric in table.metrics) and not scope.workload:
            reason = "no query found latency or errors of any service; see prometheus.queries"
            evidence["unchecked"].append(unchecked("metrics", "symptoms", reason))
        is_tied = scope.names_symptom or ranking.shows_alert
        reported = worth_reporting(ranking, is_tied)
        evidence["findings"] += suspect_findings(reported, ranking, table, is_tied)
        return {s.service: s.shift.onset for s in reported if is_tied and not s.is_weak}
