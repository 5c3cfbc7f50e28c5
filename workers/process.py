"""Sets a process up to run incidents, and takes it down in order."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

from domain.errors import BadSettings, StoreUnavailable
from domain.wording import mask_cuts_with
from evidence.sources import Sources
from graphs.investigation import build_flow, node_names, with_fewer_steps
from incidents.stores import IncidentStores, open_stores
from infra.checkpoints.bodies import Bodies
from infra.models import Models
from infra.settings import Settings
from observability.logs import start_logging
from observability.tracing import flush_spans, start_tracing
from workers.bundles import BundleKeeper
from workers.graph_driver import WorkerDependencies
from workers.runner import Runner

log = logging.getLogger(__name__)

# Redis may be starting beside this process.
_START_PATIENCE = 8.0
# Beyond the drain, and within the 10 s that the docs ask a supervisor to add.
_EXIT_PATIENCE = 8.0
# New objects between collections. At Python's default, those of runs in flight are walked often.
# The older generations are then due sooner, or finished runs would pile up in them.
_COLLECT_AFTER = (20_000, 1, 1)


@asynccontextmanager
async def open_runner(
    settings: Settings, lanes: Sequence[str], slots: int
) -> AsyncIterator[tuple[IncidentStores, Runner]]:
    # A restarted container has its predecessor's host name and process id.
    name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
    start_logging(settings)
    mask_cuts_with(settings.mask)
    start_tracing(name)
    flow = build_flow()
    if unknown := set(settings.review.pause_before).difference(node_names(flow)):
        nodes = ", ".join(node_names(flow))
        raise BadSettings(f"review.pause_before: no node {min(unknown)}; the nodes are {nodes}")
    async with (
        open_stores(settings) as stores,
        aclosing(Sources(settings, stores.database)) as sources,
        aclosing(Models(settings, stores.database)) as models,
    ):
        bundles = (
            BundleKeeper(settings, sources, folder) if (folder := settings.bundles.dir) else None
        )
        graph, bodies = with_fewer_steps(flow), await _reach(stores)
        dependencies = WorkerDependencies(settings, flow, graph, bodies, sources, models, bundles)
        sources.load()
        # What is loaded by now stays, so the collector need not walk it again and again.
        gc.freeze()
        gc.set_threshold(*_COLLECT_AFTER)
        yield stores, Runner(stores, dependencies, name, lanes, slots)
        if bundles:
            await bundles.aclose()
    await flush_spans(patience=2)


async def run_until_stopped(runner: Runner, *jobs: Coroutine[Any, Any, Any]) -> None:
    """Run the jobs until a signal comes or one of them ends, then drain."""
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    everything = (signalled.wait(), runner.presence.keep(), runner.keep_leases(), *jobs)
    tasks = [asyncio.create_task(job) for job in everything]
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    log.info("draining")
    _exit_after(runner.dependencies.settings.workers.drain + _EXIT_PATIENCE, signalled.is_set())
    await runner.drain()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks, timeout=2)
    for task in ended:
        task.result()


def _exit_after(seconds: float, was_asked: bool) -> None:
    """Closing a loop waits for its tasks and threads with no limit, and one may never end."""
    loop = asyncio.get_running_loop()

    def give_up() -> None:
        log.warning("exiting without waiting for: %s", asyncio.all_tasks(loop) or "a thread")
        os._exit(0 if was_asked else 1)

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()


async def _reach(stores: IncidentStores) -> Bodies:
    deadline = time.monotonic() + _START_PATIENCE
    while True:
        try:
            return await stores.bodies()
        except StoreUnavailable as error:
            if time.monotonic() > deadline and "loading" not in str(error).lower():
                raise
            await asyncio.sleep(0.25)
