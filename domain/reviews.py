"""Questions put to a person, their answers, and the actions that they are about."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from domain.limits import Limit

Verdict = Literal["approve", "reject", "edit", "request_info"]
# Ways in which a review ends with nobody deciding. None of them is an approval.
Lapse = Literal["expired", "withdrawn", "superseded", "cancelled"]


class Call(TypedDict):
    """A declared action with arguments that fit its schema."""

    name: str
    description: str
    arguments: dict[str, Any]
    # What will be called, exactly, with secrets hidden.
    target: str
    idempotent: bool
    proposed_by: Literal["rule", "runbook", "model"]


class Proposal(Call):
    # The id that its record gets.
    id: str
    # The alert with which it lapses, by its identity, and that alert's labels.
    alert: str
    labels: dict[str, str]


class Question(TypedDict):
    """What the graph asks when it pauses."""

    kind: Literal["action", "unknown_outcome", "unsupported", "report", "breakpoint"]
    question: str
    action: Proposal | None


class ReportEdit(TypedDict, total=False):
    summary: str
    cause: str | None
    steps: list[str]


class Decision(TypedDict):
    decision: Verdict | Lapse
    by: str
    at: str
    comment: NotRequired[str]
    # With `request_info`: the asker's.
    limit: NotRequired[Limit]
    # With `edit`: the changes under which the rest is approved.
    arguments: NotRequired[dict[str, Any]]
    without: NotRequired[list[str]]
    report: NotRequired[ReportEdit]
    # With `reject`, of an unknown outcome: what the person found.
    outcome: NotRequired[Literal["succeeded", "failed"]]


class Review(Question):
    id: str
    asked_at: str
    expires_at: str
    decision: NotRequired[Decision]


class Request(TypedDict):
    """What a call is sent with, beside its arguments."""

    # The idempotency key.
    key: str
    title: str
    approved_by: str


class ActionRecord(TypedDict):
    """What became of a proposal."""

    id: str
    name: str
    arguments: dict[str, Any]
    status: Literal["succeeded", "failed", "unknown", "dry_run", "not_approved"]
    detail: str
    at: str
    # How many times it was approved and called. Only a person can make this more than 1.
    tries: int
    decision: Verdict | Lapse
    decided_by: str
    # As it was decided on.
    proposal: Proposal
    # Of an action that was called: its last request, and whether its alert has resolved.
    request: NotRequired[Request]
    alert_cleared: NotRequired[bool]


def what_is_asked(question: Question) -> list[Any]:
    """Equal for two questions about the same call, however grave its alert has become."""
    if (action := question["action"]) is None:
        return [question["kind"]]
    labels = sorted(one for one in action["labels"].items() if one[0] != "severity")
    return [question["kind"], action["name"], action["target"], action["arguments"], labels]


def edited_arguments(proposal: Proposal, decision: Decision) -> dict[str, Any] | None:
    """All the arguments under which the proposal was approved, or None if none was edited."""
    if "arguments" not in decision and "without" not in decision:
        return None
    merged = proposal["arguments"] | decision.get("arguments", {})
    return {
        name: value for name, value in merged.items() if name not in decision.get("without", ())
    }
