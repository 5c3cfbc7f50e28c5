"""Reviews, follow-ups, and resolving, retrying, cancelling and resending."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from api.access import Approver
from api.dependencies import StoresDep
from api.fields import Line, Prose
from api.incidents import NO_SUCH
from api.problems import described
from domain.reviews import Decision, ReportEdit, Verdict
from incidents import decisions

router = APIRouter(
    prefix="/v1/incidents/{incident_id}",
    tags=["decisions"],
    responses={**NO_SUCH, 409: described("This does not fit the incident's present state.")},
)


class NewDecision(BaseModel):
    # A misspelt `arguments` must not approve the unedited action.
    model_config = ConfigDict(extra="forbid")

    decision: Verdict
    comment: Prose | None = None
    arguments: Annotated[
        dict[str, Any] | None, Field(description="With `edit`: run the action with these changed.")
    ] = None
    without: Annotated[
        list[str] | None, Field(description="With `edit`: leave these arguments out.")
    ] = None
    outcome: Annotated[
        Literal["succeeded", "failed"] | None,
        Field(description="With `reject`, of an unknown outcome: what became of the call."),
    ] = None
    report: Annotated[
        ReportEdit | None,
        Field(description="With `edit` or `reject`: parts of the report to replace."),
    ] = None


class NewMessage(BaseModel):
    text: Line


class IncidentId(TypedDict):
    id: str


@router.post("/reviews/{review_id}", status_code=202)
async def decide_review(
    incident_id: str, review_id: str, body: NewDecision, stores: StoresDep, caller: Approver
) -> Decision:
    """The first decision stands. A repeat of it gets 202 too, and any other 409."""
    return await decisions.decide(
        stores,
        incident_id,
        review_id,
        body.decision,
        by=caller.name,
        comment=body.comment,
        arguments=body.arguments,
        without=body.without,
        report=body.report,
        outcome=body.outcome,
    )


@router.post("/messages", status_code=202)
async def ask_follow_up(
    incident_id: str, body: NewMessage, stores: StoresDep, caller: Approver
) -> IncidentId:
    """The answer appears in the incident's `messages`."""
    await decisions.ask(stores, incident_id, body.text, by=caller.name)
    return IncidentId(id=incident_id)


@router.post("/resolve", status_code=202)
async def resolve_incident(incident_id: str, stores: StoresDep, caller: Approver) -> IncidentId:
    """Mark every alert resolved, for senders that never do."""
    await decisions.resolve(stores, incident_id, by=caller.name)
    return IncidentId(id=incident_id)


@router.post("/detach", status_code=202)
async def detach_incident(incident_id: str, stores: StoresDep, caller: Approver) -> IncidentId:
    """Take it out of its outage, and investigate it by itself."""
    await decisions.detach(stores, incident_id, by=caller.name)
    return IncidentId(id=incident_id)


@router.post("/actions/{action_id}/propose", status_code=202)
async def propose_action_again(
    incident_id: str, action_id: str, stores: StoresDep, caller: Approver
) -> IncidentId:
    """Open a new review for an action that failed or was never sent."""
    await decisions.propose_again(stores, incident_id, action_id, by=caller.name)
    return IncidentId(id=incident_id)


@router.post("/retry", status_code=202)
async def retry_incident(incident_id: str, stores: StoresDep, caller: Approver) -> IncidentId:
    """Go on from the step at which it failed or was cancelled."""
    await decisions.retry(stores, incident_id, by=caller.name)
    return IncidentId(id=incident_id)


@router.post("/cancel", status_code=202)
async def cancel_incident(incident_id: str, stores: StoresDep, caller: Approver) -> IncidentId:
    await decisions.cancel(stores, incident_id, by=caller.name)
    return IncidentId(id=incident_id)


@router.post("/resend", status_code=202)
async def resend_notifications(incident_id: str, stores: StoresDep, caller: Approver) -> IncidentId:
    """Send the notifications that failed again."""
    await decisions.resend(stores, incident_id, by=caller.name)
    return IncidentId(id=incident_id)
