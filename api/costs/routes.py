"""What programs read."""

import math
from typing import Annotated

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from api.access import Viewer
from api.costs.spreadsheet import Table, as_csv
from api.dependencies import ServiceDep
from incidents.service import Service
from infra.store.replays import read_results
from observability import metrics
from observability.costs import Costs, read_costs
from observability.experiments import Comparison, ReplayResult
from observability.moments import FORMS, read_period

router = APIRouter(tags=["costs"])

Moment = Annotated[str | None, Query(description=f"Give {FORMS}.", examples=["7d"])]


class Experiments(TypedDict):
    # The groups of live incidents; None if no incident of the period was in one.
    live: Comparison | None
    # The last few, newest first, whatever the period.
    replays: list[ReplayResult]


async def costs_between(service: Service, since: str | None, until: str | None) -> Costs:
    start, end = read_period(since, until)
    return await read_costs(
        service.database,
        service.settings,
        None if start is None else math.floor(start / 60),
        None if end is None else math.ceil(end / 60),
    )


@router.get("/v1/costs")
async def get_costs(
    _: Viewer, service: ServiceDep, since: Moment = None, until: Moment = None
) -> Costs:
    """Spend and results by route, model, node and service. By default, of all time."""
    return await costs_between(service, since, until)


@router.get(
    "/v1/costs.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
async def get_costs_csv(
    _: Viewer, service: ServiceDep, since: Moment = None, until: Moment = None, by: Table = "route"
) -> Response:
    """One table of the costs, for a spreadsheet."""
    text = as_csv(await costs_between(service, since, until), by)
    headers = {
        "Content-Disposition": f'attachment; filename="tocsin-costs-by-{by}.csv"',
        "X-Content-Type-Options": "nosniff",
    }
    return Response(text, media_type="text/csv", headers=headers)


@router.get("/v1/experiments")
async def get_experiments(
    _: Viewer, service: ServiceDep, since: Moment = None, until: Moment = None
) -> Experiments:
    """Cost against quality for each variant, with 95% intervals."""
    costs = await costs_between(service, since, until)
    return Experiments(live=costs["experiment"], replays=await read_results(service.database))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(_: Viewer, service: ServiceDep) -> Response:
    """Metrics of the whole installation, in Prometheus's text format."""
    text = await metrics.scrape(service.database, service.settings, service.wakeups)
    return Response(text, media_type=metrics.CONTENT_TYPE)
