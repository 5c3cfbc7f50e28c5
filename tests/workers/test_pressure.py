"""A critical alert among a crowd, and a Redis that is awkward to reach."""

import threading
from urllib.parse import quote

import pytest
from kombu import Connection

from infra.store.address import Address
from tests.evidence.support import parameters_of, success
from testsupport.http import LocalServer
from testsupport.stack import RedisServer
from testsupport.waiting import free_port, wait_for


def test_a_critical_alert_runs_while_every_slot_waits_on_a_slow_model(stack, model_server):
    held = model_server.held()
    model_server.script = lambda request: held if request.model == "cheap" else None
    stack.start({"models": model_server.models(), "workers": {"concurrency": 2}})
    crowd = [stack.open(f"Low {number}", severity="low") for number in range(4)]
    wait_for(lambda: len(model_server.requests) == 2, "both slots to wait")

    stack.settled(stack.open("Critical", severity="critical"))

    assert sorted(stack.get(one)["status"] for one in crowd) == 2 * ["queued"] + 2 * ["running"]


def test_a_critical_alerts_queries_pass_those_of_the_crowd(stack):
    asked, gate = [], threading.Event()

    def prometheus(call):
        gate.wait(60)
        if "/labels" in call.path:
            return 200, {"status": "success", "data": ["namespace"]}
        asked.append(parameters_of(call).get("query", ""))
        return success("matrix", [])

    with LocalServer(prometheus) as server:
        own = {"url": server.url, "step": 15, "max_parallel": 1, "timeout": 60}
        stack.start({"prometheus": own | {"kubernetes": False}})
        crowd = [
            stack.open(f"Low {n}", severity="low", labels={"namespace": f"low{n}"})
            for n in range(8)
        ]
        for one in [
            *crowd,
            critical := stack.open(severity="critical", labels={"namespace": "hot"}),
        ]:
            wait_for(lambda one=one: "metrics" in str(stack.events(one, "node_started")))
        gate.set()
        for one in [critical, *crowd]:
            assert "did not answer" not in str(stack.settled(one)["report"]["unchecked"])

    places = [at for at, query in enumerate(asked) if "hot" in query]
    assert max(places) < len(asked) / 3


def test_a_worker_outlives_its_redis_being_a_replica(stack):
    stack.start()
    stack.settled(stack.open("Before"))
    redis, [worker] = stack.redis.client, stack.workers

    def refusals():
        return redis.info("errorstats").get("errorstat_READONLY", {"count": 0})["count"]

    redis.replicaof("127.0.0.1", free_port())
    wait_for(lambda: refusals() > 20, "the worker to be refused")
    redis.replicaof("NO", "ONE")

    stack.settled(stack.open("After"))
    assert worker.popen.poll() is None


@pytest.mark.parametrize(
    "url",
    [
        "redis://127.0.0.1:{port}/0?username=ann&password={quoted}",
        "redis://ann:{password}@127.0.0.1:{port}/0",
        "unix://ann:{quoted}@{socket}",
    ],
)
def test_celery_logs_in_however_the_url_gives_the_password(tmp_path_factory, url):
    folder, password = tmp_path_factory.mktemp("r"), "se;cret"
    with RedisServer(folder, "--unixsocket", str(folder / "s")) as redis:
        redis.client.execute_command("ACL SETUSER ann on", f">{password}", "~*", "&*", "+@all")
        given = url.format(
            port=redis.port, password=password, quoted=quote(password), socket=folder / "s"
        )
        with Connection(Address(given).broker()[0]) as connection:
            assert connection.default_channel.client.acl_whoami() == "ann"
