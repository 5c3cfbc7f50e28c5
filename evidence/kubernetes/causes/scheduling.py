"""Why no node takes a pod.

The scheduler counts every node that it turned down, those that were never meant for the pod too.
So the nodes are narrowed here as their owner meant: by selector, by affinity, then by taint. What
keeps the pod from the nodes that are left is the cause. Pods of other namespaces are not read, so
for a node's free room, its ports and its neighbours we have the scheduler's word.
"""

import re
from collections import Counter
from dataclasses import dataclass

from domain.diagnosis import FaultKind
from domain.wording import amount, counted, listed, span
from evidence.kubernetes.causes import placement
from evidence.kubernetes.causes.nodes import node_fault, pressure_fault
from evidence.kubernetes.causes.volumes import (
    claim_fault,
    claims_of,
    held_volume_fault,
    volume_terms,
)
from evidence.kubernetes.faults import Fault, nearest, proved_if
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import (
    Object,
    condition,
    dig,
    each,
    has_labels,
    labels_of,
    name_of,
    spelt,
    spelt_requirement,
    spelt_selector,
)
from evidence.kubernetes.workloads import Pod, Workload

# A scheduler that runs answers within a second, if only to say no.
_PATIENCE = 30
# An extra replica waits about this long for an autoscaler to add a node.
_SCALE_UP = 120
# In the order of the scheduler's filters, of which it reports the first that fails.
_REASONS: dict[FaultKind, str] = {
    "cordon": r"were unschedulable",
    "taint": r"untolerated taint|had taint",
    "node_selector": r"match (?:Pod's )?node (?:affinity|selector)",
    "port_conflict": r"have free ports",
    "insufficient_cpu": r"Insufficient cpu",
    "insufficient_memory": r"Insufficient memory",
    "other": r"Insufficient (?!cpu|memory)|Too many pods",
    "volume_unbound": r"(?i:persistent ?volume)|volume (?:node affinity|zone|count)|free storage",
    "pod_affinity": r"pods? (?:anti-)?affinity|topology spread",
}
_SHORTAGES: dict[str, FaultKind] = {"cpu": "insufficient_cpu", "memory": "insufficient_memory"}
_SCARCE = r"Insufficient (?!cpu|memory)([\w./-]+)"
_OF_A_CONTROLLER = re.compile(r"not-?ready|uninitialized|unregistered|ToBeDeleted|disrupt", re.I)
_BY_DESIGN = ("cordon", "taint", "node_selector")


def scheduling_fault(namespace: Namespace, workload: Workload, pod: Pod) -> Fault | None:
    events = namespace.events(pod.item, "FailedScheduling")
    refusal = condition(pod.item, "PodScheduled", "False")
    said = dig(refusal, "message") or (events[0].message if events else "")
    if gates := each(pod.spec, "schedulingGates"):
        held = listed([gate["name"] for gate in gates])
        return Fault(workload, "other", "weak", f"{workload.name} is held by the gate {held}.")
    pending = _Pending(namespace, workload, pod, re.split(r"(?i)\.? preemption:", said)[0])
    if not (events or refusal) and (fault := pending.ignored()):
        return fault
    fault = claim_fault(namespace, workload, pod) or held_volume_fault(namespace, workload, pod, [])
    if not fault and (fault := pending.from_nodes() or pending.as_told()):
        fault.statement += pending.other_reasons(fault)
    if not (fault or said) and refusal and namespace.now - (pod.created_at or 0) > _SCALE_UP:
        step = f"Read its events: `{workload.kubectl} describe pod/{pod.name}`."
        statement = f"{workload.name} cannot be scheduled, and no event says why."
        return Fault(workload, "other", "likely", statement, [step])
    if fault and said:
        fault.quoted = [said]
    return fault


@dataclass
class _Pending:
    namespace: Namespace
    workload: Workload
    pod: Pod
    said: str

    @property
    def counts(self) -> Counter[FaultKind]:
        """How many nodes the scheduler turned down, for each reason."""
        found = Counter[FaultKind]()
        for part in re.split(r"(?:available:|,) (?=\d)", self.said):
            for kind, words in _REASONS.items():
                if re.search(words, part):
                    found[kind] += int(count[0]) if (count := re.match(r"\d+ ", part)) else 1
                    break
        return found

    def ignored(self) -> Fault | None:
        made = self.pod.created_at or self.namespace.now
        waited, name = self.namespace.now - made, self.workload.name
        if waited < _PATIENCE:
            return None
        scheduler = self.pod.spec.get("schedulerName") or "default-scheduler"
        if scheduler != "default-scheduler":
            statement = f"{name} asks for the scheduler {scheduler}, which has not looked at it."
            step = f"Start {scheduler}, or remove schedulerName from {self.workload.reference}."
            return Fault(self.workload, "other", "likely", statement, [step])
        later = (pod for pod in self.namespace.pods if (pod.created_at or 0) > made + _PATIENCE)
        if any(pod.node for pod in later):
            return None
        statement = (
            f"The scheduler is not running: in {span(waited)} it has neither placed "
            f"{self.pod.name} "
            "nor said why not."
        )
        step = "Check it: `kubectl -n kube-system get lease/kube-scheduler -o yaml`, and its log."
        return Fault(
            self.workload, "scheduler_down", "likely", statement, [step], broken="Scheduler"
        )

    def from_nodes(self) -> Fault | None:
        pod, nodes = self.pod, self.namespace.all("Node")
        if not nodes:
            return None
        selector, terms = pod.spec.get("nodeSelector") or {}, placement.node_terms(pod)
        selected = [node for node in nodes if has_labels(selector, placement.node_labels(node))]
        if not selected:
            return self._fault("node_selector", *_no_such_label(selector, nodes))
        wanted = [node for node in selected if placement.meets_terms(terms, node)]
        if not wanted:
            return self._fault("node_affinity", *_no_such_node(terms))
        meant = [node for node in wanted if not self._is_reserved(node)]
        if not meant and not all(map(self._is_reserved, nodes)):
            # Its rules rule out every worker, and leave only a node that was never open to it.
            if not all(map(self._is_reserved, selected)):
                return self._fault("node_affinity", *_no_such_node(terms, "worker node"))
            if not any("node-role" in key for key in selector):
                workers = [node for node in nodes if not self._is_reserved(node)]
                return self._fault("node_selector", *_no_such_label(selector, workers))
        meant = meant or wanted
        for claim, reach in volume_terms(self.namespace, pod):
            if not (near := [node for node in meant if placement.meets_terms(reach, node)]):
                return self._fault("node_affinity", *_out_of_reach(claim, reach, meant))
            meant = near
        open_to_it = [node for node in meant if not placement.barring_taints(node, pod)]
        if not open_to_it:
            return self._tainted(meant)
        for resource, room in placement.too_large(pod, open_to_it).items():
            has = f"the largest node has {_size(resource, room)}" if room else "no node offers any"
            return self._too_big(resource, has)

        sick = [fault for node in open_to_it if (fault := self._sickness(node))]
        cordoned = [name_of(node) for node in open_to_it if placement.is_cordoned(node, pod)]
        closed = {*cordoned, *(fault.culprit for fault in sick)}
        if len(closed) < len(open_to_it):
            others = [count for kind, count in self.counts.items() if kind not in _BY_DESIGN]
            if not closed or not others or max(others) > len(closed):
                return None
        fault = sick[0] if len(sick) >= len(cordoned) else self._cordoned(cordoned)
        if len(closed) < len(open_to_it):
            fault.strength = "likely"
            fault.statement += f" The other nodes have no place for {self.workload.name}."
        return fault

    def as_told(self) -> Fault | None:
        counts = self.counts
        late = [kind for kind, _ in counts.most_common() if kind not in _BY_DESIGN]
        if not late:
            # With the nodes in view, this is an old message about something that has since changed.
            if not self.said or (counts and self.namespace.all("Node")):
                return None
            kind = counts.most_common(1)[0][0] if counts else "other"
            if kind == "node_selector" and not self.pod.spec.get("nodeSelector"):
                kind = "node_affinity"
            step = f"Read its events: `{self.workload.kubectl} describe pod/{self.pod.name}`."
            return self._fault(
                kind, f'"{self.said.rstrip(".")}"', step, is_certain=len(counts) == 1
            )

        kind, reference = late[0], self.workload.reference
        if kind in ("insufficient_cpu", "insufficient_memory"):
            fault = self._too_big(kind.partition("_")[2], "no node has that much free")
        elif kind == "other" and (scarce := re.search(_SCARCE, self.said)):
            fault = self._too_big(scarce[1].rstrip("."), "no node has that much free")
        elif kind == "port_conflict":
            ports = listed(list(map(str, placement.host_ports(self.pod))))
            why = f"its host port {ports} is taken on every node that it may use"
            fault = self._fault(kind, why, f"Remove or change hostPort in {reference}.")
        elif kind == "pod_affinity":
            step = f"Relax that rule in {reference}, or add a node."
            fault = self._fault(kind, self._neighbours(), step)
        elif kind == "volume_unbound":
            claims = listed(claims_of(self.pod.item))
            why = f'no node can have its claim {claims}: "{self.said.rstrip(".")}"'
            fault = self._fault(kind, why, f"Look at it: `{self.workload.kubectl} describe pvc`.")
        else:
            fault = self._fault(kind, f'"{self.said.rstrip(".")}"', "Add a node that has room.")
        if self.workload.kind == "DaemonSet" and kind in (*_SHORTAGES.values(), "other"):
            fault.statement = fault.statement.replace("no node has", "its node does not have")
            fault.steps = [
                f"It can use no other node: make room on its own, or give {reference} a "
                "priorityClassName that lets it displace other pods."
            ]
        fault.strength = proved_if(len(late) == 1 or counts[kind] > counts[late[1]])
        waited = self.namespace.now - (self.pod.created_at or 0)
        if kind.startswith("insufficient") and self.workload.ready and waited < _SCALE_UP:
            fault.strength = "weak"
        return fault

    def other_reasons(self, fault: Fault) -> str:
        """The scheduler gives each node's first reason, so it may hide a request that none fits."""
        told = _REASONS["node_selector" if fault.kind == "node_affinity" else "other"]
        told = "(?!)" if fault.kind == "other" else _REASONS.get(fault.kind, told)
        others = [
            f'"{part.strip(" .")}"'
            for part in re.split(r"(?:available:|,) (?=\d)", self.said)[1:]
            if not re.search(f"{told}|node-role|volume node affinity", part)
            if part.strip(" .").rpartition(" ")[2] not in fault.statement.replace(",", " ").split()
        ]
        others += (
            f"no node has the {_size(resource, placement.requested(self.pod, resource))} for it"
            for resource in placement.too_large(self.pod, self.namespace.all("Node"))
            if resource not in f"{self.said} {fault.statement.lower()}"
        )
        is_quoted = self.said.rstrip(".") in fault.statement
        return f" Also: {listed(others, 5)}." if others and not is_quoted else ""

    def _fault(self, kind: FaultKind, why: str, step: str, *, is_certain: bool = True) -> Fault:
        statement = f"{self.workload.name} cannot be scheduled: {why}."
        # A pod that was made a moment ago may be refused for a node that is about to join.
        return Fault(self.workload, kind, proved_if(is_certain and self.said), statement, [step])

    def _is_reserved(self, node: Object) -> bool:
        is_closed = placement.is_cordoned(node, self.pod) or placement.barring_taints(
            node, self.pod
        )
        return placement.is_control_plane(node) and bool(is_closed)

    def _sickness(self, node: Object) -> Fault | None:
        return node_fault(node, self.workload) or pressure_fault(node, self.workload)

    def _tainted(self, nodes: list[Object]) -> Fault:
        taints = Counter(
            f"{one['key']}{'=' + one['value'] if one.get('value') else ''}:{one.get('effect')}"
            for node in nodes
            for one in placement.barring_taints(node, self.pod)
        )
        names, taint = [name_of(node) for node in nodes], taints.most_common(1)[0][0]
        why = f"it does not tolerate the taint {listed(list(taints), 2)} on {_only(names)}"
        if _OF_A_CONTROLLER.search(taint):
            step = (
                "A controller keeps pods off a node that is not ready for them, or is to go. See "
                f"why that lasts: `kubectl describe node {names[0]}`."
            )
            return self._fault("taint", why, step)
        fault = self._fault("taint", why, f"Add a toleration to {self.workload.reference}.")
        lift = f"kubectl taint node {' '.join(names[:3])} {taint}-"
        fault.steps.append(f"Or, if the node is to be open to every pod: `{lift}`.")
        return fault

    def _cordoned(self, names: list[str]) -> Fault:
        why = f"{listed(names)}, where it could run, {'are' if names[1:] else 'is'} cordoned"
        step = f"If the maintenance is over: `kubectl uncordon {' '.join(names[:10])}`."
        return self._fault("cordon", why, step)

    def _too_big(self, resource: str, room: str) -> Fault:
        asked = _size(resource, placement.requested(self.pod, resource))
        step = f"Lower resources.requests.{resource} in {self.workload.reference}, or add a node."
        if "/" in resource:
            step = f"Add a node that has {resource} free, and see that its device plugin runs."
        fault = self._fault(
            _SHORTAGES.get(resource, "other"), f"it requests {asked}, and {room}", step
        )
        fault.fields = f"{re.escape(resource)}$|nodeSelector|affinity|tolerations"
        return fault

    def _neighbours(self) -> str:
        for rule in ("podAntiAffinity", "podAffinity"):
            if (rule == "podAntiAffinity") != ("anti-affinity" in self.said):
                continue
            for term in each(self.pod.spec, "affinity", rule, placement.REQUIRED):
                labels, key = spelt_selector(term.get("labelSelector")), term.get("topologyKey")
                pods = placement.matched_by(term, self.namespace.pods)
                if rule == "podAffinity" and not pods:
                    return f"it must run beside a pod with {labels}, and there is none"
                if rule == "podAntiAffinity" and pods:
                    nodes = listed(sorted({str(pod.node) for pod in pods}))
                    return (
                        f"it may not share a {key} with pods that have {labels}, which run on "
                        f"{nodes}"
                    )
        return f'its rules about other pods leave it no node: "{self.said.rstrip(".")}"'


def _no_such_label(selector: dict[str, str], nodes: list[Object]) -> tuple[str, str]:
    present = {label for node in nodes for label in labels_of(node).items()}
    lacking = dict(sorted(selector.items() - present)) or selector
    why = f"no node has the label{'s' * (len(lacking) > 1)} {spelt(lacking)} that it asks for"
    key = next(iter(lacking))
    if values := sorted({value for name, value in present if name == key} - {lacking[key]}):
        why += f"; there is {key}={nearest(lacking[key], values, 0) or values[0]}"
    return why, f"Correct its nodeSelector, or add a node that has {key}={lacking[key]}."


def _out_of_reach(claim: str, terms: list[Object], nodes: list[Object]) -> tuple[str, str]:
    rules = [rule for term in terms for rule in each(term, "matchExpressions")]
    where, keys = listed([*map(spelt_requirement, rules)], last="or"), [r["key"] for r in rules[:1]]
    have = sorted({placement.node_labels(node).get(key, "none") for node in nodes for key in keys})
    return (
        f"the volume of its claim {claim} can be used only where {where}, and the nodes that it "
        f"may use have {listed(have)}",
        f"Add a node with {where}, or restore the data to a volume that these nodes can reach.",
    )


def _no_such_node(terms: list[Object], node: str = "node") -> tuple[str, str]:
    rules = (each(term, "matchExpressions") + each(term, "matchFields") for term in terms)
    wanted = " or ".join(" and ".join(map(spelt_requirement, rule)) for rule in rules)
    return (
        f"no {node} meets its node affinity, {wanted}",
        "Correct its nodeAffinity, or label a node.",
    )


def _size(resource: str, value: float) -> str:
    if resource == "memory":
        return f"{amount(value, 'B')} of memory"
    if resource != "cpu":
        return f"{amount(value, 'B') if value > 2**20 else f'{value:g}'} {resource}"
    return counted(int(value), "CPU") if value.is_integer() else f"{value:g} CPUs"


def _only(names: list[str]) -> str:
    return f"{listed(names)}, the only node{'s' * (len(names) > 1)} that it may use"
