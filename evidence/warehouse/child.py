"""The process in which warehouse jobs run: one JSON line in, progress and one answer out.

It ends as soon as its input closes, so it never outlives a killed worker.
"""

import json
import os
import queue
import resource
import shutil
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

import duckdb

from domain.errors import BadInput, TocsinError
from evidence.warehouse.job_context import JobContext

# Each is imported on first use: most children only compare, which needs no SQL parser.
_JOBS = {
    "plan": "catalog:plan",
    "measure": "figures:measure",
    "recompute": "recomputing:recompute",
    "compare": "comparison:compare",
    "query": "inspection:query",
    "describe": "inspection:describe",
    "lineage": "inspection:lineage",
    "source_file": "inspection:source_file",
    "absent_file": "inspection:absent_file",
    "fields": "inspection:fields",
}
_TOO_LARGE = "it needs over {} MB of memory; raise the warehouse's memory_mb"


def run_job(request: dict[str, Any], scratch: Path, progress: Any) -> dict[str, Any]:
    options, work = request["options"], resolve_name(f"evidence.warehouse.{_JOBS[request['job']]}")
    try:
        with closing(JobContext(options, scratch, request["timeout"], progress)) as job:
            return {"result": work(job, *request["arguments"])}
    except TocsinError as error:
        return {"error": str(error), "bad_input": isinstance(error, BadInput)}
    except (duckdb.OutOfMemoryException, MemoryError):
        return {"error": _TOO_LARGE.format(options["memory_mb"])}
    except (duckdb.Error, OSError) as error:
        return {"error": str(error).splitlines()[0]}


class _Server:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._working = threading.Event()
        self._memory_mb = 0
        # Nothing that a library prints may get in among the answers.
        self._answers = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def serve(self) -> NoReturn:
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._watch_memory, daemon=True).start()
        while True:
            request = self._requests.get()
            self._memory_mb = request["options"]["memory_mb"]
            folder = self._scratch / "job"
            folder.mkdir()
            self._working.set()
            answer = run_job(request, folder, lambda stage: self._send({"progress": stage}))
            self._working.clear()
            shutil.rmtree(folder)
            self._send(answer | {"resident_mb": _resident_mb()})

    def _listen(self) -> None:
        for line in os.fdopen(os.dup(0), "rb"):
            self._requests.put(json.loads(line))
        self._exit()

    def _watch_memory(self) -> None:
        """RLIMIT_AS would count address space, of which DuckDB reserves far more than it uses."""
        while self._working.wait() and _resident_mb() <= self._memory_mb:
            time.sleep(0.02)
        self._send({"error": _TOO_LARGE.format(self._memory_mb)})
        self._exit()

    def _send(self, message: dict[str, Any]) -> None:
        with self._writing:
            try:
                self._answers.write(json.dumps(message) + "\n")
                self._answers.flush()
            except BrokenPipeError:
                self._exit()

    def _exit(self) -> NoReturn:
        shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(0)


def _resident_mb() -> float:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize() / 1e6
    except OSError:
        # macOS has no /proc, and gives the peak in bytes.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    # Ctrl-C reaches the whole process group; the parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The worker's heartbeat comes first.
    os.nice(5)
    _Server(Path(sys.argv[1])).serve()
