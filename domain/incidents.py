"""An incident, as the investigation sees it."""

from typing import Literal, NotRequired, get_args

from typing_extensions import TypedDict

from domain.alerts import Alert, Severity

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
RiskLevel = Literal["low", "medium", "high"]

STATUSES: tuple[Status, ...] = get_args(Status)
ENDED: frozenset[Status] = frozenset({"completed", "failed", "cancelled"})
RISK_LEVELS: tuple[RiskLevel, ...] = get_args(RiskLevel)  # mildest first


class Risk(TypedDict):
    level: RiskLevel
    reasons: list[str]


class Subject(TypedDict):
    """What is being investigated: the incident as it stood when a turn began."""

    incident_id: str
    title: str
    description: str
    severity: Severity
    labels: dict[str, str]
    # When the trouble began: the first alert's own time, else its arrival.
    started_at: str
    alert_count: int
    # The first few alerts; the first of them opened the incident.
    alerts: list[Alert]
    # True when a person asked in free text, and the title is the question.
    asked: bool


class Turn(TypedDict):
    """One pass through the graph. Turn 0 opens the incident."""

    number: int
    kind: Literal["open", "second_look", "reassess", "message"]
    text: NotRequired[str]
    by: NotRequired[str]


class Message(TypedDict):
    """A follow-up question or its answer."""

    id: str
    role: Literal["user", "assistant"]
    text: str
    at: str
    by: NotRequired[str]
    citations: NotRequired[list[str]]
