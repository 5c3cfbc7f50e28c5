"""Keeps the investigator's SQL to the declared tables, and away from their secret columns."""

import re

from sqlglot import exp, parse_one

from domain.errors import BadInput
from domain.masking import MASK, is_secret_name
from evidence.warehouse.catalog import read_catalog
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.wording import listed
from infra.warehouse import Client, Table
from infra.warehouse.queries import one_query


def declared_tables(job: JobContext) -> list[str]:
    """Those that exist of the ones that the registry, the lineage, dbt or the settings name."""
    catalog = read_catalog(job)
    names = [*catalog.sources, *catalog.dbt.models, *job.options["tables"]]
    names += (name for e in catalog.edges for name in (e["source_table"], e["target_table"]))
    return sorted({*filter(None, map(job.client.canonical, names))})


def declared_table(client: Client, declared: list[str], name: str) -> Table:
    """Raises `BadInput`, in the same words whether or not the warehouse has such a table."""
    if client.canonical(name) not in declared:
        known = listed(declared, 30) or "none"
        raise BadInput(f"{name[:80]} is not a declared table; these are: {known}")
    return client.table(name)


def confined_query(job: JobContext, sql: str) -> str:
    """The query written afresh, so that what was checked is what runs. Raises `BadInput`."""
    client, declared = job.client, declared_tables(job)
    query = one_query(sql, client.dialect)
    _refuse_indirect_reads(query, client.dialect)
    tables = list(query.find_all(exp.Table))
    # Under a new name, no WITH can pass for a table, whatever the engine's rules of scope and case.
    renamed: dict[str, str] = {}
    for part in query.find_all(exp.CTE):
        if client.canonical(part.alias) in declared:
            raise BadInput(f"WITH {part.alias} has a table's name: choose another")
        name = renamed.setdefault(part.alias.casefold(), f"tocsin_with_{len(renamed)}")
        part.args["alias"].set("this", exp.to_identifier(name))
    for node in tables:
        if isinstance(node.this, exp.GenerateSeries):
            continue
        if not isinstance(node.this, exp.Identifier):
            raise BadInput("a query may read only tables, by their names")
        alias = node.args.get("alias") or exp.TableAlias(this=node.this.copy())
        source: exp.Expression
        if not node.db and node.name.casefold() in renamed:
            source = exp.to_table(renamed[node.name.casefold()])
        else:
            table = declared_table(client, declared, ".".join(part.name for part in node.parts))
            source = _without_secrets(client, table)
        source.set("alias", alias)
        for clause in ("joins", "pivots", "sample"):
            source.set(clause, node.args.get(clause))
        node.replace(source)
    return query.sql(client.dialect, comments=False)


def _refuse_indirect_reads(query: exp.Query, dialect: str) -> None:
    # Outside SQLite a function can read a table, as `table_to_xml` or anybody's macro does.
    if dialect != "sqlite" and (unknown := query.find(exp.Anonymous)):
        raise BadInput(f"{unknown.name} is not allowed: use standard functions")
    is_in_table = any(test.args.get("field") for test in query.find_all(exp.In))
    if is_in_table or query.find(exp.Command, exp.TableFromRows):
        raise BadInput("a query may read only tables, named after FROM or JOIN")
    if any(is_secret_name(key.name) for key in query.find_all(exp.JSONPathKey)):
        raise BadInput("that field holds secrets, and cannot be read")


def _without_secrets(client: Client, table: Table) -> exp.Expression:
    """They are gone before the query begins, so that no alias, function or WHERE gets at them."""
    hidden = [
        column
        for column in table.columns
        # A record's type names its fields.
        if any(map(is_secret_name, [column.name, *re.findall(r"\w+", column.type)]))
    ]
    if not hidden:
        return exp.to_table(table.sql, dialect=client.dialect)
    columns = (
        f"CASE WHEN {name} IS NOT NULL THEN '{MASK}' END AS {name}" if column in hidden else name
        for column in table.columns
        for name in [client.quoted(column.name)]
    )
    selected = parse_one(f"SELECT {', '.join(columns)} FROM {table.sql}", read=client.dialect)
    return exp.Subquery(this=selected)
