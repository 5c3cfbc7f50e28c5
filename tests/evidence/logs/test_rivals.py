"""Two troubles in one alert's logs, of which one is a bystander. The cases are model-written."""

import pytest

from tests.evidence.logs.test_blame import AT, BUG, ONSET, ending, running
from tests.evidence.logs.test_estates import ALARM, BACKEND, QUEUE, proxied, report_on

REFUSED = "ERROR dial tcp {}:8080: connect: connection refused"
TIMEOUT = 'ERROR Get "http://{}/v1": context deadline exceeded'
PANIC = "panic: runtime error: invalid memory address\n\ngoroutine 1 [running]:"
KILLED = "LOG:  server process (PID 4121) was terminated by signal 9: Killed"
LIMITED = '[error] 7#7: *41 limiting requests, excess: 0.950 by zone "login"'
DOWN = "Server be_shop/shop2 is DOWN, reason: Layer4 connection problem"
STOP = "INFO received SIGTERM"
CALLS = {"calls": {"web": ["api", "mail", "db"]}}


def between(first, last, text, every=1):
    return [(at, text) for at in range(AT - first, AT - last, every)]


CASES = {
    "another dependency stopped": (
        {"web": running(REFUSED.format("api")), "mail": ending(STOP)},
        "api down",
    ),
    "another dependency's disk": (
        {"web": running(TIMEOUT.format("api")), "mail": running("ERROR no space left on device")},
        None,
    ),
    "the same dependency by another name": (
        {"web": running(REFUSED.format("smtp.internal")), "mail": ending(STOP)},
        "mail down",
    ),
    "a stop that nobody felt for long": (
        {"web": running(BUG), "mail": [*running(until=AT - 1500), (AT - 1500, STOP)]},
        None,
    ),
    "a dependency's errors that came later": (
        {
            "web": running() + between(700, 0, BUG, 4),
            "api": running() + between(60, 0, "ERROR no rates"),
        },
        None,
    ),
    "a crash that it got over": (
        {"web": [*running(REFUSED.format("api")), (AT - 200, PANIC)]},
        "api down",
    ),
    "a dependency's": (
        {"web": running() + between(120, 0, BUG), "api": [*running(), (AT - 280, PANIC)]},
        "web errors",
    ),
    "a database's": (
        {"web": running() + between(100, 0, BUG), "db": [*running(), (AT - 290, KILLED)]},
        "web errors",
    ),
    "a crash at the alert": ({"web": [*running(), (AT - 60, PANIC)]}, "web crash"),
    "a restart that came of it": (
        {"web": [*running(REFUSED.format("api")), (AT - 0.5, STOP)]},
        "api down",
    ),
    "a known line that came later": (
        {"web": running(REFUSED.format("api")) + between(50, 0, LIMITED, 12)},
        "api down",
    ),
    "a third party with a service's name": (
        {"web": running(TIMEOUT.format("api.stripe.com")), "api": running()},
        "api.stripe.com slow",
    ),
    "a service by its full name": (
        {"web": running(TIMEOUT.format("api.prod.example.com")), "api": running()},
        "api slow",
    ),
}


def verdict(report):
    return report["diagnosis"] and "{component} {kind}".format(**report["diagnosis"])


@pytest.mark.parametrize(("logs", "wanted"), CASES.values(), ids=CASES)
async def test_who_is_named(tmp_path, logs, wanted):
    assert verdict(await report_on(tmp_path, logs, services=CALLS)) == wanted


@pytest.mark.parametrize(
    "rival",
    [[(AT - 2400, DOWN)], proxied(client="10.6.6.6", since=AT - 60, each=5)],
    ids=["a server long down", "a flood long after"],
)
async def test_what_a_proxy_saw_at_another_time_does_not_explain_a_bug(tmp_path, rival):
    proxy = proxied() + proxied(500, since=AT - 500) + rival
    logs = {"haproxy": proxy, "shop": running() + between(500, 0, BUG)}

    assert verdict(await report_on(tmp_path, logs, BACKEND)) == "shop errors"


@pytest.mark.parametrize("order", [("EINVAL", "ENOSPC"), ("ENOSPC", "EINVAL")])
async def test_a_last_line_in_like_words_does_not_speak_for_the_rest(tmp_path, order):
    usual, stray = (f"ERROR could not save the upload of the user: {why}" for why in order)

    report = await report_on(tmp_path, {"web": [*running(usual), (AT - 1, stray)]})

    assert verdict(report) == ("web disk_full" if order[0] == "ENOSPC" else "web errors")
    assert order[1] not in report["summary"]


async def test_two_dependencies_that_fail_in_different_words_are_both_suspects(tmp_path):
    report = await report_on(
        tmp_path, {"web": running(REFUSED.format("kv"), TIMEOUT.format("rates"))}
    )

    named = [one["component"] for one in (report["diagnosis"], *report["suspects"]) if one]
    assert {"kv", "rates"} <= set(named)


async def test_each_process_that_the_kernel_killed_is_told_by_itself(tmp_path):
    killed = "kernel: Out of memory: Killed process 4121 ({}) total-vm:8123456kB"
    lines = [*running(), (ONSET, killed.format("importer")), (AT - 5, killed.format("bash"))]

    report = await report_on(tmp_path, {"web": lines})

    assert "importer was killed" in report["summary"]
    assert "2 lines" not in report["summary"]


async def test_one_certain_fault_that_ties_with_a_likely_one_hides_neither(tmp_path):
    logs = {"web": running(REFUSED.format("kv")), "rabbitmq": [*running(), (AT - 3000, ALARM)]}

    report = await report_on(tmp_path, logs, services={"calls": {"web": ["rabbitmq"]}})

    assert "kv is down" in report["summary"]
    assert "1 separate faults" not in report["summary"]


async def test_a_queue_with_a_longer_name_is_another_queue(tmp_path):
    logs = {
        "sweeper": running(BUG, "INFO consuming from emails.dead"),
        "mailer": running("INFO consuming from emails."),
    }

    assert verdict(await report_on(tmp_path, logs, QUEUE)) is None
