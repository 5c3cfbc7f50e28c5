"""Checkpoints and forks."""

from typing import Annotated, Literal, cast

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from typing_extensions import TypedDict

from api.access import Approver, Viewer
from api.decisions import IncidentId
from api.dependencies import StoresDep
from api.fields import Labels, Line, Prose
from api.incidents import NO_SUCH
from api.problems import described
from domain.alerts import Severity
from domain.findings import Finding
from domain.reports import Route
from incidents import checkpoints

router = APIRouter(prefix="/v1/incidents/{incident_id}", tags=["history"], responses={**NO_SUCH})


class Steps(TypedDict):
    items: list[checkpoints.Step]


class ForkChanges(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    route: Route | Literal["auto"] | None = None
    variant: Line | None = None
    severity: Severity | None = None
    title: Line | None = None
    description: Prose | None = None
    labels: Labels | None = None
    findings: Annotated[list[Finding], Field(max_length=100)] | None = None


class NewFork(BaseModel):
    # A misspelt `changes` must not pay for a fork that changes nothing.
    model_config = ConfigDict(extra="forbid")

    checkpoint_id: Annotated[
        str | None, Field(description="By default, the one at which the evidence was in.")
    ] = None
    changes: ForkChanges | None = None
    effects: Annotated[
        StrictBool, Field(description="Let the fork propose actions and send notifications.")
    ] = False


@router.get("/checkpoints")
async def list_checkpoints(incident_id: str, stores: StoresDep, caller: Viewer) -> Steps:
    return Steps(items=await checkpoints.checkpoints(stores, incident_id))


@router.post("/forks", status_code=202, responses={409: described("There is nothing to fork yet.")})
async def fork_incident(
    incident_id: str, body: NewFork, stores: StoresDep, caller: Approver
) -> IncidentId:
    """The original is left as it is."""
    # Not `exclude_none`, which would also empty the findings.
    changes = {name: value for name, value in body.changes or () if value is not None}
    fork_id = await checkpoints.fork(
        stores,
        incident_id,
        body.checkpoint_id,
        changes=cast(checkpoints.Changes, changes),
        by=caller.name,
        effects=body.effects,
    )
    return IncidentId(id=fork_id)
