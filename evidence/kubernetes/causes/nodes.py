"""Nodes that are down, whose runtime or network is, or that are short of something."""

import re

from domain.diagnosis import FaultKind
from domain.wording import span
from evidence.kubernetes.faults import CURRENT, Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, condition, created_at, dig, each, moment, name_of
from evidence.kubernetes.workloads import Pod, Workload

_PRESSURES = {"MemoryPressure": "memory", "DiskPressure": "disk", "PIDPressure": "process ids"}
_NETWORK = re.compile(r"(?i)network ?plugin|NetworkReady=false|\bcni\b")
_RUNTIME = re.compile(r"(?i)container runtime|PLEG is not healthy")
# The DaemonSets without which a node's pods reach no Service.
NETWORK_AGENTS = re.compile(
    r"kube-proxy|kube-router|calico-node|^cilium$|flannel|^aws-node$|weave-net|antrea-agent"
    r"|ovnkube-node|^canal$|kindnet|^anetd$|azure-cns|node-?local-?dns"
)
_LEAVING = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")
_JOINING = 300


def is_in_passing(node: Object, now: float) -> bool:
    return why_in_passing(node, now) is not None


def why_in_passing(node: Object, now: float) -> str | None:
    """A node that an autoscaler adds or removes is not ready for a while, with its DaemonSets."""
    made, changed = created_at(node) or 0, moment(condition(node, "Ready"), "lastTransitionTime")
    if now - made < _JOINING and abs((changed or made) - made) < 30:
        return f"joined the cluster only {span(now - made)} ago"
    if condition(node, "Ready", "True") is None and (changed or now) < now - 2 * CURRENT:
        return None  # its removal is stuck
    if any(taint["key"] in _LEAVING for taint in each(node, "spec", "taints")):
        return "is being removed in an autoscaler's scale-down"
    return "is being removed" if node["metadata"].get("deletionTimestamp") else None


def node_fault(node: Object, workload: Workload | None) -> Fault | None:
    """Why the node can run no pods. Pressure is apart, since most pods live through it."""
    ready = condition(node, "Ready") or {}
    cut_off = condition(node, "NetworkUnavailable", "True")
    sign = ready if ready.get("status", "True") != "True" else cut_off
    if not sign:
        return None
    name, said = name_of(node), sign.get("message") or sign.get("reason") or "it gives no reason"
    kind: FaultKind
    if sign.get("status") == "Unknown":
        kind, what = "node_down", "has stopped reporting, so it or its kubelet is down"
        step = f"Check that {name} is up, then run `systemctl status kubelet` on it."
    elif sign is cut_off or _NETWORK.search(said):
        kind, what = "node_network", "has no working pod network"
        step = f"Check the network plugin's pod on {name}: `{_pods_on(name)}`."
    elif _RUNTIME.search(said):
        kind, what = "node_runtime", "is not ready, since its container runtime does not answer"
        runtime = (dig(node, "status", "nodeInfo", "containerRuntimeVersion") or "").split(":")[0]
        step = f"Run `systemctl status {runtime.replace('-', '') or 'containerd'}` on {name}."
    else:
        kind, what = "node_down", "is not ready"
        step = f"Run `journalctl -u kubelet` on {name}."
    move = f"To move its pods: `kubectl drain {name} --ignore-daemonsets`."
    if kind in ("node_down", "node_runtime"):  # a drain waits for the kubelet to stop each pod
        taint = (
            f"kubectl taint node {name} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
        )
        move = f"Only once it is off or gone, free its pods and volumes: `{taint}`."
    return Fault(
        workload,
        kind,
        "proved",
        f'Node {name} {what}: "{said.rstrip(".")}".',
        [step, move],
        culprit=name,
        broken=f"Node {name}",
        since=moment(sign, "lastTransitionTime"),
    )


def pressure_fault(node: Object, workload: Workload | None) -> Fault | None:
    for kind, resource in _PRESSURES.items():
        if sign := condition(node, kind, "True"):
            name = name_of(node)
            statement = f"Node {name} is short of {resource} ({kind}), and evicts pods."
            fault = _pressure(workload, name, resource, statement)
            fault.since = moment(sign, "lastTransitionTime")
            return fault
    return None


def eviction_fault(namespace: Namespace, workload: Workload, pod: Pod) -> Fault | None:
    """Evicted pods stay listed for days after they have been replaced."""
    if dig(pod.item, "status", "reason") != "Evicted":
        return None
    said = (dig(pod.item, "status", "message") or "").strip()
    times = [moment(one, "lastTransitionTime") for one in each(pod.item, "status", "conditions")]
    times += [event.last_at for event in namespace.events(pod.item, "Evicted")]
    at = max(filter(None, [*times, pod.created_at]), default=namespace.now)
    fault = None
    if re.search(r"exceed(?:s|ed) (?:the (?:total )?limit|its local ephemeral)", said):
        statement = (
            f'{workload.name} was evicted for filling its own storage: "{said.rstrip(".")}".'
        )
        step = f"Raise the storage limit in {workload.reference}, or find what writes there."
        fault = Fault(workload, "disk_full", "proved", statement, [step], since=at)
    elif pod.node:
        if fault := pressure_fault(namespace.get("Node", pod.node) or {}, workload):
            fault.quoted = [said]
            return fault
        low = re.search(r"low on resource: ([\w-]+)|condition: \[(\w+)", said)
        resource = (low[1] or _PRESSURES.get(low[2], "room")) if low else "room"
        statement = f"Node {pod.node} ran short of {resource}, and evicted {pod.name}."
        fault = _pressure(workload, pod.node, resource, statement)
        fault.since = at
    if not fault or at < namespace.now - 2 * CURRENT:
        return None
    if not said:  # it may have filled its own storage
        fault.strength = "likely"
    fault.quoted, fault.has_passed = [said], len(workload.ready) >= (workload.wanted or 1)
    return fault


def broken_network_agent(
    system: Namespace | None, node: str, victim: Workload | None
) -> Fault | None:
    for agent in system.workloads if system else ():
        if not NETWORK_AGENTS.search(agent.name):
            continue
        pods = [pod for pod in agent.active if pod.node == node]
        if pods and not any(pod.is_ready for pod in pods):
            return Fault(
                victim,
                "node_network",
                "proved",
                f"{agent.name} is not ready on node {node}, so the pods there cannot reach "
                "Services.",
                [f"Read its log: `{agent.kubectl} logs {pods[0].name}`."],
                culprit=node,
                broken=f"Node {node}",
                since=pods[0].ready_changed_at,
            )
    return None


def _pressure(workload: Workload | None, node: str, resource: str, statement: str) -> Fault:
    steps = [f"Find what uses the {resource} of {node}: `{_pods_on(node)}`."]
    return Fault(workload, "node_pressure", "proved", statement, steps, node, f"Node {node}")


def _pods_on(node: str) -> str:
    return f"kubectl get pods -A --field-selector spec.nodeName={node}"
