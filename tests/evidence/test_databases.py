"""Snapshots of real servers, with the rights and settings that people have."""

import threading
from contextlib import ExitStack

import psycopg
import pytest

from evidence.databases.findings import Seen, evidence_of
from infra.databases import postgres
from infra.databases.snapshot import ConnectionLimit, Session, Snapshot
from infra.settings import settings_from
from tests.evidence.support import gather, subject
from testsupport.mariadb import connect, mariadb_server, mysql_server
from testsupport.postgres import postgres_server
from testsupport.waiting import missing, wait_for


@pytest.mark.parametrize("server", [mysql_server, mariadb_server])
async def test_a_row_lock_with_only_process_granted_and_another_zone(server):
    with server("--default-time-zone=+09:00") as port, ExitStack() as stack:
        holder, waiter = (stack.enter_context(connect(port)).cursor() for _ in range(2))
        for sql in (
            *("CREATE DATABASE shop", "CREATE TABLE shop.t (id INT PRIMARY KEY)"),
            *("INSERT INTO shop.t VALUES (1)", "CREATE USER t@localhost"),
            *("GRANT PROCESS ON *.* TO t@localhost", "BEGIN", "UPDATE shop.t SET id = 2"),
        ):
            holder.execute(sql)
        waiting = threading.Thread(target=waiter.execute, args=["UPDATE shop.t SET id = 3"])
        waiting.start()
        stack.callback(waiting.join)
        stack.callback(holder.execute, "ROLLBACK")
        waited = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'UPD%' AND time > 3"
        wait_for(lambda: holder.execute(waited), "a long wait")

        own = {"url": f"mysql://t@127.0.0.1:{port}", "timeout": 60}
        about = subject({"service": "db"}) | {"title": "Too many locks"}
        findings, _ = await gather({"databases": {"db": own}}, about)

    assert list(findings) == ["databases:db-lock"]
    assert "waits for a row lock" in findings["databases:db-lock"]["summary"]
    assert " h" not in findings["databases:db-lock"]["summary"].replace(" held", "")


def test_a_refused_query_costs_only_its_own_part():
    with postgres_server() as url:
        if not url:
            missing("apt-get install postgresql")
        with psycopg.connect(f"{url}/postgres", autocommit=True) as admin:
            admin.execute("CREATE ROLE reader LOGIN IN ROLE pg_monitor")
            admin.execute("REVOKE ALL ON FUNCTION pg_current_wal_lsn FROM PUBLIC")
            own = {"url": f"{url.replace('tocsin@', 'reader@')}/postgres", "timeout": 60}
            snapshot = postgres.read(
                settings_from({"databases": {"db": own}}).databases["db"], None
            )

    assert (snapshot.failure, [one.user for one in snapshot.sessions]) == (None, ["tocsin"])
    assert snapshot.hidden == ["replication (permission denied for function pg_current_wal_lsn)"]


async def test_a_dropped_index_and_a_job_that_holds_a_pool_are_named():
    with (
        postgres_server("-c shared_preload_libraries=pg_stat_statements") as url,
        ExitStack() as stack,
    ):
        if not url:
            missing("apt-get install postgresql")
        db = stack.enter_context(psycopg.connect(f"{url}/postgres", autocommit=True))
        db.execute("CREATE EXTENSION pg_stat_statements; CREATE ROLE shop LOGIN")
        db.execute("SET max_parallel_workers_per_gather = 0")
        db.execute(
            "CREATE TABLE t AS SELECT repeat(n::text, 40) a FROM generate_series(1, 70000) n"
        )
        db.execute("CREATE INDEX i ON t (md5(md5(a))); ANALYZE t")
        jobs = url.replace("tocsin@", "shop@") + "/postgres?application_name=nightly"
        for _ in range(2):
            stack.enter_context(psycopg.connect(jobs)).execute("SELECT 1")
        look_up = "SELECT * FROM t WHERE md5(md5(a)) = 'secret'"
        for _ in range(2000):
            db.execute(look_up)
        values = {
            "databases": {"db": {"url": f"{url}/postgres", "timeout": 60}},
            "services": {"calls": {"shop": ["pgbouncer"], "pgbouncer": ["db"]}},
        }
        well, _ = await gather(values, subject({"service": "shop"}))

        def keep_asking():
            while not stopped.is_set():
                db.execute(look_up)

        db.execute("DROP INDEX i")
        held = "SELECT count(*) FROM pg_stat_activity WHERE xact_start < now() - interval '3 s'"
        wait_for(lambda: db.execute(look_up) and db.execute(held).fetchone() == (2,), "the jobs")
        stopped, asking = threading.Event(), threading.Thread(target=keep_asking)
        asking.start()
        stack.callback(asking.join)
        stack.callback(stopped.set)
        findings, _ = await gather(values, subject({"service": "shop"}))

    assert "databases:db-statement" not in well
    assert "FROM t WHERE md5(md5(a))" in findings["databases:db-statement"]["summary"]
    assert "secret" not in str(findings)
    pool = findings["databases:db-pool"]
    assert pool["summary"].startswith("nightly holds 2 of the 2 connections that pgbouncer has")
    assert (pool["claim"]["component"], pool["claim"]["strength"]) == ("pgbouncer", "likely")


@pytest.mark.parametrize(("used", "strength"), [(2, "weak"), (9990, "proved")])
def test_connections_far_below_their_limit_are_no_fault(used, strength):
    limit = ConnectionLimit(setting="maxclients", most=10_000, used=used)
    seen = Seen(snapshot=Snapshot(engine="redis", at=0, limits=[limit]), is_alerted=True)

    [found] = evidence_of("redis", seen, subject({"alertname": "RedisConnections"}))["findings"]

    assert found["claim"]["strength"] == strength


def held(holder, client, waiters, age=200, wait=190):
    session = Session(id=holder, application="job", state="idle in transaction", state_age=age)
    waiting = {"application": client, "state_age": wait, "waits_for": "t", "blocked_by": [holder]}
    return [session, *(Session(id=holder + 1 + n, **waiting) for n in range(waiters))]


def faults_of_web(**state):
    seen = Seen(
        snapshot=Snapshot(engine="postgres", at=1000, **state), services=["web"], callers=["web"]
    )
    findings = evidence_of("db", seen, subject({"service": "web"}))["findings"]
    assert "no blocked session" not in str(findings)
    return [one["summary"] for one in findings if one["kind"] == "fault"]


def test_one_brief_wait_behind_a_young_transaction_is_no_fault():
    assert not faults_of_web(sessions=held(1, "web", 1, age=5, wait=0.1))
    assert faults_of_web(sessions=held(1, "web", 1, wait=0.1))


def test_another_clients_longer_queue_or_fuller_limit_hides_none_of_the_services():
    limits = [
        ConnectionLimit(setting="role hr", most=5, used=5, user="hr"),
        ConnectionLimit(setting="max_connections", most=100, used=98),
    ]

    lock, full = faults_of_web(sessions=held(1, "hr", 8) + held(50, "web", 4), limits=limits)

    assert "4 sessions of web" in lock
    assert "max_connections" in full
