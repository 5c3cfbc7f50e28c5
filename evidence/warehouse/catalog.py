"""Lineage and sources, from the warehouse's own tables, the settings and a dbt manifest."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from domain.errors import BadInput, TocsinError
from evidence.warehouse.calendar import DAY, day_named
from evidence.warehouse.dbt_manifest import Manifest, read_manifest
from evidence.warehouse.folders import folders_of
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.lineage import upstream
from evidence.warehouse.results import ALL, Edge, Plan, Source
from infra.warehouse import Client

# An alert this soon after the newest file is taken to be about a day whose file never came.
_OVERDUE_DAYS = 3


@dataclass(frozen=True)
class Catalog:
    edges: list[Edge]
    sources: dict[str, Source]
    dbt: Manifest

    def feeding(self, client: Client, table: str, field: str | None = None) -> list[Edge]:
        """Nearest first. It parses only the models on the way: a project has hundreds."""
        edges = upstream(self.edges, table)
        for name in dict.fromkeys(edge["target_table"] for edge in edges):
            if not (model := self.dbt.models.get(name)):
                continue
            from evidence.warehouse.dbt_sql import column_edges  # slow to import

            if fine := column_edges(model, client):
                edges = [e for e in edges if e["target_table"] != name or e not in self.dbt.edges]
                edges += fine
        return upstream(edges, table, field or ALL) or upstream(edges, table)


def read_catalog(job: JobContext) -> Catalog:
    def name(written: str) -> str:
        return job.client.canonical(written) or written

    edges = [
        Edge(
            target_table=name(row["target_table"]),
            target_field=row.get("target_field") or ALL,
            source_table=name(row["source_table"]),
            source_field=row.get("source_field") or ALL,
            transform=row.get("transform", ""),
            etl_job=row.get("etl_job", ""),
        )
        for row in (
            *_records(job, "_field_lineage", ("target_table", "source_table")),
            *job.options["lineage"],
        )
    ]
    dbt = read_manifest(job.options["dbt_manifest"], job.client)
    edges += dbt.edges
    registered: dict[str, list[dict[str, str]]] = {}
    for row in _records(job, "_source_registry", ("source_table",)):
        registered.setdefault(name(row["source_table"]), []).append(row)
    for written in job.options["tables"]:
        if "file_dir" in job.overrides(name(written)):
            registered.setdefault(name(written), [])
    sources = dbt.sources | {table: _source(job, table, rows) for table, rows in registered.items()}
    return Catalog(list({tuple(edge.values()): edge for edge in edges}.values()), sources, dbt)


def plan(job: JobContext, table: str, field: str | None, day: str | None, at: str | None) -> Plan:
    """Find the sources behind a table, or behind the dbt node of that unique id.

    With no `day`, `at` is when an alert began, if one did.
    """
    catalog = read_catalog(job)
    if table in catalog.dbt.subjects:
        table, tested = catalog.dbt.subjects[table]
        field = field or tested
    if table == ALL:
        edges, sources = catalog.edges, list(catalog.sources)
        if not sources:
            raise BadInput(
                "no source is registered: fill the table _source_registry,"
                " or give a table a file_dir in the settings"
            )
    else:
        table = job.client.canonical(table) or table
        edges = catalog.feeding(job.client, table, field)
        if not edges and table not in catalog.sources:
            job.client.table(table)
        derived = {edge["target_table"] for edge in edges}
        reached = dict.fromkeys([table, *(edge["source_table"] for edge in edges)])
        # A table that nothing feeds is listed even if unregistered: it will show as unchecked.
        sources = [name for name in reached if name in catalog.sources or name not in derived]
        sources = sources or [table]
    known = [catalog.sources[name] for name in sources if name in catalog.sources]
    chosen = day_named(day) if day else _newest_day(job, known, at)
    return Plan(table=table, field=field, date=str(chosen), edges=edges, sources=sources)


def _newest_day(job: JobContext, sources: list[Source], at: str | None) -> date:
    calendar = job.calendar("")
    now = datetime.fromisoformat(at) if at else datetime.now(UTC)
    days: set[date] = set()
    for folder in (folder for source in sources for folder in folders_of(job, source)):
        try:
            days.update(folder.days)
        except TocsinError:
            continue  # The source's own comparison will say why.
    today, due = now.astimezone(calendar.zone).date(), calendar.last_ready(now)
    newest = max([day for day in days if day <= today] or days, default=due)
    return due if at and newest < due <= newest + _OVERDUE_DAYS * DAY else newest


def _source(job: JobContext, table: str, rows: list[dict[str, str]]) -> Source:
    overrides = job.overrides(table)

    def values(name: str) -> list[str]:
        found = [overrides[name]] if name in overrides else [row.get(name) for row in rows]
        return list(dict.fromkeys(filter(None, found)))

    return Source(
        table=table,
        file_dirs=values("file_dir"),
        loader=", ".join(values("loader")) or None,
        schema_note=" ".join(values("schema_note")),
    )


def _records(job: JobContext, name: str, required: tuple[str, ...]) -> list[dict[str, str]]:
    if not job.client.canonical(name):
        return []
    table = job.client.table(name)
    names = [column.name.lower() for column in table.columns]
    if absent := [column for column in required if column not in names]:
        raise BadInput(f"{name} has no column {absent[0]}")
    selected = ", ".join(job.client.as_text(column.sql) for column in table.columns)
    records = (
        {column: (value or "").strip() for column, value in zip(names, row, strict=True)}
        for row in job.client.rows(f"SELECT {selected} FROM {table.sql}")
    )
    return [record for record in records if all(map(record.get, required))]
