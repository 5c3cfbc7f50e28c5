"""Claims incidents, runs them, and keeps their leases alive."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import cast

from opentelemetry import context as tracing_context
from opentelemetry import trace

from domain.errors import LeaseLost, StoreUnavailable
from domain.incidents import RiskLevel
from incidents.stores import IncidentStores
from infra.priority import current_risk
from infra.store.leases import Claim, Leases
from infra.store.presence import Presence
from observability.logs import current_incident
from observability.tracing import context_of, tracer
from workers.attempt import Attempt
from workers.graph_driver import WorkerDependencies

log = logging.getLogger(__name__)

# One claim in this many takes the oldest incident whatever its risk, so that none starves.
_FAIRNESS = 10
# Started all at once, runs would compute together and then wait on the model together.
# A busy loop slows each claim, so with few at a time they start no faster than they can compute.
_CLAIMS_AT_ONCE = 3


class Runner:
    def __init__(
        self,
        stores: IncidentStores,
        dependencies: WorkerDependencies,
        name: str,
        lanes: Sequence[str],
        slots: int,
    ) -> None:
        self.name = name
        self.on_drain: list[Callable[[], None]] = []
        self.presence = Presence(stores.database, name)
        self.leases = Leases(stores.database, stores.settings, name)
        self.free_slots = slots
        self.draining = False
        self.free_high_risk_slots = stores.settings.workers.high_risk_slots
        self._slots = slots + self.free_high_risk_slots
        self._vacancy = asyncio.Semaphore(slots)
        self._stores = stores
        self.dependencies = dependencies
        self._lanes = lanes
        self._attempts: set[Attempt] = set()
        self._claims = count(1)
        self._claiming = asyncio.Semaphore(_CLAIMS_AT_ONCE)

    async def work(self) -> None:
        """Fill one slot until nothing is due."""
        await self._vacancy.acquire()
        self.free_slots -= 1
        try:
            await self._work_off(self._lanes)
        finally:
            self.free_slots += 1
            self._vacancy.release()

    async def work_on_high_risk(self) -> None:
        """Fill one of the slots that are kept for it."""
        self.free_high_risk_slots -= 1
        try:
            await self._work_off(["high"])
        finally:
            self.free_high_risk_slots += 1

    async def _work_off(self, lanes: Sequence[str]) -> None:
        try:
            while claim := await self._claim(lanes):
                # A task of its own, so that its trace and log context end with it.
                await asyncio.create_task(self._attempt(claim))
        except StoreUnavailable as error:
            log.debug("cannot claim: %s", error)

    async def _claim(self, lanes: Sequence[str]) -> Claim | None:
        async with self._claiming:
            # Without its subscription this worker looks dead, and would lose what it claimed.
            if self.draining or not self.presence.subscribed.is_set():
                return None
            oldest_first = next(self._claims) % _FAIRNESS == 0
            return await self.leases.claim(lanes, oldest_first=oldest_first)

    async def keep_leases(self) -> None:
        """On the event loop on purpose: a worker whose loop is stuck should lose its leases."""
        while True:
            await asyncio.sleep(min(1.0, self._stores.settings.workers.lease / 4))
            if not (attempts := list(self._attempts)):
                continue
            with suppress(StoreUnavailable):
                standings = await self.leases.renew([one.claim.run for one in attempts])
                for attempt, standing in zip(attempts, standings, strict=True):
                    if standing != "held":
                        attempt.stop(standing)

    async def drain(self) -> None:
        """Hand every incident over at its next step boundary, or when patience runs out."""
        self.draining = True
        for callback in self.on_drain:
            callback()
        for attempt in self._attempts:
            attempt.driver.control.request_drain()
        if not await self._idle_within(self._stores.settings.workers.drain):
            for attempt in self._attempts:
                attempt.stop("drain")
            await self._idle_within(2)
        with suppress(StoreUnavailable):
            await self._stores.wakeups.top_up()

    async def _idle_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.free_slots + self.free_high_risk_slots < self._slots:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.02)
        return True

    async def _attempt(self, claim: Claim) -> None:
        current_incident.set(claim.record.id)
        current_risk.set(cast(RiskLevel, claim.record.text("lane")))
        attempt = Attempt(self.dependencies, claim)
        _enter_trace(claim, attempt.driver.variant)
        self._attempts.add(attempt)
        if self.draining:  # the claim was on its way when the drain began
            attempt.stop("drain")
        try:
            outcome = await attempt.run()
            is_over = outcome.status == "completed"
            took_in = is_over and await self.dependencies.bodies.take_in(claim.journal)
            status = await self.leases.release(claim, outcome, took_in=took_in)
        except LeaseLost as error:
            log.warning("left the incident to another worker: %s", error)
        except Exception:
            # Its lease will run out, and the caps on crashes apply.
            log.exception("could not end the attempt")
        else:
            log.info("incident %s", status, extra={"worker": claim.run.worker})
            if self.draining:
                self._stores.wakeups.soon()
        finally:
            self._attempts.discard(attempt)


def _enter_trace(claim: Claim, variant: str | None) -> None:
    """The attempt's spans hang from one that covers its wait in the queue.

    A span is exported when it ends, so a parent left open would vanish with a killed worker.
    """
    record = claim.record
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": "invoke_workflow",
        "tocsin.incident.id": record.id,
        "tocsin.worker": claim.run.worker,
        "tocsin.attempt": claim.run.fence,
    }
    if variant:
        attributes["tocsin.variant"] = variant
    waited = claim.queued_for
    if record.count("crashes"):
        attributes["tocsin.taken_from"] = record.text("taken_from")
        waited = 0  # it went to the front of the queue with the time of its arrival
    span = tracer.start_span(
        "attempt",
        context_of(record.text("traceparent")),
        trace.SpanKind.CONSUMER,
        attributes,
        start_time=time.time_ns() - round(waited * 1e9),
    )
    span.end()
    tracing_context.attach(trace.set_span_in_context(span))
