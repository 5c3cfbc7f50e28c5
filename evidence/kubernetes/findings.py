"""Words a survey and its faults as findings."""

from collections.abc import Callable

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, Dependency, RecentChange
from domain.exhibits import DiffExhibit, Exhibit, LineageExhibit, LineageNode, TextExhibit
from domain.findings import Evidence, Finding, Unchecked
from domain.places import Place
from domain.wording import clipped, clock, counted, cut, listed
from evidence.findings import dependency, finding, unchecked
from evidence.kubernetes.claims import claim_of, health_of
from evidence.kubernetes.cluster import RESOURCES, NotRecorded
from evidence.kubernetes.faults import CURRENT, RECENT, Fault
from evidence.kubernetes.objects import name_of
from evidence.kubernetes.remedies import undo_step
from evidence.kubernetes.rollouts import Rollout, untried_rollout_of
from evidence.kubernetes.survey import Survey
from evidence.kubernetes.workloads import Workload

SOURCE = "cluster"
_MOST_FAULTS = 12
_MOST_DEPENDENCIES = 200
_MOST_QUOTED = 24

Mask = Callable[[str], str]


def evidence_of(
    survey: Survey, faults: list[Fault], alerted_at: float, mask: Mask, *, is_from_alert: bool
) -> Evidence:
    """`is_from_alert` is false of a closer look, which starts at a suspect."""
    # Pods that restarted as a system came up would crowd out the rest.
    long_ago = alerted_at - CURRENT if survey.target.is_whole else 0
    faults = [one for one in faults if not one.has_passed or (one.since or alerted_at) > long_ago]
    faults = sorted(faults, key=lambda one: (one.has_passed, one.strength == "weak"))[:_MOST_FAULTS]
    findings = [
        _finding(
            survey, fault, claim_of(survey, fault, alerted_at, is_from_alert=is_from_alert), mask
        )
        for fault in faults
    ]
    named = [] if survey.target.is_whole else survey.target.workloads
    blamed = [one.workload for one in faults if one.workload and not one.culprit]
    for workload in dict.fromkeys([*blamed, *named[:3]]):
        rollout = untried_rollout_of(workload, alerted_at)
        own = next((one for one in faults if one.workload is workload and not one.culprit), None)
        if not (rollout and rollout.at):
            continue
        # A Service's selector is not mended by rolling its pods back.
        if _is_of(rollout, own) if own else alerted_at - RECENT < rollout.at:
            findings.append(_change(rollout, rollout.at, undo_step(rollout, own), mask))
    findings += _clean(survey, faults)
    return Evidence(findings=findings, unchecked=_gaps(survey, mask), dependencies=_edges(survey))


def _finding(survey: Survey, fault: Fault, claim: Claim, mask: Mask) -> Finding:
    statement = clipped(mask(fault.statement), 600)
    others = sorted(one.name for one in fault.sufferers if one.name not in statement)
    ready = len(fault.workload.ready) if fault.workload else 0
    if fault.culprit and others:
        statement += f" This affects {listed(others)}."
    elif ready and not (fault.is_outage or fault.has_passed or all(p.is_ready for p in fault.pods)):
        statement += f" It still has {counted(ready, 'ready pod')}."
    exhibits: list[Exhibit] = [_path(survey, fault)]
    if fault.quoted:
        lines = mask("\n".join(fault.quoted)).splitlines()
        if len(lines) > _MOST_QUOTED:
            lines = [*lines[: _MOST_QUOTED // 2], "…", *lines[-_MOST_QUOTED // 2 :]]
        lines = [cut(line, 400) for line in lines]
        exhibits.append(TextExhibit(type="text", title="In its own words", lines=lines))
    if claim.get("link") == "traced":
        exhibits += _failed_calls(survey, fault, mask)
    data = {
        "namespace": fault.workload.namespace if fault.workload else survey.home.name,
        "workload": fault.workload.reference if fault.workload else None,
        "pods": [pod.name for pod in fault.pods[:5]],
    }
    name, steps = f"{fault.component or 'cluster'}-{fault.kind}", [*map(mask, fault.steps)]
    if (namespace := claim["place"].get("namespace", survey.home.name)) != survey.home.name:
        name = f"{namespace}.{name}"
    found = finding(SOURCE, name, "fault", statement, data, steps, claim=claim, exhibits=exhibits)
    if claim.get("hearsay") and fault.workload and fault.workload.name == fault.component:
        found["healthy"] = health_of(survey, [fault.workload])
    return found


def _failed_calls(survey: Survey, fault: Fault, mask: Mask) -> list[Exhibit]:
    """The latest errors of the nearest callers, which tie the alert to the fault."""
    exhibits: list[Exhibit] = []
    for call in survey.all_calls:
        callees = sorted(one.name for one in fault.sufferers.intersection(call.callees))
        if callees and (events := [event for one in call.failures for event in one.events]):
            lines = [
                cut(mask(f"{clock(one.at)}  {one.gist}" if one.at else one.gist), 400)
                for one in sorted(events, key=lambda one: one.at or 0)[-3:]
            ]
            title = f"Failed calls from {call.caller.name} to {listed(callees)}"
            exhibits.append(TextExhibit(type="text", title=title, lines=lines))
    return exhibits[:2]


def _path(survey: Survey, fault: Fault) -> LineageExhibit:
    way = survey.path_to(start) if (start := fault.caller or fault.workload) else []
    way += [fault.workload] if fault.workload and fault.workload not in way else []
    steps = [(f"{one.kind} {one.name}", _readiness(one)) for one in way]
    if survey.target.is_whole:
        steps.insert(0, (f"Namespace {survey.home.name}", ""))
    last = fault.broken or (f"Pod {fault.pods[0].name}" if fault.pods else fault.culprit)
    if last and last not in dict(steps):
        steps.append((last, ""))
    nodes = [
        LineageNode(
            name=name,
            note=note,
            tone="plain" if steps[at:] else "bad",
            inputs=[following for following, _ in steps[at : at + 1]],
        )
        for at, (name, note) in enumerate(steps, 1)
    ]
    return LineageExhibit(type="lineage", title="From the alert to the fault", nodes=nodes)


def _readiness(workload: Workload) -> str:
    return "" if workload.wanted is None else f"{len(workload.ready)} of {workload.wanted} ready"


def _is_of(rollout: Rollout, fault: Fault) -> bool:
    if fault.workload is not rollout.workload:
        return False
    if fault.pods:
        is_new = [pod in rollout.new_pods for pod in fault.pods]
        came_first = fault.since and rollout.at and fault.since < rollout.at
        return all(is_new) if came_first else any(is_new)
    return not (fault.broken or "").startswith(("Service ", "NetworkPolicy "))


def _change(rollout: Rollout, at: float, undo: str | None, mask: Mask) -> Finding:
    name, summary = rollout.workload.name, clipped(mask(rollout.summary), 300)
    changes = [
        {side: text and cut(mask(str(text)), 200) for side, text in change.items()}
        for change in rollout.changes[:20]
    ]
    title = f"Revision {rollout.good_revision} beside {rollout.revision}"
    diff = DiffExhibit(type="diff", title=title, changes=changes)  # type: ignore[typeddict-item]
    found = finding(
        SOURCE,
        f"{name}-rollout",
        "context",
        f"{name} was rolled out at {clock(at)}: {summary}.",
        {"workload": rollout.workload.reference, "revision": rollout.revision},
        [undo] if undo else [],
        exhibits=[diff],
    )
    found["change"] = RecentChange(
        component=name, kind="rollout", summary=summary, at=stamp_of_seconds(at), url=None
    )
    found["change"]["place"] = _place(rollout.workload)
    return found


def _clean(survey: Survey, faults: list[Fault]) -> list[Finding]:
    target, home = survey.target, survey.home
    if target.node and not faults:
        name = name_of(target.node)
        return [finding(SOURCE, name, "clean", f"Node {name} is ready, with no pressure.", {})]
    troubled = {one for fault in faults for one in fault.sufferers}
    well = [one for one in survey.calls if one not in troubled and one.active]
    if not well:
        return []
    ready, pods = sum(len(one.ready) for one in well), sum(len(one.active) for one in well)
    noun = "other workload" if troubled else "workload"
    whose = counted(len(well), noun) if target.is_whole else listed([w.name for w in well])
    summary = f"In {home.name}, {ready:,} of {counted(pods, 'pod')} of {whose}"
    summary += " is ready" if pods == 1 else " are ready"
    led = ", and its Services lead to it." if pods == 1 else ", and their Services lead to them."
    summary += led if "Service" in home.objects else "."
    name = home.name if target.is_whole else well[0].name
    data = {"workloads": len(well), "pods": pods}
    return [finding(SOURCE, name, "clean", summary, data, healthy=health_of(survey, well))]


def _gaps(survey: Survey, mask: Mask) -> list[Unchecked]:
    reasons: dict[str, list[str]] = {}
    for kind, error in survey.home.gaps.items():
        # A dump has few kinds, and saying so twenty times would bury the report.
        reason = "they were not recorded" if isinstance(error, NotRecorded) else str(error)
        reasons.setdefault(reason, []).append(RESOURCES[kind].plural)
    for reason in survey.logs.gaps:
        reasons.setdefault(reason, ["logs"])
    if survey.unread:
        reasons[f"{survey.unread:,} were left out (kubernetes.max_logs)"] = ["more logs"]
    return [
        unchecked(SOURCE, kinds[0], clipped(mask(f"{listed(kinds)}: {reason}"), 400))
        for reason, kinds in list(reasons.items())[:8]
    ]


def _place(workload: Workload) -> Place:
    return Place(namespace=workload.namespace)


def _edges(survey: Survey) -> list[Dependency]:
    edges = [
        dependency(call.caller.name, callee.name, places=(_place(call.caller), _place(callee)))
        for call in survey.all_calls
        for callee in call.callees
    ]
    for workload in survey.calls:
        # Trouble on one node of many does not explain a workload that is spread over them.
        if len(nodes := {pod.node for pod in workload.active}) <= 2:
            places = _place(workload), Place()
            edges += (dependency(workload.name, node, "runs_on", places) for node in nodes if node)
    return list({edge["id"]: edge for edge in edges}.values())[:_MOST_DEPENDENCIES]
