"""The list of incidents."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Query, Request, Response

from api.access import KeepsToLimit
from api.console.pages import Reader, page_router, render
from api.console.wording import alert_state, is_look_due
from api.dependencies import StoresDep
from api.filters import Filters, refuse_repeats
from domain.alerts import SEVERITIES, Severity, firing_of
from domain.incidents import STATUSES, Incident
from domain.reports import ROUTES
from infra.store.list_rows import ListRows, Row
from infra.store.presence import roll_call

_PAGE = 50
_MOST_WAITING = 20
_MOST_NAMED = 10
_COUNTED = ("waiting", "running", "queued", "failed")
_CHOICES = (
    ("status", "Status", STATUSES),
    ("severity", "Severity", SEVERITIES[::-1]),
    ("alert_status", "Alerts", ("firing", "resolved")),
    ("route", "Route", ROUTES),
)

router = page_router()


@dataclass(frozen=True)
class RowView:
    incident: Incident
    severity: Severity
    alerts: str
    # The first of the other incidents that the row stands for, and how many those are.
    named: tuple[Incident, ...] = ()
    listed: int = 0
    # How many others its outage has, and how many of them match.
    others: int = 0
    matching: int = 0


@router.get("/", dependencies=[Depends(refuse_repeats), KeepsToLimit])
async def listing(
    request: Request, _: Reader, stores: StoresDep, filters: Annotated[Filters, Query()]
) -> Response:
    reader = stores.incidents
    rows = ListRows(stores.database, reader)
    waiting: list[Row] = []
    more_waiting = None
    if not filters.cursor and not filters.status:
        only_waiting = filters.model_copy(update={"status": "waiting"})
        waiting, more = await rows.page(only_waiting.terms, _MOST_WAITING)
        more_waiting = more and _url(only_waiting)
    others, cursor = await rows.page(filters.terms, _PAGE, filters.cursor or None)
    on_top = {row.id for row in waiting}
    others = [row for row in others if row.id not in on_top]
    ids = [name for row in (*waiting, *others) for name in (row.id, *_named(row))]
    known = {one["id"]: one for one in await reader.get_many(ids)} if ids else {}
    heads = (known[row.id] for row in others if row.id in known)
    firing = [one["id"] for one in heads if one["status"] == "completed" and one["firing_count"]]
    return render(
        request,
        "listing.html",
        filters=filters,
        filtered=bool(filters.model_dump(exclude_defaults=True)),
        choices=_CHOICES,
        workers=sum((await roll_call(stores.database)).values()),
        counts={status: await reader.count(f"status={status}") for status in _COUNTED},
        waiting=_views(waiting, known),
        more_waiting=more_waiting,
        incidents=_views(others, known),
        looks_due={record.id for record in await reader.records(firing) if is_look_due(record)},
        older=cursor and _url(filters, cursor),
        newest=_url(filters),
        base_url=f"{(stores.settings.public_url or str(request.base_url)).rstrip('/')}/",
    )


def _named(row: Row) -> list[str]:
    return [part.id for part in row.parts if part.id != row.id][:_MOST_NAMED]


def _views(rows: list[Row], known: dict[str, Incident]) -> list[RowView]:
    return [_view(row, known) for row in rows if row.id in known]


def _view(row: Row, known: dict[str, Incident]) -> RowView:
    incident = known[row.id]
    # A member stands for the outage only as far as that matches.
    parts = [one for one in row.parts if one.is_match or not incident["part_of"]]
    others = [one for one in parts if one.id != row.id]
    if not others:
        return RowView(incident, incident["severity"], alert_state(incident))
    return RowView(
        incident,
        severity=max((one.severity for one in parts), key=SEVERITIES.index),
        alerts=firing_of(sum(one.firing for one in parts), sum(one.alert_count for one in parts)),
        named=tuple(known[one.id] for one in others[:_MOST_NAMED] if one.id in known),
        listed=len(others),
        others=len(row.parts) - 1,
        matching=sum(one.is_match for one in others),
    )


def _url(filters: Filters, cursor: str = "") -> str:
    query = filters.model_copy(update={"cursor": cursor}).model_dump(exclude_defaults=True)
    return f"/?{urlencode(query, doseq=True)}".removesuffix("?")
