"""Bodies that could not be read, kept for an operator to look at.

rejects   list   the latest as JSON, newest first; expires a week after the last
"""

from typing import cast

import orjson
from typing_extensions import TypedDict

from infra.store.database import Database

_KEPT_SECONDS = 7 * 86400


class Reject(TypedDict):
    at: str
    source: str
    reason: str
    content_type: str
    user_agent: str
    # The start of the body, with secrets masked. Empty if it was refused before it was read.
    body: str
    body_bytes: int


async def keep_reject(database: Database, reject: Reject, most: int) -> None:
    key = database.keys("rejects")
    await database.pipeline(
        [
            ("LPUSH", key, orjson.dumps(reject)),
            ("LTRIM", key, 0, most - 1),
            ("EXPIRE", key, _KEPT_SECONDS),
        ],
        atomic=True,
    )


async def recent_rejects(database: Database) -> list[Reject]:
    entries = await database.execute("LRANGE", database.keys("rejects"), 0, -1)
    return [cast(Reject, orjson.loads(entry)) for entry in entries]
