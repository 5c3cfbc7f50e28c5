"""`tocsin check`: source files against tables, with no Redis and no model."""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from pydantic import SecretStr

from domain.clock import stamp
from domain.errors import BadInput
from domain.incidents import Subject
from evidence.sources import Sources
from evidence.warehouse.findings import to_paste, volume_note
from evidence.warehouse.results import ALL, Comparison, Plan
from evidence.warehouse.source import DataSource
from evidence.warehouse.warehouse import with_job_faults
from evidence.warehouse.wording import clipped, counted, listed
from infra.settings import Settings, load_settings
from infra.settings.warehouses import WarehouseSettings

# A check that ends sooner than this says nothing of its progress.
_QUIET_SECONDS = 3
_COLOURS = {"ok": "green", "faulty": "red", "unchecked": "yellow"}


@click.command()
@click.option("--warehouse", metavar="URL", help="A database URL, or a name from the settings.")
@click.option("--table", help="A source table, or a derived one. Default: every source.")
@click.option("--date", "day", metavar="YYYY-MM-DD", help="Default: the day of the newest file.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--stream", is_flag=True, help="Run the incident's graph and print each node's update."
)
def command(
    warehouse: str | None, table: str | None, day: str | None, as_json: bool, stream: bool
) -> None:
    """Compare source files with warehouse tables.

    Exits 1 on any fault, else 2 when something could not be checked, else 0.
    """
    settings, name = _choose(load_settings(), warehouse)
    watch = (lambda line: click.echo(line, err=as_json)) if stream else None
    tables = asyncio.run(_check(settings, name, table or ALL, day, watch))
    if as_json:
        click.echo(json.dumps({"tables": tables}, indent=2))
    else:
        _print(tables)
    statuses = {found["status"] for found in tables}
    sys.exit(1 if "faulty" in statuses else 2 if "unchecked" in statuses else 0)


def _choose(settings: Settings, given: str | None) -> tuple[Settings, str | None]:
    """A URL that the settings also have brings its overrides with it."""
    if not given and not settings.warehouses:
        raise BadInput("give --warehouse URL, or add [warehouses.main] to the settings")
    if not given or given in settings.warehouses:
        return settings, given
    for name, known in settings.warehouses.items():
        if _database(known.url.get_secret_value(), known.base_dir) == _database(given, Path()):
            return settings, name
    warehouses = {"main": WarehouseSettings(url=SecretStr(given))}
    return settings.model_copy(update={"warehouses": warehouses}), "main"


def _database(url: str, folder: Path) -> str | Path:
    path = folder / url.partition(":///")[2] if ":///" in url else folder / url
    return url if "://" in url and not url.startswith(("sqlite", "duckdb")) else path.resolve()


async def _check(
    settings: Settings,
    name: str | None,
    table: str,
    day: str | None,
    watch: Callable[[str], None] | None,
) -> list[Comparison]:
    sources = Sources(settings)
    try:
        warehouse = sources[DataSource].warehouses.named(name)
        plan = await warehouse.plan(table, day=day)
        if watch:
            return await _stream(settings, sources, warehouse.name, plan, watch)
        return await warehouse.check(plan, _progress(len(plan["sources"])))
    finally:
        await sources.aclose()


async def _stream(
    settings: Settings, sources: Sources, name: str, plan: Plan, watch: Callable[[str], None]
) -> list[Comparison]:
    from graphs.context import GatherContext
    from graphs.gather.data import flow

    subject = Subject(
        incident_id="check",
        title="",
        description="",
        severity="info",
        labels={"warehouse": name, "table": plan["table"], "date": plan["date"]},
        started_at=stamp(),
        alert_count=0,
        alerts=[],
        asked=False,
    )
    context = GatherContext(settings, sources, record=lambda kind, fields: None)
    results: dict[str, list[Any]] = {"compared": [], "recomputed": []}
    async for step in flow.graph.astream(
        {"subject": subject}, context=context, stream_mode="updates"
    ):
        for node, update in step.items():
            watch(f"{node} {json.dumps(update or {})}")
            for field, found in results.items():
                found += (update or {}).get(field, [])
    compared = sorted(results["compared"], key=lambda found: plan["sources"].index(found["table"]))
    if not compared:
        raise BadInput("nothing was compared; the updates above say why")
    return with_job_faults(compared, results["recomputed"], plan["date"])


def _progress(total: int) -> Callable[[str, str], None]:
    started, done = time.monotonic(), set()

    def show(table: str, stage: str) -> None:
        if stage == "done":
            done.add(table)
        if (elapsed := time.monotonic() - started) > _QUIET_SECONDS:
            click.echo(
                f"[{len(done)}/{total}, {elapsed:.0f} s] {clipped(table, 80)}: {stage}", err=True
            )

    return show


def _print(tables: list[Comparison]) -> None:
    heading = ["TABLE", "DATE", "LOADER", "FILE ROWS", "TABLE ROWS", "STATUS"]
    rows = [
        [
            *(
                clipped(text or "-", 60)
                for text in (found["table"], found["date"], found["loader"])
            ),
            *("-" if n is None else f"{n:,}" for n in (found["file_rows"], found["table_rows"])),
            click.style(found["status"], fg=_COLOURS[found["status"]]),
        ]
        for found in tables
    ]
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    for row in [heading, *rows]:
        cells = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths, strict=False)
        )
        click.echo("  ".join([*cells, row[-1]]))
    for found in tables:
        click.secho(f"\n{clipped(found['table'], 200)}", bold=True)
        for label, text in _details(found):
            click.echo(f"  {label:<15} {clipped(text, 1000)}")


def _details(found: Comparison) -> list[tuple[str, str]]:
    lines: list[tuple[str, str | None]] = []
    for fault in found["faults"]:
        lines += [(fault["kind"], fault["explanation"]), ("if intended", to_paste(found, fault))]
    lines += [("not checked", found.get("reason")), ("volume", volume_note(found))]
    lines += [("note", note) for note in found.get("notes", [])]
    if found["faults"]:
        lines.append(("schema note", found.get("schema_note")))
    if inferred := found.get("inferred"):
        columns = listed(found["compared"], 12) or "the row count alone"
        lines.append(("compared", f"{columns}, with {listed(found['files'], 2)}"))
        facts = [
            inferred["format"],
            *([inferred["mode"]] if inferred["mode"] != "append" else []),
            f"key {listed(inferred['key'])}" if inferred["key"] else "no key",
            f"day from {inferred['date_column']}" if inferred["date_column"] else "no date column",
            *(f"{old} is {new}" for old, new in inferred["renamed"].items()),
            *(
                f"only in the {side}: {listed(names)}"
                for side in ("file", "table")
                if (names := inferred[f"{side}_only"])
            ),
        ]
        lines.append(("inferred", "; ".join(facts)))
    elif found["status"] == "ok" and found.get("files"):
        lines.append(("compared", f"an empty file with {counted(0)}"))
    return [(label, text) for label, text in lines if text]
