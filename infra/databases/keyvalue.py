"""The memory, persistence, clients and replication of Redis or Valkey."""

import time

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from infra.databases.snapshot import (
    MOST_SESSIONS,
    ConnectionLimit,
    Memory,
    Replication,
    Session,
    Snapshot,
)
from infra.settings.databases import DatabaseSettings

_SAVES = {
    "rdb_last_bgsave_status": "its last snapshot (BGSAVE) failed",
    "aof_last_write_status": "its last write to the append-only file failed",
    "aof_last_bgrewrite_status": "its last rewrite of the append-only file failed",
}


def read(settings: DatabaseSettings, password: str | None) -> Snapshot:
    """Blocks."""
    snapshot = Snapshot(engine="redis", at=time.time())
    url = settings.url.get_secret_value()
    files = {"ca_certs": settings.ca_file, "certfile": settings.cert_file}
    files["keyfile"] = settings.key_file
    tls = {f"ssl_{name}": str(file) for name, file in files.items() if file}
    try:
        with redis.Redis.from_url(
            url.replace("redis://", "rediss://", 1) if tls else url,
            password=password,
            protocol=2,
            socket_timeout=settings.timeout,
            socket_connect_timeout=settings.timeout,
            retry=Retry(NoBackoff(), 0),
            **tls,
        ) as client:
            _fill(snapshot, client)
    except redis.RedisError as error:
        snapshot.failure, snapshot.error = "other", str(error)
        if "max number of clients" in snapshot.error:
            snapshot.failure = "full"
        elif isinstance(error.__context__, ConnectionRefusedError):
            snapshot.failure, snapshot.error = "refused", "Connection refused"
    return snapshot


def _fill(snapshot: Snapshot, client: redis.Redis) -> None:
    info = client.info()

    def errors(name: str) -> int:
        return int(info.get(f"errorstat_{name}", {}).get("count", 0))

    snapshot.memory = Memory(
        used=info["used_memory"] - info.get("mem_not_counted_for_evict", 0),
        most=info.get("maxmemory", 0),
        policy=info.get("maxmemory_policy", ""),
        evicted=info.get("evicted_keys", 0),
        refused=errors("OOM"),
    )
    snapshot.unsaved = " and ".join(told for key, told in _SAVES.items() if info.get(key) == "err")
    snapshot.stops_writes = bool(snapshot.unsaved and errors("MISCONF"))
    if info["role"] == "slave":
        snapshot.is_replica = True
        snapshot.read_only = "it is a replica" if info.get("slave_read_only") else ""
        is_linked = info.get("master_link_status") == "up"
        snapshot.replication = [
            Replication(stopped="" if is_linked else "its primary's link is down")
        ]
    used = info["connected_clients"] - 1
    if most := info.get("maxclients"):
        snapshot.limits = [ConnectionLimit(setting="maxclients", most=most, used=used)]
    # CLIENT LIST holds the server up for as long as the list is.
    if used <= 2 * MOST_SESSIONS:
        try:
            clients = client.client_list()
        except redis.ResponseError:
            snapshot.hidden = ["its clients (allow CLIENT LIST)"]
        else:
            others = [one for one in clients if one.get("cmd") not in ("client|list", "client")]
            snapshot.sessions = [_session(one) for one in others[:MOST_SESSIONS]]


def _session(client: dict[str, str]) -> Session:
    return Session(
        id=int(client["id"]),
        user="" if client.get("user") == "default" else client.get("user", ""),
        application=client.get("name", ""),
        host=client["addr"].rpartition(":")[0],
        state="idle" if int(client["idle"]) else "active",
        state_age=int(client["idle"]),
    )
