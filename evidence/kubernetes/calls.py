"""Who calls whom, by the addresses in a workload's settings and the errors in its log."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from evidence.kubernetes.addresses import Address, service_named_by
from evidence.kubernetes.causes.services import behind
from evidence.kubernetes.failures import ANY_SQL, Failure, failures_in
from evidence.kubernetes.faults import CURRENT, RECENT
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace, Setting
from evidence.kubernetes.objects import Object, dig, each, name_of
from evidence.kubernetes.requests import served_by
from evidence.kubernetes.servers import is_telemetry, product_in
from evidence.kubernetes.workloads import Workload
from infra.settings.logs import ComplaintSettings

# A rule averages over about this many seconds.
_ALERT_LAG = 300
_FOR_READING = re.compile(r"follower|replica|slave|secondary|read|-ro?$")
_KIND_OF_WORKLOAD = re.compile(r"-?(?:service|svc|api|server|app)$")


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

    def fails_anew(self, alerted_at: float) -> bool:
        """What a ready pod had long been logging, or had ceased to, did not set off the alert."""
        return any(
            not (one.pod.is_ready and one.since)
            or (one.since > alerted_at - RECENT and one.events[-1].at > alerted_at - _ALERT_LAG)
            for one in self.failures
        )

    def has_long_failed(self, alerted_at: float) -> bool:
        onsets = [one.since if one.pod.is_ready else None for one in self.failures]
        return bool(onsets) and all(at and at < alerted_at - CURRENT for at in onsets)

    def ceased_at(self, now: float) -> float | None:
        """When its last error was logged, if ready pods have since had time to log many more."""
        times = sorted(event.at for one in self.failures for event in one.events)
        if not (times and times[0] and all(one.pod.is_ready for one in self.failures)):
            return None
        usual_gap = (times[-1] - times[0]) / len(times)
        return times[-1] if now - times[-1] > max(120, 10 * usual_gap) else None

    @property
    def is_stray(self) -> bool:
        """To what only a log names: a bare number, or an outside host such as a customer's."""
        if self.setting or self.there:
            return False
        if self.address and self.address.host.replace(".", "").isdecimal():
            return all(one.is_of_connecting for one in self.failures)
        is_server = self.address and product_in(self.address.host.replace("-", ""))
        return not is_server and all(
            one.pod.is_ready and not one.complaint.engine for one in self.failures
        )

    @property
    def is_by_registry(self) -> bool:
        """Known only by a name or a path, so that no Service need have been tried."""
        return not self.setting and all(one.is_unlisted or one.route for one in self.failures)

    @property
    def is_dispensable(self) -> bool:
        """Programs serve on without their traces and metrics, unless those are their work."""
        if any(one.is_fatal for one in self.failures):
            return False
        words = f"{self.setting.name if self.setting else ''} {self.address}"
        return is_telemetry(words) and not is_telemetry(self.caller.name)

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
    here = namespaces[caller.namespace]
    calls = [_call(namespaces, caller, *pair) for pair in here.addresses[caller].items()]
    # A server's settings hold its own address too.
    return [call for call in calls if caller not in call.callees]


def add_stated_call(
    namespaces: Mapping[str, Namespace], caller: Workload, calls: list[Call], host: str
) -> None:
    """Add the call that a person speaks of, unless the caller's settings show it already."""
    call = _call(namespaces, caller, Address(host), None)
    if call.there and not call.service:
        # A workload was named, and is called by way of its Service.
        services = [one for callee in call.callees for one in call.there.services_of(callee)]
        if not services:
            return
        host = f"{name_of(services[0])}.{call.there.name}.svc"
        call = _call(namespaces, caller, Address(host), None)
    if not any(set(call.callees) & {caller, *one.callees} for one in calls):
        calls.append(call)


def add_failures(
    namespaces: Mapping[str, Namespace],
    caller: Workload,
    calls: list[Call],
    logs: Logs,
    added: Sequence[ComplaintSettings],
) -> None:
    """Add each failure in the caller's logs to its call, and a new call to `calls`."""
    for pod in caller.pods:
        containers = pod.containers if logs.has(pod) else []
        # All calls go through a mesh's proxy, and fail with it.
        stopped = [one for one in containers if one.is_proxy and one.restarts and not one.is_ready]
        for container in stopped or containers:
            for failure in failures_in(pod, container, logs, added):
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


def _call_of(
    namespaces: Mapping[str, Namespace], caller: Workload, calls: list[Call], failure: Failure
) -> Call | None:
    here = namespaces[caller.namespace]
    if failure.route:
        apps = [one for one in here.workloads if not (one.is_batch or _is_server(here, one))]
        if not (callee := served_by(failure.route, apps)):
            return None
        known = (call for call in calls if callee in call.callees)
        return next(known, None) or _call(namespaces, caller, Address(callee.name), None)
    if failure.complaint.engine == ANY_SQL:
        failure.complaint = replace(failure.complaint, engine=_sql_of(here, calls))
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
    # A server logs the logins and the connections that it refuses to others.
    if any(_product_at(service) == complaint.engine for service in here.services_of(caller)):
        return None
    of_engine = (call for call in calls if _product_of(call) == complaint.engine)
    return next(of_engine, None) or _call_to_server(here, caller, complaint.engine)


def _is_server(here: Namespace, workload: Workload) -> bool:
    return any(map(_product_at, here.services_of(workload)))


def _sql_of(here: Namespace, calls: list[Call]) -> str | None:
    """The one kind of relational database that is called, or else that the namespace has."""
    relational = {"mysql", "postgres"}
    kinds = relational & {_product_of(call) for call in calls}
    kinds = kinds or relational & set(map(_product_at, here.all("Service")))
    return next(iter(kinds), None) if len(kinds) == 1 else None


def _call_to_server(here: Namespace, caller: Workload, product: str) -> Call:
    """For an address that is kept in a Secret or in the image."""
    calls = [Call(caller, Address(name_of(one)), None, here, one) for one in here.all("Service")]
    calls = [call for call in calls if _product_of(call) == product and call.callees]
    # An exporter or a console has the product in its name, but not its port.
    calls = [call for call in calls if _product_at(call.service) == product] or calls
    servers = {call.callees[0] for call in calls}
    if len(servers) > 1:
        users = {server: _named_after(here, server, servers) for server in servers}
        servers = {one for one in servers if users[one] is caller} or {
            one for one in servers if not users[one]
        }
    if len(servers) != 1:
        return Call(caller, None)
    return min(
        (call for call in calls if call.callees[0] in servers),
        key=lambda call: (
            bool(_FOR_READING.search(str(call.address).removeprefix(call.callees[0].name))),
            dig(call.service, "spec", "clusterIP") == "None",
        ),
    )


def _named_after(here: Namespace, server: Workload, servers: set[Workload]) -> Workload | None:
    """orders-db is the database of orders-service, and of no other."""
    stems = {_KIND_OF_WORKLOAD.sub("", w.name): w for w in here.workloads if w not in servers}
    stem = max((one for one in stems if one and server.name.startswith(one)), key=len, default="")
    return stems[stem] if stem else None


def _product_of(call: Call) -> str | None:
    return product_in(str(call.address)) or _product_at(call.service)


def _product_at(service: Object | None) -> str | None:
    return product_in(" ".join(str(one["port"]) for one in each(service, "spec", "ports")))


def _has_healed(call: Call, failure: Failure) -> bool:
    """Callers fail while what they need is starting. It counts only if they go on after that."""
    ready = [pod.ready_changed_at or pod.created_at or 0 for c in call.callees for pod in c.ready]
    started = [
        one.running_since or 0 for c in call.callees for pod in c.ready for one in pod.containers
    ]
    last = failure.events[-1].at
    return bool(last and ready) and last < max(min(ready), min(started, default=0)) + 10
