"""Celery messages that name no incident. Any of them may be lost or doubled (G1)."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from celery import Celery
from kombu.exceptions import KombuError
from redis.exceptions import RedisError

from domain.errors import StoreUnavailable
from infra.settings import Settings
from infra.store.database import Database
from infra.store.keys import ALONE, LANES

log = logging.getLogger(__name__)

TASK = "tocsin.investigate"

_QUEUE = "wakeups"
# A woken slot claims until nothing is due, so a long backlog needs no long queue.
_MOST_QUEUED = 128


@dataclass(frozen=True)
class Backlog:
    wakeups: int
    # By lane: the incidents due, and the seconds that the first has waited.
    due: dict[str, int]
    age: dict[str, float]

    @property
    def unwoken(self) -> int:
        return min(sum(self.due[lane] for lane in LANES), _MOST_QUEUED) - self.wakeups


class Wakeups:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._wanted = asyncio.Event()
        self.celery = _celery_app(database, settings)

    def soon(self) -> None:
        """Ask for a top-up without waiting for it. If it never happens, a sweeper's will."""
        self._wanted.set()

    async def keep_sending(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            with suppress(StoreUnavailable):
                await self.top_up()
            await asyncio.sleep(0.005)  # a storm's requests share top-ups

    async def backlog(self) -> Backlog:
        names = (*LANES, ALONE)
        wakeups, lanes = await self._database.call("backlog", lanes=names, queue=f"broker:{_QUEUE}")
        return Backlog(
            wakeups=wakeups,
            due={name: lane[0] for name, lane in zip(names, lanes, strict=True)},
            age={name: lane[1] / 1000 for name, lane in zip(names, lanes, strict=True)},
        )

    async def top_up(self) -> None:
        """Publish due minus queued."""
        if (missing := (await self.backlog()).unwoken) > 0:
            await asyncio.to_thread(self._send, missing)

    def _send(self, count: int) -> None:
        try:
            with self.celery.producer_or_acquire() as producer:
                for _ in range(count):
                    self.celery.send_task(TASK, producer=producer, ignore_result=True)
        except (KombuError, RedisError, OSError) as error:
            raise StoreUnavailable(f"cannot publish a wake-up: {error}") from error


def _celery_app(database: Database, settings: Settings) -> Celery:
    url, options = database.address.broker()
    timeout = settings.store.timeout
    app = Celery("tocsin", set_as_current=False, fixups=[])
    app.conf.update(
        # Unlike broker_url, these two are not overridden by a stray CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options={
            **options,
            "global_keyprefix": database.keys("broker", ""),
            # With it on, Celery 5.7 stops consuming after a Redis restart, and looks healthy.
            "ack_emulation": False,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "socket_keepalive": True,
            "priority_steps": [0],
            "max_retries": 0,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # A Redis that has become a replica answers with an error, which would end the worker.
        broker_channel_error_retry=True,
        task_default_queue=_QUEUE,
        task_ignore_result=True,
        task_acks_late=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
        worker_hijack_root_logger=False,
    )
    return app
