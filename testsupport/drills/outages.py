"""What is broken, and what an engineer would find."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import psycopg

from testsupport.drills.site import Site
from testsupport.waiting import wait_for

BYSTANDER = "mailer"


@dataclass(frozen=True)
class Drill:
    name: str
    alert: str
    job: str
    # None where there is nothing to find.
    component: str | None = None
    kind: str | None = None
    # What the summary must hold.
    facts: tuple[str, ...] = ()


def drills():
    expiry = f"{datetime.now(UTC) + timedelta(3):%Y-%m-%d}"
    errors, slow = "HighErrorRate", "HighLatency"
    return [
        Drill("a crash at start", "TargetDown", "billing", "billing", "crash", ("DEPLOY_ENV",)),
        Drill("Redis is stopped", "RedisDown", "redis-exporter", "redis", "down", ("SIGTERM",)),
        Drill("its client fails", errors, "cart", "redis", "down", ("SIGTERM",)),
        Drill("a bad deploy", errors, "pricing", "pricing", "errors", ("KeyError: 'GBP'", "v1.42")),
        Drill("a disk fills", "HostDiskWillFill", "node-exporter", "db-host", "disk_full",
              ("/var/lib/data", "Mi left", "full in")),
        Drill("a certificate expires", "CertificateExpiresSoon", "blackbox-exporter", "storefront",
              "certificate", (expiry,)),
        Drill("a lock", slow, "orders", "orders-db", "lock", ("migrate", "ALTER TABLE")),
        Drill("connections run out", errors, "accounts", "accounts-db", "connections",
              ("reports", "idle")),
        Drill("an SLO burns", "ErrorBudgetBurn", "search", "search", "errors", ("/suggest",)),
        Drill("writes are refused", errors, "ledger", "ledger-db", "read_only", ("read-only",)),
        Drill("a cache is full", errors, "feed", "cache", "memory", ("maxmemory",)),
        Drill("a dependency is killed", errors, "web", "catalog", "down", ("refused",)),
        Drill("a dependency is slow", slow, "checkout", "payments", "slow", ("payments",)),
        Drill("a long queue", "QueueIsLong", "archiver"),
        Drill("a quiet night", "TrafficIsLow", "docs"),
        Drill("too tight a limit", "LatencyObjectiveMissed", "profile"),
    ]  # fmt: skip


def cause_them_all(site):
    site.behave(BYSTANDER, fails=0.95, delay=1)
    site.processes["billing"].kill()
    site.launch("billing", {})
    site.redis["redis"].process.terminate()
    site.tocsin.post("/v1/changes", service="pricing", kind="deploy", summary="v1.42")
    site.behave("pricing", currencies=["EUR", "USD", "GBP"])
    threading.Thread(target=_fill_the_disk, args=(site,), daemon=True).start()
    site.serve_certificate(days=3)
    site.migration = site.sql(
        "orders-db", "ALTER TABLE items ADD note text", "migrate", autocommit=False
    )
    site.behave("search", fails_silently=["/suggest"])
    site.sql("ledger-db", "ALTER SYSTEM SET default_transaction_read_only = on")
    site.sql("ledger-db", "SELECT pg_reload_conf()")
    cache = site.redis["cache"].client
    cache.set("catalogue", "x" * 5_000_000)
    cache.config_set("maxmemory", 4_000_000)
    site.processes["catalog"].kill()
    site.behave("payments", delay=1.6)
    site.behave("archiver", queued=500)
    _hold_connections(site)


def mend_some(site):
    """Returns the outcome that each alert, by its name and job, should then have."""
    site.behave("pricing", currencies=["EUR"])
    site.migration.rollback()
    site.redis["redis"].start()
    site.launch("billing", {"DEPLOY_ENV": "production"})
    site.launch("catalog", {"DEPLOY_ENV": "production"})
    site.behave("payments", delay=0.01)
    site.behave("archiver", queued=3)
    _frame_a_bystander(site)
    mended = [("HighErrorRate", job) for job in ("pricing", "cart", "web")]
    mended += [("HighLatency", "orders"), ("HighLatency", "checkout")]
    mended += [("TargetDown", "billing"), ("RedisDown", "redis-exporter")]
    others = {("HighErrorRate", "gateway"): "refuted", ("QueueIsLong", "archiver"): "unclear"}
    return dict.fromkeys(mended, "borne_out") | others


def _frame_a_bystander(site):
    """gateway fails for a while and logs nothing, just as a service that it calls begins to."""
    site.behave("gateway", fails_silently=["/list", "/item"])
    site.behave("sms", fails=0.95)

    def is_reported():
        time.sleep(0.5)
        return incidents_of(site).get(("HighErrorRate", "gateway"), {}).get("report")

    wait_for(is_reported, "the report on gateway", timeout=120)
    site.behave("gateway", fails_silently=[])


def _fill_the_disk(site):
    while not site.stopped.wait(0.5):
        with site.volume.open("ab") as file:
            file.write(b"x" * 10_000)
        site.report_volume()


def _hold_connections(site):
    url, held = site.options["accounts"]["postgres"], []
    while len(held) < 27:  # all but the superuser's
        with suppress(psycopg.OperationalError):
            held.append(psycopg.connect(url, application_name="reports"))
            site.callback(held[-1].close)
            held[-1].execute("SELECT count(*) FROM items")


@dataclass(frozen=True)
class Result:
    drill: Drill
    report: dict

    @property
    def blamed(self):
        diagnosis = self.report["diagnosis"] or {}
        return diagnosis.get("component"), diagnosis.get("kind")

    @property
    def is_right(self):
        has_facts = all(fact in self.report["summary"] for fact in self.drill.facts)
        return self.blamed == (self.drill.component, self.drill.kind) and has_facts

    @property
    def mentions_bystander(self):
        return BYSTANDER in self.report["summary"]


def incidents_of(site):
    """By the alert's name and job."""
    items = site.tocsin.http.get("/v1/incidents?limit=200").json()["items"]
    return {(one["labels"]["alertname"], one["labels"].get("job")): one for one in items}


def drill(site, calm, window, interval):
    """`calm` is the seconds of ordinary traffic that Prometheus records first."""
    site.start(window, interval)
    time.sleep(calm)
    wanted = drills()
    cause_them_all(site)

    def results():
        incidents = incidents_of(site).items()
        reports = {key: one["report"] for key, one in incidents if one["status"] == "completed"}
        found = [Result(one, reports.get((one.alert, one.job))) for one in wanted]
        time.sleep(0.5)
        return all(one.report for one in found) and found

    return wait_for(results, "every drill's incident to be completed", timeout=calm + 120)


def run(folder, calm, window, interval):
    with Site(folder) as site:
        return drill(site, calm, window, interval)
