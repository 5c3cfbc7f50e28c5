"""Who calls whom, by the addresses in a workload's settings and the errors in its log."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evidence.kubernetes.addresses import Address, service_named_by
from evidence.kubernetes.causes.services import behind
from evidence.kubernetes.faults import CURRENT
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace, Setting
from evidence.kubernetes.objects import Object, each, name_of
from evidence.kubernetes.workloads import Container, Pod, Workload
from evidence.logs.complaints import Complaint, complaint_of, engine_in
from evidence.logs.events import Event
from infra.settings.logs import ComplaintSettings

_FEWEST = 3
_MOST_EXAMINED = 60
_CONNECTING = re.compile(r"(?i)\bdial|connect")


@dataclass
class Failure:
    """Errors of one kind that a pod goes on logging about one call."""

    pod: Pod
    complaint: Complaint
    events: list[Event]
    # Whether the container ended with it.
    is_fatal: bool

    @property
    def gist(self) -> str:
        return self.events[-1].gist

    @property
    def is_of_connecting(self) -> bool:
        """As against a request that got through, and was slow or refused."""
        kind = self.complaint.kind
        return kind in ("dns", "down") or (kind == "slow" and bool(_CONNECTING.search(self.gist)))


@dataclass(eq=False)
class Call:
    caller: Workload
    # None where a log names only a kind of database.
    address: Address | None
    # Where the address is written. None if only a log shows it, as when it comes from a Secret.
    setting: Setting | None = None
    # The namespace that the address leads to, if that was read, and the Service there.
    there: Namespace | None = None
    service: Object | None = None
    failures: list[Failure] = field(default_factory=list)

    @property
    def callees(self) -> list[Workload]:
        if not (self.there and self.address):
            return []
        if not self.service:
            named = service_named_by(self.address.host, self.caller.namespace)
            namesake = named and self.there.workload(named[0])
            return [namesake] if namesake else []
        found = behind(self.there, self.service)
        # db-0.db names one of the Service's workloads by its pod.
        named_one = self.there.workload(self.address.host.partition(".")[0])
        return [named_one] if named_one in found and named_one else found


def configured_calls(namespaces: Mapping[str, Namespace], caller: Workload) -> list[Call]:
    addresses = namespaces[caller.namespace].addresses[caller].items()
    calls = (_call(namespaces, caller, address, setting) for address, setting in addresses)
    # A server's settings hold its own address too.
    return [call for call in calls if caller not in call.callees]


def add_failures(
    namespaces: Mapping[str, Namespace],
    caller: Workload,
    calls: list[Call],
    logs: Logs,
    added: Sequence[ComplaintSettings],
) -> None:
    """Add each failure in the caller's logs to its call, and a new call to `calls`."""
    now = namespaces[caller.namespace].now
    for pod in caller.pods:
        for container in pod.containers if logs.has(pod) else ():
            for failure in _failures(pod, container, logs, now, added):
                call = _call_of(namespaces, caller, calls, failure)
                if call is None or caller in call.callees or _has_healed(call, failure):
                    continue
                call.failures.append(failure)
                if call not in calls:
                    calls.append(call)


def _call(
    namespaces: Mapping[str, Namespace], caller: Workload, address: Address, setting: Setting | None
) -> Call:
    for there in (namespaces[caller.namespace], *namespaces.values()):
        if service := there.service_at(address.host, caller.namespace):
            return Call(caller, address, setting, there, service)
    named = service_named_by(address.host, caller.namespace)
    return Call(caller, address, setting, namespaces.get(named[1]) if named else None)


def _failures(
    pod: Pod, container: Container, logs: Logs, now: float, added: Sequence[ComplaintSettings]
) -> list[Failure]:
    has_ended = bool(container.last_exit.get("exitCode")) and not container.is_ready
    words = logs.last_words(pod, container) if has_ended else None
    events = logs.events(pod, container)
    # With no dates, only the end of a log shows what is still so.
    recent = [one for one in events if one.at > now - CURRENT]
    recent = recent if any(one.at for one in events) else events[len(events) // 2 :]
    # Some frameworks log a handler's exception as mere information.
    errors = [one for one in recent if one is not words and (one.is_error or one.has_exception)]
    errors = errors[-_MOST_EXAMINED:]
    found: dict[tuple[str, str | None], Failure] = {}
    for event in filter(None, [*errors, words]):
        if (complaint := complaint_of(event, added)) and not complaint.is_relayed:
            key = complaint.kind, complaint.host or complaint.engine
            failure = found.setdefault(key, Failure(pod, complaint, [], is_fatal=False))
            failure.events.append(event)
            failure.is_fatal |= event is words
    least = _FEWEST if container.is_ready else 1
    return [one for one in found.values() if one.is_fatal or len(one.events) >= least]


def _call_of(
    namespaces: Mapping[str, Namespace], caller: Workload, calls: list[Call], failure: Failure
) -> Call | None:
    complaint = failure.complaint
    if complaint.host and complaint.host not in ("localhost", "127.0.0.1"):
        port = None if complaint.kind == "dns" else complaint.port
        new = _call(namespaces, caller, Address(complaint.host, port), None)
        same = (
            call
            for call in calls
            if call.address
            and (
                call.service is new.service if new.service else call.address.host == complaint.host
            )
            and (call.address.port or port) == (port or call.address.port)
        )
        return next(same, new)
    named = [
        call
        for call in calls
        if call.address and re.search(rf"(?<![\w/-]){re.escape(call.address.host)}\b", failure.gist)
    ]
    if len(named) == 1 or not complaint.engine:
        return named[0] if len(named) == 1 else None
    of_engine = [call for call in calls if _engine_of(call) == complaint.engine]
    if of_engine:
        return of_engine[0]
    here = namespaces[caller.namespace]
    servers = [
        Call(caller, Address(name_of(service)), None, here, service)
        for service in here.all("Service")
    ]
    servers = [call for call in servers if _engine_of(call) == complaint.engine]
    if len({callee for call in servers for callee in call.callees}) == 1:
        return next(call for call in servers if call.callees)
    return Call(caller, None)


def _engine_of(call: Call) -> str | None:
    ports = [str(one["port"]) for one in each(call.service, "spec", "ports")]
    return engine_in(" ".join([str(call.address), *ports]))


def _has_healed(call: Call, failure: Failure) -> bool:
    """Callers fail while what they need is starting. It counts only if they go on after that."""
    ready = [pod.ready_changed_at or pod.created_at or 0 for c in call.callees for pod in c.ready]
    started = [
        one.running_since or 0 for c in call.callees for pod in c.ready for one in pod.containers
    ]
    last = failure.events[-1].at
    return bool(last and ready) and last < max(min(ready), min(started, default=0)) + 10
