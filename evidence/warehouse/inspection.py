"""Short answers to the investigator's questions about tables and source files."""

import re
from collections.abc import Iterable, Sequence

from domain.errors import BadInput, SourceUnavailable
from domain.masking import MASK, is_secret_name
from domain.wording import cut
from evidence.warehouse.calendar import day_named
from evidence.warehouse.catalog import plan, read_catalog
from evidence.warehouse.declared import confined_query, declared_table, declared_tables
from evidence.warehouse.job_context import JobContext, Raw
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.wording import clipped, counted, listed

_MOST_CHARACTERS = 4000
_SLICE_ROWS = 20
_MOST_COLUMNS = 40
_MOST_TABLES = 200
# How the three engines word a mistake in a query, which says nothing of the warehouse's health.
_MISTAKE = re.compile(
    r"(?i)syntax|no such|does not exist|ambiguous|GROUP BY|misuse|incomplete input|unrecognized"
    r"|not authorized|one statement|(Parser|Binder|Catalog|Conversion) Error"
)


def query(job: JobContext, sql: str) -> str:
    limit, sql = job.options["query_rows"], confined_query(job, sql)
    try:
        names, rows = job.client.guarded(sql, limit + 1)
    except SourceUnavailable as error:
        raise (BadInput if _MISTAKE.search(str(error)) else SourceUnavailable)(str(error)) from None
    more = [f"(only the first {limit} rows; aggregate or filter)"] if len(rows) > limit else []
    return _bounded([_line(names), *(map(_line, rows[:limit]) if rows else ["(no rows)"]), *more])


def describe(job: JobContext, table: str | None) -> str:
    declared = declared_tables(job)
    if not table:
        return _bounded([f"{job.client.dialect} tables:", *declared])
    found = declared_table(job.client, declared, table)
    lines = [f"{column.name} {column.type}".strip() for column in found.columns]
    if found.primary_key:
        lines.append(f"primary key: {', '.join(found.primary_key)}")
    if source := read_catalog(job).sources.get(found.name):
        lines.append(f"loader: {source['loader']}; note: {clipped(source['schema_note'], 400)}")
    return _bounded([f"{found.name} ({job.client.dialect})", *lines])


def lineage(job: JobContext, table: str) -> str:
    catalog, name = read_catalog(job), declared_table(job.client, declared_tables(job), table).name
    edges = catalog.feeding(job.client, name)
    edges += [edge for edge in catalog.edges if edge["source_table"] == name and edge not in edges]
    layout = "{target_table}.{target_field} <- {source_table}.{source_field} {transform} {etl_job}"
    lines = [layout.format_map(edge) for edge in edges]
    tables = dict.fromkeys([name, *(edge["source_table"] for edge in edges)])
    lines += [
        f"{known} <- files, by {catalog.sources[known]['loader']}"
        for known in tables
        if known in catalog.sources
    ]
    return _bounded(lines or [f"no lineage is recorded for {name}"])


def fields(job: JobContext) -> dict[str, list[str]]:
    """Of the tables that the catalog knows, and then of any others."""
    catalog = read_catalog(job)
    known = [*(edge["target_table"] for edge in catalog.edges), *catalog.sources]
    names = dict.fromkeys([*filter(job.client.canonical, known), *job.client.table_names()])
    return {
        name: [column.name for column in job.client.table(name).columns]
        if at < _MOST_TABLES
        else []
        for at, name in enumerate(names)
        if not name.startswith("_")
    }


def absent_file(job: JobContext, table: str, day: str) -> str:
    """Why the day's file gives no rows. Empty if it does."""
    job.client.table(table)
    files = SourceFiles(job, read_catalog(job).sources[table], day_named(day))
    parts = files.parts(files.day)
    return "" if files.reader.read(parts) else _no_rows(table, day, is_empty=bool(parts))


def _no_rows(table: str, day: str, *, is_empty: bool) -> str:
    return f"{table} has {'an empty' if is_empty else 'no'} file for {day}"


def source_file(job: JobContext, table: str, day: str | None, row: int | None) -> str:
    """A profile of the day's file, or its rows from `row` on. No caller ever gives a path."""
    found = declared_table(job.client, declared_tables(job), table)
    sources = read_catalog(job).sources
    if found.name not in sources:
        raise BadInput(f"{table} has no source files; these do: {listed(sources, 20)}")
    day = plan(job, found.name, None, day, None)["date"]
    files = SourceFiles(job, sources[found.name], day_named(day))
    parts = files.parts(files.day)
    for folder, name in parts:
        folder.require_inside(name)
    file = files.reader.read(parts)
    if file is None:
        return _no_rows(table, day, is_empty=bool(parts))
    loaded_as = job.overrides(found.name).get("columns", {})
    cells = [
        f"CASE WHEN r{at} IS NOT NULL THEN '{MASK}' END"
        if is_secret_name(name) or is_secret_name(loaded_as.get(name, ""))
        else f"r{at}"
        for at, name in enumerate(file.raw.names)
    ]
    raw = Raw.of(cells, file.raw.sql, file.raw.names)
    if row is not None:
        rows = job.rows(
            f"SELECT COLUMNS(*)::VARCHAR FROM {raw.sql}"
            f" LIMIT {_SLICE_ROWS} OFFSET {max(0, row - 1)}"
        )
        return _bounded([_line(raw.names), *map(_line, rows)])
    facts = ", ".join(
        f"[count(*) - count(r{at}), approx_count_distinct(r{at})], approx_top_k(r{at}::VARCHAR, 3),"
        f" [{_end('min', at)}, {_end('max', at)}]"
        for at in range(len(raw.names[:_MOST_COLUMNS]))
    )
    count, *cells = job.row(f"SELECT count(*), {facts} FROM {raw.sql}")
    lines = [f"{listed(name for _, name in parts)}: {file.format}, {counted(count)}"]
    for name, (empty, kinds), common, ends in zip(raw.names, *[iter(cells)] * 3, strict=False):
        values = f"mostly {_line(common or [])}" if kinds < count / 2 else f"from..to {_line(ends)}"
        lines.append(f"{clipped(name)}: {empty} empty, about {kinds} distinct, {values}")
    return _bounded(lines)


def _end(end: str, at: int) -> str:
    return f"coalesce({end}(try_cast(r{at}::VARCHAR AS DOUBLE))::VARCHAR, {end}(r{at}::VARCHAR))"


def _line(cells: Iterable[object]) -> str:
    return " | ".join("NULL" if cell is None else clipped(cell, 80) for cell in cells)


def _bounded(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    return text if len(text) <= _MOST_CHARACTERS else f"{cut(text, _MOST_CHARACTERS)}\n(cut short)"
