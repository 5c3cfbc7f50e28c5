"""One warehouse, and the jobs that can be run on it."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, cast
from zoneinfo import ZoneInfo

from domain.errors import TocsinError
from evidence.warehouse.calendar import Calendar
from evidence.warehouse.findings import field_of, job_fault
from evidence.warehouse.processes import Processes, Progress
from evidence.warehouse.results import Comparison, Figure, Plan, Recomputed, not_compared
from infra.priority import PriorityLimit

if TYPE_CHECKING:
    from infra.settings.warehouses import WarehouseSettings

# Short jobs have places of their own, so that they never queue behind a long comparison.
_SHORT_JOBS = 2
# The database's own timeout gives the better message, so it gets to go first.
_GRACE_SECONDS = 5


class Warehouse:
    def __init__(self, name: str, settings: "WarehouseSettings", processes: Processes) -> None:
        self.name = name
        self.settings = settings
        self._processes = processes
        self._long_jobs = PriorityLimit(settings.max_comparisons)
        self._short_jobs = PriorityLimit(_SHORT_JOBS)

    def last_ready_day(self, now: datetime) -> str:
        """The latest day whose load should be over."""
        zone = ZoneInfo(self.settings.timezone)
        return str(Calendar(zone, zone, self.settings.ready_after).last_ready(now))

    async def plan(
        self, table: str, field: str | None = None, day: str | None = None, at: str | None = None
    ) -> Plan:
        """The sources behind a table. With no day, the newest; `at` is when an alert began."""
        return cast(Plan, await self._run("plan", [table, field, day, at], self._short_jobs))

    async def measure(self, plan: Plan, title: str = "") -> Figure:
        return cast(Figure, await self._run("measure", [plan, title], self._long_jobs))

    async def recompute(self, plan: Plan) -> list[Recomputed]:
        if not plan["edges"]:
            return []
        return cast(list[Recomputed], await self._run("recompute", [plan], self._long_jobs))

    async def fields(self) -> dict[str, list[str]]:
        """By table."""
        timeout = self.settings.query_timeout
        return cast(dict[str, list[str]], await self._run("fields", [], self._short_jobs, timeout))

    async def compare(self, table: str, day: str, progress: Progress | None = None) -> Comparison:
        """Whatever goes wrong, the answer is `unchecked` with the reason."""
        try:
            found = await self._run("compare", [table, day], self._long_jobs, progress=progress)
        except TocsinError as error:
            return not_compared(table, day, str(error))
        return cast(Comparison, found)

    async def check(
        self, plan: Plan, progress: Callable[[str, str], None] = lambda table, stage: None
    ) -> list[Comparison]:
        """Each source, then any derived table that its own job got wrong."""

        async def compare(table: str) -> Comparison:
            found = await self.compare(table, plan["date"], partial(progress, table))
            progress(table, "done")
            return found

        compared = await asyncio.gather(*map(compare, plan["sources"]))
        try:
            return with_job_faults(compared, await self.recompute(plan), plan["date"])
        except TocsinError as error:
            derived = plan["edges"][0]["target_table"]
            return [*compared, not_compared(derived, plan["date"], f"not recomputed: {error}")]

    async def ask(self, job: str, *arguments: Any) -> str:
        """One of the investigator's questions, under the short time limit."""
        timeout = self.settings.query_timeout
        return str(await self._run(job, list(arguments), self._short_jobs, timeout))

    async def _run(
        self,
        job: str,
        arguments: list[Any],
        places: PriorityLimit,
        timeout: float | None = None,
        progress: Progress | None = None,
    ) -> Any:
        timeout = timeout or self.settings.timeout
        request = {"job": job, "arguments": arguments, "timeout": timeout}
        request["options"] = options_of(self.settings)
        async with places.slot():
            return await self._processes.run(request, timeout + _GRACE_SECONDS, progress)


def options_of(settings: "WarehouseSettings") -> dict[str, Any]:
    return settings.model_dump(mode="json") | {"url": settings.url.get_secret_value()}


def with_job_faults(
    compared: list[Comparison], recomputed: list[Recomputed], day: str
) -> list[Comparison]:
    tables = {found["table"]: found.copy() for found in compared}
    for figure in recomputed:
        if figure["verdict"] == "agrees":
            continue
        blank = not_compared(figure["table"], day, "", figure["job"] or None)
        del blank["reason"]
        entry = tables.setdefault(figure["table"], blank)
        if figure["verdict"] == "differs":
            entry["status"] = "faulty"
            entry["faults"] = [*entry["faults"], job_fault(figure)]
        else:
            entry.setdefault("reason", f"{field_of(figure)} was not recomputed: {figure['reason']}")
            entry["status"] = "faulty" if entry["faults"] else "unchecked"
    return list(tables.values())
