"""Real Redis, API and worker processes, for tests that use Tocsin from outside."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import httpx
import redis

from cli.local.redis import REDIS
from testsupport import forks
from testsupport.forks import TOCSIN
from testsupport.modules import modules_server_command
from testsupport.waiting import free_port, require, wait_for

AT_REST = ("completed", "failed", "cancelled", "waiting")
# Without cached bytecode, every process would take a second longer to start.
_OWN_VARIABLES = ("TOCSIN_", "OTEL_", "OPENAI_", "REDIS_URL", "PORT", "PYTHONDONTWRITEBYTECODE")


def inherited_environment():
    """This machine's variables, less those that would set Tocsin up."""
    return {k: v for k, v in os.environ.items() if not k.startswith(_OWN_VARIABLES)}


class Process:
    """A child in a process group of its own, with its output in a file."""

    def __init__(self, argv, log, environment=None):
        self.log = log
        environment = inherited_environment() | (environment or {})
        with log.open("ab") as output:
            if forks.can_fork(argv, environment):
                self.popen = forks.Fork(argv, log.parent, environment, log, log)
            else:
                self.popen = subprocess.Popen(
                    argv,
                    cwd=log.parent,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def signal(self, number):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.popen.wait()

    def terminate(self):
        self.popen.terminate()
        return self.popen.wait(60)

    def wait_until(self, condition, what):
        def check():
            assert self.popen.poll() is None, f"exited before {what}:\n{self.output}"
            return condition()

        return wait_for(check, what, timeout=120)


class RedisServer:
    def __init__(self, folder, *options, backend="core"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=10)
        self._log = folder / f"redis-{self.port}.log"
        data = folder / f"redis-{self.port}"
        data.mkdir(parents=True)
        self._argv = [
            *(modules_server_command() if backend == "modules" else [require(REDIS)]),
            *("--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(data), "--save", ""),
            *("--appendonly", "yes", "--appendfsync", "always", *options),
        ]
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = Process(self._argv, self._log)
        self.process.wait_until(self._answers, "Redis answered")

    def kill(self):
        self.process.kill()

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()


class Stack:
    """`stack.start(settings)` starts Redis, the API and workers. Settings are nested dicts."""

    def __init__(self, folder):
        self.folder = folder
        self.redis = self.api = None
        self.workers = []
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self.environment = {}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        for process in self._started:
            process.kill()
            if text := process.output.strip():
                print(f"--- {process.log.name}\n{text[-6000:]}")
        if self.redis:
            self.redis.kill()

    def start(self, settings=None, *, workers=1, backend="core", environment=None):
        self.redis = self.redis or RedisServer(self.folder, backend=backend)
        self.environment |= environment or {}
        self.configure(settings or {})
        starting = [self._launch("worker") for _ in range(workers)]
        self.start_api()
        for worker in starting:
            self._await_worker(worker)
        return self

    def configure(self, settings):
        """For the processes started from now on."""
        settings = {"redis_url": self.redis.url, **settings}
        settings["workers"] = {"settle": 0.5, **settings.get("workers", {})}
        lines = [f"{name} = {_toml(value)}" for name, value in settings.items()]
        (self.folder / "tocsin.toml").write_text("\n".join(lines))

    def start_api(self):
        self.api = self._launch("api", "--port", str(self.port))
        self.api.wait_until(self._healthy, "the API answered")

    def add_worker(self, *arguments):
        return self._await_worker(self._launch("worker", *arguments))

    def command(self, *arguments):
        """Run `tocsin` with the stack's settings."""
        environment = inherited_environment() | self.environment
        return forks.run([*TOCSIN, *arguments], self.folder, environment, 120)

    def open(self, title="Checkout is slow", **fields):
        return self.post("/v1/incidents", title=title, **fields)["id"]

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.status_code == 202, response.text
        return response.json()

    def get(self, incident_id):
        return self.http.get(f"/v1/incidents/{incident_id}").raise_for_status().json()

    def until(self, incident_id, condition, what="the incident to change"):
        return wait_for(lambda: condition(found := self.get(incident_id)) and found, what)

    def settled(self, incident_id, status="completed"):
        """Wait until no worker has anything to do for it, and check where it came to rest."""
        incident = self.until(incident_id, lambda one: one["status"] in AT_REST, "a rest")
        assert incident["status"] == status, incident
        return incident

    def decide(self, incident, decision="approve", **fields):
        path = f"/v1/incidents/{incident['id']}/reviews/{incident['review']['id']}"
        return self.http.post(path, json={"decision": decision, **fields})

    def events(self, incident_id, *types):
        stored = self.redis.client.lrange(f"tocsin:incident:{incident_id}:events", 0, -1)
        return [event for event in map(json.loads, stored) if not types or event["type"] in types]

    def holder(self, incident_id):
        """The worker process that holds the incident."""
        name = self.redis.client.hget(f"tocsin:incident:{incident_id}", "worker").decode()
        return next(worker for worker in self.workers if f"-{worker.pid}-" in name)

    def _launch(self, command, *arguments):
        log = self.folder / f"{command}-{len(self._started)}.log"
        argv = [*TOCSIN, command, *arguments]
        self._started.append(process := Process(argv, log, self.environment))
        return process

    def _await_worker(self, worker):
        worker.wait_until(lambda: "worker ready" in worker.output, "the worker was ready")
        self.workers.append(worker)
        return worker

    def _healthy(self):
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)
