"""Runs the scheduled checks. Every worker tries; Redis lets one have each firing."""

import asyncio
import logging
import uuid
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from croniter import croniter

from domain.alerts import Alert
from domain.clock import millis, stamp
from domain.errors import LeaseLost, StoreUnavailable, TocsinError
from evidence.warehouse.findings import summary_of
from evidence.warehouse.results import ALL, Comparison, not_compared
from evidence.warehouse.warehouses import Warehouses
from incidents.intake import take_alerts
from incidents.stores import IncidentStores
from infra.store.schedules import Schedules

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_MOST_RECORDED = 200


async def keep_schedules(stores: IncidentStores, warehouses: Warehouses) -> None:
    """`warehouses` are the incidents' own, so that one limit on comparisons holds for both."""
    async with asyncio.TaskGroup() as group:
        for name in stores.settings.schedules:
            group.create_task(_Schedule(stores, warehouses, name).keep())


class _Schedule:
    def __init__(self, stores: IncidentStores, warehouses: Warehouses, name: str) -> None:
        self._stores = stores
        self._warehouses = warehouses
        self._name = name
        self._settings = stores.settings.schedules[name]
        self._lease = stores.settings.workers.lease
        self._store = Schedules(stores.database)
        self._holder = uuid.uuid4().hex

    async def keep(self) -> None:
        while True:
            try:
                await self._try_latest_firing()
            except* (StoreUnavailable, LeaseLost) as errors:
                log.warning("schedule %s will be tried again: %s", self._name, errors.exceptions[0])
            except* Exception:
                log.exception("schedule %s failed and will be tried again", self._name)
                await asyncio.sleep(self._lease)
            await asyncio.sleep(_POLL_SECONDS)

    async def _try_latest_firing(self) -> None:
        now = datetime.fromtimestamp(await self._store.now(), ZoneInfo(self._settings.timezone))
        moment: datetime = croniter(self._settings.cron, now).get_prev(datetime)
        firing = millis(moment.timestamp())
        if not await self._store.hold(self._name, firing, self._holder, self._lease):
            return
        async with asyncio.TaskGroup() as group:
            holding = group.create_task(self._keep_holding(firing))
            outcome = await self._fire(moment)
            holding.cancel()
        # Finished only now: after a crash the firing runs again, and its alerts count as repeats.
        await self._store.finish(self._name, firing, self._holder, outcome)
        level = logging.INFO if outcome["status"] == "ok" else logging.WARNING
        log.log(level, "schedule %s: %s", self._name, outcome["summary"])

    async def _keep_holding(self, firing: int) -> None:
        while True:
            await asyncio.sleep(self._lease / 4)
            with suppress(StoreUnavailable):
                if not await self._store.hold(self._name, firing, self._holder, self._lease):
                    raise LeaseLost("another worker has taken the firing over")

    async def _fire(self, moment: datetime) -> dict[str, Any]:
        chosen = self._settings.warehouse
        names = [chosen] if chosen else list(self._stores.settings.warehouses) or ["main"]
        checked = [(name, found) for name in names for found in await self._check(name, moment)]
        alerts = [self._alert(name, found, moment) for name, found in checked if found["faults"]]
        incidents = await take_alerts(self._stores, alerts, "schedule") if alerts else []
        gaps = [found for _, found in checked if found["status"] == "unchecked"]
        summary = f"{len(checked)} checked, {len(alerts)} faulty, {len(gaps)} unchecked"
        return {
            "at": stamp(moment),
            "status": "faulty" if alerts else "unchecked" if gaps else "ok",
            "summary": f"{summary}; {summary_of(gaps[0])}" if gaps else summary,
            "incidents": incidents,
            "tables": [
                {"warehouse": name} | {key: found.get(key) for key in ("table", "date", "status")}
                for name, found in checked[:_MOST_RECORDED]
            ],
        }

    async def _check(self, name: str, moment: datetime) -> list[Comparison]:
        table, day = self._settings.table or ALL, str(moment.date())
        try:
            warehouse = self._warehouses.named(name)
            day = warehouse.last_ready_day(moment)
            return await warehouse.check(await warehouse.plan(table, day=day))
        except TocsinError as error:
            return [not_compared(table, day, str(error))]

    def _alert(self, warehouse: str, found: Comparison, moment: datetime) -> Alert:
        place = {"warehouse": warehouse, "table": found["table"], "date": found["date"]}
        return Alert(
            source="schedule",
            fingerprint="|".join(place.values()),
            status="firing",
            severity=self._settings.severity,
            title=f"{found['table']} is wrong for {found['date']}",
            description=summary_of(found),
            labels={"schedule": self._name, **self._settings.labels, **place},
            starts_at=stamp(moment),
        )
