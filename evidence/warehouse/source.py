"""The warehouses as a source. Their comparison is the subgraph in `graphs/gather/data.py`."""

from contextlib import aclosing
from typing import TYPE_CHECKING, Self

from domain.incidents import Subject
from domain.wording import counted
from evidence.checks import CheckResult, guarded, together
from evidence.source import EvidenceSource
from evidence.tools import Tool
from evidence.warehouse.results import ALL
from evidence.warehouse.warehouses import Warehouses
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources

_CHECK_TIMEOUT = 30


class DataSource(EvidenceSource):
    name = "data"
    findings_from = "warehouse"

    def __init__(self, settings: Settings) -> None:
        self.warehouses = Warehouses(settings)
        self._settings = settings

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        # Also with no warehouse, so that an alert about a table is told what to configure.
        return None if sources.bundle else cls(settings)

    async def applies(self, subject: Subject) -> bool:
        return bool(subject["labels"].get("table"))

    def tools(self, subject: Subject) -> list[Tool]:
        return self.warehouses.tools(subject) if self._settings.warehouses else []

    async def check(self) -> list[CheckResult]:
        mend = "Check warehouses.{}.url, and see docs/data-checks.md for registering sources."
        return await together(
            *(
                guarded(f"warehouses.{name}", _check(self._settings, name), mend.format(name))
                for name in self._settings.warehouses
            )
        )

    async def aclose(self) -> None:
        await self.warehouses.aclose()


async def _check(settings: Settings, name: str) -> list[CheckResult]:
    own = settings.warehouses[name]
    hurried = {name: own.model_copy(update={"timeout": min(own.timeout, _CHECK_TIMEOUT)})}
    async with aclosing(Warehouses(settings.model_copy(update={"warehouses": hurried}))) as known:
        warehouse = known.named(name)
        plan = await warehouse.plan(ALL)

        async def newest_file(table: str) -> list[CheckResult]:
            # A file's first rows, or else a sentence that says it is missing or empty.
            answer = await warehouse.ask("source_file", table, plan["date"], 1)
            if not answer.startswith(f"{table} has "):
                return []
            return [CheckResult(f"warehouses.{name}.{table}", "warn", answer, mend)]

        mend = "Check this source's file_dir and file_pattern; `tocsin check` says more."
        gaps = await together(
            *(guarded(f"warehouses.{name}.{t}", newest_file(t), mend) for t in plan["sources"])
        )
    detail = f"opened; {counted(len(plan['sources']), 'source')} registered"
    return [CheckResult(f"warehouses.{name}", "ok", detail), *gaps]
