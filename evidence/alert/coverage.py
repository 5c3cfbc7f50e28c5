"""Says of each alerting rule, before it fires, what Tocsin would have to go on."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from domain.errors import BadInput, SourceUnavailable
from domain.names import spelt_as, split_address
from domain.wording import clipped, counted, listed
from evidence.alert.conditions import OUTCOME_LABEL, conditions, kind_of
from evidence.alert.promql import Node, parse, selectors
from evidence.alert.rewriting import expanded
from evidence.checks import CheckResult
from evidence.discovery.components import NODE_METRICS, Components
from evidence.discovery.finder import Discovery
from evidence.prometheus.client import Prometheus, RuleDefinition
from infra.settings import Settings

_MOST_SERIES = 200
_MOST_COMPONENTS = 50
_QUEUE_LABELS = ("queue", "topic")


@dataclass(frozen=True)
class Gap:
    missing: str
    # The setting that fills it, if one does.
    setting: str | None
    mend: str


@dataclass(frozen=True)
class ComponentCoverage:
    name: str
    # Of: metrics, requests, processes, logs, database, traces, cluster.
    evidence: list[str]
    needs: list[str]
    gaps: list[Gap]


@dataclass(frozen=True)
class RuleCoverage:
    rule: str
    expression: str
    components: list[ComponentCoverage] = field(default_factory=list)
    # Those of the rule itself, and then its components'.
    gaps: list[Gap] = field(default_factory=list)


async def coverage(
    settings: Settings, server: Prometheus, discovery: Discovery
) -> list[RuleCoverage]:
    """In the order of the rules. Raises SourceUnavailable."""
    now, rules = time.time(), await server.rules()
    alerting = [rule for rule in rules if not rule["records"]]
    if not alerting:
        return []
    names = Components(settings, await discovery.estate({}, now, now))
    survey = _Survey(settings, server, names, rules, int(now) + 1)
    return list(await asyncio.gather(*map(survey.of_rule, alerting)))


def summary(rules: list[RuleCoverage]) -> list[CheckResult]:
    if not rules:
        return []
    lacking = list(dict.fromkeys(rule.rule for rule in rules if rule.gaps))
    whole = sum(not rule.gaps for rule in rules)
    detail = f"{whole} of {counted(len(rules), 'alert rule')} have all their evidence"
    if not lacking:
        return [CheckResult("coverage", "ok", detail)]
    mend = "`tocsin coverage` says what to add."
    return [CheckResult("coverage", "warn", f"{detail}; not {listed(lacking)}", mend)]


class _Survey:
    def __init__(
        self,
        settings: Settings,
        server: Prometheus,
        names: Components,
        rules: list[RuleDefinition],
        at: int,
    ) -> None:
        self._settings, self._server, self._names, self._at = settings, server, names, at
        self._recordings = [rule for rule in rules if rule["records"]]
        self._known = names.estate.components | names.listed

    async def of_rule(self, rule: RuleDefinition) -> RuleCoverage:
        made = RuleCoverage(rule["name"], self._settings.mask(rule["query"]))
        try:
            condition = next(conditions(parse(rule["query"])))
            measure = expanded(condition.measure, self._recordings, {})
            if not selectors(measure):
                return made  # A watchdog measures nothing.
            metric, series = selectors(measure)[0].name, await self._series(measure)
        except (BadInput, SourceUnavailable) as error:
            missing = self._settings.mask(f"its expression cannot be read: {error}")
            return replace(made, gaps=[Gap(missing, None, "Only the alert's labels will be used.")])
        if not series:
            mend = "Check that its exporter is scraped, or drop the rule."
            return replace(made, gaps=[Gap(f"Prometheus has no series of {metric}", None, mend)])
        fixed = {name: value for name, value in rule["labels"].items() if "{{" not in value}
        found: dict[str, Mapping[str, str]] = {}
        for labels in (one | fixed for one in series):
            queue = next(filter(None, map(labels.get, _QUEUE_LABELS)), "")
            own = self._names.estate.consumers_of(queue) or [self._names.of(metric, labels) or ""]
            found |= {spelt_as(name, self._known) or name: labels for name in own if name}
        if not found:
            mend = "Add the label that names the service to services.labels."
            return replace(made, gaps=[Gap("no label names a component", "services.labels", mend)])
        some = sorted(found)[:_MOST_COMPONENTS]
        components = [self._of_component(name, measure, found[name]) for name in some]
        gaps = dict.fromkeys(gap for one in components for gap in one.gaps)
        return replace(made, components=components, gaps=list(gaps))

    async def _series(self, measure: Node) -> list[dict[str, str]]:
        """The labels that its alerts could have. A count of failures may have no series yet."""
        read = selectors(measure)[0]
        if read.name and (known := self._names.estate.metrics) and read.name not in known:
            return []
        kept = tuple(one for one in read.matchers if not OUTCOME_LABEL.fullmatch(one.label))
        software = self._names.software_of(read.name)
        about = (
            (name for own in software.targets.about.values() for name in own) if software else ()
        )
        by = {*self._settings.services.labels, *about, *_QUEUE_LABELS, "job", "namespace"}
        by |= {"node", "consumergroup", "persistentvolumeclaim", "destination_workload"}
        by |= {"instance"} if software or read.name == "up" else set()
        series = replace(read, matchers=kept, window=None, shift="")
        return await self._labels(
            f"topk({_MOST_SERIES}, group by ({','.join(sorted(by))}) ({series}))"
        )

    async def _labels(self, query: str) -> list[dict[str, str]]:
        samples = await self._server.instant(query, self._at, self._server.deadline())
        return [sample["labels"] for sample in samples]

    def _of_component(
        self, name: str, measure: Node, labels: Mapping[str, str]
    ) -> ComponentCoverage:
        settings, estate = self._settings, self._names.estate
        metric, kind = selectors(measure)[0].name, kind_of(measure)
        needs = [name]
        for one in needs:
            below = {*estate.needed_by(one), *settings.services.calls.get(one, ())}
            needs += sorted(below - {*needs})[: _MOST_COMPONENTS - len(needs)]
        needs = needs[1:]
        has = {
            "metrics": True,
            "requests": any(name in one.services for one in (*estate.counters, *estate.histograms)),
            "logs": self._has_logs(name, labels),
            "database": bool(spelt_as(name, settings.databases)),
            "traces": bool(settings.traces),
            "cluster": bool(settings.kubernetes and "namespace" in labels),
        }
        gaps: list[Gap] = []
        if metric.startswith(NODE_METRICS):
            has = {"metrics": True, "processes": self._has_processes(labels.get("instance", ""))}
            if not has["processes"] and kind in ("cpu", "memory", "disk_full"):
                missing = f"no figures by process on {name}"
                gaps = [Gap(missing, None, "Run process-exporter or cAdvisor there.")]
        elif kind != "certificate" and not (metric == "up" and self._names.exporter_of(labels)):
            gaps = [*self._gaps_of(name, labels)]
            if kind in ("errors", "slow") or metric.startswith("kube_"):
                gaps += [gap for needed in needs for gap in self._gaps_of(needed, labels)]
            if kind in ("errors", "slow") and not (needs or has["traces"] or has["database"]):
                mend = f"List them in services.calls.{name}, or add [traces]."
                gaps.append(Gap(f"no calls of {name} are known", "services.calls", mend))
        evidence = [source for source, is_there in has.items() if is_there]
        return ComponentCoverage(clipped(name, 120), evidence, needs, gaps)

    def _has_logs(self, name: str, labels: Mapping[str, str]) -> bool:
        own = self._settings
        in_cluster = own.kubernetes and "namespace" in labels
        return bool(own.loki or own.elasticsearch or in_cluster or spelt_as(name, own.logs.files))

    def _has_processes(self, instance: str) -> bool:
        host = split_address(instance)[0]
        return any(
            split_address(one.instance)[0] == host
            for one in self._names.estate.targets
            if one.software == "process-exporter" or "cadvisor" in one.job or one.job == "kubelet"
        )

    def _gaps_of(self, name: str, labels: Mapping[str, str]) -> Iterator[Gap]:
        if not self._has_logs(name, labels):
            if "namespace" in labels:
                mend = "Add [kubernetes], [loki] or [elasticsearch]."
                yield Gap(f"no logs of {name}", "kubernetes", mend)
            else:
                mend = f"Set logs.files.{name}, or add [loki] or [elasticsearch]."
                yield Gap(f"no logs of {name}", f"logs.files.{name}", mend)
        software = {one.software for one in self._names.estate.targets if one.component == name}
        is_readable = software & {"postgres", "mysql", "redis"}
        if is_readable and not spelt_as(name, self._settings.databases):
            mend = f"Add [databases.{name}], with a user that may only monitor."
            yield Gap(f"no view into {name}", f"databases.{name}", mend)
