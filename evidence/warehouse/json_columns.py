"""Opens columns that hold records: whole as JSON, as Airbyte's raw tables do, or as structs."""

import json
from contextlib import suppress
from dataclasses import replace

from evidence.warehouse.days import TableSample
from evidence.warehouse.documents import paths_in
from evidence.warehouse.files import File
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.values import folded, mostly
from infra.warehouse import Column, Table


def unpacked(job: JobContext, seen: TableSample, file: File) -> Table:
    """The table, with the file's fields in place of a column that holds them."""
    table, names = seen.table, file.raw.names
    own = {folded(column.name) for column in table.columns}
    parents = {name.rpartition(".")[0] for name in names} if file.nests else set()
    absent = [name for name in names if folded(name) not in own and name not in parents]
    for at, column in enumerate(table.columns):
        values = seen.values(at)
        if folded(column.name) in map(folded, names) or not mostly(r"(?s)\{.*\}", values):
            continue
        paths: dict[str, tuple[str, ...]] = {}
        for value in values[:50]:
            with suppress(ValueError, RecursionError):
                paths |= {folded("".join(path)): path for path in paths_in(json.loads(value))}
        if sum(folded(name) in paths for name in absent) > len(absent) / 2:
            # A field that the column lacks is compared too, and so found to be empty.
            fields = [
                Column(name, "", job.client.json_field(column, paths.get(folded(name), [name])))
                for name in absent
                if '"' not in name
            ]
            return replace(table, columns=(*table.columns[:at], *fields, *table.columns[at + 1 :]))
    columns = tuple(
        field for column in table.columns for field in _fields_of(job, column, names, parents)
    )
    return table if columns == table.columns else replace(table, columns=columns)


def _fields_of(
    job: JobContext, column: Column, names: list[str], parents: set[str]
) -> list[Column]:
    """A struct gives each field a type and a place, so its JSON is not the file's."""
    if not column.type.startswith("STRUCT") or column.type.endswith("]"):
        return [column]
    paths = [name.split(".") for name in names if name not in parents and '"' not in name]
    return [
        Column(".".join(path), "", job.client.json_field(column, path[1:]))
        for path in paths
        if path[1:] and folded(path[0]) == folded(column.name)
    ] or [column]
