"""The same sources, as tools for the investigator."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import workload_of
from domain.wording import amount, clipped, clock
from evidence.scope import AlertScope
from evidence.tools import Tool

if TYPE_CHECKING:
    from evidence.metrics.prometheus import Answers, Grid
    from evidence.services.services import Services

_MOST_SERIES = 8
_MOST_LINES = 8


def tools_for(services: "Services", subject: Subject) -> list[Tool]:
    settings = services.settings
    scope = AlertScope.of(subject, settings)
    tools = []

    def offer(name: str, description: str, run: Any, required: str, *optional: str) -> None:
        properties = {field: {"type": "string"} for field in (required, *optional)}
        schema = {"type": "object", "properties": properties, "required": [required]}
        tools.append(Tool(name, description, schema, partial(run, services, scope)))

    if settings.prometheus:
        offer("query_metrics", "Run PromQL; compares before and since the alert.", _query, "promql")
        if settings.prometheus.kubernetes:
            offer("check_pods", "Why a workload's pods fail.", _pods, "workload", "namespace")
    if settings.loki or settings.logs.files:
        description = "A service's new log patterns, or its last lines that contain a text."
        offer("read_logs", description, _logs, "service", "contains")
    if services.database and (tools or scope.service):
        offer("list_changes", "A service's deploys and flag flips, last 24 h.", _changes, "service")
    return tools


def _name(arguments: dict[str, Any], field: str) -> str:
    if not 0 < len(name := str(arguments.get(field) or "").strip()) <= 253:
        raise BadInput(f"give the name of a {field}")
    return name


def _told(evidence: Evidence) -> str:
    reasons = [missed["reason"] for missed in evidence["unchecked"]]
    if not evidence["findings"]:
        raise SourceUnavailable("; ".join(reasons))
    summaries = [found["summary"] for found in evidence["findings"]]
    return "\n".join([*summaries, *(f"Not checked: {reason}" for reason in reasons)])


async def _query(services: "Services", scope: AlertScope, arguments: dict[str, Any]) -> str:
    import numpy as np

    async def ask(grid: "Grid", deadline: float) -> "Answers":
        return {"": await services.prometheus.range(arguments["promql"], grid, deadline)}

    grid, answers = await services.prometheus.survey(scope.start, scope.end, ask)
    found = answers[""]
    if not found:
        return "No series match. Check the names of the metric and its labels."
    is_since = grid.times >= min(scope.at, grid.end)
    rows = []
    for series in found:
        known = ~np.isnan(series.values)
        sides = series.values[known & ~is_since], series.values[known & is_since]
        before, since = (float(np.median(side)) if len(side) else None for side in sides)
        moved = abs((since or 0) - (before or 0)) / (abs(since or 0) + abs(before or 0) or 1)
        labels = " ".join(f"{name}={value}" for name, value in series.labels.items())
        levels = " → ".join("none" if level is None else amount(level) for level in (before, since))
        peak = amount(float(series.values[known].max()))
        shown = clipped(services.settings.mask(labels.replace("__name__=", "")), 160)
        rows.append((-moved, f"{shown or 'value'}: {levels}, max {peak}"))
    heading = f"{len(rows)} series; median before → since {clock(scope.at)}; most changed first"
    return "\n".join([heading, *(row for _, row in sorted(rows)[:_MOST_SERIES])])


async def _pods(services: "Services", scope: AlertScope, arguments: dict[str, Any]) -> str:
    namespace = _name({**scope.labels, **{k: v for k, v in arguments.items() if v}}, "namespace")
    scope = replace(scope, labels={**scope.labels, "namespace": namespace})
    return _told(await services.pods(scope, workload_of(_name(arguments, "workload"))))


async def _logs(services: "Services", scope: AlertScope, arguments: dict[str, Any]) -> str:
    service = _name(arguments, "service")
    if not services.has_logs(service):
        raise BadInput(f"there are logs only of: {', '.join(services.settings.logs.files)[:300]}")
    if text := arguments.get("contains"):
        lines = await services.logs.search(scope, service, text[:200], _MOST_LINES)
        return "\n".join(lines) or f"No line since {clock(scope.start)} contains that."
    return _told(await services.logs.read(scope, service))


async def _changes(services: "Services", scope: AlertScope, arguments: dict[str, Any]) -> str:
    from evidence.changes.recent import concerns, described
    from infra.store.changes import between

    assert services.database
    service = _name(arguments, "service")
    stored = await between(services.database, [service], scope.at - 86400, time.time())
    lines = [
        f"{change['at'][:16]}Z {change['kind']}: {described(change, services.settings)}"
        for change in stored
        if concerns(change, service, scope.labels)
    ]
    return "\n".join(lines[:_MOST_LINES]) or f"No change to {service} was reported to Tocsin."
