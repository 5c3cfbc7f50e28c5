"""Things that happen later. Each kind is a script, `lua/timer_<kind>.lua`, that fires once."""

from dataclasses import dataclass

from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import INCIDENT_PARTS
from infra.store.lifetimes import lifetimes


@dataclass(frozen=True)
class Fired:
    incident_id: str
    # When checkpoints were dropped: the last fence under which they were written.
    dropped_up_to: int | None


async def fire_timers(database: Database, settings: Settings, most: int) -> list[Fired]:
    fired = []
    for timer in map(bytes.decode, await database.call("timers", most=most)):
        kind, incident_id, detail = timer.split("|", 2)
        fence = await database.call(
            f"timer_{kind}",
            timer=timer,
            id=incident_id,
            detail=detail,
            parts=INCIDENT_PARTS,
            **lifetimes(settings),
        )
        fired.append(Fired(incident_id, fence))
    return fired
