"""Checks a statement before it goes to an engine that cannot be told to refuse it."""

import sqlglot
from sqlglot import exp

from domain.errors import BadInput


def one_query(sql: str, dialect: str) -> exp.Query:
    """Raises `BadInput` for anything but a single SELECT."""
    try:
        statements = [one for one in sqlglot.parse(sql, read=dialect) if one]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise BadInput(f"syntax error: {str(error).splitlines()[0]}") from None
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(exp.Into, exp.Lock, exp.DML):
        raise BadInput("give exactly one SELECT statement")
    return query


def harmless(sql: str, dialect: str, limit: int) -> str:
    """The query, written afresh, if it calls only functions that sqlglot knows as standard."""
    query = one_query(sql, dialect)
    if unknown := query.find(exp.Anonymous):
        raise BadInput(f"{unknown.name} is not allowed: a query may only read tables")
    if any(table.name.startswith("@") for table in query.find_all(exp.Table)):
        raise BadInput("a stage is not allowed: a query may only read tables")
    # MySQL runs what is in a comment that begins with "!".
    return (query if query.args.get("limit") else query.limit(limit)).sql(dialect, comments=False)
