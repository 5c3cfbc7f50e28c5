"""Opening and reading incidents."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, StrictBool
from typing_extensions import TypedDict

from api.access import Opener, Viewer
from api.dependencies import ServiceDep
from api.fields import Labels, Line, Prose, SeverityWord
from api.problems import described
from domain.alerts import AlertStatus, Severity
from domain.incidents import Incident, Status
from domain.reports import Route
from incidents.intake import open_incident
from infra.store.terms import LISTED, label_term, word_terms

router = APIRouter(prefix="/v1/incidents", tags=["incidents"])

NO_SUCH: dict[int | str, dict[str, Any]] = {404: described("There is no such incident.")}


class NewIncident(BaseModel):
    title: Line
    description: Prose | None = None
    severity: SeverityWord = "medium"
    labels: Labels = Field(default_factory=dict)
    dedup_key: Annotated[
        Prose | None, Field(description="Joins the open incident that has the same key.")
    ] = None
    question: Annotated[StrictBool, Field(description="The title is a question in free text.")] = (
        False
    )


class Accepted(TypedDict):
    # Null, with the status "ignored", when a rule ignores such alerts.
    id: str | None
    status: Status | str
    duplicate: bool


class Page(TypedDict):
    items: list[Incident]
    next_cursor: str | None


@router.post("", status_code=202)
async def create_incident(body: NewIncident, service: ServiceDep, caller: Opener) -> Accepted:
    """Answers only once the incident is stored."""
    receipt = await open_incident(
        service,
        title=body.title,
        description=body.description or "",
        severity=body.severity,
        labels=body.labels,
        dedup_key=body.dedup_key,
        asked=body.question,
        origin="POST /v1/incidents",
    )
    if receipt.incident_id is None:
        return Accepted(id=None, status="ignored", duplicate=False)
    if receipt.opened:
        return Accepted(id=receipt.incident_id, status="queued", duplicate=False)
    key = service.database.keys.incident(receipt.incident_id)
    status = await service.database.execute("HGET", key, "status")
    return Accepted(id=receipt.incident_id, status=status.decode(), duplicate=True)


@router.get("")
async def list_incidents(
    service: ServiceDep,
    caller: Viewer,
    status: Status | None = None,
    severity: Severity | None = None,
    alert_status: AlertStatus | None = None,
    route: Route | None = None,
    label: Annotated[list[str], Query(description="name=value", max_length=16)] = [],  # noqa: B006
    q: Annotated[str, Query(description="Words of the title or labels.", max_length=200)] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9A-Z]{26}$")] = None,
) -> Page:
    """Newest first. Go on until `next_cursor` is null: a filtered page may be short."""
    filters = {"status": status, "severity": severity, "alert_status": alert_status, "route": route}
    terms = [f"{name}={value}" for name, value in filters.items() if value]
    terms += [label_term(*pair.partition("=")[::2]) for pair in label]
    # Terms are tried in order, and nearly every incident has the last.
    terms += [*word_terms(q), LISTED]
    ids, next_cursor = await service.catalogue.search(terms, limit, cursor)
    return Page(items=await service.catalogue.get_many(ids), next_cursor=next_cursor)


@router.get("/{incident_id}", responses={**NO_SUCH})
async def read_incident(incident_id: str, service: ServiceDep, caller: Viewer) -> Incident:
    return await service.catalogue.get(incident_id)
