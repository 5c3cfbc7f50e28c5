"""Where and when to look, as read from an incident's labels and start."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from domain.clock import seconds_of_stamp
from domain.incidents import reading_limit
from domain.labels import PLACE_LABELS, WORKLOAD_LABELS, is_about_state, service_named
from domain.limits import Limit, passes
from domain.places import Place, level_of, place_of
from evidence.prometheus.signals import symptoms_named

if TYPE_CHECKING:
    from domain.diagnosis import Claim
    from domain.incidents import Subject
    from infra.settings import Settings

# How long after the alert things are judged, in seconds.
HORIZON = 600
_OTHER_THINGS = (*PLACE_LABELS, "job_name", "table", "device", "persistentvolumeclaim")


def signals_of(subject: "Subject", service_labels: Sequence[str]) -> frozenset[str]:
    """What an alert measures, as a claim's `signals` name it. `any` if it names nothing at all."""
    labels = subject["labels"]
    if is_about_state(labels):
        is_of_requests = re.search("(?i)5xx|http|request|latency", labels.get("alertname", ""))
        return frozenset(("state", *(_symptoms_of(subject) if is_of_requests else ())))
    if service_named(labels, service_labels):
        return _symptoms_of(subject) or frozenset(("state", "other"))
    if any(map(labels.get, _OTHER_THINGS)):
        return frozenset(("state", "other"))
    return (_symptoms_of(subject) or frozenset(("any", "other"))) | {"state"}


def _symptoms_of(subject: "Subject") -> frozenset[str]:
    return symptoms_named(f"{subject['labels'].get('alertname', '')} {subject['title']}")


@dataclass(frozen=True)
class AlertScope:
    service: str | None
    labels: Mapping[str, str]
    # Unix times: the start of the baseline, of the trouble, and the end of what is looked at.
    start: float
    at: float
    end: float
    now: float
    # Those of `latency` and `errors` that the alert speaks of.
    symptoms: frozenset[str] = frozenset()
    # Of a limited asker. What is not known to be within it is not read.
    limit: Limit | None = None

    @classmethod
    def of(cls, subject: "Subject", settings: "Settings", at: float | None = None) -> "AlertScope":
        recorded_at = subject.get("recorded_at")
        now = seconds_of_stamp(recorded_at) if recorded_at else time.time()
        at = min(now, at or seconds_of_stamp(subject["started_at"]))
        service = service_named(subject["labels"], settings.services.labels)
        start = max(0, at - settings.services.baseline)
        end = min(now, at + HORIZON)
        limit = reading_limit(subject)
        return cls(service, subject["labels"], start, at, end, now, _symptoms_of(subject), limit)

    @classmethod
    def around(cls, subject: "Subject", settings: "Settings", suspect: "Claim") -> "AlertScope":
        """In the suspect's namespace, and at its onset if that lies within the alert's window."""
        scope, since = cls.of(subject, settings), suspect["since"]
        at = seconds_of_stamp(since) if since else scope.at
        scope = cls.of(subject, settings, at) if scope.start < at <= scope.end else scope
        namespace = suspect.get("place", {}).get("namespace", scope.namespace)
        if namespace and namespace != scope.namespace and scope.may_enter(namespace):
            return scope.in_namespace(namespace)
        return scope

    @property
    def place(self) -> Place:
        return place_of(self.labels)

    @property
    def required_levels(self) -> frozenset[str]:
        """Those that a log's stream must state, where otherwise it may leave them open."""
        return frozenset(level for level in self.place if any(level in m for m in self.limit or ()))

    def may_enter(self, namespace: str) -> bool:
        return self.limit is None or any(
            passes("namespace", match.get("namespace", "~.*"), namespace) for match in self.limit
        )

    @property
    def namespace(self) -> str | None:
        return self.place.get("namespace")

    def in_namespace(self, namespace: str) -> "AlertScope":
        others = {k: v for k, v in self.labels.items() if level_of(k) != "namespace"}
        return replace(self, labels={**others, "namespace": namespace})

    @property
    def names_symptom(self) -> bool:
        """Whether it is about the requests to its service or, if it names nothing, to any."""
        is_elsewhere = not self.service and any(map(self.labels.get, _OTHER_THINGS))
        return bool(self.symptoms) and not is_elsewhere

    @property
    def pod(self) -> str | None:
        """The pod that the alert is about, if it is about one."""
        pod = self.labels.get("pod")
        return pod if pod and self.workload and pod.startswith(self.workload) else None

    @property
    def workload(self) -> str | None:
        """The Kubernetes workload. On an alert about one, `pod` may be the exporter's own."""
        if not self.namespace:
            return None
        return service_named(self.labels, WORKLOAD_LABELS) or self.service
