"""The list of incidents."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from api.console.pages import Reader, page_router, render
from api.dependencies import ServiceDep
from domain.alerts import SEVERITIES, AlertStatus, Severity
from domain.incidents import STATUSES, Incident, Status
from domain.reports import ROUTES, Route
from infra.store.catalogue import Catalogue
from infra.store.presence import roll_call
from infra.store.terms import LISTED, label_term, word_terms

_PAGE = 50
_MOST_WAITING = 20
_CHOICES = (
    ("status", "Status", STATUSES),
    ("severity", "Severity", SEVERITIES[::-1]),
    ("alert_status", "Alerts", ("firing", "resolved")),
    ("route", "Route", ROUTES),
)

router = page_router()


class Filters(BaseModel):
    q: Annotated[str, Field(max_length=200)] = ""
    status: Literal[Status, ""] = ""
    severity: Literal[Severity, ""] = ""
    alert_status: Literal[AlertStatus, ""] = ""
    route: Literal[Route, ""] = ""
    label: Annotated[list[str], Field(max_length=20)] = []
    cursor: Annotated[str, Field(pattern=r"^[0-9A-Za-z]{0,40}$")] = ""

    @property
    def terms(self) -> list[str]:
        chosen = [f"{name}={value}" for name, *_ in _CHOICES if (value := getattr(self, name))]
        labels = [label_term(*label.partition("=")[::2]) for label in self.label]
        return [*chosen, *labels, *word_terms(self.q)]

    def url(self, **changes: str) -> str:
        query = self.model_copy(update=changes).model_dump(exclude_defaults=True)
        return f"/?{urlencode(query, doseq=True)}".removesuffix("?")


@router.get("/")
async def listing(
    request: Request, _: Reader, service: ServiceDep, filters: Annotated[Filters, Query()]
) -> Response:
    catalogue = service.catalogue
    waiting: list[Incident] = []
    more_waiting = None
    if not filters.cursor and not filters.status:
        waiting, more_waiting = await _find(
            catalogue, [*filters.terms, "status=waiting"], _MOST_WAITING
        )
    incidents, cursor = await _find(catalogue, filters.terms, _PAGE, filters.cursor)
    on_top = {incident["id"] for incident in waiting}
    return render(
        request,
        "listing.html",
        filters=filters,
        choices=_CHOICES,
        workers=sum((await roll_call(service.database)).values()),
        counts={status: await catalogue.count(f"status={status}") for status in STATUSES},
        waiting=waiting,
        more_waiting=more_waiting and filters.url(status="waiting"),
        incidents=[incident for incident in incidents if incident["id"] not in on_top],
        older=cursor and filters.url(cursor=cursor),
        base_url=f"{(service.settings.public_url or str(request.base_url)).rstrip('/')}/",
    )


async def _find(
    catalogue: Catalogue, terms: list[str], limit: int, before: str = ""
) -> tuple[list[Incident], str | None]:
    # Terms are tried in order, and nearly every incident has LISTED.
    ids, cursor = await catalogue.search([*terms, LISTED], limit, before or None)
    return await catalogue.get_many(ids, samples=1) if ids else [], cursor
