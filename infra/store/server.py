"""Checks that the Redis server and the data in it suit this release."""

from importlib.util import find_spec
from typing import Literal

from domain.errors import BadSettings, IncompatibleStore
from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import FORMAT

Backend = Literal["modules", "core"]


async def settle_backend(database: Database, settings: Settings) -> Backend:
    """The checkpoint backend. The first start records it, so that no thread is ever stranded."""
    await _check_version(database)
    wanted = settings.checkpoints.backend
    obstacle = await modules_obstacle(database)
    if wanted == "modules" and obstacle:
        raise BadSettings(f'checkpoints.backend is "modules", but {obstacle}; use "auto" or "core"')
    first_choice = "core" if wanted == "core" or obstacle else "modules"
    stored = await database.call("settle_format", format=FORMAT, backend=first_choice)
    backend: Backend = stored.decode()
    if wanted not in ("auto", backend):
        raise BadSettings(
            f'checkpoints.backend is "{wanted}", but this Redis holds "{backend}" checkpoints; '
            'use "auto", or another store.prefix to start afresh'
        )
    if backend == "modules" and obstacle:
        raise IncompatibleStore(f'this Redis holds "modules" checkpoints, but {obstacle}')
    return backend


async def modules_obstacle(database: Database) -> str | None:
    """Why langgraph-checkpoint-redis cannot run here, if it cannot."""
    # Managed services often forbid MODULE LIST. Valkey's search module, which will not do,
    # lacks FT.TAGVALS.
    needed = ("JSON.SET", "FT.SEARCH", "FT.TAGVALS")
    if await database.call("has_commands", commands=needed) == 0:
        return "the server lacks the JSON and Search modules"
    if database.address.db != 0:
        return "search indexes work only in database 0"
    if find_spec("redisvl") is None:
        return "langgraph-checkpoint-redis is not installed: it needs Python 3.14 or older"
    return None


async def _check_version(database: Database) -> None:
    if not (server := await database.if_allowed("INFO", "server")):
        return
    version = str(server["redis_version"])
    if int(version.split(".")[0]) < 7:
        raise IncompatibleStore(
            f"Redis at {database.address} is version {version}; Tocsin needs 7 or newer"
        )
    if server.get("redis_mode", server.get("server_mode")) == "cluster":
        raise IncompatibleStore("Redis Cluster is not supported; use one primary, or Sentinel")
