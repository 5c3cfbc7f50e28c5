"""What the warnings and conditions of built-in objects say, where no pod is at fault."""

import re
from collections.abc import Iterator

from domain.diagnosis import FaultKind
from domain.wording import clipped
from evidence.kubernetes.causes.services import behind, ingress_backends, ingresses_to
from evidence.kubernetes.causes.volumes import claims_of
from evidence.kubernetes.conditions import title_of
from evidence.kubernetes.faults import CURRENT, Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, condition, dig, each, moment, name_of
from evidence.kubernetes.targets import Target
from evidence.kubernetes.workloads import Workload

# Controllers that race each other warn of it, and succeed at the next try.
_CONFLICT = re.compile(r"object has been modified|Operation cannot be fulfilled|(?i:deprecated)")
# A node problem detector's conditions, which leave the node Ready.
_NODE_PROBLEM = re.compile(r"Problem|Deadlock|Read[oO]nly|Frequent|Unhealthy|Corrupt")
_KINDS: dict[str, FaultKind] = {"quota": "quota", "certificate": "certificate"}
# A load balancer takes a few minutes to find a new pod healthy.
_GATE_PATIENCE = 300


def warning_faults(namespace: Namespace, target: Target, well: list[Workload]) -> Iterator[Fault]:
    """Of the Ingresses, Services, claims and CronJobs of workloads that show no fault."""
    users: dict[int, tuple[Object, list[Workload]]] = {}
    for ingress in target.ingresses or ingresses_to(namespace, well):
        services = (namespace.get("Service", one["name"]) for one in ingress_backends(ingress))
        users[id(ingress)] = ingress, [w for one in services if one for w in behind(namespace, one)]
    for workload in well:
        names = (name for pod in workload.active for name in claims_of(pod.item))
        claims = (namespace.get("PersistentVolumeClaim", name) for name in names)
        own = [workload.item] if workload.kind == "CronJob" else []
        for item in filter(None, (*namespace.services_of(workload), *claims, *own)):
            users.setdefault(id(item), (item, []))[1].append(workload)
    for item, workloads in users.values():
        recent = (e for e in namespace.events(item) if e.last_at > namespace.now - CURRENT)
        warning = next((e for e in recent if e.times > 1 and not _CONFLICT.search(e.message)), None)
        if not warning or (
            item["kind"] == "PersistentVolumeClaim" and "Provision" in warning.reason
        ):
            continue
        said = clipped(warning.message.rstrip("."), 300)
        subject = Workload(item["kind"], name_of(item), namespace.name)
        kind: FaultKind = next((k for word, k in _KINDS.items() if word in said.lower()), "other")
        statement = f'{title_of(item)} warns of {warning.reason}: "{said}".'
        step = f"Mend what it warns of: `{subject.kubectl} describe {subject.reference}`."
        fault = Fault(subject, kind, "weak", statement, [step], quoted=[warning.message])
        fault.since, fault.sufferers = warning.first_at, set(workloads)
        fault.is_alerted = target.names(item)
        is_public = item["kind"] == "Ingress" or dig(item, "spec", "type") == "LoadBalancer"
        if fault.is_alerted or (is_public and not dig(item, "status", "loadBalancer", "ingress")):
            fault.strength = "likely"
        yield fault


def gate_fault(namespace: Namespace, workload: Workload) -> Fault | None:
    """Its containers are ready, and a controller has not said that the pod is."""
    for pod in (one for one in workload.active if not one.is_ready):
        is_up = all(one.is_ready or one.is_init for one in pod.containers)
        if not is_up or (pod.created_at or 0) > namespace.now - _GATE_PATIENCE:
            continue
        for gate in (one["conditionType"] for one in each(pod.spec, "readinessGates")):
            # Those that are true were dropped as the pod was read.
            if sign := condition(pod.item, gate):
                said = (sign.get("message") or sign.get("reason") or "").rstrip(".")
                statement = (
                    f'{workload.name} runs, but its readiness gate {gate} is shut: "{said}".'
                )
                step = f"Check the controller that sets {gate}, and its way to the pods."
                since = moment(sign, "lastTransitionTime")
                return Fault(
                    workload, "other", "likely", statement, [step], since=since, pods=[pod]
                )
    return None


def node_problem_fault(node: Object) -> Fault | None:
    for sign in each(node, "status", "conditions"):
        if sign.get("status") == "True" and _NODE_PROBLEM.search(sign["type"]):
            name, said = (
                name_of(node),
                (sign.get("message") or sign.get("reason") or "").rstrip("."),
            )
            statement = f'Node {name} is ready, but has {sign["type"]}: "{said}".'
            step = f"Move its pods, then mend it: `kubectl drain {name} --ignore-daemonsets`."
            fault = Fault(None, "node_runtime", "likely", statement, [step], name, f"Node {name}")
            fault.since = moment(sign, "lastTransitionTime")
            return fault
    return None
