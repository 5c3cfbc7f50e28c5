"""Whom the logs of a service and its dependencies blame. The cases are model-written."""

import pytest

from diagnosis.scoring import weigh
from domain.clock import stamp_of_seconds
from evidence.findings import dependency, finding
from evidence.logs.findings import LogReading
from evidence.logs.mining import Miner
from evidence.logs.source import LogSource
from evidence.logtext.complaints import complaint_in, complaint_of
from evidence.logtext.events import Line, events_in, events_of
from infra.settings import settings_from
from tests.evidence.support import context_for, subject

AT = 1_780_000_000
ONSET = AT - 240
BUG = "ERROR request failed\njava.lang.IllegalStateException: no tile set\n\tat a.B.c(B.java:4)"
REFUSED = "[error] connect() failed (111: Connection refused) while connecting to upstream"
COPED = "WARN failed to parse Accept-Language, using the default"
POOL = "ERROR HikariPool-1 - Connection is not available, request timed out after 30000ms"


def running(*errors, every=4, until=AT):
    routine = [(at, "INFO served") for at in range(AT - 3600, until, 4)]
    return routine + [(at, text) for text in errors for at in range(ONSET, AT, every)]


def ending(*lines):
    return running(until=ONSET) + [(ONSET + n, text) for n, text in enumerate(lines)]


def deploy(name):
    change = {"component": name, "kind": "deploy", "at": stamp_of_seconds(ONSET - 20)}
    return finding("changes", name, "context", "", {}) | {"change": change}


def measured(name, kind, strength):
    claim = {"component": name, "kind": kind, "strength": strength, "since": None}
    return finding("metrics", name, "fault", "", {}, claim=claim)


def blamed(logs, *findings, callees=("api", "db")):
    calls = {"web": list(callees), "hr": ["hr-db"]}
    settings = settings_from({"services": {"calls": calls}})
    findings, edges = list(findings), [dependency("web", name) for name in callees]
    for service, lines in logs.items():
        miner = Miner(AT - 3600, AT, AT)
        for event in events_of(Line(at, text) for at, text in sorted(lines)):
            miner.add(event)
        evidence = LogReading(service, miner, settings).evidence()
        findings += evidence["findings"]
        edges += evidence.get("dependencies", [])
    causes = weigh(subject({"service": "web"}, AT), findings, edges).causes
    return causes[0].claim if causes else None


CASES = {
    "a bug beside lost telemetry": (
        {"web": running(BUG, "ERROR Failed to export spans: connect to otel:4318 refused")},
        [],
        ("web", "errors"),
    ),
    "a scanner": ({"web": running('[error] open() "/a.php" failed (2: No such file)')}, [], None),
    "a few strays": ({"web": running("ERROR bad upload", every=60)}, [], None),
    "as few, of the heap": (
        {"web": running("ERROR OutOfMemoryError", every=60)},
        [],
        ("web", "oom"),
    ),
    "as few, and measured": (
        {"web": running("ERROR bad upload", every=60)},
        [measured("web", "errors", "weak")],
        ("web", "errors"),
    ),
    "a dependency's few errors": (
        {"web": running(BUG), "api": running("ERROR resize failed", every=20)},
        [],
        ("web", "errors"),
    ),
    "as many as its caller's": (
        {"web": running(BUG), "api": running("ERROR no rates")},
        [],
        ("api", "errors"),
    ),
    "which follow the caller's deploy": (
        {"web": running(BUG), "api": running("ERROR country is required")},
        [deploy("web")],
        ("web", "errors"),
    ),
    "a new address for a running service": (
        {"web": running("ERROR dial tcp api:8081: connection refused"), "api": running()},
        [deploy("web")],
        ("web", "wrong_address"),
    ),
    "a deploy while it died": (
        {"web": running("ERROR dial tcp api:80: connection refused"), "api": running(until=ONSET)},
        [deploy("web")],
        ("api", "down"),
    ),
    "refused by nobody known": (
        {"web": running(REFUSED)},
        [measured("web", "errors", "likely")],
        None,
    ),
    "refused as a dependency went": (
        {"web": running(REFUSED)},
        [measured("api", "down", "weak")],
        ("api", "down"),
    ),
    "a stopped container's name": (
        {
            "web": running("ERROR lookup api on 127.0.0.11:53: no such host"),
            "api": ending("INFO received SIGTERM"),
        },
        [],
        ("api", "down"),
    ),
    "users' failed logins": (
        {"web": running("WARN authentication failed url=https://web.example.com/login")},
        [measured("web", "errors", "weak")],
        ("web", "errors"),
    ),
    "a flood of warnings": ({"web": running(COPED, every=1)}, [], None),
    "which drowns no error": (
        {"web": running(COPED, every=1) + running("ERROR no rates", every=10)},
        [],
        ("web", "errors"),
    ),
    "a warning that a dependency went": (
        {"web": running(REFUSED.replace("error", "warn"))},
        [measured("api", "down", "weak")],
        ("api", "down"),
    ),
    "a dry pool": ({"web": running(POOL)}, [], ("web", "connections")),
    "a warning of one": ({"web": running(POOL.replace("ERROR", "WARN"))}, [], None),
    "a warning of one, borne out by slowness": (
        {"web": running(POOL.replace("ERROR", "WARN"))},
        [measured("web", "slow", "weak")],
        ("web", "errors"),
    ),
    "slowness, beside warnings of no waiting": (
        {"web": running(COPED)},
        [measured("web", "slow", "weak")],
        None,
    ),
    "a dry pool behind a lock": (
        {"web": running(POOL), "db": running("LOG:  process 7 still waiting for ShareLock")},
        [],
        ("db", "lock"),
    ),
    "an upstream out of heap": (
        {
            "web": running(REFUSED),
            "api": ending("Terminating due to java.lang.OutOfMemoryError: Java heap space"),
        },
        [],
        ("api", "oom"),
    ),
}


@pytest.mark.parametrize(("logs", "others", "wanted"), CASES.values(), ids=CASES)
def test_who_is_blamed(logs, others, wanted):
    claim = blamed(logs, *others)

    assert (claim and (claim["component"], claim["kind"])) == wanted


@pytest.mark.parametrize(
    ("record", "gist"),
    [
        (
            "F, [#7] FATAL -- : [a1]\n[a1] KeyError (no sku):\n[a1]\n[a1] app/a.rb:1:in `b'",
            "KeyError (no sku)",
        ),
        (
            '{"LogLevel":"Error","Message":"failed","Exception":"System.FormatException: no date"}',
            "System.FormatException: no date",
        ),
    ],
    ids=["rails", "dotnet"],
)
def test_a_requests_exception_is_quoted_and_is_no_crash(record, gist):
    [event] = events_of(Line(AT, line) for line in record.splitlines())

    assert (event.gist, event.is_error, event.is_fatal) == (gist, True, False)


async def test_a_suspects_log_is_read_up_to_the_alert_however_early_it_moved(tmp_path):
    lines = ending("FATAL out of sockets")
    (log := tmp_path / "api.log").write_text("".join(f"{at} {text}\n" for at, text in lines))
    source = context_for({"logs": {"files": {"api": str(log)}}}).sources[LogSource]
    suspect = {"component": "api", "since": stamp_of_seconds(AT - 2400)}

    evidence = await source.follow(subject({"service": "web"}, AT), suspect)

    assert evidence["findings"][0]["claim"]["kind"] == "crash"


def test_errors_that_begin_long_after_the_rule_turned_true_are_no_cause():
    alert = finding("alert", "expression", "context", "", {"turned": AT - 3600})
    alert["symptom"] = {"statement": "", "since": None}

    assert blamed({"web": running(BUG)}, alert) is None


def test_another_services_database_is_not_taken_for_an_unnamed_one():
    logs = {"web": running("ERROR psycopg: sorry, too many clients already")}

    assert blamed(logs, callees=())["component"] == "postgres"


@pytest.mark.parametrize(
    ("service", "kind", "reason", "lines"),
    [
        (
            "web",
            "crash",
            "no tile set",
            [BUG.replace("request", "Application run"), "INFO HikariPool-1 - Shutdown completed."],
        ),
        (
            "web",
            "crash",
            "No module named",
            [
                "[ERROR] Exception in worker process\nModuleNotFoundError: No module named 'a'",
                "[ERROR] Shutting down: Master",
                "[ERROR] Reason: Worker failed to boot.",
            ],
        ),
        (
            "db",
            "crash",
            "unknown variable",
            ["[ERROR] unknown variable 'a'.", "[ERROR] Aborting", "[System] Shutdown complete"],
        ),
        (
            "db",
            "disk_full",
            "No space left",
            [
                'PANIC:  could not write to file "pg_wal/a": No space left on device',
                *["LOG:  terminating any other active server processes"] * 6,
                "LOG:  database system is shut down",
            ],
        ),
    ],
    ids=["spring", "gunicorn", "mysql", "postgres"],
)
def test_a_server_that_gives_up_and_then_shuts_down_has_crashed(service, kind, reason, lines):
    claim = blamed({service: ending(*lines)})

    assert claim["kind"] == kind
    assert reason in claim["statement"]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("java.io.FileNotFoundException: a.txt", None),
        ("ValueError: datetime out of range", None),
        ("TypeError: unexpected keyword argument 'timeout'", None),
        ("user lookup failed: dial tcp 10.9.0.4:9042: connection refused", ("down", None)),
        ("HttpRequestException: Connection refused (carriers:8080)", ("down", "carriers")),
        ("dial tcp: lookup ledger: no such host", ("dns", "ledger")),
        (
            "Connection to node 1 (kafka/10.9.0.4:9092) could not be established."
            " Broker may not be available.",
            ("down", "kafka"),
        ),
        ("attempt:12 at client.go:88 at 12:45: connection refused", ("down", None)),
        ("host=web-1 msg=connection refused", ("down", None)),
        ("failed to connect to `host=db user=app`: connection refused", ("down", "db")),
        (
            'Connection refused, upstream: "http://unix:/a", referrer: "https://b.io"',
            ("down", None),
        ),
    ],
)
def test_what_only_looks_like_a_complaint_or_a_host(text, wanted):
    complaint = complaint_in(text)

    assert (complaint and (complaint.kind, complaint.host_name)) == wanted


def test_a_drivers_message_of_several_lines_is_one_event_and_its_chain_names_the_host():
    [event] = events_in(
        "ERROR HikariPool-1 - Exception during pool initialization.\n"
        "com.mysql.cj.jdbc.exceptions.CommunicationsException: Communications link failure\n\n"
        "The last packet sent successfully to the server was 0 milliseconds ago.\n"
        "\tat com.mysql.cj.jdbc.ConnectionImpl.createNewIO(ConnectionImpl.java:828)\n"
        "Caused by: java.io.IOException: Connect to orders-db:3306 failed: Connection refused\n"
        "Caused by: java.net.ConnectException: Connection refused\n"
    )

    complaint = complaint_of(event)

    assert (complaint.kind, complaint.host, complaint.engine) == ("down", "orders-db", "mysql")
