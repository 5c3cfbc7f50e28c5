"""Runs `tocsin` as a user does, in an environment that holds none of this machine's settings."""

import os
import re
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cli.local.processes import wait_until_gone
from testsupport import forks
from testsupport.forks import TOCSIN
from testsupport.stack import inherited_environment
from testsupport.waiting import wait_for

ROOT = Path(__file__).parents[2]


def environment(**variables):
    kept = inherited_environment()
    if channel := os.environ.get("TOCSIN_CONDA_CHANNEL"):
        kept["TOCSIN_CONDA_CHANNEL"] = channel
    return kept | {name: str(value) for name, value in variables.items()}


def run(command, folder, timeout=170, **variables):
    return forks.run(command, folder, environment(**variables), timeout)


def tocsin(folder, *arguments, **variables):
    done = run([*TOCSIN, *arguments], folder, **variables)
    assert "Traceback" not in done.stderr, done.stderr
    return done


class AtTerminal:
    """A command on a pseudo-terminal, where Ctrl-C is a key."""

    def __init__(self, command, folder, **variables):
        self._terminal, own_end = os.openpty()
        # A session's leader that opens a terminal makes it the controlling one.
        attach = ["/bin/sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(own_end)]
        self.process = subprocess.Popen(
            [*attach, *command],
            cwd=folder,
            env=environment(NO_COLOR=1, COLUMNS=500, TERM="xterm", **variables),
            pass_fds=[own_end],
            start_new_session=True,
        )
        os.close(own_end)
        self._read = bytearray()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._terminal)

    @property
    def screen(self):
        return re.sub(r"\x1b\[[\d;]*m|\r", "", self._read.decode(errors="replace"))

    def expect(self, pattern):
        def look():
            found = re.search(pattern, self.screen)
            assert found or self.process.poll() is None, self.screen
            return found

        return wait_for(look, pattern, timeout=150)

    def type(self, text):
        os.write(self._terminal, text.encode())

    def interrupt(self):
        """Press Ctrl-C, and see that nothing is left running. Returns the exit status."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.type("\x03")
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        status = self.process.returncode
        assert status is not None, self.screen
        wait_until_gone(family)
        assert "Traceback" not in self.screen, self.screen
        return status

    def _keep_reading(self):
        with suppress(OSError):
            while chunk := os.read(self._terminal, 65536):
                self._read += chunk
