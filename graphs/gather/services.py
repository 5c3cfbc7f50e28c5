"""Metrics, pods and logs at once; then the suspects' own pods, logs, changes and incidents."""

import asyncio
from typing import Any

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from domain.findings import Evidence
from domain.incidents import Subject
from domain.labels import service_named
from evidence.findings import merged
from evidence.scope import AlertScope
from evidence.services.links import link_by_suspect
from graphs.context import GatherContext, RunContext
from graphs.state import GatherInput, GatherOutput
from graphs.steps import add_step

_KINDS = ("fault", "context", "clean", "guidance")  # most telling first


class ServiceState(GatherOutput, total=False):
    subject: Subject
    # Held back until the last step, which puts all findings in order.
    from_metrics: Evidence
    from_pods: Evidence
    from_logs: Evidence
    # Service to onset, likeliest first. Pairs, since a store may reorder an object's keys.
    suspects: list[tuple[str, float]]


def _first_steps(subject: Subject, context: GatherContext) -> list[str]:
    settings, services = context.settings, context.sources.services
    scope = AlertScope.of(subject, settings)
    # A late table or a person's question is no reason to rank services, unless it names one.
    from_rule = any("g0.expr=" in alert.get("url", "") for alert in subject["alerts"][:1])
    is_about_services = (
        scope.service or from_rule or not (subject["asked"] or "table" in scope.labels)
    )
    wanted = {
        "services_metrics": settings.prometheus and is_about_services,
        "services_pods": services.has_pods(scope) and scope.workload,
        "services_logs": services.has_logs(scope.service),
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def applies(subject: Subject, context: GatherContext) -> bool:
    settings = context.settings
    is_configured = settings.prometheus or settings.loki or settings.logs.files
    return bool(is_configured and _first_steps(subject, context))


def changes_apply(subject: Subject, context: GatherContext) -> bool:
    """Whether `recent_changes` should run in place of the subgraph."""
    named = service_named(subject["labels"], context.settings.services.labels)
    return named is not None and not applies(subject, context)


async def recent_changes(state: GatherInput, context: GatherContext) -> GatherOutput:
    scope = AlertScope.of(state["subject"], context.settings)
    onsets = {scope.service: scope.at} if scope.service else {}
    return GatherOutput(**await context.sources.services.changes(onsets, scope.labels))


async def read_metrics(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    reading = await context.sources.services.metrics(state["subject"])
    return {"from_metrics": reading.evidence, "suspects": [*map(list, reading.suspects.items())]}


async def read_pods(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    scope = AlertScope.of(state["subject"], context.settings)
    assert scope.workload
    return {"from_pods": await context.sources.services.pods(scope, scope.workload)}


async def read_logs(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    scope = AlertScope.of(state["subject"], context.settings)
    assert scope.service
    return {"from_logs": await context.sources.services.logs.read(scope, scope.service)}


async def follow_suspects(state: ServiceState, context: GatherContext) -> GatherOutput:
    subject, services = state["subject"], context.sources.services
    scope = AlertScope.of(subject, context.settings)
    pods, metrics, logs = (
        state.get("from_pods") or merged(),
        state.get("from_metrics") or merged(),
        state.get("from_logs") or merged(),
    )
    onsets = dict(state.get("suspects", ()))
    if scope.workload and any(found["kind"] == "fault" for found in pods["findings"]):
        # Pods that fail are a fact, where a ranking is an inference.
        onsets = {scope.workload: scope.at, **onsets}
    suspect = next(iter(onsets), None)
    if scope.service:
        onsets.setdefault(scope.service, scope.at)

    work = [services.changes(onsets, scope.labels)]
    if suspect and suspect not in (scope.service, scope.workload):
        its_scope = AlertScope.of(subject, context.settings, at=onsets[suspect])
        if services.has_pods(scope):
            work.append(services.pods(its_scope, suspect))
        if services.has_logs(suspect):
            work.append(services.logs.read(its_scope, suspect))
    if suspect and isinstance(context, RunContext):
        work.append(link_by_suspect(context.run, context.settings, suspect, scope.labels))
    evidence = merged(pods, metrics, *await asyncio.gather(*work), logs)
    evidence["findings"].sort(key=lambda found: _KINDS.index(found["kind"]))
    return GatherOutput(**evidence)


def _fan_out(state: GatherInput, runtime: Runtime[GatherContext]) -> list[str]:
    return _first_steps(state["subject"], runtime.context)


_builder = StateGraph(
    ServiceState, GatherContext, input_schema=GatherInput, output_schema=GatherOutput
)
_READERS = {
    "services_metrics": read_metrics,
    "services_pods": read_pods,
    "services_logs": read_logs,
}
add_step(_builder, "services_follow_suspects", follow_suspects)
for _name, _reader in _READERS.items():
    add_step(_builder, _name, _reader)
    _builder.add_edge(_name, "services_follow_suspects")
_builder.add_conditional_edges(START, _fan_out, list(_READERS))

graph = _builder.compile(name="services")
