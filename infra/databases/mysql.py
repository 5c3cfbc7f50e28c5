"""The sessions, locks and replication of MySQL or MariaDB."""

import ssl
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

import pymysql
from pymysql.constants import ER
from pymysql.cursors import DictCursor

from infra.databases.snapshot import MOST_SESSIONS, ConnectionLimit, Replication, Session, Snapshot
from infra.settings.databases import DatabaseSettings

Rows = list[dict[str, Any]]

_SESSIONS = f"""
SELECT id AS id, user AS user, host AS host, db AS db, command AS command, time AS time,
  state AS state, left(info, 4000) AS info
FROM information_schema.processlist
WHERE id <> connection_id() AND command <> 'Daemon' AND user <> 'system user' LIMIT {MOST_SESSIONS}
"""
_TRANSACTIONS = """
SELECT trx_mysql_thread_id AS id, timestampdiff(SECOND, trx_started, now()) AS age,
  trx_state = 'LOCK WAIT' AS waits
FROM information_schema.innodb_trx
"""
_ROW_WAITS = """
SELECT r.trx_mysql_thread_id AS waiter, b.trx_mysql_thread_id AS holder, 'a row lock' AS what
FROM {waits} w JOIN information_schema.innodb_trx r ON r.trx_id = w.requesting_{key}
  JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_{key} LIMIT 20000
"""
_MYSQL_WAITS = {"waits": "performance_schema.data_lock_waits", "key": "engine_transaction_id"}
_MARIADB_WAITS = {"waits": "information_schema.innodb_lock_waits", "key": "trx_id"}
_TABLE_WAITS = """
SELECT r.processlist_id AS waiter, b.processlist_id AS holder, w.object_name AS what
FROM performance_schema.metadata_locks w JOIN performance_schema.metadata_locks g
    ON g.object_type = w.object_type AND g.object_schema <=> w.object_schema
    AND g.object_name <=> w.object_name AND g.owner_thread_id <> w.owner_thread_id
  JOIN performance_schema.threads r ON r.thread_id = w.owner_thread_id
  JOIN performance_schema.threads b ON b.thread_id = g.owner_thread_id
WHERE w.lock_status = 'PENDING' AND g.lock_status = 'GRANTED' LIMIT 20000
"""
_SERVER = "SELECT @@max_connections AS most, @@read_only AS read_only, version() AS version"
_NOT_ALLOWED = (ER.SPECIFIC_ACCESS_DENIED_ERROR, ER.TABLEACCESS_DENIED_ERROR)


def read(settings: DatabaseSettings, password: str | None, tls: ssl.SSLContext | None) -> Snapshot:
    """Blocks."""
    snapshot = Snapshot(engine="mysql", at=time.time())
    url = urlsplit(settings.url.get_secret_value())
    try:
        with pymysql.connect(
            host=url.hostname,
            port=url.port or 3306,
            user=unquote(url.username or ""),
            password=(password or unquote(url.password or "")).encode(),
            ssl=tls,
            connect_timeout=settings.timeout,
            read_timeout=settings.timeout,
            write_timeout=settings.timeout,
            program_name="tocsin",
            autocommit=True,
            init_command="SET SESSION TRANSACTION READ ONLY",
            cursorclass=DictCursor,
        ) as connection:
            _fill(snapshot, connection.cursor())
    except pymysql.Error as error:
        snapshot.failure, snapshot.error = "other", str(error.args[-1])
        if error.args[0] == ER.CON_COUNT_ERROR:
            snapshot.failure = "full"
        elif isinstance(getattr(error, "original_exception", None), ConnectionRefusedError):
            snapshot.failure, snapshot.error = "refused", "Connection refused"
    return snapshot


def _fill(snapshot: Snapshot, cursor: DictCursor) -> None:
    def rows(sql: str, needs: str = "") -> Rows:
        try:
            cursor.execute(sql)
        except pymysql.Error as error:
            # From 2000 on they are the client's own, and the connection is gone.
            if not needs or not 0 < error.args[0] < 2000:
                raise
            if error.args[0] not in _NOT_ALLOWED:
                needs = f"{needs.partition(' (')[0]} (error {error.args[0]})"
            snapshot.hidden = list(dict.fromkeys([*snapshot.hidden, needs]))
            return []
        return list(cursor.fetchall())

    # trx_started is in the system's zone, whatever that of the session.
    rows("SET time_zone = 'SYSTEM'")
    [server] = rows(_SERVER)
    snapshot.sessions = _sessions(rows, is_mariadb="MariaDB" in server["version"])
    used = int(rows("SHOW GLOBAL STATUS LIKE 'Threads_connected'")[0]["Value"]) - 1
    snapshot.limits = [ConnectionLimit(setting="max_connections", most=server["most"], used=used)]
    snapshot.read_only = "" if server["read_only"] in (0, "OFF") else "read_only is on"
    is_old = server["version"].startswith("5.")
    status = f"SHOW {'SLAVE' if is_old else 'REPLICA'} STATUS"
    for row in rows(status, "replication (GRANT REPLICATION CLIENT; on MariaDB, REPLICA MONITOR)"):
        snapshot.is_replica = True
        snapshot.replication.append(_replication(row))


def _sessions(rows: Callable[[str, str], Rows], *, is_mariadb: bool) -> list[Session]:
    others = "other users' sessions (GRANT PROCESS)"
    transactions = rows(_TRANSACTIONS, others)
    ages = {row["id"]: row["age"] for row in transactions}
    locked_out = {row["id"] for row in transactions if row["waits"]}
    sessions = {}
    for row in rows(_SESSIONS, others):
        idle = "idle in transaction" if row["id"] in ages else "idle"
        waiting = (row["state"] or "").partition("Waiting for ")[2]
        waiting = "row lock" if row["id"] in locked_out else waiting
        sessions[row["id"]] = Session(
            id=row["id"],
            user=row["user"],
            host=row["host"].rpartition(":")[0] or row["host"],
            database=row["db"] or "",
            state=idle if row["command"] == "Sleep" else "active",
            transaction_age=ages.get(row["id"]),
            state_age=row["time"],
            query=row["info"] or "",
            waits_for=f"a {waiting}" if waiting.endswith(" lock") else "",
        )
    holders = "who holds locks (GRANT SELECT ON performance_schema.*)"
    row_waits = _ROW_WAITS.format_map(_MARIADB_WAITS if is_mariadb else _MYSQL_WAITS)
    waits = rows(row_waits, others if is_mariadb else holders)
    if any(session.waits_for for session in sessions.values()):
        waits += rows(_TABLE_WAITS, holders)
    for wait in waits:
        if (session := sessions.get(wait["waiter"])) and wait["holder"]:
            session.waits_for = wait["what"] or session.waits_for
            session.blocked_by.append(wait["holder"])
    return list(sessions.values())


def _replication(row: dict[str, Any]) -> Replication:
    row = {k.replace("Slave", "Replica").replace("Master", "Source"): v for k, v in row.items()}
    # The error's text would quote the statement that failed.
    errors = {thread: row[f"Last_{thread}_Errno"] for thread in ("IO", "SQL")}
    stopped = [
        f"its {thread} thread is not running" + (f" (error {number})" if number else "")
        for thread, number in errors.items()
        if row[f"Replica_{thread}_Running"] != "Yes"
    ]
    return Replication(lag=row["Seconds_Behind_Source"], stopped=" and ".join(stopped))
