"""Sources that are slow, down, wrong or asked too much."""

import asyncio
import json
import subprocess
import sys
import threading
import time

import pytest

from evidence.metrics.source import MetricSource
from tests.evidence.support import (
    context_for,
    gather,
    gathered,
    loki,
    parameters_of,
    subject,
    success,
)
from testsupport.http import LocalServer
from testsupport.waiting import free_port

CHECKOUT = {"service": "checkout"}


async def test_a_hung_prometheus_is_unchecked_and_holds_up_no_other_source():
    lines = [(time.time() - 3000, "INFO ready"), (time.time() - 30, "ERROR disk full")]
    released, order = threading.Event(), []

    def hang(call):
        released.wait(30)
        return 503

    with LocalServer(hang) as hung, loki([({"app": "checkout"}, lines)]) as logs:
        servers = {"prometheus": {"url": hung.url, "timeout": 1}, "loki": {"url": logs.url}}
        context = context_for(servers)
        object.__setattr__(context, "record", lambda kind, what: order.append((kind, what["node"])))
        output = await gathered(subject(CHECKOUT), context)
        await context.sources.aclose()
        released.set()

    assert [missed["reason"] for missed in output["unchecked"]] == [
        "Prometheus did not answer within 1 s (prometheus.timeout)"
    ]
    assert "disk full" in output["findings"][0]["summary"]
    logs_began = order.index(("node_started", "logs"))
    assert logs_began < order.index(("node_finished", "metrics"))


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((502, "<html>Bad\nGateway</html>"), "answered 502: <html>Bad Gateway"),
        ((429, "too many outstanding requests"), "answered 429: too many"),
        ((200, "<html>Sign in</html>"), "format; check"),
        ((200, '{"data": {"result": [7]}}'), "format; check"),
        ((200, '{"data": null}'), "format; check"),
        ((200, " " * 2000), "is over 1,000 bytes"),
    ],
)
async def test_an_unusable_answer_is_never_taken_for_a_clean_one(answer, told):
    with LocalServer(lambda call: answer) as broken:
        server = {"url": broken.url, "max_response_bytes": 1000}
        about = subject({**CHECKOUT, "namespace": "prod"})
        findings, unchecked = await gather({"prometheus": server, "loki": server}, about)

    assert findings == {}
    assert [told in reason for reason in unchecked] == [True] * 3


async def test_a_server_that_is_down_is_reported_without_its_password():
    url = f"http://user:hunter2@127.0.0.1:{free_port()}"

    _, [reason] = await gather({"prometheus": {"url": url}}, subject(CHECKOUT))

    assert reason.startswith("cannot reach Prometheus")
    assert "hunter2" not in reason


async def test_a_storm_shares_its_queries_and_keeps_to_the_parallel_limit():
    lock, asked, running, most = threading.Lock(), [], [], 0

    def answer(call):
        nonlocal most
        with lock:
            asked.append(parameters_of(call)["query"])
            running.append(call)
            most = max(most, len(running))
        time.sleep(0.02)
        running.pop()
        return success("matrix", [])

    with LocalServer(answer) as server:
        limits = {"max_parallel": 2, "timeout": 60}
        context = context_for({"prometheus": {"url": server.url, **limits}})
        at = time.time() - 700
        storm = [subject({"service": f"service-{n}"}, at) for n in range(50)]
        await asyncio.gather(*map(context.sources[MetricSource].gather, storm))
        await context.sources.aclose()

    assert most == 2
    assert len(asked) == len(set(asked))


async def test_only_what_is_configured_applies_or_is_offered():
    bare, about = context_for({}), subject(CHECKOUT)
    watched = context_for({"prometheus": {"url": "http://prometheus.invalid"}}).sources

    assert (await gathered(about, bare))["plan"] == []
    assert bare.sources.tools(about) == []
    assert await watched[MetricSource].applies(about)
    assert not await watched[MetricSource].applies(subject({"table": "orders"}))


def test_all_the_tools_together_are_cheap_to_describe():
    server = {"url": "http://server.invalid"}
    sources = context_for({"prometheus": server, "loki": server}, database=object()).sources

    tools = sources.tools(subject(CHECKOUT))

    assert len(tools) == 4
    assert len(json.dumps([[t.name, t.description, t.parameters] for t in tools])) < 1000


def test_nothing_heavy_is_imported_until_a_source_is_read():
    code = (
        "import sys, evidence.sources as s, infra.settings as i;"
        "about = {'title': '', 'labels': {}, 'started_at': '2026-01-01T00:00:00Z'};"
        "s.Sources(i.Settings()).tools(about);"
        "sys.exit(bool({'numpy', 'drain3', 'httpx'} & {*sys.modules}))"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
