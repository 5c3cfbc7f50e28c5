"""Who calls whom, by the addresses in a workload's settings and the errors in its log."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from evidence.kubernetes.addresses import Address, service_named_by
from evidence.kubernetes.causes.controllers import unreached_webhook
from evidence.kubernetes.causes.services import behind
from evidence.kubernetes.faults import CURRENT, RECENT
from evidence.kubernetes.logs import Logs
from evidence.kubernetes.namespace import Namespace, Setting
from evidence.kubernetes.objects import Object, each, name_of
from evidence.kubernetes.workloads import Container, Pod, Workload
from evidence.logs.complaints import Complaint, complaint_in, complaint_of, engine_in
from evidence.logs.events import Event
from infra.settings.logs import ComplaintSettings

_FEWEST = 3
_MOST_EXAMINED = 60
# A rule averages over about this many seconds.
_ALERT_LAG = 300
# A pool that has no connection to spare also speaks of connections and timeouts.
_CONNECTING = re.compile(
    r"(?i)\bdial|connect(?:ion)?\W{0,2}(?:e?timed? ?out)|connecting|(?:to|not|n't) connect"
    r"|connection (?:error|attempt|to \S+ timed)|waiting for connection|handshake"
)
_TELEMETRY = re.compile(
    r"(?i)(?<![a-z])(?:otel|otlp|opentelemetry|jaeger|zipkin|tracing|tempo|loki|fluent|logstash"
    r"|(?:dog)?statsd|datadog|dd_agent|sentry|pushgateway|grafana|prometheus|apm)(?:d|col)?(?![a-z])"
    r"|:(?:431[78]|9411|14250|14268|6831|812[56])$"
)


@dataclass
class Failure:
    """Errors of one kind that a pod goes on logging about one call."""

    pod: Pod
    complaint: Complaint
    events: list[Event]
    # Whether the container ended with it.
    is_fatal: bool
    # When the unbroken run of them began, if the log has dates.
    since: float | None = None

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

    def fails_anew(self, alerted_at: float) -> bool:
        """What a ready pod had long been logging, or had ceased to, did not set off the alert."""
        return any(
            not (one.pod.is_ready and one.since)
            or (one.since > alerted_at - RECENT and one.events[-1].at > alerted_at - _ALERT_LAG)
            for one in self.failures
        )

    @property
    def is_stray(self) -> bool:
        """To what only a log names: a bare number, or an outside host such as a customer's."""
        if self.setting or self.there:
            return False
        if self.address and self.address.host.replace(".", "").isdecimal():
            return all(one.is_of_connecting for one in self.failures)
        return all(one.pod.is_ready and not one.complaint.engine for one in self.failures)

    @property
    def is_dispensable(self) -> bool:
        """Programs serve on without their traces and metrics, unless those are their work."""
        if any(one.is_fatal for one in self.failures):
            return False
        words = f"{self.setting.name if self.setting else ''} {self.address}"
        return bool(_TELEMETRY.search(words)) and not _TELEMETRY.search(self.caller.name)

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
    if webhook := unreached_webhook(here, caller):
        calls.append(_call(namespaces, caller, webhook, None))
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
        containers = pod.containers if logs.has(pod) else []
        # All calls go through a mesh's proxy, and fail with it.
        stopped = [one for one in containers if one.is_proxy and one.restarts and not one.is_ready]
        for container in stopped or containers:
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
    found: dict[object, Failure] = {}
    for event in filter(None, [*errors, words]):
        if complaint := _complaint(event, added):
            failure = found.setdefault(_key(complaint), Failure(pod, complaint, [], is_fatal=False))
            failure.events.append(event)
            failure.is_fatal |= event is words
    least = _FEWEST if container.is_ready else 1
    failures = [one for one in found.values() if one.is_fatal or len(one.events) >= least]
    for failure in failures:
        failure.since = _onset(failure, events, added)
    return failures


def _complaint(event: Event, added: Sequence[ComplaintSettings]) -> Complaint | None:
    complaint = complaint_of(event, added)
    if not complaint or complaint.is_relayed:
        return None
    # A driver names the host in the middle of a chain whose root is a bare socket error.
    causes = (line for line in event.unfolded if line.startswith("Caused by"))
    for inner in () if complaint.host else map(complaint_in, causes):
        if inner and inner.host:
            engine = complaint.engine or inner.engine
            return replace(complaint, host=inner.host, port=inner.port, engine=engine)
    return complaint


def _key(complaint: Complaint | None) -> object:
    return complaint and (complaint.kind, complaint.host or complaint.engine)


def _onset(
    failure: Failure, events: list[Event], added: Sequence[ComplaintSettings]
) -> float | None:
    since = failure.events[0].at
    for event in reversed(events):
        if event.at < since - CURRENT:
            break
        # One a minute is enough to follow them back.
        is_earlier = event.at < since - 60 and (event.is_error or event.has_exception)
        if is_earlier and _key(_complaint(event, added)) == _key(failure.complaint):
            since = event.at
    return since or None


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
