"""The route that frees memory at once."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from api.access import Admin
from api.dependencies import StoresDep
from domain.clock import read_duration
from domain.errors import BadInput
from infra.store.retention import purge

router = APIRouter(tags=["incidents"])


class Purge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    older_than: Annotated[str, Field(max_length=30, examples=["7d"])]


class Purged(TypedDict):
    deleted: int


@router.post("/v1/purge")
async def purge_incidents(body: Purge, stores: StoresDep, caller: Admin) -> Purged:
    """Delete the incidents that ended at least so long ago, though their alerts may still fire."""
    seconds = read_duration(body.older_than)
    # A bare 7 would be seconds, where days were meant.
    if seconds is None or (seconds and body.older_than.strip()[-1].isdigit()):
        raise BadInput(f"older_than is {body.older_than!r}: give an age such as 12h or 7d")
    return Purged(deleted=await purge(stores.database, seconds))
