"""Faults of what every workload depends on: DNS, the network plugin, webhooks, storage, ingress."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from domain.diagnosis import FaultKind
from domain.wording import clipped, counted
from evidence.kubernetes.addresses import addresses_in
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.controllers import WEBHOOK
from evidence.kubernetes.causes.nodes import NETWORK_AGENTS, node_fault
from evidence.kubernetes.causes.pods import workload_faults
from evidence.kubernetes.causes.services import behind, ingress_backends
from evidence.kubernetes.failures import Failure, quotation
from evidence.kubernetes.faults import Fault, proved_if
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, dig, each, name_of
from evidence.kubernetes.workloads import Workload

# Whether a workload, by its namespace, name and pod template, has a certain job in the cluster.
Role = Callable[[str, str, Object], bool]

_NAME_SERVER = re.compile(r"(?:^|-)(?:coredns|kube-dns)$|^dns-default$")
_LOOKUP = re.compile(r"\blookup \S+ on |:53\b")
_DRIVER = re.compile(
    r"""(?:driver(?: name)?|provisioner|attacher of) ["']?([\w-]+[./][\w./-]+)"""
    r"|([\w./-]+) has made no volume|/plugins/([\w.-]+)/csi\.sock"
)
_OF_ANY_DRIVER = {"csi", "com", "io", "org", "net", "k8s", "sigs", "storage", "driver"}
_INGRESS = re.compile(r"ingress|traefik|load-balancer-controller|^router-|^kong|^contour")
# These chain their own plugin to the one that gives pods a network.
_MESH = re.compile(r"istio|linkerd|kuma|consul")
_NO_ADDRESS = re.compile(
    r"(?i)assign an IP|no (?:more )?(?:free |available )?(?:IP )?(?:addresses|IPs)|range is full"
    r"|allocate (?:for range|IP)"
)
# These say that a server has stopped, and what its stopping breaks says more.
_UNTELLING: tuple[FaultKind, ...] = ("crash", "down", "other")


def is_name_server(namespace: str, name: str, template: Object) -> bool:
    return bool(_NAME_SERVER.search(name))


def is_network_agent(namespace: str, name: str, template: Object) -> bool:
    """Whatever its name, a plugin needs the host's network, and writes its CNI configuration."""
    paths = (dig(one, "hostPath", "path") or "" for one in each(template, "spec", "volumes"))
    installs = dig(template, "spec", "hostNetwork") and any("cni/net.d" in one for one in paths)
    return bool(NETWORK_AGENTS.search(name) or (installs and not _MESH.search(name)))


def is_lookup(failure: Failure) -> bool:
    """A resolver that cannot be reached is told of as a refused connection or a timeout."""
    return failure.complaint.kind == "dns" or bool(_LOOKUP.search(failure.gist))


def driver_in(fault: Fault) -> Role | None:
    """The storage driver that it speaks of. ebs.csi.aws.com runs as ebs-csi-node."""
    said = _DRIVER.search(" ".join([fault.statement, *fault.quoted]))
    if not (said and fault.kind.startswith(("volume_", "node_runtime"))):
        return None
    words = set(re.split(r"[./-]", said[said.lastindex or 0])) - _OF_ANY_DRIVER
    return lambda namespace, name, _: (
        bool(re.search("csi|provisioner", name))
        and not words.isdisjoint(f"{namespace}-{name}".split("-"))
    )


def controller_of(ingress: Object) -> Role:
    named = dig(ingress, "spec", "ingressClassName") or ""
    words = set(named.replace("alb", "aws").split("-")) - {"", "ingress", "default"}
    return lambda namespace, name, _: (
        bool(_INGRESS.search(name))
        and not re.search("backend|operator|canary", name)
        and words <= set(f"{namespace}-{name}".split("-"))
    )


def hosts_in(fault: Fault) -> list[str]:
    """Those that a controller says it cannot reach. A pod's own calls are followed elsewhere."""
    is_of_controller = not fault.caller and (not fault.pods or fault.kind == "missing_config")
    said = fault.quoted if is_of_controller else []
    return [address.host for line in said for address in addresses_in("", line)]


@dataclass
class AddOns:
    """Puts a workload's fault down to the shared part that causes it, where that was read."""

    namespaces: Mapping[str, Namespace]
    logs: Logs

    def having(self, role: Role) -> list[Workload]:
        workloads = (one for there in self.namespaces.values() for one in there.workloads)
        return [w for w in workloads if role(w.namespace, w.name, w.template) and not w.is_batch]

    def servers_at(self, host: str, seen_from: str) -> list[Workload]:
        for there in self.namespaces.values():
            if service := there.service_at(host, seen_from):
                return behind(there, service)
        return []

    def traced(self, faults: list[Fault]) -> list[Fault]:
        found = [
            self._of_server(one) or self._of_driver(one) or self._of_network(one, faults) or one
            for one in faults
        ]
        # Its own fault has been told with what it breaks.
        told = {new.workload for new in found if new.caller and new.strength == "proved"}
        told &= {new.workload for new, old in zip(found, faults, strict=True) if new is not old}
        found = [one for one in found if one.workload not in told or one not in faults]
        return self._with_nodes_joined(found)

    def lookup_fault(self, call: Call, failing: Sequence[Call]) -> Fault | None:
        failure = next(filter(is_lookup, call.failures), None)
        if not (failure and (servers := self.having(is_name_server))):
            return None
        server, caller = servers[0], call.caller
        felt = Fault(caller, "dns", "likely", "", quoted=failure.events[-1].unfolded)
        if not any(one.ready for one in servers):
            felt.statement = f"{caller.name} can look up no name, since {server.name} is down."
            return self._blamed(server, felt)
        sufferers = [(c.caller, f.pod.node) for c in failing for f in c.failures
                     if c.service and is_lookup(f)]  # fmt: skip
        callers, nodes = {one for one, _ in sufferers}, {node for _, node in sufferers}
        if not call.service or min(len(callers), len(nodes)) < 2:
            return None
        felt.statement = (
            f"{counted(len(callers), 'workload')} on {len(nodes)} nodes cannot look up Services "
            f"that exist, which points to {server.name}: {quotation(failure.events[-1])}."
        )
        fault = self._blamed(server, felt)
        fault.strength = "likely"
        return fault

    def ingress_faults(self, home: Namespace, ingresses: list[Object]) -> Iterator[Fault]:
        for ingress in ingresses:
            servers = self.having(controller_of(ingress))
            if servers and not any(one.ready for one in servers):
                name = servers[0].name
                statement = f"Nothing serves Ingress {name_of(ingress)}, since {name} is down."
                fault = self._blamed(servers[0], Fault(None, "down", "proved", statement))
                fault.strength = proved_if(dig(ingress, "spec", "ingressClassName"))
                services = (home.get("Service", one["name"]) for one in ingress_backends(ingress))
                fault.sufferers = {w for one in services if one for w in behind(home, one)}
                fault.pods, fault.is_alerted = [], not fault.sufferers
                yield fault

    def _of_server(self, fault: Fault) -> Fault | None:
        """An admission webhook, or whatever else a controller calls."""
        if not (victim := fault.workload):
            return None
        for host in hosts_in(fault):
            servers = self.servers_at(host, victim.namespace)
            if servers and victim not in servers and not any(one.ready for one in servers):
                lead = fault.statement
                if webhook := WEBHOOK.search(fault.quoted[0]):
                    lead = f"{victim.name} gets no pods: the admission webhook {webhook['name']}"
                    lead += " does not answer."
                lead += f" {servers[0].name}, which serves {host}, has no ready pod."
                blamed = self._blamed(servers[0], replace(fault, statement=lead))
                blamed.strength = "weak" if fault.strength == "weak" else "proved"
                blamed.steps += fault.steps[-1:] if webhook else []
                return blamed
        return None

    def _of_driver(self, fault: Fault) -> Fault | None:
        nodes = {pod.node for pod in fault.pods}
        for server in self.having(role) if (role := driver_in(fault)) else ():
            is_local = server.kind == "DaemonSet"
            serving = [pod for pod in server.ready if pod.node in nodes or not is_local]
            if not serving and not (is_local and None in nodes):
                where = f" on {min(map(str, nodes))}" if is_local and server.ready else ""
                lead = f"{fault.statement} Its driver {server.name} has no ready pod{where}."
                kind: FaultKind = "volume_attach" if fault.kind == "node_runtime" else fault.kind
                return self._blamed(server, replace(fault, statement=lead, kind=kind))
        return None

    def _of_network(self, fault: Fault, faults: list[Fault]) -> Fault | None:
        """What fails on several nodes at once is not the fault of one of them."""
        if fault.kind != "node_network" or fault.strength == "weak":
            return None
        agents = [one for one in self.having(is_network_agent) if one.kind == "DaemonSet"]
        for agent in agents:
            down = {pod.node for pod in agent.active if not pod.is_ready}
            if fault.culprit not in down:
                continue
            own = self._own_fault(agent)
            own = own if own and not own.culprit else None
            if len(down) > len(agent.active) / 2 and (len(down) > 1 or own):
                of_all = f"{len(down)} of {counted(len(agent.active), 'node')}"
                lead = f"{agent.name} is down on {of_all}, "
                lead += "so the pods there have no working network."
                return self._blamed(agent, replace(fault, statement=lead))
            if own:
                fault.statement += f" {own.statement}"
                return None
        victim = fault.workload
        if not victim or any(pod.phase != "Pending" for pod in fault.pods):
            ill = {pod.node for pod in victim.active if not pod.is_ready} if victim else set()
            is_guess = len(ill) > 1 and fault.strength == "likely"
            return replace(fault, strength="weak") if is_guess else None
        alike = (pod for one in faults if one.kind == fault.kind for pod in one.pods)
        if len(nodes := {pod.node for pod in alike if pod.node and pod.phase == "Pending"}) < 2:
            return None
        plugin = next((one for one in agents if not re.search("proxy|dns", one.name)), None)
        name = plugin.name if plugin else "network plugin"
        said = fault.quoted[0] if fault.quoted else fault.statement
        said = clipped(re.split(r'for sandbox "\w+": ', said)[-1].rstrip("."), 250)
        step = f"Check the settings and the log of the {name} pods."
        if is_exhausted := bool(_NO_ADDRESS.search(said)):
            step = f"Give {name} more addresses: see what is free in its subnets or IP pools."
        what = "is out of IP addresses" if is_exhausted else "gives pods no network"
        statement = f"{name} {what} on {len(nodes)} nodes, "
        statement += f'so new pods of {victim.name} cannot start: "{said}".'
        shared = replace(fault, statement=statement, steps=[step], culprit=name)
        shared.broken = f"Network plugin {name}"
        shared.strength = proved_if(plugin and is_exhausted)
        return shared

    def _with_nodes_joined(self, faults: list[Fault]) -> list[Fault]:
        """Machines do not all die at once. What they share does."""
        nodes = next(iter(self.namespaces.values())).all("Node")
        down = [one for one in faults if one.kind == "node_down" and one.strength != "weak"]
        signs = [node_fault(one, None) for one in nodes] if down else []
        count = sum(bool(one and one.kind == "node_down") for one in signs)
        if count < 3 or count <= len(nodes) / 2:
            return faults
        first = down[0]
        first.strength, first.sufferers = "likely", {one.workload for one in down if one.workload}
        first.statement += f" So have {count} of {len(nodes)} nodes: it is not one node's fault."
        first.steps = ["Check what the nodes share: their way to the API server, and certificates."]
        return [one for one in faults if one not in down[1:]]

    def _own_fault(self, server: Workload) -> Fault | None:
        own = workload_faults(self.namespaces[server.namespace], server, self.logs)
        return next((one for one in own if not one.has_passed), None)

    def _blamed(self, server: Workload, felt: Fault) -> Fault:
        """`felt` is what its user suffers."""
        step = f"Look at it: `{server.kubectl} describe {server.reference}`."
        fault = Fault(server, felt.kind, "proved", felt.statement, [step], quoted=felt.quoted)
        fault.caller, fault.since, fault.blocks_traffic = felt.workload, felt.since, True
        fault.sufferers, fault.is_alerted = set(felt.sufferers), felt.is_alerted
        if own := self._own_fault(server):
            if own.kind not in _UNTELLING or felt.kind in _UNTELLING:
                fault.kind = own.kind
            fault.statement += f" {own.statement}"
            fault.steps, fault.quoted = own.steps or [step], [*felt.quoted, *own.quoted]
            fault.culprit, fault.broken, fault.pods = own.culprit, own.broken, own.pods
            fault.since = felt.since or own.since
        return fault
