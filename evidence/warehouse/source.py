"""The warehouses as a source. Their comparison is the subgraph in `graphs/gather/data.py`."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from domain.diagnosis import DATA_KINDS, Claim
from domain.findings import Evidence
from domain.incidents import Subject
from domain.wording import counted
from evidence.checks import CheckResult, guarded, together
from evidence.findings import merged
from evidence.mentions import Mention, mentions_in
from evidence.source import EvidenceSource
from evidence.tools import Tool
from evidence.warehouse.findings import origin_of
from evidence.warehouse.results import ALL
from evidence.warehouse.warehouses import Warehouses
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources

_CHECK_TIMEOUT = 30


class DataSource(EvidenceSource):
    name = "data"

    def __init__(self, settings: Settings) -> None:
        self.warehouses = Warehouses(settings)
        self._settings = settings

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        # Also with no warehouse, so that an alert about a table is told what to configure.
        return None if sources.bundle else cls(settings)

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        return {"table", "warehouse"}

    async def applies(self, subject: Subject) -> bool:
        labels = subject["labels"]
        return bool(labels.get("table") or labels.get("dbt_node"))

    async def recognise(self, question: str) -> list[Mention]:
        found = []
        for name in self._settings.warehouses:
            place = {"warehouse": name} if len(self._settings.warehouses) > 1 else {}
            fields = await self.warehouses.named(name).fields()
            tables = mentions_in(question, ((t, place | {"table": t}) for t in fields))
            named = [mention.name for mention in tables if mention.whole]
            columns = [
                replace(mention, name=f"{table}.{mention.name}")
                for table in named or fields
                for mention in mentions_in(
                    question, ((f, place | {"table": table, "field": f}) for f in fields[table])
                )
                if mention.whole
            ]
            found += _with_their_tables(columns, tables)
        return found

    async def origin(self, subject: Subject) -> Evidence:
        labels = subject["labels"]
        if not labels.get("table"):
            return merged()
        warehouse = self.warehouses.named(labels.get("warehouse"))
        plan = await warehouse.plan(labels["table"], labels.get("field"))
        return Evidence(findings=[origin_of(plan)], unchecked=[])

    def bears_on(self, suspect: Claim) -> bool:
        return suspect["kind"] in DATA_KINDS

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


def _with_their_tables(columns: list[Mention], tables: list[Mention]) -> list[Mention]:
    """A field and its table, both named, are one thing that more of the words agree on."""
    places = {mention.name: mention.places for mention in tables}
    joined = [
        replace(one, places=one.places | places.get(one.labels["table"], set())) for one in columns
    ]
    return [*tables, *(one for one in joined if one.places != places.get(one.labels["table"]))]


async def _check(settings: Settings, name: str) -> list[CheckResult]:
    own = settings.warehouses[name]
    hurried = {name: own.model_copy(update={"timeout": min(own.timeout, _CHECK_TIMEOUT)})}
    async with aclosing(Warehouses(settings.model_copy(update={"warehouses": hurried}))) as known:
        warehouse = known.named(name)
        plan = await warehouse.plan(ALL)

        async def newest_file(table: str) -> list[CheckResult]:
            if not (answer := await warehouse.ask("absent_file", table, plan["date"])):
                return []
            return [CheckResult(f"warehouses.{name}.{table}", "warn", answer, mend)]

        mend = "Check this source's file_dir and file_pattern; `tocsin check` says more."
        gaps = await together(
            *(guarded(f"warehouses.{name}.{t}", newest_file(t), mend) for t in plan["sources"])
        )
    detail = f"opened; {counted(len(plan['sources']), 'source')} registered"
    return [CheckResult(f"warehouses.{name}", "ok", detail), *gaps]
