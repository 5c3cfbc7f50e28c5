"""Delivers what the outbox holds, and sends the heartbeat. Every worker does both."""

import asyncio
import logging
from contextlib import aclosing, suppress

from domain.errors import LeaseLost, StoreUnavailable
from incidents.stores import IncidentStores
from infra.notify.channels import open_channel
from infra.notify.notices import Undelivered
from infra.store.outbox import Claim, Outbox
from workers.delivery_attempt import DeliveryAttempt, Round

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_PARTING_SECONDS = 1.5
# Letting go with the outcome unstored would send the message again.
_SETTLE_PATIENCE = 300


async def keep_delivering(stores: IncidentStores) -> None:
    """Runs until it is cancelled."""
    async with asyncio.TaskGroup() as group:
        for name in stores.settings.notifications.destinations:
            group.create_task(_Destination(stores, name).keep())
        group.create_task(_keep_beating(stores))
        await asyncio.Event().wait()


class _Destination:
    """Each has its own loop, so that one that hangs delays no other."""

    def __init__(self, stores: IncidentStores, name: str) -> None:
        self._name = name
        self._lease = stores.settings.workers.lease
        self._outbox = Outbox(stores.database, stores.settings, name)
        self._channel = open_channel(stores.settings, name)
        self._courier = DeliveryAttempt(stores, name, self._channel)
        self._in_flight: set[asyncio.Task[None]] = set()

    async def keep(self) -> None:
        async with aclosing(self._channel):
            try:
                while not _is_cancelled():
                    await self._start_next()
            finally:
                # A message that is cut off may have arrived, and would be sent again.
                if self._in_flight:
                    await asyncio.wait(self._in_flight, timeout=_PARTING_SECONDS)
                for task in self._in_flight:
                    task.cancel()

    async def _start_next(self) -> None:
        if len(self._in_flight) >= self._channel.parallel:
            await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
        try:
            claim = await self._outbox.claim()
        except StoreUnavailable:
            claim = None
        except Exception:
            log.exception("cannot read the outbox of %s", self._name)
            await asyncio.sleep(self._lease)
            return
        if claim is None:
            await asyncio.sleep(_POLL_SECONDS)
            return
        task = asyncio.create_task(self._deliver(claim))
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)

    async def _deliver(self, claim: Claim) -> None:
        attempt = asyncio.create_task(self._courier.deliver(claim))
        try:
            await self._hold_during(attempt, claim)
            await self._settle(claim, attempt.result())
        except (StoreUnavailable, LeaseLost) as error:
            log.warning("a delivery to %s is put off: %s", self._name, error)
        except Exception:
            log.exception("a delivery to %s is put off", self._name)
        finally:
            attempt.cancel()

    async def _hold_during(self, attempt: asyncio.Task[Round], claim: Claim) -> None:
        # Not a task that is cancelled afterwards: on Python 3.11 a call to Redis can swallow the
        # cancellation, and the claim would be held for ever.
        while True:
            await asyncio.wait([attempt], timeout=self._lease / 4)
            if attempt.done():
                return
            with suppress(StoreUnavailable):
                if not await self._outbox.renew(claim):
                    raise LeaseLost("another worker has taken it over")

    async def _settle(self, claim: Claim, done: Round) -> None:
        async with asyncio.timeout(_SETTLE_PATIENCE):
            while True:
                with suppress(StoreUnavailable):
                    await self._outbox.settle(
                        claim, done.settlements, sent=done.sent, pause=done.pause
                    )
                    return
                await asyncio.sleep(0.05)


def _is_cancelled() -> bool:
    """True also if a call to Redis has swallowed the cancellation."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _keep_beating(stores: IncidentStores) -> None:
    """The lock is a write to Redis, so a beat says that a worker is up and alerts are taken in."""
    notifications = stores.settings.notifications
    if notifications.heartbeat_url is None:
        return
    import httpx

    from infra.notify.webhooks import call

    url, every = notifications.heartbeat_url.get_secret_value(), notifications.heartbeat_every
    async with httpx.AsyncClient(timeout=None, headers={"User-Agent": "Tocsin"}) as client:
        while not _is_cancelled():
            try:
                is_due = await stores.database.try_periodic_lock("heartbeat", every)
                if is_due and (refusal := await stores.arrivals.room.refusal()):
                    log.warning("the heartbeat was not sent: %s", refusal)
                elif is_due:
                    await call(client, "GET", url, notifications.timeout)
            except (StoreUnavailable, Undelivered) as error:
                log.warning("the heartbeat was not sent: %s", error)
            except Exception:
                log.exception("the heartbeat was not sent")
            await asyncio.sleep(min(every / 10, 5))
