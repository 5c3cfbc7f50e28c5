"""How the scheduled data checks came out."""

from datetime import datetime
from typing import Annotated, Literal, cast
from zoneinfo import ZoneInfo

from croniter import croniter
from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from api.access import KeepsToLimit, Viewer
from api.dependencies import StoresDep
from domain.clock import stamp
from domain.limits import is_within
from infra.store.schedules import Schedules

router = APIRouter(tags=["schedules"])


class CheckedTable(TypedDict):
    warehouse: str
    table: str
    date: str
    status: Literal["ok", "faulty", "unchecked"]


class Firing(TypedDict):
    at: str
    status: Literal["ok", "faulty", "unchecked"]
    summary: str
    # Null for a fault whose alert a rule ignores.
    incidents: list[str | None]
    tables: list[CheckedTable]


class Schedule(TypedDict):
    name: str
    cron: str
    timezone: str
    next_at: str
    firings: list[Firing]


class ScheduleList(TypedDict):
    items: list[Schedule]


@router.get("/v1/schedules", dependencies=[KeepsToLimit])
async def list_schedules(
    stores: StoresDep,
    caller: Viewer,
    limit: Annotated[int, Query(ge=1, le=90, description="Firings of each schedule.")] = 7,
) -> ScheduleList:
    """Each scheduled check with its latest firings, newest first, all-clears among them."""
    store, items = Schedules(stores.database), []
    for name, schedule in stores.settings.schedules.items():
        if not is_within(stores.limit, schedule.labels):
            continue
        upcoming = croniter(schedule.cron, datetime.now(ZoneInfo(schedule.timezone)))
        items.append(
            Schedule(
                name=name,
                cron=schedule.cron,
                timezone=schedule.timezone,
                next_at=stamp(upcoming.get_next(datetime)),
                firings=cast("list[Firing]", await store.outcomes(name, limit)),
            )
        )
    return ScheduleList(items=items)
