"""Runs warehouse jobs in child processes, so that none can stall or exhaust its worker."""

import asyncio
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from domain.errors import BadInput, SourceUnavailable

# Starting a child takes longer than comparing a small table, so one is kept for the next job.
_IDLE_SECONDS = 60
_REUSE_BELOW_MB = 400
_LONGEST_ANSWER_BYTES = 1 << 26

Progress = Callable[[str], None]


@dataclass(eq=False)
class _Child:
    process: asyncio.subprocess.Process
    scratch: str

    async def ask(self, request: dict[str, Any], progress: Progress | None) -> dict[str, Any]:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        while (line := await self.process.stdout.readline()).endswith(b"\n"):
            message: dict[str, Any] = json.loads(line)
            if "progress" not in message:
                return message
            if progress:
                progress(message["progress"])
        return {"error": f"its process ended with code {await self.process.wait()}"}

    async def end(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.communicate()
        await asyncio.to_thread(shutil.rmtree, self.scratch, ignore_errors=True)


class Processes:
    def __init__(self) -> None:
        self._idle: dict[_Child, asyncio.TimerHandle] = {}
        self._ending: set[asyncio.Task[None]] = set()

    async def run(self, request: dict[str, Any], deadline: float, progress: Progress | None) -> Any:
        """Cancelling this, or passing the deadline in seconds, kills the child."""
        child = await self._take()
        answer: dict[str, Any] = {}
        try:
            async with asyncio.timeout(deadline):
                answer = await child.ask(request, progress)
        except TimeoutError:
            raise SourceUnavailable(f"it took over {request['timeout']:g} s") from None
        finally:
            if answer.get("resident_mb", _REUSE_BELOW_MB) < _REUSE_BELOW_MB:
                loop = asyncio.get_running_loop()
                self._idle[child] = loop.call_later(_IDLE_SECONDS, self._end, child)
            else:
                self._end(child)
        if "error" in answer:
            raise (BadInput if answer.get("bad_input") else SourceUnavailable)(answer["error"])
        return answer["result"]

    async def aclose(self) -> None:
        for child in list(self._idle):
            self._end(child)
        await asyncio.gather(*self._ending)

    async def _take(self) -> _Child:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.process.returncode is None:
                return child
            self._end(child)
        scratch = tempfile.mkdtemp(prefix="tocsin-warehouse-")
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "evidence.warehouse.child", scratch),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=_LONGEST_ANSWER_BYTES,
            )
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        return _Child(process, scratch)

    def _end(self, child: _Child) -> None:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        task = asyncio.create_task(child.end())
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)
