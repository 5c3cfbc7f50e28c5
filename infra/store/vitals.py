"""What Redis says of itself, for `tocsin doctor`. Nothing here writes."""

from dataclasses import dataclass
from typing import Any

from infra.store.database import Database


@dataclass(frozen=True)
class Vitals:
    # Both are empty where the server will not tell, as managed ones often will not.
    info: dict[str, Any]
    fsync: str
    # The stored format and checkpoint backend; empty until Tocsin's first start.
    meta: dict[str, str]


async def read_vitals(database: Database) -> Vitals:
    meta = await database.execute("HGETALL", database.keys("meta"))
    config = await database.if_allowed("CONFIG GET", "appendfsync")
    return Vitals(
        info=await database.if_allowed("INFO"),
        fsync=config.get("appendfsync", ""),
        meta={name.decode(): value.decode() for name, value in meta.items()},
    )
