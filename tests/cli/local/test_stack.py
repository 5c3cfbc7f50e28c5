import shutil
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path

import psutil
import pytest
import redis

from cli.local.children import CannotStart
from cli.local.stack import Stack, local_stack
from infra.settings import settings_from
from tests.cli.local.processes import wait_until_gone
from testsupport.waiting import wait_for


@pytest.fixture
def journal(tmp_path):
    (path := tmp_path / "journal").touch()
    return lambda: path.read_text().splitlines()


@pytest.fixture
def start(tmp_path):
    (tmp_path / "cli").mkdir()
    (tmp_path / "cli/__init__.py").touch()
    shutil.copy(Path(__file__).with_name("stand_in.py"), tmp_path / "cli/__main__.py")

    def start(port=0, **variables):
        variables |= {"PYTHONPATH": str(tmp_path), "JOURNAL": str(tmp_path / "journal")}
        return local_stack(settings_from({}), data=tmp_path, port=port, environment=variables)

    return start


def test_workers_drain_before_the_api_stops_and_redis_outlasts_both(start, journal):
    before = set(psutil.Process().children(recursive=True))
    with start():
        wait_for(lambda: "worker started" in journal())
        family = set(psutil.Process().children(recursive=True)) - before

    assert journal()[-2:] == ["worker stopped", "api stopped"]
    wait_until_gone(family)


@pytest.mark.timeout(30)
def test_ctrl_c_ends_the_wait_though_another_thread_takes_the_signal():
    stack, waiting = Stack(print), threading.get_ident()

    def take_signal():
        wait_for(is_waiting)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)

    def is_waiting():
        frames = traceback.walk_stack(sys._current_frames()[waiting])
        return any(frame.f_code is Stack.wait.__code__ for frame, _ in frames)

    threading.Thread(target=take_signal).start()
    with pytest.raises(KeyboardInterrupt):
        stack.wait()


def test_a_killed_worker_and_a_killed_redis_are_started_again(start, journal):
    with start() as stack, redis.from_url(stack.redis_url) as client:
        wait_for(lambda: "worker started" in journal())
        stack.workers[0].kill()
        wait_for(lambda: journal().count("worker started") == 2, "another worker")

        client.set("incident", "kept")
        server = psutil.Process(client.info()["process_id"])
        server.kill()
        wait_until_gone([server])

        def read():
            try:
                return client.get("incident")
            except redis.ConnectionError:
                return None

        assert wait_for(read, "Redis to come back") == b"kept"


@pytest.mark.parametrize(("role", "name"), [("api", "the API"), ("worker", "a worker")])
def test_a_child_that_cannot_start_ends_the_run_with_its_own_message(start, role, name):
    with pytest.raises(CannotStart) as caught, start(REFUSES=role) as stack:
        stack.wait(60)

    assert str(caught.value) == f"{name} could not start: a setting is wrong"


def test_a_port_in_use_is_named(start):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(CannotStart, match=f"port {port}: .*--port"), start(port):
            pass
