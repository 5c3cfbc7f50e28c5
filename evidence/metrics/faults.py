"""Runs the knowledge files' queries for faults, such as a broker's alarm or a full pool."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, FaultKind
from domain.errors import SourceUnavailable
from domain.exhibits import SeriesExhibit
from domain.findings import Finding
from domain.names import spelt_as, split_address
from domain.query_templates import fill, literal, quoted
from domain.wording import amount, clipped, worded
from evidence.discovery.components import NODE_METRICS, Components
from evidence.discovery.finder import TAG, tagged
from evidence.discovery.usage import heaviest_user
from evidence.findings import finding
from evidence.knowledge.metric_format import Metric
from evidence.prometheus.client import Grid, Series
from evidence.prometheus.episodes import last_episode
from evidence.prometheus.series import drawable
from evidence.prometheus.signals import refusal_of
from evidence.scope import HORIZON

_MOST_SERIES = 50
_MOST_FAULTS = 30
_MOST_HOSTS = 2
# VictoriaMetrics takes 16 kB.
_LONGEST_QUERY = 12_000


class Fault(BaseModel):
    """As a bundle holds it."""

    component: str
    kind: FaultKind
    statement: str
    weight: str
    is_part: bool
    # None if it was so already in the first data.
    since: float | None
    until: float | None
    step: str | None
    points: list[list[float]]
    unit: str
    # Of a host's fault: the components that run there.
    guests: list[str] = []
    metric: str = ""


@dataclass(frozen=True)
class _Check:
    software: str | None
    row: Metric
    # By which its series are named.
    metric: str


class Checks:
    """Those for which the estate has metrics, and one for each exporter's `X_up`."""

    def __init__(self, names: Components, extra: list[Metric]) -> None:
        self._names = names
        self._checks = [*self._known(), *(_Check(None, row, "") for row in extra)]

    def _known(self) -> Iterator[_Check]:
        estate = self._names.estate
        for software in self._names.knowledge.software:
            for row in software.metrics:
                if metric := next((word for word in row.words if word in estate.metrics), None):
                    yield _Check(software.name, row, metric if software.recognise.metrics else "up")
        for health in sorted({one.marker for one in estate.targets if one.marker.endswith("_up")}):
            means = f"is down: its exporter at {{instance}} cannot reach it ({health} is 0)"
            error, no_answer = refusal_of(health)
            refused = f"{error}{{$scope,err!~{quoted(no_answer)}}} > 0"
            query = f"{health}{{$scope}} == 0 unless on (job, instance) {refused}"
            row = Metric(query=query, kind="down", means=means)
            yield _Check(None, row, health)

    def queries(self, labels: Mapping[str, str], **fragments: str) -> dict[str, str]:
        """By name. Many checks share a query, but a user's own cannot break the built-in ones."""
        own = {one.name for one in self._names.knowledge.own}
        queries: dict[str, str] = {}
        shared = 1
        for number, check in enumerate(self._checks):
            if not (query := fill(check.row.query, labels, **fragments)):
                continue
            query = tagged(f"topk({_MOST_SERIES}, {query})", str(number))
            shared += len(queries.get(f"known faults {shared}", "") + query) > _LONGEST_QUERY
            name = f"known faults {f'of {check.software}' if check.software in own else shared}"
            queries[name] = f"{queries[name]} or {query}" if name in queries else query
        return queries

    async def faults(
        self,
        found: list[Series],
        grid: Grid,
        first: float,
        at: float,
        ask: Callable[[str], Awaitable[list[Series]]] | None,
    ) -> list[Fault]:
        """Those around `at`, the newest first. The server has data from `first` on.

        Without `ask`, a host's fault does not name the process behind it.
        """
        seen: dict[tuple[str, str], tuple[Fault, Series]] = {}
        known = self._names.estate.components | self._names.listed
        for series in sorted(found, key=lambda one: sorted(one.labels.items())):
            tag = series.labels.get(TAG, "")
            if tag and (fault := self._fault(self._checks[int(tag)], series, grid, first, known)):
                is_over = fault.until is not None and fault.until < at - HORIZON
                if not is_over:
                    seen.setdefault((tag, fault.component), (fault, series))
        newest = sorted(seen.values(), key=lambda one: -(one[0].since or 0))[:_MOST_FAULTS]
        of_hosts = [one for one in newest if one[0].guests and one[0].since][:_MOST_HOSTS]
        if ask:
            await asyncio.gather(*(self._name_user(*one, grid, ask, known) for one in of_hosts))
        return [fault for fault, _ in newest]

    def _fault(
        self, check: _Check, series: Series, grid: Grid, first: float, known: set[str]
    ) -> Fault | None:
        row, names, labels = check.row, self._names, series.labels
        start, end = last_episode(series)
        is_over = end < grid.steps - 2
        if (is_over and end - start < 2) or not (component := self._blamed(check, labels, known)):
            return None
        since = float(grid.times[start])
        is_old = since <= first + grid.window + grid.step
        # Many things are so by design, such as a job that is not running or a spare queue.
        if is_old and row.kind in ("down", "read_only") and not check.metric.endswith("_up"):
            return None
        values = {**labels, "value": amount(float(series.values[end]), row.unit)}
        remedy = row.remedy or names.knowledge.remedy(check.software, row.kind)
        targets = names.estate.targets
        guests = set()
        if check.metric.startswith(NODE_METRICS) and not row.blames:
            host = split_address(labels.get("instance", ""))[0]
            guests = {one.component for one in targets if split_address(one.instance)[0] == host}
        siblings = {t.instance for t in targets if t.component == component and t.software}
        return Fault(
            component=clipped(component, 253),
            kind=row.kind,
            statement=f"{clipped(component, 120)} {worded(row.means, values)}.",
            weight=row.weight,
            is_part=row.part or (row.kind == "down" and len(siblings) > 1 and not guests),
            since=None if is_old else since,
            until=float(grid.times[end]) if is_over else None,
            step=remedy and worded(remedy, values | {"name": component}),
            points=drawable(grid.times, series.values),
            unit=row.unit,
            guests=sorted(guests),
            metric=check.metric,
        )

    def _blamed(self, check: _Check, labels: Mapping[str, str], known: set[str]) -> str | None:
        names, label = self._names, check.row.blames
        if label is None:
            if subject := names.subject_of(check.metric, labels):
                # Any cron job is a process group.
                return spelt_as(subject, known)
            return names.reporter_of(check.metric, labels)
        value = labels.get(label, "")
        consumers = names.estate.consumers_of(value)
        if len(consumers) == 1:
            return consumers[0]
        return spelt_as(value, known) or (value if label == "queue" else None)

    async def _name_user(
        self,
        fault: Fault,
        series: Series,
        grid: Grid,
        ask: Callable[[str], Awaitable[list[Series]]],
        known: set[str],
    ) -> None:
        with suppress(SourceUnavailable):
            knowledge = self._names.knowledge
            user = await heaviest_user(ask, grid, knowledge, fault.kind, series.labels, fault.since)
            if isinstance(user, str):
                return
            fault.statement += f" {user.statement}"
            fault.step = user.step
            # A service that is busy is at work for a reason, which is then the cause.
            is_stranger = not (spelt_as(user.name, known) or knowledge.recognised_in(user.name))
            if fault.kind == "cpu" and user.has_grown and is_stranger:
                fault.component, fault.weight = user.name, "cause"


def one_instance_fails(error_ratio: str, instances: list[str]) -> Metric:
    """A check of one service's instances against each other, from its error ratio's template."""
    own = f"instance=~{quoted('|'.join(map(literal, instances)))}"
    share = error_ratio.replace("$by", "$by, instance").replace("$scope", f"$scope,{own}")
    return Metric(
        query=f"(({share}) > 0.2) and on (job) (({share}) < 0.01)",
        kind="errors",
        means="fails on its instance {instance}: {value} of its requests, while another fails none",
        unit="ratio",
        part=True,
        remedy="Take {instance} out of service, then read its log and compare it with the others.",
    )


def fault_finding(fault: Fault, is_named: bool, is_at_the_same_time: bool) -> Finding:
    """`is_named`: the alert is about it. Otherwise only an edge or its timing ties it in."""
    is_firm = fault.weight != "lead" and (fault.since is not None or is_named)
    claim = Claim(
        component=fault.component,
        kind=fault.kind,
        strength="likely" if is_firm else "weak",
        since=stamp_of_seconds(fault.since) if fault.since else None,
        statement=fault.statement,
    )
    if fault.until is not None:
        claim["until"] = stamp_of_seconds(fault.until)
    if fault.weight == "symptom":
        claim["is_symptom"] = True
    if fault.is_part:
        claim["extent"] = "part"
    if is_at_the_same_time and not is_named:
        claim["link"] = "correlated"
    if fault.guests and fault.kind == "cpu" and not is_named:
        claim["signals"] = ["latency", "other"]
    title = f"{fault.component} {fault.kind}"
    chart = SeriesExhibit(
        type="series", title=title, points=fault.points, unit=fault.unit, onset=fault.since
    )
    is_level = len(fault.points) < 2 or not np.ptp([value for _, value in fault.points])
    return finding(
        "metrics",
        re.sub(r"\W+", ".", f"{fault.kind} {fault.component}{' part' * fault.is_part}"),
        "fault" if is_firm else "context",
        fault.statement,
        {"service": fault.component, "onset": fault.since},
        [fault.step] if is_firm and fault.step else None,
        claim=claim,
        exhibits=None if is_level else [chart],
    )
