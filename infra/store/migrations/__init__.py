"""Brings an incident of an older format to the present one, when it is first read or claimed.

No other module knows what an older format held. To change what is stored, add to the migration of
the format that is not yet released; or else raise `keys.FORMAT`, and list a new one in `rewriting`.
"""

from collections.abc import Iterable, Sequence

from infra.store.database import Database
from infra.store.keys import FORMAT


def is_outdated(fields: Sequence[bytes]) -> bool:
    """Of an incident's hash, as a script returns it."""
    stored = dict(zip(fields[::2], fields[1::2], strict=True))
    return int(stored.get(b"format", FORMAT)) < FORMAT


async def migrate(database: Database, ids: Iterable[str]) -> None:
    """Any number of processes may do this at once."""
    from infra.store.migrations.rewriting import rewrite  # slow to import, and seldom needed

    for incident_id in ids:
        await rewrite(database, incident_id)
