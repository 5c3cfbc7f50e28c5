"""A worker: Celery's consumer, the runs, and the jobs that all workers share."""

import asyncio
import logging

from evidence.warehouse.source import DataSource
from infra.settings import Settings
from infra.store.keys import ALONE, LANES
from infra.wakeups import Backlog
from workers.consumer import Consumer
from workers.deliveries import keep_delivering
from workers.outcomes import keep_judging
from workers.process import open_runner, run_until_stopped
from workers.quarantine import Quarantine
from workers.sweeper import keep_reaping, keep_timers, keep_waking

log = logging.getLogger(__name__)

# After this long a due incident is claimed with no wake-up: a full Redis refuses Celery's
# messages, and after an outage Celery backs off for up to 30 s.
_UNWOKEN_AFTER = 3.0


async def serve(settings: Settings, slots: int) -> None:
    async with open_runner(settings, LANES, slots) as (service, runner):
        consumer = Consumer(service.wakeups.celery, runner, runner.name)
        quarantine = Quarantine(settings.workers.drain)
        unwoken: set[asyncio.Task[None]] = set()

        def watch(backlog: Backlog | None) -> None:
            consumer.watch(backlog)
            if backlog is None or runner.draining:
                return
            quarantine.serve(backlog.due[ALONE])
            if runner.free_slots:
                is_unwoken = max(backlog.age[lane] for lane in LANES) > _UNWOKEN_AFTER
                work = [runner.work] * is_unwoken
            else:  # Celery's threads are all taken too
                kept = min(backlog.due["high"], runner.free_high_risk_slots)
                work = [runner.work_on_high_risk] * kept
            for fill in work:
                unwoken.add(task := asyncio.create_task(fill()))
                task.add_done_callback(unwoken.discard)

        async def consume() -> None:
            await runner.presence.subscribed.wait()
            backend = runner.dependencies.bodies.backend
            log.info("worker ready", extra={"worker": runner.name, "checkpoints": backend})
            service.wakeups.soon()
            await consumer.consume()

        jobs = [
            consume(),
            keep_reaping(service, runner),
            keep_timers(service),
            keep_waking(service, watch),
            keep_delivering(service),
            keep_judging(service, runner.dependencies.sources),
        ]
        if bundles := runner.dependencies.bundles:
            jobs.append(bundles.keep_pruning(service.database))
        if settings.schedules:
            from workers.schedules import keep_schedules  # brings in the warehouse code

            jobs.append(keep_schedules(service, runner.dependencies.sources[DataSource].warehouses))
        runner.on_drain += [consumer.stop, quarantine.stop]
        try:
            await run_until_stopped(runner, *jobs)
        finally:
            await quarantine.wait()
