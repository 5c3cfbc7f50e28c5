"""Objects as a model is shown them: what kubectl tells, less the fields that say nothing."""

from typing import Any

import yaml

from domain.wording import span
from evidence.kubernetes.namespace import Event
from evidence.kubernetes.objects import (
    Object,
    created_at,
    dig,
    each,
    edited_at,
    moment,
    name_of,
    owner_of,
    spelt,
)
from evidence.kubernetes.workloads import Pod

_NOISE = frozenset(
    """apiVersion uid resourceVersion generation observedGeneration generateName managedFields
    creationTimestamp ownerReferences terminationMessagePath terminationMessagePolicy clusterIPs
    ipFamilies podIPs hostIPs hostIP daemonEndpoints machineID systemUUID bootID runtimeHandlers
    pod-template-hash controller-revision-hash defaultMode started""".split()  # noqa: SIM905
)
_DEFAULTS = {
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
    "restartPolicy": "Always",
    "imagePullPolicy": "IfNotPresent",
    "terminationGracePeriodSeconds": 30,
    "progressDeadlineSeconds": 600,
    "revisionHistoryLimit": 10,
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 0,
    "protocol": "TCP",
    "successThreshold": 1,
    "sessionAffinity": "None",
    "ipFamilyPolicy": "SingleStack",
    "internalTrafficPolicy": "Cluster",
    "volumeMode": "Filesystem",
    "serviceAccount": "default",
    "serviceAccountName": "default",
    "strategy": {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"},
    },
    "tolerations": [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    ],
}
# An empty one selects everything.
_TELLING_WHEN_EMPTY = ("podSelector", "namespaceSelector", "selector", "emptyDir")
_BAD_WHEN_TRUE = ("Pressure", "Unavailable", "Failure", "Failed", "Error", "Limited", "Degraded")
_MOST_EVENTS = 5


def row(item: Object, now: float) -> tuple[bool, str]:
    """Whether it is well, and its line in a list."""
    if item["kind"] == "Event":
        about = item.get("involvedObject") or item.get("regarding") or {}
        what = f"{about.get('kind')} {about.get('name')} {item.get('reason')}"
        told = f"{what}: {item.get('message') or item.get('note')}"
        return item.get("type") != "Warning", f"{told} ({_ago(event_time(item), now)})"
    troubles, facts = _pod(Pod(item)) if item["kind"] == "Pod" else _other(item)
    if dig(item, "metadata", "deletionTimestamp"):
        troubles.append("Terminating")
    age = [f"age {_span(now - born)}"] if (born := created_at(item)) else []
    return not troubles, f"{name_of(item)} {', '.join([*troubles, *facts, *age])}"


def event_time(event: Object) -> float:
    times = (moment(event, field) for field in ("lastTimestamp", "eventTime"))
    return moment(event, "series", "lastObservedTime") or next(filter(None, times), 0)


def described(item: Object, events: list[Event], now: float) -> list[str]:
    """The most telling lines first, since the end may be cut."""
    owner, edited = owner_of(item), edited_at(item)
    heading = f"{item['kind']} {row(item, now)[1]}"
    heading += f", of {' '.join(owner)}" if owner else ""
    heading += f", edited {_ago(edited, now)}" if edited else ""
    lines = [f"{heading}:"]
    for event in events[:_MOST_EVENTS]:
        when = f"first {_ago(event.first_at, now)}, last {_ago(event.last_at, now)}"
        lines.append(f"{event.reason} ×{event.times} ({when}): {event.message}")
    for one in filter(_is_unmet, each(item, "status", "conditions")):
        when = _ago(moment(one, "lastTransitionTime"), now)
        why = " ".join(filter(None, [one.get("reason"), one.get("message")]))
        lines.append(f"{one.get('type')}={one.get('status')} ({when}) {why}")

    rest = _pruned({name: part for name, part in item.items() if name not in ("kind", "outlines")})
    for part, field in (("status", "conditions"), ("metadata", "name"), ("metadata", "namespace")):
        rest.get(part, {}).pop(field, None)
    pod = dig(rest, "spec", "template", "spec") or rest.get("spec") or {}
    lines += [f"container: {_flow(one)}" for one in pod.pop("containers", ())]
    for name, outline in item.get("outlines", {}).items():
        rest.get("data", {}).pop(name, None)
        lines += [f"{name}:", *outline.splitlines()]
    return lines + [f"{name}: {_flow(part)}" for name, part in rest.items() if part]


def _pod(pod: Pod) -> tuple[list[str], list[str]]:
    troubles = []
    if not pod.is_ready and pod.phase != "Succeeded":
        reasons = (one.waiting.get("reason") for one in pod.containers)
        reason = next(filter(None, reasons), dig(pod.item, "status", "reason"))
        troubles.append(reason or f"{pod.phase}, not ready")
    if restarts := sum(one.restarts for one in pod.containers):
        ends = {one.last_exit.get("reason") for one in pod.containers}
        troubles.append(" ".join([f"{restarts} restarts", *sorted(filter(None, ends))]))
    return troubles, [f"on {pod.node}"] if pod.node else []


def _other(item: Object) -> tuple[list[str], list[str]]:
    spec, status = item.get("spec") or {}, item.get("status") or {}
    unmet = filter(_is_unmet, each(status, "conditions"))
    troubles = [f"{one.get('type')}={one.get('status')}" for one in unmet]
    is_ready = (
        any(one.get("type") == "Ready" for one in each(status, "conditions")) and not troubles
    )
    facts = ["Ready"] * is_ready
    wanted = status.get("desiredNumberScheduled", spec.get("replicas"))
    if wanted is not None:
        ready = status.get("readyReplicas") or status.get("numberReady") or 0
        (facts if ready == wanted else troubles).append(f"{ready}/{wanted} ready")
    if phase := status.get("phase"):
        (troubles if phase in ("Pending", "Lost", "Failed") else facts).append(str(phase))
    if spec.get("unschedulable"):
        troubles.append("cordoned")
    if item["kind"] == "Service":
        ports = ((one.get("port"), one.get("targetPort")) for one in each(spec, "ports"))
        facts += [f"{port}→{target or port}" for port, target in ports]
        facts += filter(None, [spec.get("clusterIP"), spelt(spec.get("selector") or {})])
    if item["kind"] == "ResourceQuota":
        used = status.get("used") or {}
        limits = (spec.get("hard") or {}).items()
        facts += [f"{name} {used.get(name, '?')}/{hard}" for name, hard in limits]
    size = dig(spec, "capacity", "storage") or dig(spec, "resources", "requests", "storage")
    return troubles, [*facts, *([str(size)] if size else [])]


def _is_unmet(condition: Object) -> bool:
    is_bad = str(condition.get("type")).endswith(_BAD_WHEN_TRUE)
    return condition.get("status") != str(not is_bad)


def _ago(at: float | None, now: float) -> str:
    return f"{_span(now - at)} ago" if at else "undated"


def _span(seconds: float) -> str:
    return span(max(seconds, 0)) if seconds < 2 * 86_400 else f"{seconds / 86_400:.0f} d"


def _pruned(value: Any) -> Any:
    """A copy."""
    if isinstance(value, list):
        return [_pruned(one) for one in value]
    if not isinstance(value, dict):
        return value
    kept = {
        name: _pruned(inner)
        for name, inner in value.items()
        if name not in _NOISE and inner is not None and inner != _DEFAULTS.get(name)
    }
    return {n: inner for n, inner in kept.items() if inner != {} or n in _TELLING_WHEN_EMPTY}


def _flow(value: Any) -> str:
    text = yaml.safe_dump(
        value, default_flow_style=True, width=10**6, sort_keys=False, allow_unicode=True
    )
    return text.removesuffix("...\n").strip()
