"""Supervises the whole service on one machine: Redis, the API and workers."""

import math
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cli.local.children import LOOPBACK, CannotStart, Child, answers
from cli.local.progress import say
from cli.local.redis import local_redis
from infra.settings import Settings

DEFAULT_DATA = Path(".tocsin")

# A process that has lived this long did start: whatever ends it later may pass.
_STARTED_AFTER = 30
_LONGEST_PAUSE = 10
_FAILED_STARTS = 3
# How the `tocsin` command exits when it has explained what is wrong.
_EXPLAINED = 2
# What a worker needs, beyond its drain, to give up its leases and flush its spans.
_EXIT_TIME = 5


class _Service:
    """A process, and its successors."""

    def __init__(self, start: Callable[[], Child], child: Child) -> None:
        self.child = child
        self._start = start
        self._has_started = False
        self._short_lives = 0
        self._restart_at: float | None = None

    def tend(self, notify: Callable[[str], None]) -> None:
        if self.child.status is None:
            return
        if self._restart_at is None:
            self._restart_at = time.monotonic() + self._pause_after_death(notify)
        if time.monotonic() >= self._restart_at:
            self.child, self._restart_at = self._start(), None

    def _pause_after_death(self, notify: Callable[[str], None]) -> float:
        child = self.child
        words = child.last_words()
        lasted = time.monotonic() - child.started >= _STARTED_AFTER
        gave_up = (child.status or 0) > 0
        self._has_started |= lasted or not gave_up
        self._short_lives = 0 if lasted else self._short_lives + 1
        hopeless = child.status == _EXPLAINED or self._short_lives >= _FAILED_STARTS
        if hopeless and not self._has_started:
            raise CannotStart(f"{child.name} could not start: {words}")
        notify(f"Restarting {child.name}, which ended: {words if gave_up else child.ending()}")
        return min(_LONGEST_PAUSE, 0.25 * self._short_lives**2)


class Stack:
    """A running service. Whatever dies is started again, by a thread of its own."""

    url: str
    redis_url: str
    # Where the data of our own Redis is; None when the settings name another.
    redis_folder: Path | None = None

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._services: list[_Service] = []
        self._workers: list[_Service] = []
        self._ending = threading.Event()
        self._failure: CannotStart | None = None

    @property
    def workers(self) -> list[Child]:
        """The present worker processes. `kill()` on one is a real kill -9."""
        return [service.child for service in self._workers]

    def wait(self, timeout: float | None = None) -> None:
        """Block until interrupted or the time is up. Raises if a process cannot start."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # One long wait would miss a signal that lands just before it, or on another thread.
        while not self._ending.is_set() and time.monotonic() < deadline:
            time.sleep(0.1)
        if self._failure:
            raise self._failure

    def _add(self, start: Callable[[], Child], child: Child | None = None) -> _Service:
        self._services.append(service := _Service(start, child or start()))
        return service

    def _supervise(self) -> None:
        while not self._ending.wait(0.1):
            try:
                for service in self._services:
                    service.tend(self._notify)
            except (CannotStart, OSError) as error:
                self._failure = CannotStart(str(error))
                self._ending.set()

    def _drain_workers(self) -> None:
        with ExitStack() as stopping:
            for worker in self.workers:
                stopping.enter_context(worker).ask_to_stop()


@contextmanager
def local_stack(
    settings: Settings,
    *,
    data: Path = DEFAULT_DATA,
    port: int | None = None,
    workers: int = 1,
    environment: Mapping[str, str] | None = None,
    output: Callable[[str], None] = say,
    notify: Callable[[str], None] = say,
) -> Iterator[Stack]:
    """Start the service and wait until it takes incidents; at the end, stop it in order.

    The children read the settings themselves, from our environment plus `environment`. Their
    log lines go to `output`, and news of restarts to `notify`. Port 0 is any free port.
    """
    stack = Stack(notify)

    def relay(line: str) -> None:
        # A child's parting message is told once, by whoever finds it dead.
        if not line.startswith("tocsin: "):
            output(line)

    def tocsin(name: str, *arguments: str, grace: float = 10) -> Child:
        command = [sys.executable, "-P", "-m", "cli", *arguments]
        variables = {
            **(environment or {}),
            "TOCSIN_REDIS_URL": stack.redis_url,
            "TOCSIN_PORT": str(port),
            "PYTHONUNBUFFERED": "1",
        }
        return Child(name, command, environment=variables, output=relay, grace=grace)

    with ExitStack() as running:
        if settings.redis_url:
            stack.redis_url = settings.redis_url.get_secret_value()
        else:
            redis = running.enter_context(local_redis(data / "redis"))
            stack.redis_url, stack.redis_folder = redis.url, redis.folder
            stack._add(redis.start, redis.process)

        port = _usable_port(settings.host, settings.port if port is None else port)
        stack.url = _url_of(settings.host, port)
        api = stack._add(lambda: tocsin("the API", "api"))
        running.callback(lambda: api.child.stop())

        running.callback(stack._drain_workers)
        grace = settings.workers.drain + _EXIT_TIME
        for _ in range(workers):
            stack._workers.append(stack._add(lambda: tocsin("a worker", "worker", grace=grace)))

        api.child.wait_until(lambda: answers(f"{stack.url}/healthz"), timeout=120)
        supervisor = threading.Thread(target=stack._supervise, daemon=True)
        supervisor.start()
        running.callback(supervisor.join)
        running.callback(stack._ending.set)
        _wait_until_ready(stack)
        yield stack


def _wait_until_ready(stack: Stack, timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while not answers(f"{stack.url}/readyz"):
        stack.wait(0.1)
        if time.monotonic() > deadline:
            raise CannotStart(f"{stack.url}/readyz did not pass within {timeout:g} s")


def _usable_port(host: str, port: int) -> int:
    """Checked first, or another program's answer on this port would pass for our API's."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
            return int(probe.getsockname()[1])
    except OSError as error:
        raise CannotStart(
            f"cannot listen on {host} port {port}: {error.strerror}. Choose another with --port."
        ) from None


def _url_of(host: str, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
