"""The investigator's warehouse tools."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from evidence.tools import Tool
from evidence.warehouse.findings import summary_of
from evidence.warehouse.warehouse import Warehouse

_TEXT = {"type": "string"}
_DATE = {"type": "string", "description": "YYYY-MM-DD"}

Answer = Callable[[Warehouse, dict[str, Any]], Awaitable[str]]


def warehouse_tools(
    named: Callable[[str | None], Warehouse], names: Sequence[str], labels: Mapping[str, str]
) -> list[Tool]:
    labelled = labels.get("warehouse") if labels.get("warehouse") in names else None
    choice = {"warehouse": {"enum": list(names)}} if len(names) > 1 and not labelled else {}

    def tool(name: str, purpose: str, answer: Answer, required: str | None, **fields: Any) -> Tool:
        async def run(arguments: dict[str, Any]) -> str:
            warehouse = named(arguments.get("warehouse") or labelled)
            return await answer(warehouse, {"date": labels.get("date")} | arguments)

        schema = {"type": "object", "properties": fields | choice}
        return Tool(name, purpose, schema | ({"required": [required]} if required else {}), run)

    return [
        tool(
            "sql",
            "Run one read-only SELECT on the warehouse. Few rows come back: aggregate.",
            lambda warehouse, given: warehouse.ask("query", given["query"]),
            "query",
            query=_TEXT,
        ),
        tool(
            "describe_table",
            "A table's columns and SQL dialect; with no table, their names.",
            lambda warehouse, given: warehouse.ask("describe", given.get("table")),
            None,
            table=_TEXT,
        ),
        tool(
            "lineage",
            "What feeds a table, and what it feeds.",
            lambda warehouse, given: warehouse.ask("lineage", given["table"]),
            "table",
            table=_TEXT,
        ),
        tool(
            "source_file",
            "Profile a source table's file for a day, or read 20 rows from row.",
            lambda warehouse, given: warehouse.ask(
                "source_file", given["table"], given["date"], given.get("row")
            ),
            "table",
            table=_TEXT,
            date=_DATE,
            row={"type": "integer"},
        ),
        tool(
            "compare_source",
            "Compare a source table with its file for a day, row by row.",
            _compare,
            "table",
            table=_TEXT,
            date=_DATE,
        ),
    ]


async def _compare(warehouse: Warehouse, given: dict[str, Any]) -> str:
    plan = await warehouse.plan(given["table"], day=given["date"])
    if plan["table"] not in plan["sources"]:
        return f"{plan['table']} is derived; compare its sources: {', '.join(plan['sources'][:30])}"
    return summary_of(await warehouse.compare(plan["table"], plan["date"]))
