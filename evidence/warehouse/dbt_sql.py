"""A dbt model's compiled SQL: which columns feed which, and a copy that is safe to run again."""

from collections.abc import Iterator

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.optimizer.merge_subqueries import merge_subqueries
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from domain.errors import BadInput, TocsinError
from evidence.warehouse.dbt_manifest import Model, edge_to
from evidence.warehouse.results import ALL, Edge
from infra.warehouse import Client, Table
from infra.warehouse.queries import one_query

_CHANGING = (
    exp.CurrentDate,
    exp.CurrentDatetime,
    exp.CurrentTime,
    exp.CurrentTimestamp,
    exp.Rand,
    exp.TableSample,
    exp.Uuid,
)
_CHOOSING_ROWS = (exp.Where, exp.Join, exp.Having, exp.Qualify)
_NOT_PLAIN = (*_CHOOSING_ROWS, exp.Distinct, exp.Limit, exp.Subquery, exp.CTE, exp.Window)


def recomputed_table(model: Model, client: Client) -> Table:
    """What the model's table would hold if it were built now. Raises `BadInput` with the reason."""
    if model.sql is None:
        raise BadInput("the manifest has no compiled SQL; give the one that `dbt build` writes")
    if model.is_snapshot:
        raise BadInput("a snapshot keeps what its inputs no longer have")
    query = one_query(model.sql, client.dialect)
    if any(map(_changes_the_result, query.walk())):
        raise BadInput("its SQL gives another result each time it is run")
    for reference, table in list(_tables_read(query, client)):
        if table.name == model.table:
            raise BadInput("it is incremental, and its compiled SQL reads its own table")
        _point(reference, exp.to_table(table.sql, dialect=client.dialect))
    stored = client.table(model.table)
    sql = f"({query.sql(client.dialect, comments=False)}) AS recomputed"
    return Table(stored.name, sql, stored.columns, (), is_query=True)


def column_edges(model: Model, client: Client) -> list[Edge]:
    """Empty if the SQL is absent or not understood: the edges between tables then stand."""
    try:
        return list(_column_edges(model, model.sql, client)) if model.sql else []
    except (SqlglotError, TocsinError, RecursionError):
        return []


def _column_edges(model: Model, sql: str, client: Client) -> Iterator[Edge]:
    query, dialect = one_query(sql, client.dialect), client.dialect
    tables: dict[str, Table] = {}
    for reference, table in list(_tables_read(query, client)):
        # Names of our own, since sqlglot wants every table of a schema at one depth.
        tables[name := f"t{len(tables)}"] = table
        _point(reference, exp.to_table(name))
    schema: dict[str, object] = {
        name: {client.quoted(column.name): "unknown" for column in table.columns}
        for name, table in tables.items()
    }
    query = merge_subqueries(qualify(query, schema=schema, dialect=dialect))
    is_plain = isinstance(query, exp.Select) and not query.find(*_NOT_PLAIN)

    def inputs(column: str, within: exp.Query, scope: Scope | None = None) -> set[tuple[str, str]]:
        named = exp.column(column, quoted=True)
        nodes = lineage(named, within, schema, dialect=dialect, scope=scope).walk()
        return {
            (tables[node.source.name.lower()].name, exp.to_column(node.name).name)
            for node in nodes
            if isinstance(node.source, exp.Table) and node.source.name.lower() in tables
        }

    for selected in query.selects:
        name, how = selected.alias_or_name, selected.unalias().copy()
        for column in how.find_all(exp.Column):
            column.set("table", None)
        transform = how.sql() if is_plain else f"{how.sql()}, of the rows that the model keeps"
        read = inputs(name, query) or {(table.name, ALL) for table in tables.values()}
        for table_name, field in sorted(read):
            if field != ALL or how.find(exp.Count):
                yield edge_to(model, table_name, field, name, transform)

    # A column that decides which rows count feeds every field.
    deciding: set[tuple[str, str]] = set()
    for scope in traverse_scope(query):
        for column in scope.columns:
            if not column.find_ancestor(*_CHOOSING_ROWS):
                continue
            source = scope.sources.get(column.table)
            if isinstance(source, exp.Table):
                deciding.add((tables[source.name.lower()].name, column.name))
            elif source and isinstance(source.expression, exp.Query):
                deciding |= inputs(column.name, source.expression, source)
    for table_name, field in sorted(deciding):
        if table_name != model.table:
            yield edge_to(model, table_name, field, ALL, "chooses the rows")


def _tables_read(query: exp.Query, client: Client) -> Iterator[tuple[exp.Table, Table]]:
    own = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for reference in query.find_all(exp.Table):
        if not reference.db and reference.name.lower() in own:
            continue
        if not isinstance(reference.this, exp.Identifier):
            raise BadInput("it reads something other than the warehouse's tables")
        known = client.canonical(f"{reference.db}.{reference.name}")
        yield reference, client.table(known or reference.name)


def _point(reference: exp.Table, table: exp.Table) -> None:
    """Have it name another table, while columns still know it by its old name."""
    if not reference.alias:
        reference.set("alias", exp.TableAlias(this=reference.this.copy()))
    for part in ("this", "db", "catalog"):
        reference.set(part, table.args.get(part))


def _changes_the_result(node: exp.Expr) -> bool:
    """A column that only stamps the time of the build changes no figure."""
    is_now = isinstance(node, exp.Anonymous) and node.name.lower() in ("now", "getdate")
    is_now |= isinstance(node, exp.Literal) and node.name.lower() == "now"
    is_stamp = isinstance(node.parent, exp.Alias) and not isinstance(node, exp.Rand)
    return (is_now or isinstance(node, _CHANGING)) and not is_stamp
