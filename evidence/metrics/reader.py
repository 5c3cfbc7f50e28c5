"""Reads the services' metrics from Prometheus."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from domain.errors import SourceUnavailable
from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import is_exporter, service_named
from domain.names import spelt_as
from domain.places import with_place
from domain.query_templates import fill
from domain.wording import clipped, listed
from evidence.checks import CheckResult, server_check, together
from evidence.discovery.components import Components
from evidence.discovery.estate import Estate
from evidence.discovery.finder import Discovery
from evidence.findings import unchecked
from evidence.jaeger import Jaeger
from evidence.knowledge.metric_format import Metric as Check
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.faults import Checks, one_instance_fails
from evidence.metrics.queries import OF_THE_TARGET, error_ratio_of, with_discovered
from evidence.metrics.reading import MetricReader, Reading
from evidence.metrics.rule import Rule
from evidence.metrics.ties import alerted_service
from evidence.metrics.tools import query_tool
from evidence.prometheus.client import Answers, Grid, Prometheus
from evidence.prometheus.episodes import own_series, turned_at
from evidence.prometheus.links import metric_names
from evidence.prometheus.series import Floats, Metric, Table
from evidence.prometheus.signals import signal_of
from evidence.scope import AlertScope
from evidence.tools import Tool
from infra.settings import Settings
from infra.settings.services import PrometheusSettings, QuerySettings

_FIRING, _MEASURED = "the alert's expression", "alerted value"
_MOST_INSTANCES = 50


class LiveMetrics(MetricReader):
    def __init__(
        self, settings: Settings, own: PrometheusSettings, server: Prometheus, discovery: Discovery
    ) -> None:
        self._settings = settings
        self._discovery = discovery
        self._mask = settings.mask
        self._services = settings.services
        self._own = own
        self._server = server
        self._jaeger = Jaeger(settings.services.jaeger) if settings.services.jaeger else None

    async def read(self, subject: Subject, scope: AlertScope) -> Reading:
        evidence = Evidence(findings=[], unchecked=[])
        calling = asyncio.create_task(self._call_graph(evidence))
        try:
            reading = await self._read(subject, scope, evidence)
            calls = await calling
        finally:
            calling.cancel()
        calls += [(one.component, one.needs) for one in reading.estate.links if one.is_complete]
        return replace(reading, calls=CallGraph(calls))

    async def _read(self, subject: Subject, scope: AlertScope, evidence: Evidence) -> Reading:
        # A limited sender could write any query into its link.
        rule, server = None if scope.limit else Rule.of(subject), self._server
        matchers, estate, _ = await asyncio.gather(
            server.matchers(scope.labels, scope.start),
            self._discovery.estate(scope.labels, scope.start, scope.end),
            # The survey asks again, and finds the answer waiting.
            server.interval(scope.end, server.deadline()),
        )
        names = Components(self._settings, estate)
        service = alerted_service(scope, metric_names(subject), names, estate.components)
        templates = self._own.queries
        second_hand: dict[str, QuerySettings] = {}
        checks = None
        if self._own.default_queries:
            timed = {one.metric for one in estate.histograms}
            of_rule = rule.queries(timed) if rule else {}
            templates = {**with_discovered(estate, service), **of_rule, **templates}
            second_hand = _second_hand(names)
            checks = Checks(names, _among_instances(estate, service))
        labels = with_place(scope.labels) | ({"service": scope.service} if scope.service else {})

        async def ask(grid: Grid, deadline: float) -> Answers:
            # A series for each pod would end at every deploy.
            by = ", ".join(name for name in self._services.labels if name != "pod")
            fragments = {"scope": matchers, "by": by, "window": f"{grid.window}s"}
            queries = {_FIRING: rule.expression, _MEASURED: rule.measured} if rule else {}
            for name, template in (second_hand | templates).items():
                queries[name] = fill(template.query, labels, **fragments)
            queries |= checks.queries(labels, **fragments) if checks else {}
            asked = {name: query for name, query in queries.items() if query}
            return await self._run(asked, grid, deadline, evidence)

        grid, found = await server.survey(scope.start, scope.end, ask)
        at = scope.at
        if rule and _FIRING in found:
            firing = own_series(found[_FIRING], scope.labels)
            turned = turned_at(firing, grid, scope.at) if firing else None
            if turned and grid.start + (at - grid.start) / 4 < turned < at:
                at = turned
        rows = self._rows(scope, templates, found, names)
        measured = {(metric.service, metric.signal) for metric, _ in rows}
        for metric, values in self._rows(scope, second_hand, found, names):
            known = spelt_as(metric.service, estate.components) or metric.service
            if (known, metric.signal) not in measured:
                rows.append((replace(metric, service=known), values))
        if rule and not any(metric.signal == rule.signal for metric, _ in rows):
            own = {_MEASURED: QuerySettings(query="", signal=rule.signal)}
            peers = self._rows(scope, own, found, names)
            rows += peers if len({metric.service for metric, _ in peers}) > 1 else []
        table = Table([row[0] for row in rows], grid.times, np.array([row[1] for row in rows]))

        every = [series for answer in found.values() for series in answer]
        first = grid.times[min((np.isnan(one.values).argmin() for one in every), default=0)]
        # A host also runs what a limited asker may not see.
        more = None if scope.limit else partial(server.range, grid=grid, deadline=server.deadline())
        faults = await checks.faults(every, grid, float(first), at, more) if checks else []
        for gap in estate.gaps[:1]:
            reason = f"discovery did not find all that Prometheus has: {gap}"
            evidence["unchecked"].append(unchecked("metrics", "discovery", reason))
        return Reading(table, CallGraph(), at, evidence, estate, faults)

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

    async def _call_graph(self, evidence: Evidence) -> list[tuple[str, str]]:
        calls = [(one, other) for one, others in self._services.calls.items() for other in others]
        try:
            calls += await self._jaeger.calls() if self._jaeger else []
        except SourceUnavailable as error:
            evidence["unchecked"].append(unchecked("metrics", "calls", f"the call graph: {error}"))
        return calls

    def _rows(
        self,
        scope: AlertScope,
        templates: Mapping[str, QuerySettings],
        found: Answers,
        names: Components,
    ) -> list[tuple[Metric, Floats]]:
        rows = []
        for name, template in templates.items():
            labels = [template.service_label] if template.service_label else self._services.labels
            # A query about "$service" alone has no need to say whose series it returns.
            fallback = scope.service if '"$service' in template.query else None
            for series in found.get(name, ()):
                if name in OF_THE_TARGET and names.exporter_of(series.labels):
                    continue
                if service := service_named(series.labels, labels) or fallback:
                    signal = template.signal or signal_of(name)
                    metric = Metric(clipped(service, 120), name, signal, template.unit)
                    rows.append((metric, series.values))
        return rows


def _second_hand(names: Components) -> dict[str, QuerySettings]:
    """What the estate's proxies measure of the services behind them."""
    return {
        name: template
        for software in names.knowledge.software
        for name, template in software.queries.items()
        if not names.estate.metrics.isdisjoint(re.findall(r"[\w:]+", template.query))
    }


def _among_instances(estate: Estate, service: str | None) -> list[Check]:
    instances = sorted({one.instance for one in estate.targets if one.component == service})
    ratio = error_ratio_of(estate, service)
    is_few = 1 < len(instances) <= _MOST_INSTANCES
    return [one_instance_fails(ratio, instances)] if ratio and is_few else []
