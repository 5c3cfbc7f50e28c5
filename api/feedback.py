"""The routes that take feedback on reports, and show and delete the causes that it confirms."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from typing_extensions import TypedDict

from api.access import Admin, Approver, KeepsToLimit, Viewer
from api.dependencies import StoresDep
from api.problems import described
from domain.incidents import ConfirmedCause, Feedback
from domain.limits import is_within
from incidents.feedback import forget_cause, give_feedback
from infra.store.causes import Causes

router = APIRouter(tags=["memory"])


class NewFeedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    correct: StrictBool
    cause: Annotated[str | None, Field(max_length=4000, description="The true cause.")] = None
    keep_cause: Annotated[
        StrictBool, Field(description="If `cause` is left out, keep the one given earlier.")
    ] = False


class CausePage(TypedDict):
    items: list[ConfirmedCause]
    next_cursor: str | None


@router.post(
    "/v1/incidents/{incident_id}/feedback",
    status_code=202,
    responses={409: described("There is no report to judge yet.")},
)
async def judge_report(
    incident_id: str, body: NewFeedback, stores: StoresDep, caller: Approver
) -> Feedback:
    """Mark the report right or wrong. A confirmed cause comes back on similar incidents."""
    cause = body.cause
    if body.keep_cause and "cause" not in body.model_fields_set:
        earlier = (await stores.incidents.get(incident_id))["feedback"]
        cause = earlier["cause"] if earlier else None
    return await give_feedback(
        stores, incident_id, correct=body.correct, cause=cause, by=caller.name
    )


@router.get("/v1/causes", dependencies=[KeepsToLimit])
async def list_causes(
    stores: StoresDep,
    caller: Viewer,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,15}$")] = None,
) -> CausePage:
    """The confirmed causes, latest first. Under a `match`, a page may be short."""
    items, next_cursor = await Causes(stores.database, stores.settings).page(limit, cursor)
    items = [cause for cause in items if is_within(stores.limit, cause["labels"])]
    return {"items": items, "next_cursor": next_cursor}


@router.delete("/v1/causes/{incident_id}", status_code=204)
async def delete_cause(incident_id: str, stores: StoresDep, caller: Admin) -> None:
    """Forget the cause that was confirmed on this incident."""
    await forget_cause(stores, incident_id)
