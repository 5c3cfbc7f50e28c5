"""What a finding claims, how components depend on each other, and the diagnosis drawn from both."""

from typing import Literal, NotRequired, get_args

from typing_extensions import TypedDict

from domain.places import Place

FaultKind = Literal[
    # Starting
    "image_missing", "registry_denied", "registry_unreachable", "missing_config",
    "missing_service_account", "permission",
    # Running
    "oom", "crash", "probe_port", "probe_protocol", "probe_timing", "port_conflict",
    "scaled_to_zero",
    # Scheduling
    "insufficient_cpu", "insufficient_memory", "node_selector", "node_affinity", "pod_affinity",
    "taint", "cordon", "volume_unbound", "quota",
    # Routing
    "service_selector", "service_port", "service_protocol", "network_policy", "wrong_address",
    "dns", "credentials",
    # Nodes
    "node_down", "node_runtime", "node_network", "node_pressure", "scheduler_down",
    # Services
    "down", "errors", "slow", "cpu", "memory",
    # Databases and resources
    "connections", "lock", "read_only", "disk_full", "certificate",
    # Data
    "loader", "supplier", "job", "stale",
    "other",
]  # fmt: skip
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
DATA_KINDS: tuple[FaultKind, ...] = ("loader", "supplier", "job", "stale")

Basis = Literal["proved", "likely", "unknown"]
Strength = Literal["proved", "likely", "weak"]


class Claim(TypedDict):
    """That a component has a fault. Whether the fault explains the alert is for `weigh` to say."""

    # The bare name of what must be mended. None only for `scheduler_down`.
    component: str | None
    kind: FaultKind
    # proved: the fault and its mechanism were read off the system. likely: the evidence points to
    # it. weak: a lead, which never becomes the diagnosis.
    strength: Strength
    since: str | None
    # When it recovered, if it has.
    until: NotRequired[str]
    # What the source itself has shown of the way to the alert. traced: it followed a path from the
    # one to the other, such as a request, an owner or a lineage. correlated: they move together.
    link: NotRequired[Literal["traced", "correlated"]]
    # True when it rests on what another component says of this one.
    hearsay: NotRequired[bool]
    # The part of the alerted symptom that it accounts for, from 0 to 1, where that was measured.
    share: NotRequired[float]
    # For the report: what is broken and why, with the deciding line or figure, but with no onset
    # and no change, which the report adds. Without it, the finding's summary is used.
    statement: NotRequired[str]


class Dependency(TypedDict):
    """Trouble in `needs` can show in `component`."""

    id: str
    component: str
    needs: str
    # runs_on: a node or a host. contains: a namespace's workload. watches: an exporter's target,
    # or the same thing under another name.
    how: Literal["calls", "runs_on", "contains", "watches"]


class Symptom(TypedDict):
    """What the alert itself measures. Every report opens or closes with it."""

    # One sentence, with the present figure.
    statement: str
    # When it began, which may be well before the alert fired.
    since: str | None


class RecentChange(TypedDict):
    """Something done to a component shortly before its trouble began."""

    component: str
    # A short noun: deploy, rollout, flag.
    kind: str
    summary: str
    at: str
    url: str | None


class Precedent(TypedDict):
    """What a person confirmed on a like incident."""

    incident_id: str
    # The component that its report had blamed, if the person marked that wrong.
    wrongly_blamed: str | None


class Diagnosis(TypedDict):
    component: str | None
    kind: FaultKind
    since: str | None
    change: RecentChange | None
    place: NotRequired[Place]
    by: NotRequired[Literal["code", "model"]]


class Suspect(TypedDict):
    """A lead that is not the diagnosis."""

    component: str | None
    kind: FaultKind
    reason: str
    citations: list[str]
