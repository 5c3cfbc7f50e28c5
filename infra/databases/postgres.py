"""PostgreSQL's activity, locks and replication, from its statistics views."""

import math
import re
import time
from typing import Any

import psycopg
from psycopg.rows import dict_row

from infra.databases.postgres_statements import slow_statements
from infra.databases.snapshot import MOST_SESSIONS, ConnectionLimit, Replication, Session, Snapshot
from infra.settings.databases import DatabaseSettings

# pg_blocking_pids takes the lock manager's own locks, so it is asked only of those that wait.
_SESSIONS = f"""
SELECT a.pid AS id, a.usename AS "user", a.application_name AS application,
  host(a.client_addr) AS host, a.datname AS database, replace(a.state, ' (aborted)', '') AS state,
  extract(epoch FROM now() - a.xact_start)::float AS transaction_age,
  extract(epoch FROM now() - a.state_change)::float AS state_age,
  nullif(a.query, '<insufficient privilege>') AS query, w.waits_for,
  CASE WHEN w.pid IS NOT NULL THEN pg_blocking_pids(a.pid) END AS blocked_by
FROM pg_stat_activity a LEFT JOIN (
  SELECT DISTINCT ON (l.pid) l.pid, coalesce(c.relname::text, 'a lock') AS waits_for
  FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  WHERE NOT l.granted
) w USING (pid)
WHERE a.datid IS NOT NULL AND a.pid <> pg_backend_pid()
  AND coalesce(a.backend_type, '') <> 'parallel worker'
LIMIT {MOST_SESSIONS}
"""
_LIMITS = """
WITH a AS (
  SELECT * FROM pg_stat_activity WHERE datid IS NOT NULL AND pid <> pg_backend_pid()
    AND coalesce(backend_type, 'client backend') = 'client backend'
)
SELECT 'max_connections, less those reserved' AS setting,
  current_setting('max_connections')::int
    - current_setting('superuser_reserved_connections')::int
    - coalesce(current_setting('reserved_connections', true)::int, 0) AS most,
  count(*) AS used, NULL::name AS "user", NULL::name AS database FROM a
UNION ALL SELECT 'the CONNECTION LIMIT of role ' || rolname, rolconnlimit, count(*), rolname, NULL
  FROM a JOIN pg_roles r ON r.oid = usesysid WHERE rolconnlimit > 0 GROUP BY rolname, rolconnlimit
UNION ALL SELECT 'the CONNECTION LIMIT of database ' || d.datname, datconnlimit, count(*), NULL,
  d.datname FROM a JOIN pg_database d ON d.oid = datid WHERE datconnlimit > 0
  GROUP BY d.datname, datconnlimit
"""
# Our own role may well be read-only by default, which says nothing of the server.
_SERVER = """
SELECT pg_is_in_recovery() AS is_replica, pg_has_role('pg_read_all_stats', 'USAGE') AS sees_all,
  (SELECT setting = 'on' AND source IN ('configuration file', 'command line', 'database', 'global')
    FROM pg_settings WHERE name = 'default_transaction_read_only') AS read_only
"""
# With nothing left to replay, an old last transaction only means a quiet primary.
_AS_REPLICA = """
SELECT CASE WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() THEN 0
    ELSE extract(epoch FROM now() - pg_last_xact_replay_timestamp())::float END AS lag,
  CASE WHEN pg_is_wal_replay_paused() THEN 'replay is paused'
    WHEN NOT EXISTS (SELECT FROM pg_stat_wal_receiver) THEN 'it is not streaming from its primary'
  END AS stopped
"""
_AS_PRIMARY = """
SELECT concat_ws(' at ', application_name, host(client_addr)) AS replica,
  extract(epoch FROM replay_lag)::float AS lag, NULL AS stopped FROM pg_stat_replication
UNION ALL SELECT 'slot ' || slot_name, NULL, 'it is inactive, and holds back '
    || pg_size_pretty(pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn)) || ' of WAL'
  FROM pg_replication_slots WHERE NOT active AND restart_lsn IS NOT NULL
"""
# libpq gives no SQLSTATE for a connection that fails.
_FULL = re.compile(r'too many clients|connection slots are reserved|connections for database "')
_REFUSED = re.compile(r"Connection refused|system is (shutting down|starting up|in recovery mode)")


def read(settings: DatabaseSettings, password: str | None) -> Snapshot:
    """Blocks."""
    snapshot = Snapshot(engine="postgres", at=time.time())
    files = {"sslrootcert": settings.ca_file, "sslcert": settings.cert_file}
    files["sslkey"] = settings.key_file or settings.cert_file
    options: dict[str, Any] = {name: str(file) for name, file in files.items() if file}
    options |= {"sslmode": "verify-full"} if settings.ca_file else {}
    try:
        with psycopg.connect(
            settings.url.get_secret_value(),
            password=password,
            connect_timeout=math.ceil(settings.timeout),
            tcp_user_timeout=math.ceil(settings.timeout * 1000),
            application_name="tocsin",
            client_encoding="utf8",
            row_factory=dict_row,
            **options,
        ) as connection:
            connection.read_only = True
            # LOCAL, or behind a pooler it would stay on for the next client.
            connection.execute(
                f"SET LOCAL statement_timeout = {math.ceil(settings.timeout * 1000)}"
            )
            _fill(snapshot, connection)
            snapshot.statements = slow_statements(connection, settings.timeout / 3)
    except psycopg.ProgrammingError as error:
        # Without a state, it is libpq's remark on the URL, and repeats it.
        snapshot.failure = "other"
        snapshot.error = error.diag.message_primary or "its url is malformed"
    except psycopg.Error as error:
        snapshot.error = str(error).partition("\n")[0].rpartition("failed: ")[2]
        is_full, is_refused = _FULL.search(snapshot.error), _REFUSED.search(snapshot.error)
        snapshot.failure = "full" if is_full else "refused" if is_refused else "other"
    return snapshot


def _fill(snapshot: Snapshot, connection: psycopg.Connection[dict[str, Any]]) -> None:
    def rows(sql: str, part: str = "") -> list[dict[str, Any]]:
        """A named part may be refused, as Aurora's readers refuse the WAL functions."""
        try:
            with connection.transaction():
                found = connection.execute(sql.encode()).fetchall()
        except psycopg.Error as error:
            if not part or connection.broken:
                raise
            snapshot.hidden.append(f"{part} ({error.diag.message_primary})")
            return []
        return [{name: value for name, value in row.items() if value is not None} for row in found]

    [server] = rows(_SERVER)
    snapshot.sessions = [Session(**row) for row in rows(_SESSIONS)]
    snapshot.limits = [ConnectionLimit(**row) for row in rows(_LIMITS, "its limits")]
    snapshot.is_replica = server["is_replica"]
    replication = rows(_AS_REPLICA if snapshot.is_replica else _AS_PRIMARY, "replication")
    snapshot.replication = [Replication(**row) for row in replication]
    if snapshot.is_replica:
        snapshot.read_only = "it is a standby"
    elif server["read_only"]:
        snapshot.read_only = "default_transaction_read_only is on"
    if not server["sees_all"]:
        snapshot.hidden.append("other roles' queries and transactions (GRANT pg_monitor)")
