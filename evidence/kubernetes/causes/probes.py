"""Whether a failing probe is itself at fault: its port, its protocol or its timing.

A container need not declare the ports that it listens on, so one that is not declared proves
nothing alone. A probe's port is wrong when nothing else speaks of it, and something names another.
"""

import re
from dataclasses import dataclass

from domain.diagnosis import FaultKind
from domain.wording import listed, span
from evidence.kubernetes.faults import Fault, proved_if, times
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Event, Namespace
from evidence.kubernetes.objects import Object, dig, each, moment, quantity
from evidence.kubernetes.rollouts import Rollout, rollout_of, template_of, untried_rollout_of
from evidence.kubernetes.workloads import Container, Pod, Workload, pod_containers
from evidence.logtext.complaints import complaint_of

ROLES = ("startup", "liveness", "readiness")
_HANDLERS = {"httpGet": "HTTP", "grpc": "gRPC", "tcpSocket": "TCP"}
_WRONG_PROTOCOL = re.compile(
    r"malformed HTTP|HTTP response to HTTPS client|does not look like a TLS|frame too large"
    r"|server preface|implement the grpc health|statuscode: 415"
    r"|HTTP request (?:was sent )?to (?:an )?HTTPS"
)
_NO_LISTENER = re.compile(r"connection refused|failed to connect|no route to host|dial tcp")
_TOO_SLOW = re.compile(r"(?i)timeout|timed out|deadline exceeded")
_TIMING = {
    "initialDelaySeconds": 0,
    "periodSeconds": 10,
    "failureThreshold": 3,
    "timeoutSeconds": 1,
}
# Seconds. Few programs start in less.
_HASTY = 10
# Seconds by which a busy kubelet may be late with its probes and its kill.
_LATE = 60
# With no more than this part of a core, a start takes several times as long.
_LITTLE_CPU = 0.3
_CANNOT_RUN = re.compile(
    r"executable file not found|exec: .{1,200}: (?:no such file|permission denied)"
    r"|sh: (?:line )?(?:\d+: )?\S+: (?:command )?not found"
)


def port_of(probe: Object | None, container: Object) -> int | str | None:
    """A name is left as it is where the container has no such port."""
    port: int | str | None = next(
        (dig(probe, one, "port") for one in _HANDLERS if dig(probe, one)), None
    )
    named = {one.get("name"): one["containerPort"] for one in each(container, "ports")}
    return int(port) if str(port).isdecimal() and port else named.get(port, port) if port else None


def probed_ports(container: Object) -> set[int]:
    ports = (port_of(container.get(f"{role}Probe"), container) for role in ROLES)
    return {port for port in ports if isinstance(port, int)}


def ports_in_settings(namespace: Namespace, container: Object) -> set[int]:
    """Those that its variables or its flags may tell it to listen on."""
    own = (
        one
        for one in namespace.settings(container)
        if re.search("(?i)port|listen|bind|command", one.name)
    )
    return {int(port) for one in own for port in re.findall(r"(?<![\w.])\d{2,5}\b", one.value)}


def failing_probes(
    namespace: Namespace, workload: Workload, pod: Pod, container: Container, logs: Logs
) -> list["Probe"]:
    """Those that kill come first."""
    # A mesh points the pod's probes at its proxy. The template has them as they were written.
    written = pod_containers(template_of(workload, pod))
    spec = next((one for one in written if one["name"] == container.name), container.spec)
    own = [
        event
        for event in namespace.events(pod.item, "Unhealthy", "Killing")
        if event.container in (None, container.name)
    ]
    found = []
    for role in ROLES:
        failures = [e for e in own if e.message.lower().startswith(f"{role} probe")]
        kills = [e for e in own if f"{container.name} failed {role} probe" in e.message]
        if spec.get(f"{role}Probe") and (failures or kills):
            found.append(
                Probe(namespace, workload, pod, container, logs, role, spec, failures, kills)
            )
    return found


@dataclass
class Probe:
    namespace: Namespace
    workload: Workload
    pod: Pod
    container: Container
    logs: Logs
    role: str
    # The container as its template has it.
    written: Object
    failures: list[Event]
    kills: list[Event]

    @property
    def spec(self) -> Object:
        return dict(self.written[f"{self.role}Probe"])

    @property
    def said(self) -> str:
        """Its commonest failure: one that came as the container was stopping says little."""
        return max(self.failures, key=lambda event: event.times).message if self.failures else ""

    @property
    def allowance(self) -> int:
        """The seconds from a container's start until the probe can kill it."""
        timing = _TIMING | self.spec
        tries = timing["periodSeconds"] * (timing["failureThreshold"] - 1)
        return int(timing["initialDelaySeconds"] + tries)

    @property
    def has_killed(self) -> bool:
        """The kubelet drops events when they come fast, so the one of the kill may be missing."""
        if self.role == "readiness" or not self.container.last_exit:
            return False
        lived, code = self.container.last_run, self.container.last_exit.get("exitCode")
        if lived is not None and lived < self.allowance - 1:
            return False
        enough = (
            sum(event.times for event in self.failures) >= (_TIMING | self.spec)["failureThreshold"]
        )
        return bool(self.kills) or (enough and code != 1)

    @property
    def program(self) -> str | None:
        """What an exec probe runs."""
        return next(iter(each(self.spec, "exec", "command")), None)

    @property
    def _is_standard(self) -> bool:
        """A mesh gives every pod the same, so it fails only because the proxy does."""
        written = pod_containers(template_of(self.workload, self.pod))
        is_injected = all(one["name"] != self.container.name for one in written)
        return is_injected or (self.container.is_proxy and self.container.name != "envoy")

    @property
    def _is_passed_by_a_twin(self) -> bool:
        """Another pod of the same template would be unready by now, or have been killed."""
        killed_by = self.namespace.now - self.allowance - 2 * _LATE
        return any(
            one.name == self.container.name
            and (self.role != "liveness" or (one.running_since or killed_by) < killed_by)
            for pod in self.workload.ready
            if pod is not self.pod and pod.revision == self.pod.revision
            for one in pod.containers
        )

    def misdirected(self) -> Fault | None:
        if self._is_standard or self._is_passed_by_a_twin:
            return None
        wrong = (self._wrong_command, self._wrong_protocol, self._wrong_port, self._wrong_path)
        return next(filter(None, (test() for test in wrong)), None)

    def mistimed(self) -> Fault | None:
        """For a container that gives no sign of any trouble of its own."""
        if self._is_standard:
            return None
        rollout = untried_rollout_of(self.workload, self.namespace.now)
        timing = _TIMING | self.spec
        before = self._before(rollout)
        is_tightened = bool(before) and any(timing[k] < (_TIMING | before)[k] for k in _TIMING)
        is_new = is_tightened or bool(rollout and not before)
        is_unanswered = _NO_LISTENER.search(self.said) or self._is_proxied or not self.said
        lived = self.container.last_run or 0
        grace = self.pod.spec.get("terminationGracePeriodSeconds", 30)
        late = _LATE if is_unanswered and self._never_served else 0
        in_start = lived <= self.allowance + 2 * timing["periodSeconds"] + grace + late
        step = f"Give it longer: raise {self.role}Probe.failureThreshold"
        if self.has_killed and in_start and (is_unanswered or is_new):
            allowed = span(max(self.allowance, 1))
            what = f"gives it {allowed} to start, and kills it before it answers"
            step += "" if self.role == "startup" else ", or add a startupProbe,"
        elif _TOO_SLOW.search(self.said) and not is_unanswered:
            what = f"waits only {timing['timeoutSeconds']} s for an answer"
            step = f"Raise {self.role}Probe.timeoutSeconds"
            if not (is_new or (self.has_killed and in_start)):
                return None
        else:
            return None
        # However long it were given, it might wait for what it calls.
        last = map(complaint_of, self.logs.last_run(self.pod, self.container)[-3:])
        is_waiting = any(one and one.blames_dependency for one in last)
        is_certain = is_tightened or (
            self.has_killed and self.allowance < _HASTY and not is_waiting
        )
        fault = self._fault("probe_timing", what, step, is_certain)
        fault.is_vague = not is_certain
        limit = dig(self.container.spec, "resources", "limits", "cpu")
        old = rollout.container_before(self.container.name) if rollout else {}
        was = dig(old, "resources", "limits", "cpu")
        is_lowered = bool(old and limit) and (not was or quantity(was) > quantity(limit))
        if is_lowered or (limit and quantity(limit) <= _LITTLE_CPU):
            lowered = f", down from {was}," if is_lowered and was else ""
            fault.statement += f" Its CPU limit of {limit}{lowered} slows it."
            raise_it = f"Raise resources.limits.cpu in {self.workload.reference}."
            fault.steps.insert(0 if is_lowered else 1, raise_it)
        return fault

    @property
    def _never_served(self) -> bool:
        """Its pod has not been ready since the start of the run that was killed."""
        began, changed = moment(self.container.last_exit, "startedAt"), self.pod.ready_changed_at
        is_unready = self.written.get("readinessProbe") and not self.pod.is_ready
        return bool(is_unready and began and changed and changed <= began + self.allowance)

    @property
    def _is_proxied(self) -> bool:
        """A mesh's proxy answers 500 for a port where nothing listens."""
        path = dig(self.container.spec, f"{self.role}Probe", "httpGet", "path") or ""
        return path.startswith("/app-health/") and "statuscode: 500" in self.said

    def _before(self, rollout: Rollout | None) -> Object:
        before = rollout.container_before(self.container.name) if rollout else {}
        return before.get(f"{self.role}Probe") or {}

    def _wrong_command(self) -> Fault | None:
        if not (self.program and _CANNOT_RUN.search(self.said)):
            return None
        what = f'cannot run its command ("{self.said.rpartition("exec: ")[2].strip()}")'
        step = f"Correct the command of {self.role}Probe"
        return self._fault("other", what, step, is_certain=True)

    def _wrong_protocol(self) -> Fault | None:
        own, port = _protocol(self.spec), port_of(self.spec, self.written)
        others = [self.written.get(f"{role}Probe") or {} for role in ROLES if role != self.role]
        working = [self._before(rollout_of(self.workload))]
        working += others if self.container.is_ready or self.role == "readiness" else []
        spoken = {_protocol(one) for one in working if one and port_of(one, self.written) == port}
        spoken -= {own, "TCP", None}
        is_said = any(_WRONG_PROTOCOL.search(event.message) for event in self.failures)
        if own in ("TCP", None) or not (is_said or (spoken and "refused" not in self.said)):
            return None
        if '"\\x00\\x00' in self.said:  # an HTTP/2 frame
            spoken = spoken or {"gRPC or HTTP/2"}
        elif "response to HTTPS" in self.said:
            spoken = {"plain HTTP"}
        what = (
            f"speaks {own} to port {port}, which speaks "
            f"{min(map(str, spoken), default='something else')}"
        )
        return self._fault("probe_protocol", what, f"Correct the kind of {self.role}Probe", is_said)

    def _wrong_port(self) -> Fault | None:
        port, rollout = port_of(self.spec, self.written), rollout_of(self.workload)
        step = f"Correct the port of {self.role}Probe"
        if isinstance(port, str):
            what = f"asks the port named {port}, which the container does not have"
            return self._fault("probe_port", what, step, is_certain=True)
        if port is None or not (_NO_LISTENER.search(self.said) or self._is_proxied):
            return None
        heard = self.logs.listening_ports(self.pod, self.container)
        declared = {
            one["containerPort"]
            for other in pod_containers(self.pod.item)
            for one in each(other, "ports")
        }
        own = {one["containerPort"] for one in each(self.written, "ports")}
        configured = ports_in_settings(self.namespace, self.written)
        was = port_of(self._before(rollout), self.written)
        # A program that has come up on one port has had time to open any other.
        has_moved = heard and port not in heard and rollout and was == port and not heard & declared
        if has_moved and self.container.is_running and not self.container.restarts:
            return self._port_fault(port, heard, step, is_certain=False)
        if rollout and was == port and port not in heard | configured:
            before = ports_in_settings(
                self.namespace, rollout.container_before(self.container.name)
            )
            if moved_to := heard & (configured - before):
                return self._port_fault(port, moved_to, step, is_certain=False)
        if port in heard | declared | configured or (was == port and not heard):
            return None
        answering = probed_ports(self.written) - {port}
        listens = (heard & own) or own or heard or answering
        if not listens:
            return None
        is_up = heard or self.container.is_ready or (answering and self.role == "readiness")
        is_certain = is_up or was not in (None, port)
        # With every probe on that port, it may be a management port that is yet to open.
        if not (is_certain or answering) and self.has_killed and self.allowance < _HASTY:
            return None
        return self._port_fault(port, listens, step, is_certain)

    def _port_fault(self, port: int, listens: set[int], step: str, is_certain: object) -> Fault:
        ports = listed([str(one) for one in sorted(listens)])
        what = f"asks port {port}, but the container listens on {ports}"
        return self._fault("probe_port", what, step, is_certain)

    def _wrong_path(self) -> Fault | None:
        if not (status := re.search(r"statuscode: (40[1345])", self.said)):
            return None
        what = f"asks for {dig(self.spec, 'httpGet', 'path') or '/'}, and gets {status[1]}"
        step = f"Correct the path of {self.role}Probe"
        fault = self._fault("other", what, step, is_certain=False)
        fault.is_vague = self.container is not self.pod.main
        return fault

    def _fault(self, kind: FaultKind, what: str, step: str, is_certain: object) -> Fault:
        who, restarts = self.workload.subject(self.container), self.container.restarts
        probe = (
            f"{who}'s {self.role} probe"
            if who == self.workload.name
            else f"The {self.role} probe of {who}"
        )
        effect = "; it gets no traffic" if self.role == "readiness" else ""
        if restarts and not effect:
            effect = f"; it has been restarted {times(restarts)}"
        steps = [f"{step} in {self.workload.reference}."]
        quoted = [self.said] if self.said else []
        return Fault(
            self.workload,
            kind,
            proved_if(is_certain),
            f"{probe} {what}{effect}.",
            steps,
            quoted=quoted,
        )


def _protocol(probe: Object) -> str | None:
    handler = next((name for field, name in _HANDLERS.items() if field in probe), None)
    return dig(probe, "httpGet", "scheme") or handler
