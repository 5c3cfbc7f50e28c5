"""The contenders. Each gets a fresh Redis of the same build that syncs every write."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path
from subprocess import PIPE

import psutil

from benchmarks.speed import load
from infra.settings.runtime import WorkerSettings
from testsupport.http import LocalServer
from testsupport.installation import Installation, holds_within
from testsupport.stack import RedisServer

CORES = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(), 4)
ROOT = Path(__file__).parents[2]


class System(Installation):
    def finished(self):
        return self.count("completed")

    def await_finished(self, total):
        while (done := self.finished()) < total:
            if not holds_within(60, lambda than=done: self.finished() > than, pause=0.02):
                logs = "\n".join(worker.output[-2000:] for worker in self.workers)
                raise RuntimeError(f"{done} of {total} incidents finished:\n{logs}")
            time.sleep(0.02)

    def work_through(self, count, **options):
        """Seconds from the first request until the last incident has its report."""
        total, began = self.finished() + count, time.perf_counter()
        load.post(self.port, count, **options)
        self.await_finished(total)
        return time.perf_counter() - began

    @contextmanager
    def workers_paused(self):
        """For idle workers, which have no lease to lose."""
        for worker in self.workers:
            worker.signal(signal.SIGSTOP)
        yield
        for worker in self.workers:
            worker.signal(signal.SIGCONT)

    def cpu(self):
        """Seconds used so far, by role."""
        used = Counter()
        roles = {"api": [self.api], "workers": self.workers, "redis": [self.redis.process]}
        for role, processes in roles.items():
            for process in _with_children(processes):
                used[role] += sum(process.cpu_times()[:2])
        return used

    def worker_bytes(self):
        return sum(process.memory_info().rss for process in _with_children(self.workers))

    def redis_bytes(self):
        """With the modules' indexes, and without buffers, which come and go."""
        memory = self.redis.client.info("memory")
        return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]


class Stock(System):
    def finished(self):
        return self.redis.client.hlen("reports")

    def start_pool(self, pool, slots, processes):
        for worker in self.workers:
            worker.kill()
        options = ("--pool", pool, "--concurrency", str(slots))
        self.workers = [self._launch("worker", *options) for _ in range(processes)]
        for worker in self.workers:
            worker.wait_until(lambda started=worker: "[queues]" in started.output, "Celery's start")

    def _launch(self, command, *arguments):
        argv = [sys.executable, "-P", "-u", "-m", "benchmarks.speed.stock", command, *arguments]
        return self.spawn(command, argv)


@contextmanager
def running(kind=System, settings=None, *, workers=CORES, backend="core", tree=ROOT):
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="tocsin-speed-")))
        environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": held.enter_context(LocalServer(keep_alive=True)).url,
            "PYTHONPATH": str(tree),
        }
        system = held.enter_context(kind(folder))
        # A rewrite of the log would land in one contender's sample and not in another's.
        system.redis = RedisServer(folder, "--auto-aof-rewrite-percentage", "0", backend="modules")
        settings = {
            "runbooks": {"dir": str(files("cli.samples") / "runbooks")},
            "checkpoints": {"backend": backend},
            **(settings or {}),
        }
        settings["workers"] = {"settle": WorkerSettings().settle, **settings.get("workers", {})}
        yield system.start(settings, workers=workers, environment=environment)


@contextmanager
def checkout(revision):
    """The source of another commit, to be run on the libraries that are installed now."""
    with tempfile.TemporaryDirectory(prefix="tocsin-release-") as folder:
        archive = subprocess.run(["git", "archive", revision], cwd=ROOT, check=True, stdout=PIPE)
        subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield Path(folder)


def _with_children(processes):
    for process in processes:
        parent = psutil.Process(process.pid)
        yield from (parent, *parent.children(recursive=True))
