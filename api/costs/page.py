"""The cost dashboard."""

import re
from datetime import datetime, timedelta
from urllib.parse import urlencode

from fastapi import Request, Response

from api.access import KeepsToLimit
from api.console import Reader, page_router, render
from api.costs import charts
from api.costs.routes import costs_between
from api.dependencies import StoresDep
from domain.clock import stamp_of_seconds
from domain.errors import NotFound
from infra.store.replays import read_results
from observability.figures import money, percent
from observability.moments import read_period

router = page_router()

_PRESETS = {"24h": "24 hours", "7d": "7 days", "30d": "30 days", "365d": "A year"}


@router.get("/costs", dependencies=[KeepsToLimit])
async def costs_page(
    request: Request,
    _: Reader,
    stores: StoresDep,
    since: str | None = None,
    until: str = "",
    replay: str = "",
) -> Response:
    if since is None:
        end = read_period(None, until)[1]
        since = "30d" if end is None else stamp_of_seconds(max(0, end - 30 * 86400))
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", day) for day in (since, until)):
        since, until = sorted((since, until))  # a person who picks two days means those between
    costs = await costs_between(stores, since, until)
    replays = [] if stores.limit else await read_results(stores.database)
    shown = next((each for each in replays if replay in ("", each["id"])), None)
    if replay and not shown:
        raise NotFound(f"there is no replay {replay[:40]!r}; only the last few are kept")
    last_moment = datetime.fromisoformat(costs["until"]) - timedelta(minutes=1)
    return render(
        request,
        "costs.html",
        costs=costs,
        replays=replays,
        replay=shown,
        presets=_PRESETS,
        chosen=None if until else since,
        period=urlencode({"since": since, "until": until}),
        last_day=f"{last_moment:%Y-%m-%d}",
        charts=charts,
        money=money,
        percent=percent,
    )
