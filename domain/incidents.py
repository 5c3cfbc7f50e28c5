"""An incident, as the investigation and its readers see it."""

from typing import Literal, NotRequired, cast, get_args

from typing_extensions import TypedDict

from domain.alerts import Alert, AlertStatus, Severity, identity_of
from domain.findings import Finding
from domain.limits import Limit
from domain.reports import Report, Route, RouteDecision
from domain.reviews import ActionRecord, Review
from domain.usage import Usage

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
RiskLevel = Literal["low", "medium", "high"]
NoticeKind = Literal["review", "report", "answer", "failed"]

STATUSES: tuple[Status, ...] = get_args(Status)
ENDED: frozenset[Status] = frozenset({"completed", "failed", "cancelled"})
RISK_LEVELS: tuple[RiskLevel, ...] = get_args(RiskLevel)  # mildest first
NOTICE_KINDS: tuple[NoticeKind, ...] = get_args(NoticeKind)

# Of the alerts that the settings treat alike, a turn looks at and proposes actions for this many.
MOST_ALERTS_ALIKE = 5


class Risk(TypedDict):
    level: RiskLevel
    reasons: list[str]


class Subject(TypedDict):
    """What is being investigated: the alerts that were firing when a turn began.

    The title, description, labels and start are those of the gravest and newest.
    """

    incident_id: str
    title: str
    description: str
    severity: Severity
    labels: dict[str, str]
    # When the trouble began: the alert's own time, else its arrival.
    started_at: str
    alert_count: int
    # A few of each sort that the settings tell apart, the leading one first.
    alerts: list[Alert]
    firing_count: NotRequired[int]
    # The first of the workloads, machines and the like that its firing alerts are about.
    things: NotRequired[list[str]]
    thing_count: NotRequired[int]
    # True when a person asked in free text, and the title is the question.
    asked: bool
    # Of a recorded incident: the moment that stands for "now".
    recorded_at: NotRequired[str]
    # That of whoever opened it or is asking. Questions and tools look no further.
    limit: NotRequired[Limit]
    # True when no source does either, though it is no question.
    confined: NotRequired[bool]


def alerts_of(subject: Subject) -> list[Alert]:
    """With the first as the subject has it, since a fork or a question may have changed that."""
    made_up = {"source": "api", "fingerprint": "", "status": "firing", "description": ""}
    first, *others = subject["alerts"] or [cast(Alert, {**made_up, "title": subject["title"]})]
    changed = {"labels": subject["labels"], "severity": subject["severity"]}
    return [cast(Alert, {**first, **changed}), *others]


class Turn(TypedDict):
    """One pass through the graph. Turn 0 opens the incident."""

    number: int
    kind: Literal["open", "second_look", "reassess", "message", "propose_again"]
    # A question, or the id of the action to propose again.
    text: NotRequired[str]
    by: NotRequired[str]
    limit: NotRequired[Limit]


class Message(TypedDict):
    """A follow-up question or its answer."""

    id: str
    role: Literal["user", "assistant"]
    text: str
    at: str
    by: NotRequired[str]
    citations: NotRequired[list[str]]
    # True of a question whose answer is still to come.
    pending: NotRequired[bool]


class ForkOrigin(TypedDict):
    incident_id: str
    checkpoint_id: str | None


class Feedback(TypedDict):
    """A person's verdict on the report."""

    correct: bool
    # The true cause, if the person gave one.
    cause: str | None
    by: str
    at: str
    # True once the report that was judged has been replaced.
    outdated: NotRequired[bool]


Verdict = Literal["borne_out", "refuted", "unclear"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Outcome(TypedDict):
    """What became of the blamed fault when the alerts resolved. Feedback counts for more."""

    verdict: Verdict
    reason: str


class ConfirmedCause(TypedDict):
    """What a person says was behind an incident. It outlives the incident."""

    incident_id: str
    title: str
    labels: dict[str, str]
    cause: str
    # What the report blamed, if that was wrong.
    mistaken_for: str | None
    mistaken_component: NotRequired[str | None]
    by: str
    at: str


class Delivery(TypedDict):
    """One notification to one destination."""

    # The same on every attempt, so that a receiver can drop a repeat.
    id: str
    destination: str
    kind: NoticeKind
    # Which review, report or answer.
    key: str
    # digested: told in a digest.
    status: Literal["pending", "delivered", "digested", "failed"]
    attempts: int
    # Why the last attempt failed.
    error: str | None
    created_at: str
    ended_at: str | None


class Incident(TypedDict):
    """An incident as its readers see it."""

    id: str
    title: str
    description: str
    labels: dict[str, str]
    trace_id: str
    created_at: str
    updated_at: str
    ended_at: str | None
    # Distinct alerts, and the messages that repeated one of them.
    alert_count: int
    firing_count: int
    repeats: int
    # At most 20 or so, in order of arrival. The title and the labels are those of the leading one.
    alerts: list[Alert]
    severity: Severity
    status: Status
    # Why the last attempt failed.
    error: str | None
    alert_status: AlertStatus
    resolved_at: str | None
    # True when a person asked in free text.
    asked: bool
    risk: Risk | None
    route: Route | None
    final_route: Route | None
    decisions: list[RouteDecision]
    findings: list[Finding]
    report: Report | None
    review: Review | None
    reviews: list[Review]
    actions: list[ActionRecord]
    messages: list[Message]
    usage: Usage
    variant: str | None
    forked_from: ForkOrigin | None
    forked_by: str | None
    linked: list[str]
    # The incident that leads the outage of which this is a part, or the other parts if this leads.
    part_of: str | None
    members: list[str]
    feedback: Feedback | None
    # None while an alert fires, and until the look that follows.
    outcome: Outcome | None
    deliveries: list[Delivery]


def has_resolved(incident: Incident, action: ActionRecord) -> bool:
    """Whether the alert that the action is bound to is known to be over."""
    bound = action["proposal"]["alert"]
    return incident["alert_status"] == "resolved" or any(
        alert["status"] == "resolved" and identity_of(alert) == bound
        for alert in incident["alerts"]
    )


def reading_limit(subject: Subject) -> Limit | None:
    """That to which the sources keep. None for an alert whose sender's limit names no place."""
    return subject.get("limit") if subject.get("asked") or subject.get("confined") else None


def outcome_line(incident: Incident) -> str | None:
    """For a person. None if there is no outcome."""
    if not (outcome := incident["outcome"]):
        return None
    line = f"{outcome['verdict'].replace('_', ' ').capitalize()}: {outcome['reason']}"
    feedback = incident["feedback"]
    if feedback and not feedback.get("outdated"):
        return f"{line} The feedback of {feedback['by']} counts instead."
    return line
