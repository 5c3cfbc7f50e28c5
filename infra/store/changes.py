"""Recent changes to services.

changes:<service>   zset   a change as JSON -> when it happened; `changes:` has those of no service
"""

from collections.abc import Sequence

import orjson

from domain.changes import Change
from domain.clock import millis, millis_of_stamp
from infra.store.database import Database

_MOST_PER_SERVICE = 2000
_MOST_READ = 500


def _key(database: Database, service: str | None) -> str:
    return database.keys("changes", (service or "").casefold())


async def record(database: Database, change: Change, keep: float) -> None:
    """Store a change for `keep` seconds, masked. A repeat adds nothing."""
    await database.call(
        "change",
        orjson.dumps(database.settings.alert_mask(change)),
        key=_key(database, change["service"]),
        at=millis_of_stamp(change["at"]),
        keep=millis(keep),
        most=_MOST_PER_SERVICE,
    )


async def between(
    database: Database, services: Sequence[str], start: float, end: float
) -> list[Change]:
    """The changes to these services, and those that name none, latest first."""
    bounds = (millis(end), millis(start), "LIMIT", 0, _MOST_READ)
    replies = await database.execute_all(
        [("ZREVRANGEBYSCORE", _key(database, service), *bounds) for service in (*services, None)]
    )
    changes: list[Change] = [orjson.loads(stored) for reply in replies for stored in reply]
    # A sender that repeats an id without a time leaves several copies. The first has the time.
    changes.sort(key=lambda change: change["at"], reverse=True)
    distinct = {(change["service"], change["id"]): change for change in changes}
    return sorted(distinct.values(), key=lambda change: change["at"], reverse=True)
