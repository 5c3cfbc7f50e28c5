"""Probes for whatever runs the API."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from api.access import Public
from api.dependencies import StoresDep
from infra.store.presence import roll_call

router = APIRouter(tags=["health"])


class Readiness(TypedDict):
    # ok, or full while new alerts are refused.
    status: str
    checkpoints: str
    workers: int


# Uptime monitors ask with HEAD.
@router.head("/healthz", dependencies=[Public], include_in_schema=False)
@router.get("/healthz", dependencies=[Public])
async def check_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.head("/readyz", dependencies=[Public], include_in_schema=False)
@router.get("/readyz", dependencies=[Public])
async def check_ready(stores: StoresDep) -> Readiness:
    """Ready while Redis answers. Alerts are safe with no worker, so none is required.

    A full Redis does not fail the probe, since resolves and decisions must still get through.
    """
    backend = await stores.backend()
    workers = sum((await roll_call(stores.database)).values())
    status = "full" if await stores.arrivals.room.refusal() else "ok"
    return Readiness(status=status, checkpoints=backend, workers=workers)
