"""The list of incidents."""

from collections.abc import Iterable
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Query, Request, Response

from api.access import KeepsToLimit
from api.console.pages import Reader, page_router, render
from api.dependencies import StoresDep
from api.filters import Filters, refuse_repeats
from domain.alerts import SEVERITIES, Severity
from domain.incidents import STATUSES, Incident
from domain.reports import ROUTES
from infra.store.incident_reader import IncidentReader
from infra.store.presence import roll_call

_PAGE = 50
_MOST_WAITING = 20
_COUNTED = ("waiting", "running", "queued", "failed")
_CHOICES = (
    ("status", "Status", STATUSES),
    ("severity", "Severity", SEVERITIES[::-1]),
    ("alert_status", "Alerts", ("firing", "resolved")),
    ("route", "Route", ROUTES),
)

router = page_router()


@router.get("/", dependencies=[Depends(refuse_repeats), KeepsToLimit])
async def listing(
    request: Request, _: Reader, stores: StoresDep, filters: Annotated[Filters, Query()]
) -> Response:
    reader = stores.incidents
    waiting: list[Incident] = []
    more_waiting = None
    if not filters.cursor and not filters.status:
        only_waiting = filters.model_copy(update={"status": "waiting"})
        waiting, more = await _find(reader, only_waiting, _MOST_WAITING)
        more_waiting = more and _url(only_waiting)
    incidents, cursor = await _find(reader, filters, _PAGE)
    on_top = {incident["id"] for incident in waiting}
    incidents = [incident for incident in incidents if incident["id"] not in on_top]
    members: dict[str, list[Incident]] = {}
    if not filters.model_dump(exclude_defaults=True, exclude={"cursor"}):
        incidents, members = await _by_outage(reader, incidents, waiting)
    return render(
        request,
        "listing.html",
        filters=filters,
        filtered=bool(filters.model_dump(exclude_defaults=True)),
        choices=_CHOICES,
        workers=sum((await roll_call(stores.database)).values()),
        counts={status: await reader.count(f"status={status}") for status in _COUNTED},
        waiting=waiting,
        more_waiting=more_waiting,
        incidents=incidents,
        members=members,
        gravest=_gravest,
        older=cursor and _url(filters, cursor),
        newest=_url(filters),
        base_url=f"{(stores.settings.public_url or str(request.base_url)).rstrip('/')}/",
    )


async def _find(
    reader: IncidentReader, filters: Filters, limit: int
) -> tuple[list[Incident], str | None]:
    ids, cursor = await reader.search(filters.terms, limit, filters.cursor or None)
    return await reader.get_many(ids) if ids else [], cursor


async def _by_outage(
    reader: IncidentReader, incidents: list[Incident], on_top: list[Incident]
) -> tuple[list[Incident], dict[str, list[Incident]]]:
    """One row for each outage, where its newest incident would stand, and its other incidents."""
    known = {one["id"]: one for one in (*incidents, *on_top)}

    async def add(ids: Iterable[str]) -> None:
        if absent := [name for name in dict.fromkeys(ids) if name not in known]:
            known.update({one["id"]: one for one in await reader.get_many(absent[:_PAGE])})

    await add(filter(None, (one["part_of"] for one in incidents)))
    heads = (known.get(one["part_of"] or "", one) for one in incidents)
    rows = list({one["id"]: one for one in heads if one not in on_top}.values())
    await add(name for one in (*on_top, *rows) for name in one["members"])
    members = {
        one["id"]: [known[name] for name in one["members"] if name in known]
        for one in (*on_top, *rows)
    }
    return rows, members


def _gravest(leader: Incident, members: list[Incident]) -> Severity:
    return max((one["severity"] for one in (leader, *members)), key=SEVERITIES.index)


def _url(filters: Filters, cursor: str = "") -> str:
    query = filters.model_copy(update={"cursor": cursor}).model_dump(exclude_defaults=True)
    return f"/?{urlencode(query, doseq=True)}".removesuffix("?")
