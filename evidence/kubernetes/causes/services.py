"""Services and Ingresses that do not lead to their pods."""

import re
from difflib import SequenceMatcher

from domain.diagnosis import FaultKind
from domain.wording import listed
from evidence.kubernetes.causes.probes import ports_in_settings, probed_ports
from evidence.kubernetes.faults import Fault, nearest, proved_if
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import (
    Object,
    created_at,
    dig,
    each,
    edited_at,
    has_labels,
    labels_of,
    name_of,
    spelt,
)
from evidence.kubernetes.workloads import Workload, pod_containers

# Below this likeness of its selector to a workload's labels, a Service is not meant for it.
_ALIKE = 0.8
# Labels that choose among the pods of one workload. An operator or a release sets them.
_ROLE = re.compile(r"(?i)role|leader|primary|master|active|version|colou?r|track|hash|pod-name")
# Such a port says nothing of the one that takes requests.
_SIDE_PORT = re.compile(r"(?i)metrics|prometheus|health|management|pprof|debug server")


def service_fault(
    namespace: Namespace, service: Object, logs: Logs, is_failing: bool
) -> Fault | None:
    """`is_failing` says that a log shows calls to it to fail."""
    if not dig(service, "spec", "selector") or dig(service, "spec", "type") == "ExternalName":
        return None
    if not (backends := namespace.backends(service)):
        fault = _selects_nothing(namespace, service)
    else:
        # One backend that answers shows that the Service itself is in order.
        faults = [_misses_port(namespace, service, one, logs) for one in backends if one.active]
        fault = faults[0] if faults and all(faults) else None
    if fault and fault.workload and not is_failing:
        is_guess = fault.strength != "proved" and not fault.since
        if is_guess or _is_spare(namespace, service, fault.workload):
            fault.strength = "weak"
    return fault


def _is_spare(namespace: Namespace, service: Object, workload: Workload) -> bool:
    """A second Service may be a canary's, a preview's or one for metrics."""
    name = name_of(service)
    is_used = name == workload.name or name in namespace.callers or is_routed(namespace, service)
    return not is_used and any(one is not service for one in namespace.services_of(workload))


def is_routed(namespace: Namespace, service: Object) -> bool:
    """Whether it is reached from outside the cluster."""
    backends = (b["name"] for one in namespace.all("Ingress") for b in ingress_backends(one))
    return (
        dig(service, "spec", "type") in ("LoadBalancer", "NodePort") or name_of(service) in backends
    )


def ingresses_to(namespace: Namespace, workloads: list[Workload]) -> list[Object]:
    names = {name_of(service) for one in workloads for service in namespace.services_of(one)}
    ingresses = namespace.all("Ingress")
    return [i for i in ingresses if any(one["name"] in names for one in ingress_backends(i))]


def behind(namespace: Namespace, service: Object) -> list[Workload]:
    """The workloads that a Service leads to, or was meant to."""
    return namespace.backends(service) or list(filter(None, [_meant_for(namespace, service)]))


def _meant_for(namespace: Namespace, service: Object) -> Workload | None:
    """The workload behind a Service whose selector matches none."""
    if not (selector := dig(service, "spec", "selector")):
        return None
    running = [one for one in namespace.workloads if one.active and not one.is_batch]
    if (namesake := namespace.workload(name_of(service))) in running:
        return namesake
    if owner := _owner_of(namespace, service):
        return owner

    def likeness(workload: Workload) -> float:
        own = [f"{key}={value}" for key, value in workload.label_sets[0].items()]
        scores = [
            max((SequenceMatcher(None, f"{key}={value}", one).ratio() for one in own), default=0)
            for key, value in selector.items()
        ]
        by_name = SequenceMatcher(None, name_of(service), workload.name).ratio()
        shares_labels = bool(labels_of(service)) and labels_of(service) == labels_of(workload.item)
        return max(min(scores, default=0), by_name, shares_labels)

    unserved = [one for one in running if not namespace.services_of(one)]
    best = max(unserved, key=likeness, default=None)
    return best if best and likeness(best) >= _ALIKE else None


def _owner_of(namespace: Namespace, service: Object) -> Workload | None:
    """Of a second Service, such as a leader's or a headless one."""
    name, selector = name_of(service), service["spec"]["selector"]
    rest = {key: value for key, value in selector.items() if not _ROLE.search(key)}
    found = [
        one
        for one in namespace.workloads
        if not one.is_batch
        if name in (dig(one.item, "spec", "serviceName"), f"{one.name}-headless")
        or (rest and rest != selector and has_labels(rest, one.label_sets[0]))
    ]
    return found[0] if len(found) == 1 else None


def listening_ports(namespace: Namespace, workload: Workload, logs: Logs) -> set[int]:
    """All that its pods declare, probe, are configured with or say that they listen on."""
    pod = (workload.ready or workload.active)[0]
    ports = {one["containerPort"] for one in _declared(workload)}
    for container in workload.containers:
        ports |= probed_ports(container) | ports_in_settings(namespace, container)
    return ports.union(*(logs.listening_ports(pod, one) for one in pod.containers))


def _selects_nothing(namespace: Namespace, service: Object) -> Fault | None:
    if not (workload := _meant_for(namespace, service)) or not workload.active:
        return None
    selector, labels = service["spec"]["selector"], workload.label_sets[0]
    unmet = {key: value for key, value in selector.items() if labels.get(key) != value}
    # A role may be vacant by design, or because the pod that had it is ill.
    is_of_role = bool(namespace.services_of(workload)) and all(map(_ROLE.search, unmet))
    if is_of_role and len(workload.ready) < len(workload.active):
        return None
    near = (key if key in labels else nearest(key, labels, 0.5) for key in unmet)
    theirs = spelt({key: labels[key] for key in near if key})
    have = f"have {theirs}" if theirs else "lack that label"
    why = f"selects {spelt(unmet)}, but the pods of {workload.name} {have}, so it has no endpoints"
    return _fault(workload, service, "service_selector", why, "selector", not is_of_role)


def _misses_port(
    namespace: Namespace, service: Object, workload: Workload, logs: Logs
) -> Fault | None:
    """A Service often has a port that nobody uses, such as one for metrics."""
    entries, called = each(service, "spec", "ports"), namespace.called_ports(service)
    used = [entry for entry in entries if entry["port"] in called]
    if dig(service, "spec", "clusterIP") == "None":  # its callers go straight to the pods
        return None
    faults: dict[int, list[Fault | None]] = {}
    for entry in used or entries:
        fault = _entry_fault(namespace, service, entry, workload, logs)
        faults.setdefault(entry["port"], []).append(fault)
    broken = [own[0] for own in faults.values() if all(own)]
    return broken[0] if broken and (used or len(broken) == len(faults)) else None


def _entry_fault(
    namespace: Namespace, service: Object, entry: Object, workload: Workload, logs: Logs
) -> Fault | None:
    target, protocol = entry.get("targetPort") or entry["port"], entry.get("protocol", "TCP")
    declared, name = _declared(workload), workload.name
    same = [one for one in declared if target in (one.get("name"), one["containerPort"])]
    probed = {port for one in workload.containers for port in probed_ports(one)}
    spoken = {one.get("protocol", "TCP") for one in same} | ({"TCP"} if target in probed else set())
    if spoken and protocol not in spoken:
        why = f"forwards port {entry['port']} as {protocol}, but {name} speaks {min(spoken)} there"
        return _fault(workload, service, "service_protocol", why, "protocol", is_certain=True)
    if same:
        return None
    listening = listening_ports(namespace, workload, logs)
    if not str(target).isdecimal():
        has = listed([str(one.get("name") or one["containerPort"]) for one in declared])
        why = f"forwards to the port named {target}, but {name} has {has or 'no named port'}"
        return _fault(workload, service, "service_port", why, "targetPort", is_certain=True)
    beside = {one["containerPort"] for one in declared if _SIDE_PORT.search(one.get("name", ""))}
    pod = (workload.ready or workload.active)[0]
    beside = beside.union(*(logs.listening_ports(pod, one, _SIDE_PORT) for one in pod.containers))
    if listening <= beside or int(target) in listening:
        return None
    shown = {one["containerPort"] for one in declared} or listening
    why = f"forwards to port {target}, but {name} listens on {listed([*map(str, sorted(shown))])}"
    # A container need not declare its ports, so it takes its own word, or a probe of one that
    # it does declare. A probe alone may be of a management port.
    is_certain = (probed and declared) or any(
        logs.listening_ports(pod, one) for one in pod.containers
    )
    return _fault(workload, service, "service_port", why, "targetPort", is_certain)


def _declared(workload: Workload) -> list[Object]:
    pod = (workload.ready or workload.active)[0]
    proxies = {one.name for one in pod.containers if one.is_proxy and one is not pod.main}
    own = [one for one in pod_containers(pod.item) if one["name"] not in proxies]
    return [port for container in own for port in each(container, "ports")]


def _fault(
    workload: Workload, service: Object, kind: FaultKind, why: str, field: str, is_certain: object
) -> Fault:
    name = name_of(service)
    step = f"Correct the {field} of the Service: `{workload.kubectl} edit service/{name}`."
    written = edited_at(service)
    # With no record of its last edit, a Service that is older than its pods has no date.
    since = max(filter(None, [written, workload.started_at])) if written else None
    return Fault(
        workload,
        kind,
        proved_if(is_certain),
        f"Service {name} {why}.",
        [step],
        broken=f"Service {name}",
        since=since,
        blocks_traffic=True,
    )


def ingress_backends(ingress: Object) -> list[Object]:
    paths = (
        path for rule in each(ingress, "spec", "rules") for path in each(rule, "http", "paths")
    )
    backends = [dig(ingress, "spec", "defaultBackend"), *(path.get("backend") for path in paths)]
    return list(filter(None, (dig(backend, "service") for backend in backends)))


def ingress_fault(namespace: Namespace, ingress: Object) -> Fault | None:
    name = name_of(ingress)
    for backend in ingress_backends(ingress):
        service, asked = namespace.get("Service", backend["name"]), backend.get("port") or {}
        port = asked.get("number") or asked.get("name")
        entries = each(service, "spec", "ports")
        if port == "use-annotation":  # AWS's controller takes the action from an annotation
            continue
        if namespace.lacks("Service", backend["name"]):
            meant = nearest(backend["name"], namespace.objects["Service"])
            why = f"the Service {backend['name']}, which does not exist"
            why += f"; there is a {meant}" if meant else ""
        elif entries and not any(port in (one["port"], one.get("name")) for one in entries):
            has = listed([str(one["port"]) for one in entries])
            why = f"port {port} of the Service {backend['name']}, which has only {has}"
        else:
            continue
        step = f"Correct its backend: `kubectl -n {namespace.name} edit ingress/{name}`."
        statement, since = f"Ingress {name} routes to {why}.", edited_at(ingress)
        return Fault(
            None,
            "wrong_address",
            "proved",
            statement,
            [step],
            culprit=name,
            broken=f"Ingress {name}",
            since=since or created_at(ingress),
        )
    return None
