"""The statements that have become slow, from pg_stat_statements."""

import time
from typing import Any

import psycopg
from psycopg import sql

from infra.databases.snapshot import SlowStatement

_Row = dict[str, Any]

# Its figures are totals since they were last reset, so only two readings tell what is so now.
# The second is waited for briefly, or for longer when a session or the mean gives reason to.
_STEP, _FEW_STEPS, _MANY_STEPS = 0.2, 1, 8
# A statement is slow from this many milliseconds, and this many times its fastest call.
_SLOW, _SLOWER = 50, 20
# It scans if a call reads this many blocks, and this many for each row that it gives.
_SCAN, _BLOCKS_A_ROW = 1000, 100
_MOST = 3

_SCHEMA = """
SELECT nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace
WHERE extname = 'pg_stat_statements'
"""
_TOTALS = f"""
SELECT queryid, userid, dbid, sum(calls)::float AS calls, sum(total_exec_time) AS time,
  min(min_exec_time) AS fastest, sum(rows)::float AS rows,
  sum(shared_blks_hit + shared_blks_read)::float AS blocks
FROM {{}}.pg_stat_statements(false)
WHERE queryid IS NOT NULL AND calls >= 10
  AND max_exec_time >= greatest({_SLOW}, {_SLOWER} * min_exec_time)
GROUP BY 1, 2, 3
"""
# An idle session still shows its last statement. Before version 14 there is no query_id.
_LATEST = """
SELECT (to_jsonb(a) ->> 'query_id')::bigint AS queryid, state = 'active' AS is_running,
  1000 * extract(epoch FROM CASE WHEN state = 'active' THEN clock_timestamp() ELSE state_change END
    - query_start)::float AS time
FROM pg_stat_activity a WHERE query_start IS NOT NULL AND wait_event_type IS DISTINCT FROM 'Lock'
"""
_TEXT = """
SELECT query, pg_get_userbyid(userid) AS "user",
  (SELECT datname FROM pg_database WHERE oid = dbid) AS database
FROM {}.pg_stat_statements WHERE queryid = %s AND userid = %s AND dbid = %s LIMIT 1
"""


def slow_statements(connection: psycopg.Connection[_Row], seconds: float) -> list[SlowStatement]:
    """Empty without the extension, or before version 13. It watches for up to so many seconds."""
    if not (found := connection.execute(_SCHEMA).fetchone()):
        return []
    try:
        with connection.transaction():
            return _slow(connection, sql.Identifier(found["nspname"]), int(seconds / _STEP))
    except psycopg.Error:
        if connection.broken:
            raise
        # It is too old, not ours to read, or not in shared_preload_libraries.
        return []


def _slow(
    connection: psycopg.Connection[_Row], schema: sql.Identifier, most_steps: int
) -> list[SlowStatement]:
    def totals() -> dict[tuple[int, int, int], _Row]:
        rows = connection.execute(sql.SQL(_TOTALS).format(schema))
        return {(row["queryid"], row["userid"], row["dbid"]): row for row in rows}

    if not (before := totals()):
        return []
    latest = connection.execute(_LATEST).fetchall()
    slow: dict[tuple[int, int, int], _Row] = {}
    has_reason = False
    for key, row in before.items():
        own = [s for s in latest if s["queryid"] == key[0] and _is_slow(s["time"], row)]
        has_reason |= bool(own) or _is_slow(row["time"] / row["calls"], row)
        # These may not end while they are watched, or be cancelled and never counted.
        running = [one["time"] for one in own if one["is_running"] and one["time"] >= 1000]
        if len(running) > 1 and min(running) >= 2 * row["time"] / row["calls"]:
            slow[key] = {"now": max(running) / 1000}
    for _ in range(min(most_steps, 0 if slow else _MANY_STEPS if has_reason else _FEW_STEPS)):
        time.sleep(_STEP)
        now = totals()
        slow = {k: call for k in now.keys() & before.keys() if (call := _scan(before[k], now[k]))}
        if slow:
            break
    found = []
    for key in sorted(slow, key=lambda key: -slow[key]["now"])[:_MOST]:
        if named := connection.execute(sql.SQL(_TEXT).format(schema), key).fetchone():
            named = {name: value or "" for name, value in named.items()}
            found.append(SlowStatement(**named, **slow[key], fastest=before[key]["fastest"] / 1000))
    return found


def _is_slow(millis: float, totals: _Row) -> bool:
    return bool(millis >= max(_SLOW, _SLOWER * totals["fastest"]))


def _scan(before: _Row, now: _Row) -> _Row | None:
    """What each call between two readings took, if they were slow and read a whole table."""
    if (calls := now["calls"] - before["calls"]) <= 0:
        return None
    millis, blocks, rows = ((now[n] - before[n]) / calls for n in ("time", "blocks", "rows"))
    if not _is_slow(millis, before) or blocks < max(_SCAN, _BLOCKS_A_ROW * rows):
        return None
    return {"now": millis / 1000, "blocks": round(blocks), "rows": round(rows)}
