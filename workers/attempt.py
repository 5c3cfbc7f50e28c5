"""One claim of one incident. Starts, resumes, retries and recoveries all take this path."""

import asyncio
import logging
from typing import Literal

from langgraph.errors import GraphDrained, GraphRecursionError

from domain.errors import LeaseLost
from infra.store.leases import Claim, Outcome
from infra.store.ledger import write_off
from workers.graph_driver import GraphDriver, WorkerDependencies
from workers.run_publisher import RunPublisher

log = logging.getLogger(__name__)

Stop = Literal["lost", "cancel", "drain"]


class Attempt:
    def __init__(self, dependencies: WorkerDependencies, claim: Claim) -> None:
        self.claim = claim
        self._settings = dependencies.settings
        self._publisher = RunPublisher(dependencies.settings, claim, dependencies.bundles)
        self.driver = GraphDriver(dependencies, claim, self._publisher)
        self._stopped: Stop | None = None
        self._steps: asyncio.Task[Outcome] | None = None

    def stop(self, why: Stop) -> None:
        """Cut the step in flight short."""
        if self._stopped is None:
            self._stopped = why
            if self._steps:
                self._steps.cancel()

    async def run(self) -> Outcome:
        """Take the incident as far as it goes. Raises `LeaseLost` if another worker has it."""
        outcome = await self._guarded()
        if self._stopped == "lost":
            raise LeaseLost("the lease ran out")
        if outcome.status not in ("completed", "waiting"):
            await write_off(self.claim.run)
        await self._publisher.end_attempt(outcome)
        return outcome

    async def _guarded(self) -> Outcome:
        """The graph under its caps (G7)."""
        limits, record = self._settings.workers, self.claim.record
        if record.count("cancel") or self._stopped:
            return Outcome("cancelled" if record.count("cancel") else "queued")
        if (crashes := record.count("crashes")) >= limits.max_crashes:
            return Outcome("failed", error=f"its worker died {crashes} times at the same step")
        if self.claim.run.fence > 1:
            await write_off(self.claim.run)

        deadline = asyncio.timeout(limits.max_running_time - record.count("running_ms") / 1000)
        self._steps = asyncio.create_task(self.driver.run())
        try:
            async with deadline:
                return await self._steps
        except asyncio.CancelledError:
            if self._stopped is None:
                raise
            return Outcome("cancelled" if self._stopped == "cancel" else "queued")
        except GraphDrained:
            return Outcome("queued")
        except GraphRecursionError:
            return Outcome("failed", error=f"it reached workers.max_steps ({limits.max_steps})")
        except LeaseLost:
            raise
        except Exception as error:
            if deadline.expired():
                seconds = limits.max_running_time
                return Outcome(
                    "failed", error=f"it ran for workers.max_running_time ({seconds:g} s)"
                )
            log.exception("a step failed")
            text = self._settings.mask.error(error)
            errors = record.count("errors") + 1
            if errors >= limits.max_attempts:
                return Outcome("failed", error=text)
            return Outcome("queued", error=text, delay=min(2 ** (errors - 1), 60))
