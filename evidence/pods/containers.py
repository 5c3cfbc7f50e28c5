"""The state of a workload's containers, as kube-state-metrics and cAdvisor tell it."""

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
_ORDINARY = {"ContainerCreating", "PodInitializing", "Completed"}
# Every pod passes through those states, and is unready at first, but not for this many seconds.
_LONG_WAIT = 300


@dataclass(frozen=True)
class Container:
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

    @property
    def exit_reason(self) -> str | None:
        series = self.now("terminated_reason") or self.latest("last_terminated_reason")
        return series.labels.get("reason") if series else None

    def stuck_in(self, since: float) -> str | None:
        """A state that keeps it from running. A crash loop shows only between its attempts."""
        if self.now("unschedulable"):
            return "Unschedulable"
        for name in ("reason", "waiting_reason", "terminated_reason"):
            for series in self.series.get(name, ()):
                reason, seen = series.labels.get("reason"), self.seen(series)
                # A pod that has ended stays listed for days, so it is its start that counts.
                moment = seen[-1] if name == "waiting_reason" else self._began(series)
                if reason and reason not in _ORDINARY and moment >= since:
                    return reason
        return self._long_wait()

    def _long_wait(self) -> str | None:
        phase = self.now("phase")
        is_running = not phase or phase.labels.get("phase") == "Running"
        waiting = self.now("waiting_reason")
        states = [
            (waiting, waiting.labels.get("reason") if waiting else None),
            (phase, "Pending" if phase and phase.labels.get("phase") == "Pending" else None),
            (self.now("ready"), "NotReady" if is_running else None),
        ]
        for series, state in states:
            if series and state and not np.isnan(series.values[self._last(_LONG_WAIT)]).any():
                return state
        return None

    def _last(self, seconds: float) -> NDArray[np.bool_]:
        """The newest step may have no sample yet."""
        newest = float(self.times[-1])
        return (self.times >= newest - seconds) & (self.times < newest)

    def _began(self, series: Series) -> float:
        first = float(self.seen(series)[0])
        return first if first > self.times[0] else -np.inf

    def restarts(self, since: float) -> tuple[int, float | None]:
        """How many there were since then, and when the last one was seen."""
        series = self.latest("restarts_total")
        if not series:
            return 0, None
        times, growth = self.seen(series)[1:], np.diff(series.values[_known(series)])
        recent = (growth > 0) & (times >= since)
        return int(growth[recent].sum()), float(times[recent][-1]) if recent.any() else None

    def history(self, name: str) -> list[tuple[float, Series]]:
        """Each series of that name with its start: for the first, the pod's creation if known."""
        starts = sorted(
            ((float(self.seen(series)[0]), series) for series in self.series.get(name, ())),
            key=lambda item: item[0],
        )
        if starts and (created := self.value("created")):
            starts[0] = created, starts[0][1]
        return starts


def _known(series: Series) -> NDArray[np.intp]:
    return np.flatnonzero(~np.isnan(series.values))


async def read_containers(
    server: Prometheus,
    scope: AlertScope,
    workload: str,
    pod: str | None,
) -> list[Container]:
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
        Container(name, container, grid.times, {**found.get((name, ""), {}), **series})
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
