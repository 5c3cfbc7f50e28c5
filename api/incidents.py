"""Opening and reading incidents."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from api.access import Guard, KeepsToLimit, Opener, Viewer
from api.dependencies import StoresDep
from api.fields import NewIncident
from api.filters import Filters, refuse_repeats
from api.problems import described
from domain.incidents import Incident, Status
from incidents.intake import open_incident

router = APIRouter(prefix="/v1/incidents", tags=["incidents"])

NO_SUCH: dict[int | str, dict[str, Any]] = {404: described("There is no such incident.")}


class ListQuery(Filters):
    # A misspelt filter must not answer with every incident.
    model_config = ConfigDict(extra="forbid")

    limit: Annotated[int, Field(ge=1, le=1000)] = 50


class Accepted(TypedDict):
    # Null, with the status "ignored", when a rule ignores such alerts.
    id: str | None
    status: Status | str
    duplicate: bool


class Page(TypedDict):
    items: list[Incident]
    next_cursor: str | None


@router.post("", status_code=202, dependencies=[KeepsToLimit])
async def create_incident(
    body: NewIncident, request: Request, stores: StoresDep, caller: Opener
) -> Accepted:
    """Answers only once the incident is stored. A question needs approver or admin."""
    if body.question:
        Guard("approver").admit(request, caller)
    receipt = await open_incident(
        stores,
        title=body.title,
        description=body.description or "",
        severity=body.severity,
        labels=body.labels,
        dedup_key=None if body.dedup_key is None else str(body.dedup_key),
        asked=body.question,
        origin="POST /v1/incidents",
    )
    if receipt.incident_id is None:
        return Accepted(id=None, status="ignored", duplicate=False)
    if receipt.opened:
        return Accepted(id=receipt.incident_id, status="queued", duplicate=False)
    joined = await stores.incidents.record(receipt.incident_id)
    return Accepted(id=joined.id, status=joined.text("status"), duplicate=True)


@router.get("", dependencies=[Depends(refuse_repeats), KeepsToLimit])
async def list_incidents(
    stores: StoresDep, caller: Viewer, query: Annotated[ListQuery, Query()]
) -> Page:
    """Newest first. Go on until `next_cursor` is null: a filtered page may be short."""
    ids, next_cursor = await stores.incidents.search(query.terms, query.limit, query.cursor or None)
    return Page(items=await stores.incidents.get_many(ids), next_cursor=next_cursor)


@router.get("/{incident_id}", responses={**NO_SUCH})
async def read_incident(incident_id: str, stores: StoresDep, caller: Viewer) -> Incident:
    return await stores.incidents.get(incident_id)
