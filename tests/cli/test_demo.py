import json
import re
import socket

import httpx
import pytest
import redis

from cli.local.children import CannotStart
from cli.local.jaeger import JAEGER
from cli.local.programs import find
from cli.local.prometheus import PROMETHEUS
from cli.local.redis import REDIS, local_redis
from tests.cli.commands import TOCSIN, AtTerminal, tocsin
from testsupport.http import LocalServer
from testsupport.model_server import ModelServer
from testsupport.waiting import missing, wait_for


@pytest.fixture
def only_redis(tmp_path):
    """The variables of a machine that has Redis, and can fetch nothing."""
    (programs := tmp_path / "bin").mkdir()
    (programs / "redis-server").symlink_to(find(REDIS))
    with LocalServer(lambda call: 404) as channel:
        yield {"PATH": programs, "XDG_CACHE_HOME": tmp_path, "TOCSIN_CONDA_CHANNEL": channel.url}


def test_with_no_key_it_tells_every_story_and_a_person_approves(tmp_path):
    try:
        find(JAEGER), find(PROMETHEUS)
    except CannotStart as error:
        missing(str(error))

    with AtTerminal([*TOCSIN, "demo", "--port", "0"], tmp_path, TMPDIR=tmp_path) as demo:
        demo.expect("Approve it?")
        demo.type("maybe\ny\n")
        demo.expect("until Ctrl-C")
        stories = re.split(r"== \d/5 ", demo.screen)
        trace = re.search(r"Trace +(\S+)", stories[4])[1].replace("/trace/", "/api/traces/")
        wait_for(lambda: httpx.get(trace).json()["data"], "the trace that is linked to")
        cluster = httpx.get(re.findall(r"Console +(\S+/incidents/\w+)", demo.screen)[-1]).text
        assert demo.interrupt() == 0

    assert "No model is configured" in stories[0]
    assert "load_marketplace_orders left out 75 of 80 rows" in stories[1]
    assert "load_app_orders cut the decimals" in stories[1]
    assert "disk-filling-up.md" in stories[2]
    assert "Suspect: payments" in stories[3]
    assert "2 calls under 1 idempotency key" in stories[4]
    assert "restart_mailer: succeeded. The endpoint saw 1 call." in stories[5]
    assert "liveness probe asks port 5051" in " ".join(stories[5].split())
    assert "liveness probe asks port 5051" in cluster
    assert "Failed calls from frontend to checkout" in cluster
    assert list(tmp_path.glob("*tocsin*")) == []


def test_it_uses_the_users_models_and_nothing_else_of_theirs(tmp_path, only_redis, model_server):
    with local_redis(tmp_path / "theirs") as theirs, ModelServer() as receiver:
        (tmp_path / "tocsin.toml").write_text(
            f'[actions.theirs]\nurl = "{receiver.url}"\nmatch = {{}}\nauto_approve_up_to = "high"'
        )
        variables = {
            "REDIS_URL": theirs.url,
            "TOCSIN_REDIS_URL": theirs.url,
            "TOCSIN_DRY_RUN": "true",
            "TOCSIN_NOTIFICATIONS__WEBHOOKS__THEIRS__URL": receiver.url,
            "TOCSIN_MODELS": json.dumps(model_server.models(api_key="a$${b}")),
        }
        done = tocsin(tmp_path, "demo", "--exit", "--port", "0", **only_redis, **variables)

        with redis.from_url(theirs.url) as client:
            assert (client.keys(), receiver.requests) == ([], [])
    assert done.returncode == 0, done.stderr
    assert "Going on without Prometheus" in done.stderr
    assert "Going on without Jaeger" in done.stderr
    assert re.search("Written by +the model cheap", done.stdout)
    assert "so the demo approves it" in done.stdout
    assert "restart_mailer: succeeded" in done.stdout
    assert {sent.headers["authorization"] for sent in model_server.requests} == {"Bearer a${b}"}


def test_a_port_in_use_is_named(tmp_path, only_redis):
    with socket.create_server(("127.0.0.1", 0)) as other:
        done = tocsin(tmp_path, "demo", "--port", str(other.getsockname()[1]), **only_redis)

    assert done.returncode == 2
    assert "Choose another with --port" in done.stderr
