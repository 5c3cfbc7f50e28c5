"""Runs incidents suspected of killing workers, one at a time, in a process of their own."""

import asyncio
import subprocess
import sys
import time
from contextlib import suppress

import uvloop

from infra.settings import load_settings
from infra.store.keys import ALONE
from workers.process import open_runner, run_until_stopped

_MOST_PROCESSES = 2
# So that a child which cannot start is not started in a tight loop.
_START_INTERVAL = 1.0


class Quarantine:
    """A worker's side: starts children while suspects are due."""

    def __init__(self, drain: float) -> None:
        self._drain = drain
        self._children: list[subprocess.Popen[bytes]] = []
        self._last_start = 0.0

    def serve(self, due: int) -> None:
        self._children = [child for child in self._children if child.poll() is None]
        rested = time.monotonic() - self._last_start > _START_INTERVAL
        if due and rested and len(self._children) < _MOST_PROCESSES:
            self._last_start = time.monotonic()
            self._children.append(
                subprocess.Popen([sys.executable, "-P", "-m", "workers.quarantine"])
            )

    def stop(self) -> None:
        for child in self._children:
            child.terminate()

    async def wait(self) -> None:
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(child.wait, self._drain)


async def _serve() -> None:
    async with open_runner(load_settings(), [ALONE], slots=1) as (_, runner):

        async def work_off() -> None:
            await runner.presence.subscribed.wait()
            await runner.work()

        await run_until_stopped(runner, work_off())


if __name__ == "__main__":
    uvloop.run(_serve())
