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
    "scaled_to_zero", "stuck_terminating",
    # Scheduling
    "insufficient_cpu", "insufficient_memory", "node_selector", "node_affinity", "pod_affinity",
    "taint", "cordon", "volume_unbound", "quota", "volume_attach", "autoscaling", "admission",
    "disruption_budget",
    # Routing
    "service_selector", "service_port", "service_protocol", "network_policy", "wrong_address",
    "dns", "credentials",
    # Nodes
    "node_down", "node_runtime", "node_network", "node_pressure", "scheduler_down",
    # Services
    "down", "errors", "slow", "cpu", "memory", "rate_limited", "traffic", "backlog",
    # Databases and resources
    "connections", "lock", "read_only", "disk_full", "certificate", "file_descriptors",
    # Data
    "loader", "supplier", "job", "stale",
    "other",
]  # fmt: skip
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
DATA_KINDS: tuple[FaultKind, ...] = ("loader", "supplier", "job", "stale")

Basis = Literal["proved", "likely", "unknown"]
Strength = Literal["proved", "likely", "weak"]
STRENGTHS: tuple[Strength, ...] = ("weak", "likely", "proved")


class FailedCall(TypedDict):
    # What the error says of the other side, or of the caller's own pool or password.
    kind: FaultKind
    # Whom it was for. Empty if the error does not say.
    peers: list[str]


class Claim(TypedDict):
    """That a component has a fault. Whether the fault explains the alert is for `weigh` to say."""

    # The bare name of what must be mended. None only for `scheduler_down`.
    component: str | None
    kind: FaultKind
    # How sure the fault itself is. proved: its mechanism was read off the system. likely: the
    # evidence points to it. weak: a lead.
    strength: Strength
    since: str | None
    # When it recovered, if it has.
    until: NotRequired[str]
    # Default: the alert's. Empty for what no namespace holds, such as a node.
    place: NotRequired[Place]
    # What the source has seen of the way to the alert. named: the alert is about it, or about one
    # of its victims. traced: a request, a failed call or a lineage leads there. reached: the
    # alerted service depends on it. contained: it is in the alerted namespace. correlated: they
    # move together.
    link: NotRequired[Literal["named", "traced", "reached", "contained", "correlated"]]
    # It says that the component fails, but not why.
    is_symptom: NotRequired[bool]
    # True when it rests on what other components say of this one, and which ones say so.
    hearsay: NotRequired[bool]
    witnesses: NotRequired[list[str]]
    # Other components that were seen to suffer this very fault, such as a node's workloads.
    victims: NotRequired[list[str]]
    # Set when its evidence is a call that the component made.
    failed_call: NotRequired[FailedCall]
    # The only signals that it can show in: latency, errors, state (of pods) or other.
    signals: NotRequired[list[str]]
    # The part of the alerted symptom that it accounts for, from 0 to 1, where that was measured.
    share: NotRequired[float]
    # How much of the component's own work it stops. stray: a few errors, or mere warnings.
    extent: NotRequired[Literal["all", "part", "stray"]]
    # How many errors were logged.
    count: NotRequired[int]
    # How well its metrics account for those on the way to the alert. 1 is one sure trouble.
    propagation: NotRequired[float]
    # For the report: what is broken and why, with the deciding line or figure, but with no onset
    # and no change, which the report adds. Without it, the finding's summary is used.
    statement: NotRequired[str]


class Health(TypedDict):
    """That a component is well in some respect."""

    component: str
    # running: it passes a probe, answers or writes its log. serving: its callers get through.
    respect: Literal["running", "serving"]
    # When that was last seen, if not just now.
    at: NotRequired[str]
    place: NotRequired[Place]


class Dependency(TypedDict):
    """Trouble in `needs` can show in `component`."""

    id: str
    component: str
    needs: str
    # runs_on: a node or a host. contains: a namespace's workload. watches: an exporter's target,
    # or the same thing under another name.
    how: Literal["calls", "runs_on", "contains", "watches"]
    # As a claim's.
    place: NotRequired[Place]
    needs_place: NotRequired[Place]
    # Its source sees only some of the component's calls, so it rules no other out.
    partial: NotRequired[bool]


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
    place: NotRequired[Place]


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


class Scored(TypedDict):
    """A hypothesis, with the points that each feature gave it."""

    component: str | None
    kind: FaultKind
    place: Place
    score: float
    features: dict[str, float]
    # Why it won or lost.
    verdict: str


class Suspect(TypedDict):
    """A lead that is not the diagnosis."""

    component: str | None
    kind: FaultKind
    reason: str
    citations: list[str]
