"""Celery's threads pool, feeding the event loop: each wake-up fills one slot."""

import asyncio
import threading
import time

from celery import Celery
from celery.app.trace import setup_worker_optimizations
from celery.worker import state as celery_state

from domain.errors import TocsinError
from infra.wakeups import TASK, Backlog
from workers.runner import Runner

# Longer than kombu takes to notice a silent connection by itself.
_DEAF_AFTER = 75.0


class ConsumerFailed(TocsinError):
    """The worker must exit, so that whatever runs it starts one that works."""


class Consumer:
    def __init__(self, app: Celery, runner: Runner, name: str) -> None:
        self._runner = runner
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[None] = self._loop.create_future()
        self._heard = time.monotonic()

        def investigate() -> None:
            self._on_wakeup()

        app.task(investigate, name=TASK, shared=False)
        # Without this, pool threads look the task up in Celery's default app, and drop it unseen.
        setup_worker_optimizations(app, f"tocsin@{name}")
        # Unlike `app.Worker`, this takes no signals, so it can leave the main thread to the loop.
        self._celery = app.WorkController(
            hostname=f"tocsin@{name}",
            pool_cls="threads",
            concurrency=runner.free_slots,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )

    async def consume(self) -> None:
        """Raises when consuming has stopped."""
        threading.Thread(target=self._serve, name="celery", daemon=True).start()
        await self._failure

    def stop(self) -> None:
        celery_state.should_stop = 0

    def watch(self, backlog: Backlog | None) -> None:
        """Wake-ups that stay queued beside free slots mean that Celery has gone deaf."""
        if backlog is None or not backlog.wakeups or not self._runner.free_slots:
            self._heard = time.monotonic()
        elif time.monotonic() - self._heard > _DEAF_AFTER:
            self._fail(ConsumerFailed(f"Celery has taken no wake-up for {_DEAF_AFTER:g} s"))

    def _on_wakeup(self) -> None:
        self._heard = time.monotonic()
        # What is handed to a loop as it closes is never answered, and Python joins this thread.
        if self._runner.draining:
            return
        try:
            asyncio.run_coroutine_threadsafe(self._runner.work(), self._loop).result()
        except TocsinError as error:  # such as data of a newer format
            self._loop.call_soon_threadsafe(self._fail, error)

    def _serve(self) -> None:
        try:
            self._celery.start()
        finally:
            self._loop.call_soon_threadsafe(self._fail, ConsumerFailed("Celery has stopped"))

    def _fail(self, error: TocsinError) -> None:
        if not self._failure.done() and not self._runner.draining:
            self._failure.set_exception(error)
