"""What programs read."""

import math
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from api.access import KeepsToLimit, Viewer
from api.costs.spreadsheet import Table, as_csv
from api.dependencies import StoresDep
from incidents.stores import IncidentStores
from infra.store.replays import read_results
from observability import metrics
from observability.costs import Costs, read_costs
from observability.experiments import ReplayResult, VariantComparison
from observability.moments import FORMS, read_period

router = APIRouter(tags=["costs"])

_Moment = Annotated[str | None, Field(description=f"Give {FORMS}.", examples=["7d"])]


class Period(BaseModel):
    # A misspelt `since` must not answer with the spend of all time.
    model_config = ConfigDict(extra="forbid")

    since: _Moment = None
    until: _Moment = None


class TableQuery(Period):
    by: Table = "route"


class Experiments(TypedDict):
    # The groups of live incidents; None if no incident of the period was in one.
    live: VariantComparison | None
    # The last few, newest first, whatever the period.
    replays: list[ReplayResult]


async def costs_between(stores: IncidentStores, since: str | None, until: str | None) -> Costs:
    start, end = read_period(since, until)
    return await read_costs(
        stores.database,
        stores.settings,
        None if start is None else math.floor(start / 60),
        None if end is None else math.ceil(end / 60),
        stores.limit,
    )


@router.get("/v1/costs", dependencies=[KeepsToLimit])
async def get_costs(_: Viewer, stores: StoresDep, period: Annotated[Period, Query()]) -> Costs:
    """Spend and results by route, model, node and service. By default, of all time."""
    return await costs_between(stores, period.since, period.until)


@router.get(
    "/v1/costs.csv",
    dependencies=[KeepsToLimit],
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
async def get_costs_csv(
    _: Viewer, stores: StoresDep, query: Annotated[TableQuery, Query()]
) -> Response:
    """One table of the costs, for a spreadsheet."""
    text = as_csv(await costs_between(stores, query.since, query.until), query.by)
    headers = {
        "Content-Disposition": f'attachment; filename="tocsin-costs-by-{query.by}.csv"',
        "X-Content-Type-Options": "nosniff",
    }
    return Response(text, media_type="text/csv", headers=headers)


@router.get("/v1/experiments")
async def get_experiments(
    _: Viewer, stores: StoresDep, period: Annotated[Period, Query()]
) -> Experiments:
    """Cost against quality for each variant, with 95% intervals."""
    costs = await costs_between(stores, period.since, period.until)
    return Experiments(live=costs["experiment"], replays=await read_results(stores.database))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(_: Viewer, stores: StoresDep) -> Response:
    """Metrics of the whole installation, in Prometheus's text format."""
    text = await metrics.scrape(stores.database, stores.settings, stores.wakeups)
    return Response(text, media_type=metrics.CONTENT_TYPE)
