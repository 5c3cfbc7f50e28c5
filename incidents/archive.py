"""Goes through the stored incidents, a few at a time."""

from collections.abc import AsyncIterator, Sequence

from domain.clock import millis_of_stamp
from domain.incidents import Incident
from infra.store.incident_reader import IncidentReader
from infra.store.terms import LISTED

_PAGE = 100
# Incidents are ordered by ids, which follow the clocks of the API's machines.
_CLOCK_SKEW = 300


async def stored_incidents(
    reader: IncidentReader,
    terms: Sequence[str] = (),
    since: float | None = None,
    until: float | None = None,
) -> AsyncIterator[Incident]:
    """Those with all the terms that were opened in the period, newest first."""
    cursor = None
    while True:
        ids, cursor = await reader.search([*terms, LISTED], _PAGE, cursor)
        for incident in await reader.get_many(ids) if ids else ():
            opened = millis_of_stamp(incident["created_at"]) / 1000
            if since is not None and opened < since - _CLOCK_SKEW:
                return
            if (since is None or opened >= since) and (until is None or opened < until):
                yield incident
        if cursor is None:
            return
