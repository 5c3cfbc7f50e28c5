"""What the graph keeps between steps. It is stored, so a change to a field needs a migration."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, TypeVar

from typing_extensions import TypedDict

from domain.diagnosis import Dependency, Diagnosis, Suspect
from domain.findings import Finding, Unchecked
from domain.incidents import Message, Risk, Subject, Turn
from domain.reports import Report, Route, RouteDecision, Suggestion
from domain.reviews import ActionRecord, Decision, Proposal, Question

Item = TypeVar("Item", bound=Mapping[str, Any])


def merge_by_id(kept: list[Item], new: list[Item]) -> list[Item]:
    """Append, or replace in place, so that a replayed or parallel write adds nothing twice."""
    return list({item["id"]: item for item in (*kept, *new)}.values())


class Named(TypedDict):
    """Something that a question names, with the labels that an alert about it would have."""

    name: str
    labels: dict[str, str]
    # The labels of the other things that the same question names.
    beside: NotRequired[list[dict[str, str]]]
    # Of a candidate: what was asked, which a reply that picks it has answered.
    question: NotRequired[str]


class Refusal(TypedDict):
    """What is kept of a model's answer that was refused."""

    route: Route
    blamed: Diagnosis | None
    # Its cause, if that passed the check and only lacked the strong model's word.
    lead: Suspect | None


class GatherInput(TypedDict):
    subject: Subject


class Look(GatherInput, total=False):
    # How often the sources were looked at before.
    look: int


class GatherOutput(TypedDict, total=False):
    findings: Annotated[list[Finding], merge_by_id]
    unchecked: Annotated[list[Unchecked], merge_by_id]
    dependencies: Annotated[list[Dependency], merge_by_id]


class ReasoningState(GatherOutput, total=False):
    """What lies between the evidence and a verified answer."""

    subject: Subject
    turn: Turn
    risk: Risk
    # What a person asks now: a free-text incident, a follow-up, or a reviewer's request.
    question: str | None
    messages: Annotated[list[Message], merge_by_id]
    # The things that the question may mean, if there are several.
    candidates: list[Named]
    # The findings that were looked up for this very question.
    looked_into: list[str]
    # False in a fork, which asks nobody and does nothing.
    effects: bool
    # Set by a fork or a replay, in place of the router's policy.
    forced_route: Route | None
    # The experiment group whose settings apply.
    variant: str | None
    # The incident that leads its outage, and has the model's investigation.
    part_of: str | None

    decisions: Annotated[list[RouteDecision], merge_by_id]
    route: Route
    final_route: Route
    # The fields below, down to `draft`, belong to one pass and are reset by `route_model`.
    # Whether the cheap model's answer goes to the strong one if it is refused.
    may_escalate: bool
    # Whether any request went to a model, and why the last answer was refused.
    model_tried: bool
    unsupported: str | None
    refusal: Refusal | None
    # The tiers that gave no answer, and what the report must say of faults and caps.
    failed_tiers: list[Route]
    setbacks: list[str]
    # Why the last of those tiers gave none.
    no_answer: str
    # The runbook findings that answer `question`.
    answering: list[str]
    # What a route wrote and `verify` has yet to judge; None when its model gave nothing.
    draft: dict[str, Any] | None
    answer: Report | None
    suggestion: Suggestion | None
    # Why a person must look: nothing supported was found, and the matter cannot rest there.
    needs_human: str | None
    report: Report


class State(ReasoningState, total=False):
    # The gatherers of this turn, and what was known before they ran.
    plan: list[str]
    known: list[str]
    look: int
    # The labels of what a free-text incident was found to be about, and of what this turn names.
    named: dict[str, str]
    newly_named: dict[str, str]
    named_beside: list[dict[str, str]]
    # When the last look began, and what the report cited before it.
    looked_at: str
    cited: list[Finding]
    # Actions yet to be settled. The first is the one being asked about or approved.
    proposals: list[Proposal]
    asking: Question | None
    # Why the report needs a person. While it does, the settings approve nothing.
    concern: Question | None
    approval: Decision | None
    # The question about an unknown outcome, if that is what `approval` answers.
    doubt: Question | None
    actions: Annotated[list[ActionRecord], merge_by_id]
    # Requests for more information, all told.
    requests: int
