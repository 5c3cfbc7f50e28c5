import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import pytest
import redis

from cli.local.children import CannotStart, Child
from cli.local.jaeger import JAEGER, local_jaeger
from cli.local.prometheus import PROMETHEUS, local_prometheus
from cli.local.redis import local_redis, running_redis_url
from tests.cli.local.processes import listening_hosts, wait_until_gone
from testsupport.modules import modules_server_command
from testsupport.waiting import free_port, listening, require, wait_for

HOLD_SERVERS = """
import pathlib, sys, time
from cli.local.children import Child
from cli.local.redis import local_redis
with local_redis(pathlib.Path(sys.argv[1])), Child("a parent", ["sh", "-c", "sleep 300 & wait"]):
    print("up", flush=True)
    time.sleep(300)
"""
SEND_A_SPAN = """
import os
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ZipkinExporter()))
with provider.get_tracer("test").start_as_current_span("hello") as span:
    print(format(span.get_span_context().trace_id, "032x"))
"""


@contextmanager
def only_on_loopback_and_gone_afterwards(server):
    before = set(psutil.Process().children(recursive=True))
    with server as running:
        started = set(psutil.Process().children(recursive=True)) - before
        assert listening_hosts(started) == {"127.0.0.1"}
        yield running
    wait_until_gone(started)


def test_redis_keeps_what_it_acknowledged_through_a_kill_and_between_runs(tmp_path):
    folder = tmp_path / "a 'quoted' földer"
    with local_redis(folder) as server, redis.from_url(server.url) as client:
        config = client.config_get("append*", "maxmemory-policy")
        client.set("incident", "kept")
        server.process.kill()

    assert (config["appendfsync"], config["maxmemory-policy"]) == ("always", "noeviction")
    with local_redis(folder) as server, redis.from_url(server.url) as client:
        assert client.get("incident") == b"kept"


def test_redis_needs_a_password_that_only_its_owner_can_read(tmp_path):
    with only_on_loopback_and_gone_afterwards(local_redis(tmp_path / "redis")) as server:
        with pytest.raises(redis.AuthenticationError):
            redis.from_url(f"redis://127.0.0.1:{server.port}").get("incident")
        password = httpx.URL(server.url).password
        assert password not in " ".join(psutil.Process(server.process.pid).cmdline())
        assert server.folder.stat().st_mode & 0o077 == 0


def test_a_second_redis_on_the_same_data_is_refused_and_the_first_can_be_found(tmp_path):
    with local_redis(tmp_path) as first:
        with pytest.raises(CannotStart, match="another Tocsin is running"), local_redis(tmp_path):
            pass
        assert first.answers()
        assert running_redis_url(tmp_path) == first.url
    assert running_redis_url(tmp_path) is None


def test_damaged_data_is_reported_in_the_words_of_redis_and_left_as_it_is(tmp_path):
    with local_redis(tmp_path):
        [journal] = tmp_path.rglob("*.incr.aof")
    journal.write_text("not commands\r\n" * 3)

    with pytest.raises(CannotStart, match="redis-check-aof"), local_redis(tmp_path):
        pass
    assert journal.read_text().startswith("not commands")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_or_grandchild_outlives_its_parent(tmp_path, ending):
    # A test run in the background inherits an ignored SIGINT.
    script = f"import signal; signal.signal(2, signal.default_int_handler){HOLD_SERVERS}"
    command = [sys.executable, "-P", "-c", script, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"up\n"
        descendants = psutil.Process(parent.pid).children
        wait_for(lambda: "sleep" in [child.name() for child in descendants(recursive=True)])
        family = descendants(recursive=True)
        parent.send_signal(ending)

    wait_until_gone(family)


def test_a_child_outlives_the_thread_that_started_it(tmp_path):
    with ExitStack() as running:
        with ThreadPoolExecutor() as pool:
            server = pool.submit(running.enter_context, local_redis(tmp_path)).result()
        assert server.answers()


def test_a_child_that_ignores_sigterm_is_killed_after_its_grace():
    lines = []
    stubborn = ["sh", "-c", "trap '' TERM; echo ready; sleep 300"]
    with Child("stubborn", stubborn, output=lines.append, grace=0.2) as child:
        child.wait_until(lambda: lines)

    assert child.status == -signal.SIGKILL


def test_jaeger_shows_the_spans_sent_under_its_variables():
    require(JAEGER)
    with only_on_loopback_and_gone_afterwards(local_jaeger()) as jaeger:
        environment = {**os.environ, **jaeger.environment}
        trace_id = subprocess.check_output([sys.executable, "-c", SEND_A_SPAN], env=environment)
        url = f"{jaeger.url}/api/traces/{trace_id.decode().strip()}"
        [trace] = wait_for(lambda: httpx.get(url).json()["data"], "the trace")

    assert [span["operationName"] for span in trace["spans"]] == ["hello"]


def test_prometheus_runs_the_given_configuration_or_says_what_is_wrong_with_it():
    require(PROMETHEUS)
    config = {"global": {"scrape_interval": "17s"}}
    with only_on_loopback_and_gone_afterwards(local_prometheus(config)) as prometheus:
        assert "scrape_interval: 17s" in httpx.get(f"{prometheus.url}/api/v1/status/config").text

    with pytest.raises(CannotStart, match="globul"), local_prometheus({"globul": {}}):
        pass


def test_the_modules_server_has_json_and_search(tmp_path):
    port = free_port()
    command = [*modules_server_command(), "--bind", "127.0.0.1", "--port", str(port)]
    with Child("Redis", command, folder=tmp_path, grace=0) as child:
        child.wait_until(lambda: listening(port))
        modules = {module[b"name"] for module in redis.Redis("127.0.0.1", port).module_list()}

    assert {b"search", b"ReJSON"} <= modules
