"""Starts `tocsin` as a fork of a process that has its libraries loaded.

Imports take seconds, and the tests start hundreds of processes. A fork is a process like any
other, with its own group, folder and environment. The demo's, the chart's and the wheel's tests
start theirs afresh, and so do the benchmarks.
"""

import multiprocessing.connection
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from testsupport.waiting import wait_for

TOCSIN = [sys.executable, "-P", "-m", "cli"]
_LOADED = [
    __name__,
    *("cli.main", "api.server", "workers.worker", "evidence.mcp", "evidence.kubernetes.live"),
    *("evidence.metrics.reader", "infra.models.client", "openai.resources", "genai_prices.data"),
]

_context = multiprocessing.get_context("forkserver")
# An exit status can be read only once, and starting a process reads those of all the others.
_reading_status = threading.Lock()
_enabled_under = None


def enable(*also):
    """A fork imports the main module again, so `also` names what that needs."""
    global _enabled_under
    _enabled_under = _read_at_start(os.environ)
    _context.set_forkserver_preload([*_LOADED, *also])


def can_fork(argv, environment):
    return list(argv[: len(TOCSIN)]) == TOCSIN and _read_at_start(environment) == _enabled_under


def _read_at_start(environment):
    """What only a new interpreter would heed."""
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(("PYTHON", "LANG", "LC_", "LD_")) and name != "PYTHONDONTWRITEBYTECODE"
    }


class Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, argv, folder, environment, stdout, stderr):
        self.args = [str(part) for part in argv]
        given = (self.args[len(TOCSIN) :], folder, environment, stdout, stderr)
        self._process = _context.Process(target=_be_tocsin, args=given)
        with _reading_status:
            self._process.start()
        self.pid = self._process.pid
        wait_for(self._leads_a_group, "the fork had a process group")

    def _leads_a_group(self):
        with suppress(ProcessLookupError):
            return os.getpgid(self.pid) == self.pid
        return True

    def poll(self):
        with _reading_status:
            return self._process.exitcode

    def wait(self, timeout=None):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if (status := self.poll()) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return status

    def terminate(self):
        if self.poll() is None:
            self._process.terminate()

    def kill(self):
        if self.poll() is None:
            self._process.kill()


def run(argv, folder, environment, timeout):
    """As `subprocess.run`, with no input and with the output kept as text."""
    if not can_fork(argv, environment):
        return subprocess.run(
            argv,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    with TemporaryDirectory() as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        fork = Fork(argv, folder, environment, *outputs)
        try:
            status = fork.wait(timeout)
        finally:
            fork.kill()
        return subprocess.CompletedProcess(argv, status, *(path.read_text() for path in outputs))


def _be_tocsin(arguments, folder, environment, stdout, stderr):
    from cli.main import main

    for number, path in enumerate((stdout, stderr), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv = ["tocsin", *arguments]
    main()
