"""From an alert's labels to the log that shows why. The cases are model-written."""

import json

import pytest

from diagnosis.outline import outlined
from domain.clock import stamp_of_seconds
from evidence.logs.source import LogSource
from evidence.logtext.events import Line, events_of
from graphs.summary import weighing_of
from tests.evidence.logs.test_blame import AT, BUG, ONSET, running
from tests.evidence.support import context_for, gathered, subject

ALARM = "[warning] <0.2.0> memory resource limit alarm set on node rabbit@mq."
BLOCKED = "ERROR pika.exceptions.ConnectionBlockedTimeout: Blocked connection timeout expired."
QUEUE = {"alertname": "RabbitmqTooManyMessages", "queue": "emails"}
BACKEND = {"alertname": "HaproxyErrors", "proxy": "be_shop"}


def at_onset(*lines, at=ONSET):
    return running() + [(at + n / 100, line) for n, line in enumerate(lines)]


def oslo(exception, module="nova/compute/manager.py"):
    header = "2026-05-28 20:22:40.120 41 ERROR oslo_messaging.rpc.server"
    frames = (f'  File "/usr/lib/{module}", line 9, in run', "    raise failure")
    said = ("[req-1 - -] Exception during message handling", "Traceback (most recent call last):")
    return [f"{header} {line}".rstrip() for line in (*said, *frames, *exception.split("\n"), "")]


def proxied(status=200, server="shop1", client="10.0.0.{}", path="/cart", since=AT - 900, each=1):
    backend = "search" if server == "search1" else "be_shop"
    line = f"<134>May 28 20:22:40 lb haproxy[7]: {client}:4 [28/May/2026:20:22:40.1] www {backend}/"
    line += f'{server} 0/0/0/1/1 {status} 4 - - ---- 1/1/1/0/0 0/0 "GET {path} HTTP/1.1"'
    return [(at, line.format(at % 9)) for at in range(since, AT) for _ in range(each)]


def written(folder, logs, **settings):
    for name, lines in logs.items():
        stamped = (f"{stamp_of_seconds(at)} {text}\n" for at, text in sorted(lines))
        (folder / f"{name}.log").write_text("".join(stamped))
    names = {name.rstrip("12") for name in logs}
    return context_for({"logs": {"files": {n: f"{folder}/{n}*.log" for n in names}}, **settings})


def alert(labels):
    return subject(labels, AT) | {"title": "Errors", "recorded_at": stamp_of_seconds(AT)}


async def report_on(folder, logs, labels=None, **settings):
    context = written(folder, logs, **settings)
    state = await gathered(alert(labels or {"service": "web"}), context)
    return outlined(weighing_of(state, context.settings), state["findings"], stamp_of_seconds(AT))


CASES = {
    "an alarm, by the client library's name": (
        {"web": running(BLOCKED), "rabbitmq": at_onset(ALARM)},
        None,
        ("rabbitmq", "memory", "publishers are blocked"),
    ),
    "an alarm that has cleared": (
        {
            "web": running(BUG),
            "rabbitmq": at_onset(ALARM, ALARM.replace("set", "cleared"), at=ONSET - 60),
        },
        {"alertname": "RabbitmqTrouble"},
        None,
    ),
    "one exception, and its dependency's": (
        {
            "web": at_onset(*oslo("ClientException: failed", "cinderclient/client.py")),
            "cinder-api": running(),
            "cinder-volume": at_onset(*oslo("VolumeNotFound: no volume 7")),
        },
        None,
        ("cinder-volume", "errors", "VolumeNotFound: no volume 7"),
    ),
    "a server, by the library in the stack": (
        {
            "web": at_onset(*oslo("ConnectionRefusedError: [Errno 111]", "pymemcache/base.py")),
            "memcached": at_onset("FATAL failed to allocate the slabs"),
        },
        None,
        ("memcached", "crash", "failed to allocate"),
    ),
    "a password that the server has begun to ask for": (
        {"web": running("ERROR redis.exceptions.AuthenticationError: Authentication required.")},
        None,
        ("web", "credentials", "AuthenticationError"),
    ),
    "a library that is no service's": (
        {"web": running(f"{BUG}\n\tat a.RestClient.b(C.java:1)"), "rest-gateway": running(BUG)},
        None,
        ("web", "errors", "no tile set"),
    ),
    "one exception long before": ({"web": at_onset(*oslo("KeyError: 1"), at=AT - 900)}, None, None),
    "one exception, where there are always some": (
        {"web": [*at_onset(*oslo("KeyError: 1")), (AT - 2000, BUG)]},
        None,
        None,
    ),
    "debug lines": ({"web": running("DEBUG poll failed, status: 500", every=1)}, None, None),
    "the same error as an hour ago": (
        {
            "web": running()
            + [(at, BUG) for at in (*range(AT - 3000, AT - 2000), *range(AT - 60, AT))]
        },
        None,
        ("web", "errors", "60 errors"),
    ),
    "the queue's consumer, and not another's": (
        {
            "mailer": [*running(BUG), (AT - 900, "INFO consuming from emails")],
            "resizer": running(BUG, "INFO consuming from images"),
            "shop": running(BUG, "INFO published to emails"),
        },
        QUEUE,
        ("mailer", "errors", "no tile set"),
    ),
    "a consumer that fell silent": (
        {"mailer": [(at, "INFO processed message") for at in range(AT - 900, ONSET)]},
        QUEUE,
        ("mailer", "down", "logged nothing since"),
    ),
    "a flood": (
        {"haproxy": proxied() + proxied(client="10.6.6.6", path="/a/7?b", since=AT - 40, each=5)},
        BACKEND,
        ("be_shop", "traffic", "10.6.6.6, floods be_shop, mostly on /a/*"),
    ),
    "more requests through one load balancer": (
        {"haproxy": proxied(client="10.6.6.6") + proxied(client="10.6.6.6", since=ONSET, each=5)},
        BACKEND,
        None,
    ),
    "one server of two": (
        {
            "haproxy": proxied() + proxied(500, "shop2", since=ONSET),
            "shop1": running(),
            "shop2": running(BUG),
        },
        BACKEND,
        ("shop", "errors", "only in shop2.log, like “java.lang.IllegalStateException"),
    ),
    "the same, from the service's own alert": (
        {"haproxy": proxied() + proxied(500, "shop2", since=ONSET), "shop": running(BUG)},
        {"service": "shop"},
        ("shop", "errors", "only shop2 is failing"),
    ),
    "a proxy's errors for another backend": (
        {"haproxy": proxied() + proxied(500, "search1", since=ONSET), "search": running(BUG)},
        BACKEND,
        None,
    ),
    "a proxy's errors alone": ({"haproxy": proxied() + proxied(502, since=ONSET)}, BACKEND, None),
}


@pytest.mark.parametrize(("logs", "labels", "wanted"), CASES.values(), ids=CASES)
async def test_who_is_named(tmp_path, logs, labels, wanted):
    report = await report_on(tmp_path, logs, labels)

    found = report["diagnosis"]
    assert (found and (found["component"], found["kind"])) == (wanted and wanted[:2])
    assert not wanted or wanted[2] in report["summary"]


@pytest.mark.parametrize("order", [("kv", "queue"), ("queue", "kv")])
async def test_two_dependencies_that_fail_in_the_same_words_are_both_named(tmp_path, order):
    errors = [f"ERROR dial tcp {name}:8080: connect: connection refused" for name in order]
    lines = running() + [(at, errors[at % 2]) for at in range(ONSET, AT)]

    report = await report_on(tmp_path, {"web": lines})

    assert report["diagnosis"] is None
    assert all(f"{name} is down" in report["summary"] for name in order)


async def test_one_lost_call_to_another_dependency_does_not_take_the_blame(tmp_path):
    error = "ERROR dial tcp {}:8080: connect: connection refused"
    lines = [*running(error.format("kv")), (AT - 1, error.format("queue"))]

    report = await report_on(tmp_path, {"web": lines})

    assert report["diagnosis"]["component"] == "kv"
    assert "queue" not in report["summary"]


async def test_a_limited_asker_is_not_read_a_dependencys_log(tmp_path):
    logs = {"web": running(BLOCKED), "rabbitmq": at_onset(ALARM)}
    source = written(tmp_path, logs, services={"calls": {"web": ["rabbitmq"]}}).sources[LogSource]
    about = alert({"service": "web"}) | {"limit": [{"service": "web"}], "confined": True}

    assert "alarm" in json.dumps(await source.gather(alert({"service": "web"})))
    assert "alarm" not in json.dumps(await source.gather(about))


async def test_a_log_with_its_usual_failures_says_so_and_what_was_compared(tmp_path):
    failures = proxied(500, since=AT - 3600)[::30]
    report = await report_on(tmp_path, {"web": proxied(since=AT - 3600) + failures})

    assert "nothing stands out from those of 19:26 UTC to 20:21 UTC" in report["summary"]
    assert "10 of 310 requests failed, on /cart" in report["summary"]


@pytest.mark.parametrize(
    ("lines", "gist"),
    [
        (oslo("ProcessError: it failed\nExit code: 1"), "ProcessError: it failed"),
        (
            [
                f"<131>May 28 20:22:40 h app[7]: {line}"
                for line in BUG.replace("\t", "#011").split("\n")
            ],
            "java.lang.IllegalStateException: no tile set",
        ),
        (
            [f"2026/05/28 20:22:40 | ERROR | {line}" for line in BUG.split("\n")[1:]],
            "java.lang.IllegalStateException: no tile set",
        ),
        (["<11>1 2026-05-28T20:22:40Z h app 7 - - no rates"], "ERROR no rates"),
        (
            ["ERROR could not save", "connection refused"],
            "ERROR could not save: connection refused",
        ),
        (
            ["Error: no start", "", "Caused by:", "    no such key"],
            "Error: no start; caused by no such key",
        ),
        (
            ["[7] a@b ERROR:  no such column", "[7] a@b STATEMENT:  select errors from t"],
            "[7] a@b ERROR:  no such column",
        ),
        (
            ['{"level":"ERROR","fields":{"msg":"save","err":{"cause":{"msg":"no disk"}}}}'],
            "ERROR save: no disk",
        ),
        (
            [json.dumps({"host": "h", "message": json.dumps({"level": 50, "msg": "no rates"})})],
            "ERROR no rates",
        ),
    ],
    ids=["oslo", "syslog", "wrapper", "rfc5424", "next", "rust", "postgres", "nested", "wrapped"],
)
def test_a_record_is_one_event_with_its_cause_and_stays_so_in_a_bundle(lines, gist):
    event, _ = events_of(Line(AT, line) for line in (*lines, "INFO served"))
    [again] = events_of(Line(AT, f"{stamp_of_seconds(AT)} {line}") for line in event.lines)

    assert (event.gist, event.is_error) == (again.gist, again.is_error) == (gist, True)
