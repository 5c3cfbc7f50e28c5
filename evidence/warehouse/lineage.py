"""Walks lineage upstream, and tells which transforms are plain enough to redo."""

import re
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from evidence.warehouse.results import ALL, ROWS, Edge

if TYPE_CHECKING:  # slow to import, and every command that builds the graph imports this
    from sqlglot import exp

Operation = Literal["copy", "sum", "count"]

_COPIES = {"", "copy", "identity", "direct", "passthrough", "rename", "union", "unionall", "none"}
# People write "sum per day" as well as SQL.
_PROSE_GROUPING = re.compile(r"\s+((group(ed)?\s+)?by|per)\s+(?!.*\b(having|where)\b).*")


def upstream(edges: Sequence[Edge], table: str, field: str = ALL) -> list[Edge]:
    """Every edge that feeds the field, nearest first. Each is visited once, so cycles end."""
    feeding: dict[str, dict[int, Edge]] = {}
    for at, edge in enumerate(edges):
        feeding.setdefault(edge["target_table"], {})[at] = edge
    found: list[Edge] = []
    wanted = deque([(table, field)])
    while wanted:
        table, field = wanted.popleft()
        unvisited = feeding.get(table, {})
        for at, edge in list(unvisited.items()):
            if field == ALL or edge["target_field"].lower() in (ALL, field.lower()):
                found.append(unvisited.pop(at))
                # Where lineage does not know the field, all that feeds its table may matter.
                known = {e["target_field"].lower() for e in edges_into(edges, edge["source_table"])}
                for name in fields_read(edge):
                    wanted.append((edge["source_table"], name if name.lower() in known else ALL))
    return found


def edges_into(edges: Sequence[Edge], table: str, field: str = ALL) -> list[Edge]:
    return [
        edge
        for edge in edges
        if edge["target_table"] == table
        and (field == ALL or edge["target_field"].lower() == field.lower())
    ]


def fields_read(edge: Edge) -> list[str]:
    return [name.strip() for name in edge["source_field"].split(",")]


def operation(edge: Edge) -> Operation | None:
    """None for a transform that filters, converts or is otherwise more than it can be taken for."""
    from sqlglot import exp

    field, done = edge["source_field"].lower(), _parsed(edge["transform"], edge["source_field"])
    if isinstance(done, exp.Count):
        return "count" if isinstance(done.this, exp.Star | exp.Literal | exp.Column) else None
    operand = _bare(done.this) if isinstance(done, exp.Sum) else done
    if field == ALL or not isinstance(operand, exp.Column) or operand.name.lower() != field:
        return None
    return "sum" if isinstance(done, exp.Sum) else "copy"


def counts_values(edge: Edge) -> bool:
    """COUNT(x) skips empty values, and COUNT(*) does not."""
    from sqlglot import exp

    done = _parsed(edge["transform"], edge["source_field"])
    return isinstance(done, exp.Count) and isinstance(done.this, exp.Column)


def contributions(edges: Sequence[Edge], table: str, field: str) -> dict[str, set[str | None]]:
    """For each upstream table, the totals that add up to the field.

    A total is a column's sum or `ROWS`. None stands for a way in that is no plain sum or count.
    """
    found: dict[str, set[str | None]] = {table: {field}}
    wanted: deque[tuple[str, str | None]] = deque([(table, field)])
    while wanted:
        target, total = wanted.popleft()
        for edge in edges_into(edges, target, total or ALL):
            done = operation(edge) if total else None
            if total == ROWS:
                feeds = ROWS if done == "copy" else None
            else:
                feeds = {"count": ROWS, None: None}.get(done, edge["source_field"])
            totals = found.setdefault(edge["source_table"], set())
            if feeds not in totals:
                totals.add(feeds)
                wanted.append((edge["source_table"], feeds))
    return found


@lru_cache(maxsize=4096)
def _parsed(transform: str, field: str) -> "exp.Expr | None":
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    text = _PROSE_GROUPING.sub("", transform.strip().lower())
    if re.sub(r"\W", "", text) in _COPIES:
        return exp.column(field)
    if text in ("sum", "count"):
        return exp.Sum(this=exp.column(field)) if text == "sum" else exp.Count(this=exp.Star())
    try:
        parsed = parse_one(text)
    except (SqlglotError, RecursionError):
        return None
    # SQL takes the second of two bare words for an alias.
    return None if isinstance(parsed, exp.Alias) and " as " not in text else _bare(parsed.unalias())


def _bare(node: "exp.Expr") -> "exp.Expr":
    """Without what leaves a total as it is, to the cent."""
    from sqlglot import exp

    keeps_cents = isinstance(node, exp.Round) and node.text("decimals") not in ("", "0", "1")
    is_zeroed = isinstance(node, exp.Coalesce) and [e.name for e in node.expressions] == ["0"]
    is_widened = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.REAL_TYPES)
    is_wrapper = isinstance(node, exp.Paren) or keeps_cents or is_zeroed or is_widened
    return _bare(node.this) if is_wrapper else node
