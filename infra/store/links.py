"""Links between incidents that are open together and share a suspect.

suspected:<suspect>   zset   incident id -> when it named that suspect; expires
"""

from domain.clock import millis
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
