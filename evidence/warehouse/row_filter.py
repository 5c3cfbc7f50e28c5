"""Leaves out the rows of a file that the loader is said to skip."""

from dataclasses import replace
from datetime import UTC, datetime

import duckdb

from domain.errors import BadInput
from evidence.warehouse.job_context import JobContext, Raw
from evidence.warehouse.values import filled, folded, guessed_spelling
from evidence.warehouse.wording import clipped, listed


def filtered(job: JobContext, raw: Raw, condition: str) -> Raw:
    from sqlglot import errors, exp, parse_one

    sample, today = job.sample(raw), datetime.now(UTC).date()
    positions = {folded(name): at for at, name in enumerate(raw.names)}
    values: list[str] = []

    def as_cell(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        name = ".".join(part.name for part in node.parts)
        if (at := positions.get(folded(name))) is None:
            known = listed(map(clipped, raw.names), 12)
            raise BadInput(f"row_filter names {name}, and the file has {known}")
        how = guessed_spelling(name, filled(row[at] for row in sample), today)
        value = replace(how, type=raw.types[at]).sql(f"r{at}")
        values.append(f"{value}{'::BOOLEAN' * (how.kind == 'flag')} AS c{len(values)}")
        return exp.column(f"c{len(values) - 1}")

    try:
        parsed = parse_one(condition, into=exp.Condition, read="duckdb")
        if parsed.find(exp.Query):
            raise BadInput("row_filter may read only the file's own row")
        test = parsed.transform(as_cell).sql("duckdb")
        rows = f"(SELECT {', '.join(['*', *values])} FROM {raw.sql}) WHERE {test}"
        kept = Raw.of([f"r{at}" for at in range(len(raw.names))], rows, raw.names, raw.types)
        job.sample(kept)
    except (errors.SqlglotError, duckdb.ProgrammingError, duckdb.ConversionException) as error:
        raise BadInput(f"row_filter cannot be applied: {str(error).splitlines()[0]}") from None
    return kept
