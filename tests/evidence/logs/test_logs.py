"""New and surging log templates, from files and from a local server that plays Loki."""

import gzip
import json
import random
import string
import time
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone

import pytest

from domain.clock import stamp_of_seconds
from domain.errors import BadInput
from evidence.logs.mining import Miner
from evidence.logs.standouts import standouts
from evidence.logtext.events import Event
from tests.evidence.support import gather, loki, subject, use_tool

AT = int(time.time()) - 900
ABOUT = subject({"service": "checkout"}, AT)


def history(faulty=True, alerted=AT):
    """An hour of routine and ten minutes more, with trouble from two minutes before the alert."""
    chance = random.Random(0)
    for second in range(-3500, 590):
        at = alerted + second
        yield at, f"INFO served order {chance.getrandbits(40):x}1 in {second % 90} ms"
        if second % 100 == 0 or (faulty and second > -120 and second % 4 == 0):
            yield at, f"WARN retry {second % 5} of call to ledger"
        if second % 60 == 0:
            yield at, "ERROR metrics push failed"
        if faulty and second > -120 and second % 10 == 0:
            yield at, "ERROR login refused for ann@example.com password=swordfish"


def plain(at, line):
    return f"{datetime.fromtimestamp(at, UTC).isoformat()} {line}"


def in_file(path, lines, form=plain):
    path.write_text("".join(f"{form(at, line)}\n" for at, line in lines))
    return {"logs": {"files": {"checkout": str(path)}}}


def counts(found):
    return [(t["new"], t["error"], t["count"]) for t in found["data"]["templates"]]


def local(at, pattern):
    return time.strftime(pattern, time.localtime(at))


def last_month_began():
    """A midnight at which the weekday and the month change, within reach of a yearless stamp."""
    in_last_month = datetime.now().astimezone().replace(day=1) - timedelta(1)
    return int(time.mktime((in_last_month.year, in_last_month.month, 1, 0, 0, 0, 0, 0, -1)))


@pytest.mark.parametrize("alerted", [AT, last_month_began()], ids=["lately", "at midnight"])
@pytest.mark.parametrize(
    "form",
    [
        plain,
        lambda at, line: f"{local(at, '%Y-%m-%d %H:%M:%S')},120 {line}\r\n  at Main.java:1\r",
        lambda at, line: f"{datetime.fromtimestamp(at, timezone(timedelta(hours=-7)))} {line}",
        lambda at, line: f"{local(at, '%b %d %H:%M:%S')} host checkout[71]: {line}",
        lambda at, line: f'time={at}123 pod=a msg="{line}"',
        lambda at, line: json.dumps({"msg": line, "caller": "main.go:10", "ts": at + 0.5}),
        lambda at, line: f"{local(at, '%d-%b-%Y %H:%M:%S')}.120 {line}",
        lambda at, line: f"[{local(at, '%a %b %d %H:%M:%S.120 %Y')}] {line}",
    ],
    ids=["rfc3339", "java", "offset", "syslog", "logfmt", "json", "tomcat", "apache"],
)
async def test_new_and_surging_templates_are_counted_and_usual_errors_are_not(
    tmp_path, form, alerted
):
    settings = in_file(tmp_path / "a.log", history(alerted=alerted), form)

    findings, unchecked = await gather(settings, subject({"service": "checkout"}, alerted))

    found = findings["logs:checkout"]
    assert counts(found) == [(True, True, 70), (False, False, 179)]
    assert found["kind"] == "fault"
    assert "login refused for [masked] password=[masked]" in found["summary"]
    assert "swordfish" not in json.dumps(found)
    assert "example.com" not in json.dumps(found)
    assert int(found["data"]["onset"]) == alerted - 110
    assert unchecked == []


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Tue, 31 Mar 2026 23:59:59 GMT", "Wed, 01 Apr 2026 00:00:00 GMT"),
        ("Dec 30, 2026 11:59:59 AM", "Dec 30, 2026 12:00:00 PM"),
        ("Thursday, December 31, 2026 23:59:59", "Friday, January 1, 2027 00:00:00"),
        ("2026-03-29 01:59:59.120 CET [71]", "2026-03-29 03:00:00.120 CEST [71]"),
        ("Sun Nov  1 01:59:59 EDT 2026", "Sun Nov  1 01:00:00 EST 2026"),
    ],
)
def test_the_words_in_a_lines_time_do_not_make_it_new(earlier, later):
    miner = Miner(AT - 3600, AT, AT + 600)
    for second in range(-3600, 600, 60):
        stamp = earlier if second < 0 else later
        miner.add(Event(AT + second, [f"{stamp} ERROR metrics push failed"]))

    assert [standout.trend for standout in standouts(miner)] == ["steady"]


async def test_routine_logs_are_clean(tmp_path):
    findings, _ = await gather(in_file(tmp_path / "a.log", history(faulty=False)), ABOUT)

    assert findings["logs:checkout"]["kind"] == "clean"


async def test_a_service_that_stops_logging_is_not_clean(tmp_path):
    lines = [(at, line) for at, line in history(faulty=False) if at < AT]

    findings, _ = await gather(in_file(tmp_path / "a.log", lines), ABOUT)

    assert "none since" in findings["logs:checkout"]["summary"]


async def test_the_signal_that_stops_a_long_quiet_redis_is_quoted(tmp_path):
    def redis(at, line):
        if "SIGTERM" in line:
            return f"7:signal-handler ({at}) {line}"
        return f"7:M {local(at, '%d %b %Y %H:%M:%S')}.250 * {line}"

    lines = [
        (AT - 3000, "Ready to accept connections tcp"),
        (AT - 20, "Received SIGTERM scheduling shutdown..."),
        (AT - 20, "User requested shutdown..."),
        (AT - 20, "Redis is now ready to exit, bye bye..."),
    ]

    findings, _ = await gather(in_file(tmp_path / "a.log", lines, redis), ABOUT)

    statement = findings["logs:checkout"]["claim"]["statement"]
    assert "ends with “Received SIGTERM scheduling shutdown...”" in statement


async def test_server_errors_in_an_access_log_are_told_from_successes(tmp_path):
    def access(at, status):
        stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(at))
        return f'10.0.0.7 - - [{stamp}] "GET /cart/{at} HTTP/1.1" {status} 512'

    lines = [(AT + s, 502 if s >= 0 and s % 2 else 200) for s in range(-2000, 100)]

    findings, _ = await gather(in_file(tmp_path / "a.log", lines, access), ABOUT)

    assert counts(findings["logs:checkout"]) == [(True, True, 50)]


@pytest.mark.parametrize(
    "line",
    [
        '{"level":50,"msg":"pool is empty"}',
        '{"log.level":"error","message":"pool is empty"}',
        "SEVERE [main] pool is empty",
        "[emerg] 7#7: no live upstreams",
    ],
)
def test_a_lines_level_alone_makes_it_an_error(line):
    miner = Miner(AT - 3600, AT, AT + 600)
    miner.add(Event(AT, [line]))

    assert [standout.template.is_error for standout in standouts(miner)] == [True]


async def test_rotated_and_packed_files_supply_the_baseline(tmp_path):
    old = "".join(f"{plain(*entry)}\n" for entry in history() if entry[0] < AT - 200)
    (tmp_path / "a.log.1.gz").write_bytes(gzip.compress(old.encode()))
    in_file(tmp_path / "a.log", (entry for entry in history() if entry[0] >= AT - 200))

    findings, _ = await gather({"logs": {"files": {"checkout": f"{tmp_path}/a.log*"}}}, ABOUT)

    assert counts(findings["logs:checkout"]) == [(True, True, 70), (False, False, 179)]


async def test_a_size_cap_is_admitted_and_invents_no_surge(tmp_path):
    settings = in_file(tmp_path / "a.log", history(faulty=False))
    settings["logs"]["max_bytes"] = 90_000

    findings, _ = await gather(settings, ABOUT)

    assert findings["logs:checkout"]["summary"].count("lines, a sample): nothing stands out")


@pytest.mark.parametrize(
    ("content", "told"),
    [(None, "there is no file"), (b"\0\xff no times\n", "known format"), (b"", "no log lines")],
)
async def test_an_unreadable_log_is_unchecked(tmp_path, content, told):
    if content is not None:
        (tmp_path / "a.log").write_bytes(content)

    settings = {"logs": {"files": {"checkout": str(tmp_path / "a.log")}}}
    findings, [reason] = await gather(settings, ABOUT)

    assert findings == {}
    assert told in reason


@pytest.mark.parametrize("max_lines", [5000, 200])
async def test_loki_streams_are_merged_and_its_limit_invents_no_surge(max_lines):
    lines = list(history())
    streams = [({"app": "checkout", "pod": str(n)}, lines[n::2]) for n in range(2)]
    streams.append(({"app": "other"}, [(AT, "FATAL not ours")]))

    with loki(streams, tenant="shop") as server:
        own = {"url": server.url, "headers": {"X-Scope-OrgID": "shop"}, "max_lines": max_lines}
        findings, unchecked = await gather({"loki": own}, ABOUT)

    found = findings["logs:checkout"]
    assert counts(found)[0][:2] == (True, True)
    assert ["retry" in t["example"] for t in found["data"]["templates"]] == [False, True]
    assert found["data"]["sampled"] == (max_lines == 200)
    assert unchecked == []


async def test_an_odd_service_name_stays_a_value_in_the_selector():
    name = 'a"} |= "x\\'
    with loki([({"k8s_app": name}, list(history()))]) as server:
        own = {"url": server.url, "selector": '{k8s_app="$service"}'}
        findings, _ = await gather({"loki": own}, subject({"service": name}, AT))

    assert [found["kind"] for found in findings.values()] == ["fault"]


async def test_the_tool_searches_files_and_loki_alike(tmp_path):
    files = in_file(tmp_path / "a.log", history())
    with loki([({"job": "checkout"}, list(history()))]) as server:
        for settings in (files, {"loki": {"url": server.url}}):
            told = await use_tool(
                settings, ABOUT, "read_logs", service="checkout", contains="LOGIN"
            )
            assert all("password=[masked]" in line for line in told.splitlines())
            assert "like it)" in told

    with pytest.raises(BadInput, match="only of: checkout"):
        await use_tool(files, ABOUT, "read_logs", service="../../etc/hosts")


async def test_the_tool_reads_every_listed_log_unless_the_asker_is_limited(tmp_path):
    settings = in_file(tmp_path / "a.log", history())
    (quiet := tmp_path / "b.log").write_text(f"{stamp_of_seconds(AT)} INFO served\n")
    settings["logs"]["files"] = {"archive": quiet, **settings["logs"]["files"]}

    heading, first, *_ = (await use_tool(settings, ABOUT, "read_logs", service="*")).splitlines()

    assert heading.startswith("2 of 2")
    assert first.startswith("checkout logs")
    limited = ABOUT | {"limit": [{"service": "~checkout|\\*"}]}
    with pytest.raises(BadInput, match="name one service"):
        await use_tool(settings, limited, "read_logs", service="*")


def test_memory_stops_growing_however_varied_the_lines(monkeypatch):
    monkeypatch.setattr("evidence.logs.mining._MOST_TEMPLATES", 20)
    monkeypatch.setattr("evidence.logs.mining._MOST_SHAPES", 100)
    chance, miner = random.Random(0), Miner(0, 3600, 4200)

    def memory_after(lines):
        for _ in range(lines):
            words = ("".join(chance.choices(string.ascii_lowercase, k=8)) for _ in range(3))
            miner.add(Event(1, [" ".join([*words, *["x"] * chance.randrange(2)])]))
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        assert memory_after(1500) * 1.3 > memory_after(4500)
    finally:
        tracemalloc.stop()
    assert miner.overflowed
