"""Links between incidents that are open together and share a suspect, or a whole diagnosis.

diagnosed:<digest>    string the incident that leads the outage with that diagnosis; expires
suspected:<digest>    zset   incident id -> when it named that suspect; expires
"""

from domain.clock import millis
from infra.settings import Settings
from infra.store.lifetimes import lifetimes
from infra.store.run import Run

# Linking every pair of a storm's incidents would take memory by the square.
_MOST_LINKS = 20
_KEEP_MILLIS = 7 * 86_400_000


async def link(run: Run, suspect: str, stale_after: float) -> list[str]:
    """Name the incident's suspect, and link it to the open incidents that did so too."""
    others = await run.call(
        "link",
        suspect=suspect,
        stale_after=millis(stale_after),
        most=_MOST_LINKS,
        keep=_KEEP_MILLIS,
    )
    return [other.decode() for other in others]


async def join_outage(run: Run, settings: Settings, diagnosis: str | None) -> str | None:
    """Leave any other outage. Returns the incident that leads this one, unless that is itself."""
    leader = await run.call("outage_join", diagnosis=diagnosis, **lifetimes(settings))
    return leader.decode() if leader else None
