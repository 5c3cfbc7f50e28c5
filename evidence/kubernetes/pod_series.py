"""The series that kube-state-metrics and cAdvisor have of a workload's containers."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from domain.labels import POD_SUFFIX
from domain.query_templates import literal, quoted
from evidence.prometheus.client import Answers, Grid, Prometheus, Series
from evidence.prometheus.series import Floats
from evidence.scope import AlertScope


def _of_containers(*names: str) -> list[str]:
    return [f"kube_pod_{init}container_{name}" for init in ("", "init_") for name in names]


_FACTS = [
    *("kube_pod_info", "kube_pod_created"),
    *_of_containers("info", "resource_limits", "status_restarts_total"),
    *_of_containers("status_last_terminated_exitcode", "status_last_terminated_timestamp"),
]
# Older releases publish every possible reason, with 0 for all but one.
_STATES = [
    *(f"kube_pod_status_{name}" for name in ("reason", "unschedulable", "phase", "ready")),
    *_of_containers("status_waiting_reason", "status_terminated_reason"),
    *_of_containers("status_last_terminated_reason"),
]
_OF_THE_POD = ("pod_info", "created", "reason", "unschedulable", "phase", "ready")


@dataclass(frozen=True)
class ContainerSeries:
    """Its own series and its pod's, by name without `kube_pod_`, `container_` and `status_`."""

    pod: str
    name: str
    times: Floats
    series: dict[str, list[Series]]

    def latest(self, name: str) -> Series | None:
        """A changed label starts a new series, so the present one is the one that ends last."""
        return max(
            self.series.get(name, ()), key=lambda s: _known(s)[[-1, 0]].tolist(), default=None
        )

    def now(self, name: str) -> Series | None:
        series = self.latest(name)
        return series if series and _known(series)[-1] >= len(self.times) - 2 else None

    def value(self, name: str) -> float | None:
        series = self.latest(name)
        return float(series.values[_known(series)[-1]]) if series else None

    def seen(self, series: Series) -> Floats:
        return self.times[_known(series)]

    @property
    def exists(self) -> bool:
        """cAdvisor's series outlive their pod by minutes."""
        return any(self.now(name) for name in self.series if name != "memory")

    @property
    def node(self) -> str | None:
        info = self.latest("pod_info") or self.latest("resource_limits")
        return info.labels.get("node") if info else None

    def label(self, name: str, label: str, *, ever: bool = False) -> str:
        series = self.latest(name) if ever else self.now(name)
        return series.labels.get(label, "") if series else ""

    def began(self, name: str) -> float | None:
        """When its present series last appeared, unless that was before the first sample."""
        if not (series := self.now(name)):
            return None
        gaps = np.flatnonzero(np.isnan(series.values[: _known(series)[-1]]))
        return float(self.times[gaps[-1] + 1]) if len(gaps) else None

    @property
    def is_init(self) -> bool:
        own = (one for found in self.series.values() for one in found)
        return any("_init_" in one.labels.get("metric", "") for one in own)

    @property
    def created_at(self) -> float:
        firsts = (self.seen(one)[0] for found in self.series.values() for one in found)
        return self.value("created") or float(min(firsts))

    @property
    def exited_at(self) -> float | None:
        """When its last run ended, or else when that was seen."""
        if at := self.began("terminated_reason") or self.value("last_terminated_timestamp"):
            return at
        if not (counter := self.latest("restarts_total")):
            return None
        restarts = self.seen(counter)[1:][np.diff(counter.values[_known(counter)]) > 0]
        return float(restarts[-1]) if len(restarts) else None


def _known(series: Series) -> NDArray[np.intp]:
    return np.flatnonzero(~np.isnan(series.values))


async def read_containers(
    server: Prometheus,
    scope: AlertScope,
    workload: str,
    pod: str | None,
) -> list[ContainerSeries]:
    """A pod that has no container yet counts as one."""
    place = await server.matchers(scope.labels, scope.start)
    place += f",namespace={quoted(scope.namespace or '')}"
    names = [f"{literal(workload)}({POD_SUFFIX})?", *([literal(pod)] if pod else [])]
    pods = f"{place},pod=~{quoted('|'.join(names))}"
    memory = f'container_memory_working_set_bytes{{{pods},container!="",container!="POD"}}'

    async def ask(grid: Grid, deadline: float) -> Answers:
        queries = (
            _any_of(_FACTS, f'{pods},resource=~"memory|"'),
            f"""({_any_of(_STATES, f'{pods},condition=~"false|"')}) > 0""",
            f"max by (pod, container) (max_over_time({memory}[{grid.window}s]))",
        )
        results = await asyncio.gather(*(server.range(q, grid, deadline) for q in queries))
        return dict(zip(queries, results, strict=True))

    grid, answers = await server.survey(scope.start, scope.end, ask)
    found: defaultdict[tuple[str, str], dict[str, list[Series]]] = defaultdict(dict)
    for answer in answers.values():
        for series in answer:
            owner = series.labels.get("pod", ""), series.labels.get("container", "")
            name = _short(series.labels.get("metric", "memory"))
            # A pod's own series may carry the name of the exporter's container.
            is_pods = name in _OF_THE_POD
            found[(owner[0], "") if is_pods else owner].setdefault(name, []).append(series)
    started = {name for name, container in found if container}
    return [
        ContainerSeries(name, container, grid.times, {**found.get((name, ""), {}), **series})
        for (name, container), series in sorted(found.items())
        if container or name not in started
    ]


def _any_of(metrics: Sequence[str], matchers: str) -> str:
    """Google's managed Prometheus refuses a pattern on `__name__`, and `or` ignores the name."""
    return " or ".join(
        f'label_replace({name}{{{matchers}}}, "metric", "{name}", "", "")' for name in metrics
    )


def _short(metric: str) -> str:
    if metric == "kube_pod_info":
        return "pod_info"
    for prefix in ("kube_pod_", "init_", "container_", "status_"):
        metric = metric.removeprefix(prefix)
    return metric
