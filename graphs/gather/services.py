"""Metrics, pods and logs at once; then the suspects' own pods, logs, changes and incidents."""

import asyncio
from typing import Any

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from domain.findings import Evidence
from domain.incidents import Subject
from evidence.services.links import link_by_suspect
from evidence.services.results import together
from evidence.services.scene import Scene
from graphs.context import GatherContext, RunContext
from graphs.state import GatherInput, GatherOutput
from graphs.steps import add_step
from infra.monitoring.labels import service_named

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
    scene = Scene.of(subject, settings)
    # A late table or a person's question is no reason to rank services, unless it names one.
    from_rule = any("g0.expr=" in alert.get("url", "") for alert in subject["alerts"][:1])
    is_about_services = (
        scene.service or from_rule or not (subject["asked"] or "table" in scene.labels)
    )
    wanted = {
        "services_metrics": settings.prometheus and is_about_services,
        "services_pods": services.has_pods(scene) and scene.workload,
        "services_logs": services.has_logs(scene.service),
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
    scene = Scene.of(state["subject"], context.settings)
    onsets = {scene.service: scene.at} if scene.service else {}
    return GatherOutput(**await context.sources.services.changes(onsets, scene.labels))


async def read_metrics(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    reading = await context.sources.services.metrics(state["subject"])
    return {"from_metrics": reading.evidence, "suspects": [*map(list, reading.suspects.items())]}


async def read_pods(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    scene = Scene.of(state["subject"], context.settings)
    assert scene.workload
    return {"from_pods": await context.sources.services.pods(scene, scene.workload)}


async def read_logs(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    scene = Scene.of(state["subject"], context.settings)
    assert scene.service
    return {"from_logs": await context.sources.services.logs.read(scene, scene.service)}


async def follow_suspects(state: ServiceState, context: GatherContext) -> GatherOutput:
    subject, services = state["subject"], context.sources.services
    scene = Scene.of(subject, context.settings)
    pods, metrics, logs = (
        state.get("from_pods") or together(),
        state.get("from_metrics") or together(),
        state.get("from_logs") or together(),
    )
    onsets = dict(state.get("suspects", ()))
    if scene.workload and any(found["kind"] == "fault" for found in pods["findings"]):
        # Pods that fail are a fact, where a ranking is an inference.
        onsets = {scene.workload: scene.at, **onsets}
    suspect = next(iter(onsets), None)
    if scene.service:
        onsets.setdefault(scene.service, scene.at)

    work = [services.changes(onsets, scene.labels)]
    if suspect and suspect not in (scene.service, scene.workload):
        its_scene = Scene.of(subject, context.settings, at=onsets[suspect])
        if services.has_pods(scene):
            work.append(services.pods(its_scene, suspect))
        if services.has_logs(suspect):
            work.append(services.logs.read(its_scene, suspect))
    if suspect and isinstance(context, RunContext):
        work.append(link_by_suspect(context.run, context.settings, suspect, scene.labels))
    evidence = together(pods, metrics, *await asyncio.gather(*work), logs)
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
