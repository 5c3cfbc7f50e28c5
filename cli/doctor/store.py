"""Redis, and the workers that are subscribed to it."""

from evidence.checks import CheckResult, guarded
from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import FORMAT
from infra.store.presence import roll_call
from infra.store.server import modules_obstacle
from infra.store.vitals import Vitals, read_vitals

_START = "Run `tocsin up`, which starts a Redis of its own, or set redis_url."
_CONNECT = (
    "Check redis_url (or TOCSIN_REDIS_URL): its host, port and password, and that Redis runs."
)
_DURABLE = "In redis.conf set `appendonly yes` and `appendfsync always`."


async def check_store(settings: Settings) -> list[CheckResult]:
    if settings.redis_url is None:
        detail = "none is configured, and no `tocsin up` is running in this folder"
        return [CheckResult("redis", "fail", detail, _START)]
    database = Database(settings)
    try:
        return await guarded("redis", _check(database, settings), _CONNECT)
    finally:
        await database.aclose()


async def _check(database: Database, settings: Settings) -> list[CheckResult]:
    vitals = await read_vitals(database)
    server = _server(vitals, str(database.address))
    if server.status == "fail":
        return [server]
    own = [_persistence(vitals), _memory(vitals, settings)] if vitals.info else []
    checkpoints = _checkpoints(vitals, settings, await modules_obstacle(database))
    return [server, *own, checkpoints, _workers(await roll_call(database))]


def _server(vitals: Vitals, address: str) -> CheckResult:
    info = vitals.info
    if (stored := int(vitals.meta.get("format", FORMAT))) > FORMAT:
        detail = f"{address} holds data in format {stored}; this release reads {FORMAT} and older"
        return CheckResult("redis", "fail", detail, "Upgrade Tocsin.")
    if not info:
        mend = "Allow INFO, or see for yourself that it is 7 or later, persists and never evicts."
        return CheckResult("redis", "warn", f"{address} answers, but refuses INFO", mend)
    detail = f"version {info['redis_version']} at {address}"
    if int(str(info["redis_version"]).split(".")[0]) < 7:
        return CheckResult("redis", "fail", detail, "Use Redis 7 or later, or Valkey.")
    if info.get("cluster_enabled"):
        return CheckResult(
            "redis", "fail", f"{detail} is a cluster", "Use one primary, or Sentinel."
        )
    if info.get("role") == "slave":
        return CheckResult(
            "redis", "fail", f"{detail} is a replica", "Point redis_url at the primary."
        )
    return CheckResult("redis", "ok", detail)


def _persistence(vitals: Vitals) -> CheckResult:
    name = "redis persistence"
    if not vitals.info.get("aof_enabled"):
        detail = "no append-only file: a restart loses every incident since the last snapshot"
        return CheckResult(name, "warn", detail, _DURABLE)
    if vitals.info.get("aof_last_write_status", "ok") != "ok":
        detail = "the append-only file cannot be written"
        return CheckResult(
            name, "fail", detail, "Free space on Redis's disk; its log has the cause."
        )
    if not vitals.fsync:
        detail = "append-only file on; the server does not tell how often it is synced"
        return CheckResult(name, "warn", detail, "See for yourself that appendfsync is always.")
    if vitals.fsync != "always":
        detail = f"appendfsync {vitals.fsync}: a power cut can lose incidents that were accepted"
        return CheckResult(name, "warn", detail, _DURABLE)
    return CheckResult(name, "ok", "append-only file, synced at every write")


def _memory(vitals: Vitals, settings: Settings) -> CheckResult:
    name, policy = "redis eviction", vitals.info.get("maxmemory_policy", "unknown")
    used, limit = vitals.info.get("used_memory", 0), vitals.info.get("maxmemory", 0)
    usage = f"{used / 1e6:.0f} MB used" + (f" of {limit / 1e6:.0f} MB" if limit else ", no limit")
    if policy != "noeviction":
        detail = f"maxmemory-policy {policy} drops incidents when Redis is full ({usage})"
        mend = "In redis.conf set `maxmemory-policy noeviction`."
        return CheckResult(name, "fail" if limit else "warn", detail, mend)
    if limit and used > settings.store.refuse_above * limit:
        mend = "Raise maxmemory, or shorten the times under [retention]."
        return CheckResult(name, "fail", f"{usage}, so new alerts are refused", mend)
    return CheckResult(name, "ok", f"never evicts; {usage}")


def _checkpoints(vitals: Vitals, settings: Settings, obstacle: str | None) -> CheckResult:
    name, wanted, stored = "checkpoints", settings.checkpoints.backend, vitals.meta.get("backend")
    backend = stored or (wanted if wanted != "auto" else "core" if obstacle else "modules")
    if wanted not in ("auto", backend):
        detail = f'checkpoints.backend is "{wanted}", but this Redis holds "{backend}" checkpoints'
        return CheckResult(name, "fail", detail, 'Set it to "auto", or use another store.prefix.')
    if backend == "modules" and obstacle:
        other = "another store.prefix" if stored else 'checkpoints.backend = "auto"'
        mend = f"Use database 0 of a Redis with the JSON and Search modules, or {other}."
        return CheckResult(name, "fail", f'the backend is "modules", but {obstacle}', mend)
    modules = obstacle or "the JSON and Search modules are loaded"
    return CheckResult(name, "ok", f'backend "{backend}" ({modules})')


def _workers(subscribed: dict[str, bool]) -> CheckResult:
    if live := sum(subscribed.values()):
        return CheckResult("workers", "ok", f"{live} live")
    mend = "Run `tocsin worker` with the same redis_url and store.prefix."
    return CheckResult("workers", "fail", "none is live, so incidents will wait", mend)
