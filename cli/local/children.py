"""Child processes that cannot outlive this one."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from domain.errors import TocsinError

LOOPBACK = "127.0.0.1"

# The shell leaves a watcher in the child's process group, then becomes the child. The watcher
# reads a pipe that only we hold, and kills the group when it closes, however we end. Linux's
# PR_SET_PDEATHSIG would spare grandchildren, and fire when the starting *thread* ends.
_TETHER = """
exec 3<&0 </dev/null
/bin/sh -c 'read -r line; kill -s KILL 0' <&3 >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class CannotStart(TocsinError):
    """A local program is missing, or ended or stalled before it was ready."""


class Child:
    """A running program. Leaving the `with` block stops it and all that it started.

    It has a session of its own, so Ctrl-C reaches only us, and we choose the order of stopping.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
        output: Callable[[str], None] | None = None,
        grace: float = 10,
    ) -> None:
        self.name = name
        self.started = time.monotonic()
        self._grace = grace
        self._stop_by: float | None = None
        self._last_lines: deque[str] = deque(maxlen=12)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, name, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            cwd=folder,
            start_new_session=True,
            encoding="utf-8",
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read, args=(output,), daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def status(self) -> int | None:
        """None while it runs; negative for the signal that ended it."""
        return self._process.poll()

    def wait(self, timeout: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self.status

    def wait_until(self, ready: Callable[[], bool], timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if self.wait(0.02) is not None:
                raise CannotStart(f"{self.name} could not start: {self.last_words()}")
            if time.monotonic() > deadline:
                self.kill()
                raise CannotStart(
                    f"{self.name} did not answer within {timeout:g} s: {self.last_words()}"
                )

    def last_words(self) -> str:
        """Why an ended child ended: its own error message, else the end of its output."""
        self.kill()
        lines = list(self._last_lines)
        for index in reversed(range(len(lines))):
            if lines[index].startswith("tocsin: "):
                return "\n".join(lines[index:]).removeprefix("tocsin: ")
        return "\n  ".join([self.ending(), *lines])

    def ending(self) -> str:
        status = self.status or 0
        return f"killed by signal {-status}" if status < 0 else f"exit status {status}"

    def ask_to_stop(self) -> None:
        # Only once: to many servers a second SIGTERM means "do not drain".
        if self._stop_by is None:
            self._stop_by = time.monotonic() + self._grace
            self._process.terminate()

    def stop(self) -> None:
        """SIGTERM; then SIGKILL, once the grace has passed or the wait is interrupted."""
        try:
            self.ask_to_stop()
            self.wait(max(0, (self._stop_by or 0) - time.monotonic()))
        finally:
            self.kill()

    def kill(self) -> None:
        """kill -9 of the program and of all that it started."""
        assert self._process.stdin
        if not self._process.stdin.closed:
            # The watcher keeps the group's id from being reused until the pipe closes.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.stdin.close()
        self._process.wait()
        self._reader.join(2)

    def _read(self, output: Callable[[str], None] | None) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if text := line.rstrip():
                    self._last_lines.append(text[:500])
                # A closed terminal must not end the reading, or the child blocks on a full pipe.
                with suppress(OSError, ValueError):
                    if output:
                        output(text)


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that are free at this moment."""
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def port_or_free(preferred: int | None) -> int:
    if preferred:
        with suppress(OSError), socket.create_server((LOOPBACK, preferred)):
            return preferred
    return free_ports(1)[0]


def answers(url: str) -> bool:
    import httpx  # slow to import, and most commands start nothing

    # With no proxy from the environment, and no CA bundle to load for plain HTTP.
    try:
        return httpx.get(url, timeout=2, trust_env=False, verify=False).is_success
    except httpx.HTTPError:
        return False


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Make SIGTERM and a closed terminal unwind the main thread, as Ctrl-C does."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
